"""Turns any object into JSON that says what it is. docs/languages.md lists the forms."""

from __future__ import annotations

import base64
import json
import math
import struct
import sys
from collections import deque
from collections.abc import Iterable
from typing import Any

MAX_TEXT_CHARACTERS = 10_000
MAX_ITEMS = 1000
MAX_DEPTH = 8
MAX_WHOLE_DEPTH = 64
# Past this, a reader that keeps numbers as doubles would round an integer.
MAX_EXACT_INTEGER = 2**53 - 1
# Python refuses to write out an integer of over 4,300 digits.
MAX_INTEGER_BITS = 14_000
MAX_DECIMAL_PLACES = 100


class Answer:
    """JSON for the gateway, which reads an expression's value from its text."""

    def __init__(self, value: object) -> None:
        self._text = encode(value)

    def __repr__(self) -> str:
        return self._text


class Written(str):
    """The text of a value that is no string, such as a date."""


class Items:
    """A list whose items are made only as far as they are read."""

    def __init__(self, items: Iterable[object]) -> None:
        self.items = items


class Pairs:
    """The same for a map, whose keys may repeat and need no hash."""

    def __init__(self, pairs: Iterable[tuple[object, object]]) -> None:
        self.pairs = pairs


def encode(value: object) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"))


def as_text(converted: object) -> str:
    return converted if isinstance(converted, str) else json.dumps(converted, ensure_ascii=False)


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
    if not head.isascii():
        head = head.encode(errors="backslashreplace").decode()
    return head[: limit - 1] + "…" if len(head) > limit else head


def narrow(number: float, bits: int) -> float:
    """The shortest decimal that a float of 16 or 32 bits reads as `number`: 19.99, which as a
    double is 19.989999771118164."""
    if bits == 64 or not math.isfinite(number) or number == 0:
        return number
    packing = struct.Struct("=e" if bits == 16 else "=f")
    wanted = packing.pack(number)
    # The gap above a power of two is the wider, so the nearest digits may miss where the next hit.
    steps = (0, int(math.copysign(1, number))) if abs(math.frexp(number)[0]) == 0.5 else (0,)
    for places in range(9):
        digits, exponent = f"{number:.{places}e}".replace(".", "").split("e")
        for step in steps:
            short = float(f"{int(digits) + step}e{int(exponent) - places}")
            try:
                if packing.pack(short) == wanted:
                    return short
            except OverflowError:
                continue
    return number


def typed_float(number: float, bits: int) -> float | str:
    """For a library in which NaN is a value, and not a missing one."""
    return Written("NaN") if math.isnan(number) else narrow(number, bits)


def to_json(value: object) -> Any:
    """A table's cell. Containers share one allowance of items, however they nest."""
    return _Converter(MAX_ITEMS, MAX_TEXT_CHARACTERS).convert(value, MAX_DEPTH)


def to_whole_json(value: object, max_values: int, max_characters: int) -> Any:
    """Raises ValueError where `to_json` would leave something out."""
    return _WholeConverter(max_values, max_characters).convert(value, MAX_WHOLE_DEPTH)


