"""Turns any object into a little JSON, without running methods that its author wrote."""

from __future__ import annotations

import base64
import json
import math
import sys
from itertools import islice
from typing import Any

MAX_TEXT_CHARACTERS = 10_000
MAX_ITEMS = 1000
MAX_DEPTH = 8
# Past this, a reader that keeps numbers as doubles would round an integer.
MAX_EXACT_INTEGER = 2**53 - 1
MAX_INTEGER_BITS = 4096

# Types whose text is short and safe to ask for. Their subclasses are not trusted.
MOMENTS = {"datetime": "date datetime time", "pandas": "Timestamp"}
SCALARS = {
    "builtins": "complex range",
    "datetime": "timedelta",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "pandas": "Interval Period Timedelta",
    "pathlib": "PosixPath PurePosixPath",
    "uuid": "UUID",
}


class Answer:
    """JSON for the gateway, which reads an expression's value from its text."""

    def __init__(self, value: object) -> None:
        self._text = encode(value)

    def __repr__(self) -> str:
        return self._text


def encode(value: object) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"))


def loaded(module: str, name: str) -> Any:
    """A member of a module that the user has imported, or None. It imports nothing."""
    return getattr(sys.modules.get(module), name, None)


def is_a(value: object, module: str, name: str) -> bool:
    kind = loaded(module, name)
    return isinstance(kind, type) and issubclass(type(value), kind)


def is_exactly(value: object, kinds: dict[str, str]) -> bool:
    return any(
        type(value) is loaded(module, name)
        for module, names in kinds.items()
        for name in names.split()
    )


def type_name(value: object) -> str:
    # Straight from `type`, because a metaclass can redefine the attribute.
    return cut(vars(type)["__name__"].__get__(type(value)), 100)


def cut(text: str, limit: int) -> str:
    """At most `limit` characters, which UTF-8 can encode."""
    head = str.__getitem__(text, slice(limit + 1))
    if len(head) > limit:
        head = head[: limit - 1] + "…"
    return head if head.isascii() else head.encode(errors="replace").decode()


def to_json(value: object) -> Any:
    """A table's cell. Containers share one allowance of items, however they nest."""
    return _Converter().convert(value, MAX_DEPTH)


class _Converter:
    def __init__(self) -> None:
        self._items_left = MAX_ITEMS
        self._characters_left = MAX_TEXT_CHARACTERS

    def convert(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if value is None or kind is bool:
            return value
        if issubclass(kind, str):
            return self._text(value)
        if issubclass(kind, int):
            return _integer(int.__index__(value))
        if issubclass(kind, float):
            return _real(float.__float__(value))
        if kind is bytes or kind is bytearray:
            return self._text(base64.b64encode(value[:MAX_TEXT_CHARACTERS]).decode())
        if issubclass(kind, dict):
            return self._object(dict.items(value), depth)
        for container in (list, tuple, set, frozenset):
            if issubclass(kind, container):
                return self._array(container.__iter__(value), depth)
        return self._from_library(value, depth)

    def _from_library(self, value: Any, depth: int) -> Any:
        if value is loaded("pandas", "NA") or value is loaded("pandas", "NaT"):
            return None
        if is_exactly(value, MOMENTS):
            return value.isoformat()
        if is_exactly(value, {"numpy": "ndarray"}):
            return self._array(value if value.ndim else value.flat, depth)
        if is_exactly(value, {"numpy": "datetime64 timedelta64"}):
            return None if value != value else str(value)
        if is_exactly(value, {"numpy": "longdouble clongdouble"}):
            return str(value)
        if is_a(value, "numpy", "generic"):
            return self.convert(loaded("numpy", "generic").item(value), depth)
        if is_exactly(value, SCALARS):
            return self._text(str(value))
        if is_a(value, "enum", "Enum"):
            return self._text(value._name_)
        return f"<{type_name(value)}>"

    def _text(self, text: str) -> str:
        text = cut(text, max(self._characters_left, 32))
        self._characters_left -= len(text)
        return text

    def _array(self, items: Any, depth: int) -> list[Any]:
        array: list[Any] = []
        for item in islice(items, MAX_ITEMS + 1):
            self._items_left -= 1
            if self._items_left < 0 or depth == 0:
                return [*array, "…"]
            array.append(self.convert(item, depth - 1))
        return array

    def _object(self, pairs: Any, depth: int) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for key, item in islice(pairs, MAX_ITEMS + 1):
            self._items_left -= 1
            if self._items_left < 0 or depth == 0:
                return {**members, "…": "…"}
            members[as_text(self.convert(key, depth - 1))] = self.convert(item, depth - 1)
        return members


def as_text(converted: object) -> str:
    return converted if isinstance(converted, str) else json.dumps(converted, ensure_ascii=False)


def _integer(number: int) -> int | str:
    if number.bit_length() > MAX_INTEGER_BITS:
        return f"<int of {number.bit_length()} bits>"
    return number if abs(number) <= MAX_EXACT_INTEGER else str(number)


def _real(number: float) -> float | str | None:
    if math.isinf(number):
        return "Infinity" if number > 0 else "-Infinity"
    return None if math.isnan(number) else number
