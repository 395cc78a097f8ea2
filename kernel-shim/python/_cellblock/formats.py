"""Makes results come as plain JSON too: frames by column, figures' data, lists and dicts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from . import InstalledFirst
from .chart import describe
from .frames import data_columns, index_columns, is_frame, width
from .pictures import install as show_pictures
from .table import label
from .values import Items, is_a, loaded, to_whole_json

# A result past these has no JSON form. Part of one would pass for the whole.
MAX_VALUES = 500_000
MAX_CHARACTERS = 4_000_000


def _frame(result: Any) -> object:
    """A name that is taken gets a number, as in pandas' `read_csv`: a, a.1, a.2."""
    if not is_frame(result) or len(result) * width(result) > MAX_VALUES:
        return None
    index = [(label(name), values) for name, _, values in index_columns(result, len(result))]
    data = [(label(name), values) for name, _, values in data_columns(result, len(result))]
    names = {name for name, _ in index + data}
    repeats: Counter[str] = Counter()
    keys: dict[str, None] = {}
    for name, _ in data + index:  # a column keeps its name before the index does
        key = name
        while key in keys or (key != name and key in names):
            repeats[name] += 1
            key = f"{name}.{repeats[name]}"
        keys[key] = None
    columns = [(key, Items(values)) for key, (_, values) in zip(keys, data + index)]
    return dict(columns[len(data) :] + columns[: len(data)])


def _chart(result: Any) -> object:
    return (
        describe(result, MAX_VALUES // 3) if is_a(result, "matplotlib.figure", "Figure") else None
    )


def _value(result: Any) -> object:
    return result if isinstance(result, (list, dict)) and len(result) <= MAX_VALUES else None


def _attempt(extract: Callable[[Any], object], result: object) -> Any:
    """Whatever goes wrong, the result still has its other formats."""
    try:
        extracted = extract(result)
        if extracted is None:
            return None
        with InstalledFirst():
            return to_whole_json(extracted, MAX_VALUES, MAX_CHARACTERS)
    except Exception:
        return None


def install(frame_type: str, chart_type: str, value_type: str) -> None:
    display = loaded("IPython", "get_ipython")().display_formatter
    base = loaded("IPython.core.formatters", "BaseFormatter")
    for media_type, extract in ((frame_type, _frame), (chart_type, _chart), (value_type, _value)):
        members = {"__call__": lambda _, result, extract=extract: _attempt(extract, result)}
        display.formatters[media_type] = type(base)("Formatter", (base,), members)(parent=display)
    show_pictures()
