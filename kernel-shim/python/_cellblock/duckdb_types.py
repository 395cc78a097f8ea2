"""Gets a value of any DuckDB type out exactly. DuckDB's way to Python's types makes a year 360 days
and infinity a date, so all but the plainest come as DuckDB's own text."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

from .values import MAX_ITEMS, Items, Pairs, typed_float

# An expression to fetch, and what makes the value of what was fetched.
Reader = tuple[str, Callable[[Any], object]]

PLAIN = re.compile(r"boolean|varchar|blob|u?(tinyint|smallint|integer|bigint|hugeint)")
TIME = re.compile(r"(?:(\d{4}-\d\d-\d\d) )?(\d\d:\d\d:\d\d)(?:\.(\d+))?(?:([+-]\d\d)(:[\d:]+)?)?")
INFINITIES = {"infinity": "Infinity", "-infinity": "-Infinity"}


def reader(source: str, kind: Any, depth: int = 0) -> Reader:
    """`source` is an expression of the type `kind`."""
    expression, restore = _reader(source, kind, depth)
    return expression, lambda value: None if value is None else restore(value)


def lengths(source: str, kind: Any) -> list[str]:
    """An expression for the length of each of a value's outermost lists and maps."""
    if _is_struct(kind):
        fields = zip(_fields(source, kind), kind.children)
        return [length for field, (_, child) in fields for length in lengths(field, child)]
    function = {"list": "len", "array": "len", "map": "cardinality"}.get(kind.id)
    return [f"coalesce({function}({source}), 0)"] if function else []


def _is_struct(kind: Any) -> bool:
    """An extension's type may be a struct beneath, and has a text of its own."""
    return bool(kind.id == "struct") and str(kind).startswith("STRUCT")


def _reader(source: str, kind: Any, depth: int) -> Reader:
    name, text = kind.id, f"CAST({source} AS VARCHAR)"
    if PLAIN.fullmatch(name):
        return source, lambda value: value
    if name in ("list", "array"):
        item, restore = reader(f"item{depth}", kind.children[0][1], depth + 1)
        return _each(item, source, depth), lambda items: Items(map(restore, items))
    if name == "map":
        return _map(source, kind, depth)
    if _is_struct(kind):
        return _struct(source, kind, depth)
    if name == "union":
        return _union(source, kind, depth)
    if name == "variant":
        as_json = f"CAST({source} AS JSON)"
        return f"row(variant_typeof({source}), {text}, {as_json})", lambda row: _variant(*row)
    if name in ("float", "double"):
        return text, lambda value: typed_float(float(value), 64)
    if name == "decimal":
        return text, lambda value: re.sub(r"^(-?)\.", r"\g<1>0.", value)
    return text, _iso if name.startswith(("date", "time")) else str


def _quoted(name: str) -> str:
    return "'" + name.replace("'", "''") + "'"


def _each(expression: str, items: str, depth: int) -> str:
    """One item more than a value may have shows that it was cut."""
    return f"[{expression} FOR item{depth} IN list_slice({items}, 1, {MAX_ITEMS + 1})]"


def _fields(source: str, kind: Any) -> list[str]:
    keys = [_quoted(name) if name else i + 1 for i, (name, _) in enumerate(kind.children)]
    return [f"struct_extract({source}, {key})" for key in keys]


def _row(sources: list[str], kinds: list[Any], depth: int) -> tuple[str, Callable[[Any], Any]]:
    readers = [reader(source, kind, depth) for source, kind in zip(sources, kinds)]
    expression = f"row({', '.join(expression for expression, _ in readers)})"
    return expression, lambda row: [restore(value) for (_, restore), value in zip(readers, row)]


def _map(source: str, kind: Any, depth: int) -> Reader:
    sources = [f"struct_extract(item{depth}, '{part}')" for part in ("key", "value")]
    pair, restore = _row(sources, [child for _, child in kind.children], depth + 1)
    return _each(pair, f"map_entries({source})", depth), lambda pairs: Pairs(map(restore, pairs))


def _struct(source: str, kind: Any, depth: int) -> Reader:
    names = [name for name, _ in kind.children]
    row, restore = _row(_fields(source, kind), [child for _, child in kind.children], depth)
    expression = f"CASE WHEN {source} IS NOT NULL THEN {row} END"
    return expression, (lambda value: Pairs(zip(names, restore(value)))) if names[0] else restore


def _union(source: str, kind: Any, depth: int) -> Reader:
    members = kind.children[1:]  # the first is the tag
    sources = [f"union_extract({source}, {_quoted(name)})" for name, _ in members]
    row, restore = _row(sources, [child for _, child in members], depth)
    return row, lambda value: next((each for each in restore(value) if each is not None), None)


def _variant(kind: str, text: str | None, as_json: str) -> object:
    if text is None:
        return None
    if kind.startswith(("BOOL", "INT", "UINT", "OBJECT", "ARRAY")):
        return json.loads(as_json, parse_float=_number, parse_constant=str)
    if kind in ("FLOAT", "DOUBLE"):
        return typed_float(float(text), 64)
    return _iso(text) if kind.startswith(("DATE", "TIME")) else text


def _number(digits: str) -> object:
    """It may have been a decimal."""
    return float(digits) if "e" in digits or repr(float(digits)) == digits else digits


def _iso(text: str) -> str:
    """A year before 1 or after 9999 stays as DuckDB writes it."""
    match = TIME.fullmatch(text)
    if not match:
        return INFINITIES.get(text, text)
    date, clock, fraction, hours, minutes = match.groups("")
    fraction = fraction and "." + fraction.ljust(6 if len(fraction) <= 6 else 9, "0")
    return f"{date and date + 'T'}{clock}{fraction}{hours and hours + (minutes or ':00')}"
