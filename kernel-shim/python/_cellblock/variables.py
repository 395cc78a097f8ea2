"""Lists the user's variables. Nothing here calls a method that the user could have written."""

from __future__ import annotations

from collections import deque
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any

from .values import (
    MAX_INTEGER_BITS,
    MOMENTS,
    SCALARS,
    Answer,
    cut,
    is_exactly,
    loaded,
    to_json,
    type_name,
)

MAX_CHARACTERS = 200
MAX_ITEMS = 10
MAX_DEPTH = 3

FRAMES = {"pandas": "DataFrame", "polars": "DataFrame"}
SERIES = {"pandas": "Series", "polars": "Series"}
ARRAYS = {"numpy": "ndarray"}
ARROW = {"pyarrow": "Table RecordBatch"}
BRACKETS: dict[Any, str] = {list: "[]", tuple: "()", set: "{}", frozenset: "{}", deque: "[]"}


def describe(max_variables: int) -> Answer:
    shell = loaded("IPython", "get_ipython")()
    absent = object()
    names = sorted(
        (
            (name, value)
            for name, value in shell.user_ns.copy().items()
            if type(name) is str
            and not name.startswith("_")
            and shell.user_ns_hidden.get(name, absent) is not value
            and not issubclass(type(value), ModuleType)
        ),
        key=lambda pair: pair[0],
    )
    variables = [_variable(name, value) for name, value in names[:max_variables]]
    return Answer({"variables": variables, "truncated": len(names) > max_variables})


def _variable(name: str, value: object) -> dict[str, Any]:
    try:
        shape, preview = _shape(value), _preview(value, MAX_DEPTH)
    except Exception:  # as when another thread changes it meanwhile
        shape, preview = None, f"<{type_name(value)}>"
    return {
        "name": cut(name, MAX_CHARACTERS),
        "type": type_name(value),
        "shape": shape,
        "preview": cut(preview, MAX_CHARACTERS),
    }


def _shape(value: Any) -> list[int] | None:
    if any(is_exactly(value, kinds) for kinds in (FRAMES, SERIES, ARRAYS, ARROW)):
        return list(value.shape)
    sized: Any
    for sized in (str, bytes, bytearray, dict, *BRACKETS):
        if issubclass(type(value), sized):
            return [sized.__len__(value)]
    return None


def _preview(value: Any, depth: int) -> str:
    kind = type(value)
    if value is None or kind is bool or kind is float:
        return repr(value)
    if kind is int:
        return repr(value) if value.bit_length() <= MAX_INTEGER_BITS else str(to_json(value))
    if kind is str or kind is bytes or kind is bytearray:
        return repr(value[:MAX_CHARACTERS])
    if kind is FunctionType:
        return f"<function {cut(value.__qualname__, MAX_CHARACTERS)}>"
    if issubclass(kind, dict):
        return "{" + _items(dict.items(value), depth, is_mapping=True) + "}"
    for container, ends in BRACKETS.items():
        if issubclass(kind, container):
            return ends[0] + _items(container.__iter__(value), depth) + ends[1]
    return _library_preview(value, depth)


def _library_preview(value: Any, depth: int) -> str:
    if is_exactly(value, FRAMES) or is_exactly(value, {"duckdb": "DuckDBPyRelation"}):
        return "columns: " + _items(value.columns[: MAX_ITEMS + 1], depth)
    if is_exactly(value, ARROW):
        return "columns: " + _items(value.column_names, depth)
    if is_exactly(value, SERIES):
        return f"{value.dtype}: {_items(value.head(MAX_ITEMS + 1).to_list(), depth)}"
    if is_exactly(value, ARRAYS):
        return f"{value.dtype}: {_items(value.flat, depth)}"
    if is_exactly(value, MOMENTS) or is_exactly(value, SCALARS):
        return str(value)
    return str(to_json(value))


def _items(items: Any, depth: int, is_mapping: bool = False) -> str:
    texts: list[str] = []
    for item in islice(items, MAX_ITEMS + 1):
        if depth == 0 or len(texts) == MAX_ITEMS or sum(map(len, texts)) > MAX_CHARACTERS:
            texts.append("…")
            break
        texts.append(
            ": ".join(_preview(part, depth - 1) for part in (item if is_mapping else [item]))
        )
    return ", ".join(texts)
