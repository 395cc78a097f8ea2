"""Finds the columns of a frame, a series or an array, in pandas, Polars or Arrow."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from .columns import from_arrow, from_codes, from_pandas, from_polars
from .values import is_a, loaded

# A name, the library's type, and the first values.
Column = tuple[object, object, Iterable[object]]

FRAMES = (
    ("pandas", "DataFrame"),
    ("polars", "DataFrame"),
    ("pyarrow", "Table"),
    ("pyarrow", "RecordBatch"),
)
SERIES = (
    ("pandas", "Series"),
    ("polars", "Series"),
    ("pyarrow", "Array"),
    ("pyarrow", "ChunkedArray"),
)


def is_frame(value: object) -> bool:
    return any(is_a(value, *kind) for kind in FRAMES)


def is_series(value: object) -> bool:
    return any(is_a(value, *kind) for kind in SERIES)


def width(value: Any) -> int:
    """Without the index."""
    return int(value.shape[1]) if is_frame(value) else 1


def column_levels(value: Any) -> list[object]:
    """What the names of a pandas frame's columns are values of, as after a pivot."""
    names = value.columns.names if is_a(value, "pandas", "DataFrame") else ()
    return [name for name in names if name is not None]


def index_columns(value: Any, max_rows: int) -> list[Column]:
    """The levels of a pandas index, unless all it does is count the rows from 0."""
    if not is_a(value, "pandas", "DataFrame") and not is_a(value, "pandas", "Series"):
        return []
    index = value.index
    head = index[:max_rows]
    if is_a(index, "pandas", "MultiIndex"):
        return [
            (f"level_{i}" if name is None else name, level.dtype, from_codes(level, codes))
            for i, (name, level, codes) in enumerate(zip(head.names, head.levels, head.codes))
        ]
    if index.name is None and _counts_rows(index, are_keys=value.ndim == 1):
        return []
    return [("index" if index.name is None else index.name, index.dtype, from_pandas(head))]


def _counts_rows(index: Any, are_keys: bool) -> bool:
    """A Series' keys, as from `value_counts`, may be 0, 1 and 2 by chance."""
    counting = loaded("pandas", "RangeIndex")
    could = type(index) is counting or (index.dtype.kind in "iu" and not are_keys)
    return could and bool(index.equals(counting(len(index))))


def data_columns(value: Any, max_rows: int) -> Iterator[Column]:
    """`value` is a frame or a series."""
    if is_a(value, "pandas", "DataFrame"):
        head = value.iloc[:max_rows]
        for i, name in enumerate(_pandas_names(head.columns)):
            column = head.iloc[:, i]
            yield name, column.dtype, from_pandas(column)
    elif is_a(value, "pandas", "Series"):
        name = "value" if value.name is None else value.name
        yield name, value.dtype, from_pandas(value.iloc[:max_rows])
    elif is_a(value, "polars", "DataFrame"):
        for column in value.head(max_rows).get_columns():
            yield column.name, column.dtype, from_polars(column)
    elif is_a(value, "polars", "Series"):
        yield value.name or "value", value.dtype, from_polars(value.head(max_rows))
    elif is_frame(value):
        for field, column in zip(value.schema, value.slice(0, max_rows).columns):
            yield field.name, field.type, from_arrow(column)
    else:
        yield "value", value.type, from_arrow(value.slice(0, max_rows))


def _pandas_names(names: Any) -> Iterable[object]:
    if is_a(names, "pandas", "MultiIndex"):
        return zip(*map(from_codes, names.levels, names.codes))
    return from_pandas(names)
