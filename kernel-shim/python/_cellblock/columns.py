"""Reads a column of pandas, Polars or Arrow. Their own ways to Python's types widen small floats,
drop nanoseconds and merge keys. Values come out as `to_json` takes them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from . import times
from .values import Items, Pairs, is_a, loaded, typed_float

POLARS_TIMES = {"Date": "Int32", "Datetime": "Int64", "Duration": "Int64", "Time": "Int64"}


def from_pandas(column: Any) -> Iterator[object]:
    """`column` is a Series, or an Index of one level."""
    array = column.array
    if is_a(column.dtype, "numpy", "dtype") and column.dtype.kind not in "mM":
        is_plain = column.dtype.kind in "iub" or column.dtype == "float64"
        return iter(column.to_numpy().tolist() if is_plain else column.to_numpy())
    if is_a(array, "pandas", "Categorical"):
        return from_codes(array.categories, array.codes)
    if is_a(array, "pandas.arrays", "ArrowExtensionArray"):
        return from_arrow(array.__arrow_array__())
    if is_a(array, "pandas.arrays", "FloatingArray"):
        bits, missing = array.dtype.itemsize * 8, array.dtype.na_value
        return (each if each is missing else typed_float(float(each), bits) for each in array)
    return iter(array)


def from_codes(values: Any, codes: Any) -> Iterator[object]:
    """A categorical, or a level of a MultiIndex. pandas would make floats of integers with gaps."""
    found = from_pandas(values.to_flat_index().take(codes[codes >= 0]))
    return (next(found) if code >= 0 else None for code in codes)


def from_polars(series: Any) -> Iterator[object]:
    if type(series.dtype).__name__ == "Extension":
        series = series.ext.storage()
    kind = series.dtype
    counted = _with_counts(kind)
    for value in (series if counted == kind else series.cast(counted)).to_list():
        yield _polars_value(value, kind)


def _with_counts(kind: Any) -> Any:
    """The same type, with integers in place of times."""
    name = type(kind).__name__
    if name in POLARS_TIMES:
        return loaded("polars", POLARS_TIMES[name])
    if name == "List":
        return type(kind)(_with_counts(kind.inner))
    if name == "Array":
        return type(kind)(_with_counts(kind.inner), kind.size)
    if name == "Struct":
        return type(kind)({field.name: _with_counts(field.dtype) for field in kind.fields})
    return kind


def _polars_value(value: Any, kind: Any) -> object:
    name = type(kind).__name__
    if value is None:
        return None
    if name in ("Float16", "Float32", "Float64"):
        return typed_float(value, int(name[-2:]))
    if name == "Date":
        return times.day(value)
    if name == "Datetime":
        return times.moment(value, kind.time_unit, kind.time_zone)
    if name == "Duration":
        return times.duration(value, kind.time_unit)
    if name == "Time":
        return times.time_of_day(value, "ns")
    if name in ("List", "Array"):
        inner = kind.inner
        return Items(_polars_value(item, inner) for item in value)
    if name == "Struct":
        return Pairs(
            (each.name, _polars_value(value[each.name], each.dtype)) for each in kind.fields
        )
    return value


def from_arrow(array: Any) -> Iterator[object]:
    return map(_arrow_value, array)


def _arrow_value(scalar: Any) -> object:
    name, kind = type(scalar).__name__, scalar.type
    if not scalar.is_valid:
        return None
    if name in ("HalfFloatScalar", "FloatScalar", "DoubleScalar"):
        return typed_float(float(scalar.as_py()), kind.bit_width)
    if name == "Date32Scalar":
        return times.day(scalar.value)
    if name == "Date64Scalar":
        return times.day(scalar.value // (times.DAY_S * 1000))
    if name == "TimestampScalar":
        return times.moment(scalar.value, kind.unit, kind.tz)
    if name == "DurationScalar":
        return times.duration(scalar.value, kind.unit)
    if name in ("Time32Scalar", "Time64Scalar"):
        return times.time_of_day(scalar.value, kind.unit)
    if name == "MonthDayNanoIntervalScalar":
        return Pairs(zip(("months", "days", "nanoseconds"), scalar.as_py()))
    if name == "MapScalar":
        return Pairs((_arrow_value(pair[0]), _arrow_value(pair[1])) for pair in scalar.values)
    if name == "StructScalar":
        return Pairs((field.name, _arrow_value(scalar[i])) for i, field in enumerate(kind))
    if is_a(scalar, "pyarrow", "ListScalar"):
        return Items(from_arrow(scalar.values))
    if name in ("UnionScalar", "DictionaryScalar", "RunEndEncodedScalar"):
        return _arrow_value(scalar.value)
    if name in ("ExtensionScalar", "FixedShapeTensorScalar", "OpaqueScalar"):
        return _arrow_value(scalar.value)
    return scalar.as_py()