class _Converter:
    def __init__(self, max_items: int, max_characters: int) -> None:
        self._items_left = max_items
        self._characters_left = max_characters

    def convert(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if value is None or kind is bool:
            return value
        if issubclass(kind, str):
            return self._text(value)
        if issubclass(kind, int):
            return self._integer(int.__index__(value))
        if issubclass(kind, float):
            return _real(float.__float__(value))
        if issubclass(kind, (bytes, bytearray)):
            return self._text(base64.b64encode(value[: self._room() + 1]).decode())
        if issubclass(kind, dict):
            return self._object(value.items(), depth)
        if issubclass(kind, (list, tuple, set, frozenset, deque)):
            return self._array(value, depth)
        if kind is Items:
            return self._array(value.items, depth)
        if kind is Pairs:
            return self._object(value.pairs, depth)
        return self.convert(_plainer(value), depth)

    def _leave_out(self) -> None:
        """Called before anything is."""

    def _room(self) -> int:
        return max(self._characters_left, 32)

    def _text(self, text: str) -> str:
        if len(text) > self._room():
            self._leave_out()
        text = cut(text, self._room())
        self._characters_left -= len(text)
        return text

    def _integer(self, number: int) -> int | str:
        if number.bit_length() > MAX_INTEGER_BITS:
            self._leave_out()
            return f"<int of {number.bit_length()} bits>"
        return number if abs(number) <= MAX_EXACT_INTEGER else self._text(str(number))

    def _is_full(self, depth: int) -> bool:
        self._items_left -= 1
        if self._items_left >= 0 and depth > 0:
            return False
        self._leave_out()
        return True

    def _array(self, items: Iterable[object], depth: int) -> list[Any]:
        array: list[Any] = []
        for item in items:
            if self._is_full(depth):
                return [*array, "…"]
            array.append(self.convert(item, depth - 1))
        return array

    def _object(self, pairs: Iterable[tuple[object, object]], depth: int) -> Any:
        """Keys that would be one in JSON, as 1 and "1" would, make it an array of pairs."""
        converted: list[list[Any]] = []
        for key, item in pairs:
            if self._is_full(depth):
                converted.append(["…", "…"])
                break
            converted.append([self.convert(key, depth - 1), self.convert(item, depth - 1)])
        members = {as_text(key): item for key, item in converted}
        return members if len(members) == len(converted) else converted


class _WholeConverter(_Converter):
    def _leave_out(self) -> None:
        raise ValueError("too large")

    def _room(self) -> int:
        return self._characters_left

    def _integer(self, number: int) -> int | str:
        return number if number.bit_length() <= 64 else super()._integer(number)


def _real(number: float) -> float | str | None:
    if math.isinf(number):
        return "Infinity" if number > 0 else "-Infinity"
    return None if math.isnan(number) else number


def _plainer(value: Any) -> object:
    """The same value in a type that JSON has."""
    if value is loaded("pandas", "NA") or value is loaded("pandas", "NaT"):
        return None
    if is_a(value, "numpy", "generic"):
        return _from_numpy(value)
    if is_a(value, "datetime", "date") or is_a(value, "datetime", "time"):
        return _iso(value)
    if is_a(value, "decimal", "Decimal") and value.is_finite():
        return f"{value:f}" if -MAX_DECIMAL_PLACES <= value.as_tuple().exponent < 0 else str(value)
    if is_a(value, "numpy", "ndarray"):
        if value is loaded("numpy.ma", "masked"):
            return None
        array = value.A if is_a(value, "numpy", "matrix") else value
        return Items(array) if array.ndim else array[()]
    if is_a(value, "collections.abc", "Mapping"):
        return Pairs(value.items())
    return _own_text(value)


def _from_numpy(value: Any) -> object:
    kind, size = value.dtype.kind, value.dtype.itemsize
    if kind in "mM":
        return None if value != value else str(value)
    if kind == "f" and size <= 8:
        return narrow(float(value), size * 8)
    if value.dtype.names:
        return Pairs(zip(value.dtype.names, value))
    return str(value) if kind in "fc" else value.item()


def _iso(moment: Any) -> str:
    """pandas puts nanoseconds in the wrong place before an offset that has seconds."""
    if not getattr(moment, "nanosecond", 0):
        return str(moment.isoformat())
    whole = moment.to_pydatetime(warn=False).isoformat(timespec="microseconds")
    return f"{whole[:26]}{moment.nanosecond:03}{whole[26:]}"


def _own_text(value: object) -> str:
    """What the object says of itself, unless that is only its address, or would run a query."""
    try:
        text = "" if is_a(value, "duckdb", "DuckDBPyRelation") else str(value)
    except Exception:
        text = ""
    is_address = text.startswith("<") and " at 0x" in text
    return f"<{type_name(value)}>" if is_address or not text else text
