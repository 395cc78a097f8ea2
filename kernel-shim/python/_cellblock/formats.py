"""Makes results come as plain JSON too: frames by column, figures' data, lists and dicts."""

from __future__ import annotations

import base64
from collections.abc import Callable
from typing import Any

from .chart import describe
from .values import as_text, is_a, is_exactly, loaded, to_json

# A result past these has no JSON form. Part of one would pass for the whole.
MAX_VALUES = 500_000
MAX_CHARACTERS = 4_000_000
MAX_DEPTH = 64


class _Plain:
    """Converts one result, or raises ValueError."""

    def __init__(self) -> None:
        self._values_left = MAX_VALUES
        self._characters_left = MAX_CHARACTERS

    def convert(self, value: Any, depth: int = 0) -> Any:
        self._values_left -= 1
        if self._values_left < 0 or self._characters_left < 0 or depth > MAX_DEPTH:
            raise ValueError("too large")
        if type(value) is int and value.bit_length() <= 64:
            return value
        if isinstance(value, dict):
            pairs = ((self.convert(key, depth + 1), item) for key, item in value.items())
            return {as_text(key): self.convert(item, depth + 1) for key, item in pairs}
        if isinstance(value, (list, tuple, set, frozenset)) or (
            _is_array(value) and value.ndim > 0
        ):
            return [self.convert(item, depth + 1) for item in value]

        if isinstance(value, (bytes, bytearray)):
            value = base64.b64encode(value[:MAX_CHARACTERS]).decode()
        plain = value if isinstance(value, str) else to_json(value)
        if isinstance(plain, str):
            self._characters_left -= len(plain)
            if self._characters_left < 0:
                raise ValueError("too large")
        return plain


def _is_array(value: object) -> bool:
    return is_exactly(value, {"numpy": "ndarray"})


def _frame(result: Any) -> object:
    if is_a(result, "pandas", "DataFrame") and result.size <= MAX_VALUES:
        return {name: column.tolist() for name, column in result.items()}
    if is_a(result, "polars", "DataFrame") and result.height * result.width <= MAX_VALUES:
        return result.to_dict(as_series=False)
    return None


def _chart(result: Any) -> object:
    return (
        describe(result, MAX_VALUES // 3) if is_a(result, "matplotlib.figure", "Figure") else None
    )


def _value(result: Any) -> object:
    return result if isinstance(result, (list, dict)) and len(result) <= MAX_VALUES else None


def _attempt(extract: Callable[[Any], object], result: object) -> Any:
    """Whatever goes wrong, the result still has its other formats."""
    try:
        return _Plain().convert(extract(result))
    except Exception:
        return None


def install(frame_type: str, chart_type: str, value_type: str) -> None:
    display = loaded("IPython", "get_ipython")().display_formatter
    base = loaded("IPython.core.formatters", "BaseFormatter")
    for media_type, extract in ((frame_type, _frame), (chart_type, _chart), (value_type, _value)):
        members = {"__call__": lambda _, result, extract=extract: _attempt(extract, result)}
        display.formatters[media_type] = type(base)("Formatter", (base,), members)(parent=display)
