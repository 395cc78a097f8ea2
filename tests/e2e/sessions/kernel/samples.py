"""Runs inside a kernel. Each function gives a frame with random values of every type that one
library has, bare and nested, and its columns as that library itself renders them."""

import datetime as dt
import decimal
import random
import struct
import uuid

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

ROWS = 24
ZONES = ["UTC", "America/New_York", "Asia/Kathmandu"]
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
INTEGERS = [(sign, bits) for sign in ("", "u") for bits in (8, 16, 32, 64)]


def leaf(kind, text):
    return None if text is None else {"kind": kind, "text": text}


class Draw(random.Random):
    """Each method gives a column: the edges of a type, random values, and a missing one."""

    def column(self, make, *edges):
        return [*edges, *(make() for _ in range(ROWS - 1 - len(edges))), None]

    def between(self, low, high):
        def make():
            return min(max(self.randint(low, high) >> self.choice([0, 0, 8, 24]), low), high)

        return self.column(make, low, high, 0)

    def integers(self, sign, bits):
        low = 0 if sign == "u" else -(2 ** (bits - 1))
        return self.between(low, low + 2**bits - 1)

    def floats(self, bits):
        code = {16: "e", 32: "f", 64: "d"}[bits]

        def make():
            if self.random() < 0.2:
                return 2.0 ** self.randint(*{16: (-24, 15), 32: (-149, 127), 64: (-999, 999)}[bits])
            return struct.unpack(code, self.randbytes(bits // 8))[0]

        (price,) = struct.unpack(code, struct.pack(code, 19.99))
        return self.column(make, float("nan"), float("inf"), -float("inf"), -0.0, price)

    def decimals(self, digits, places):
        numbers = self.between(-(10**digits) + 1, 10**digits - 1)
        return [None if each is None else decimal.Decimal(f"{each}E-{places}") for each in numbers]

    def texts(self):
        return self.column(
            lambda: "".join(self.choices("a é😀'\"\\\n\r|,{}\0", k=5)), "", "NULL", "nan"
        )

    def blobs(self, size=None):
        return self.column(lambda: self.randbytes(size or self.randrange(6)))

    def instants(self, unit, years):
        """Within so many years of 1970, or as far as the unit reaches."""
        most = min(years * 31_556_952 * PER_SECOND[unit], 2**63 - 10**15)
        return self.between(-most, most)

    def modern(self, unit):
        """Libraries differ over zones before 1970 and after 2037."""
        return self.between(0, (2**31 - 1) * PER_SECOND[unit])


def present(values, change):
    return [None if each is None else change(each) for each in values]


def of_duckdb(seed):
    """Leaves its rows in the view `samples`."""
    draw = Draw(seed)
    connection = duckdb.connect(":default:")
    connection.execute(f"SET TimeZone = '{draw.choice(ZONES)}'")

    def between(low, high, form):
        return present(draw.between(low, high), form.format)

    def cast(values, kind):
        quoted = present(values, lambda each: str(each).encode().hex())
        return present(quoted, lambda digits: f"decode(unhex('{digits}'))::{kind}")

    far, day = 2**62, 86400 * 10**6
    names = {8: "TINYINT", 16: "SMALLINT", 32: "INTEGER", 64: "BIGINT", 128: "HUGEINT"}
    drawn = {
        **{
            sign.upper() + name: cast(draw.integers(sign, bits), sign + name)
            for sign in ("", "u")
            for bits, name in names.items()
        },
        "BIGNUM": cast(draw.between(-(10**50), 10**50), "BIGNUM"),
        "FLOAT": cast(draw.floats(32), "FLOAT"),
        "DOUBLE": cast(draw.floats(64), "DOUBLE"),
        "DECIMAL(4,4)": cast(draw.decimals(4, 4), "DECIMAL(4,4)"),
        "DECIMAL(38,10)": cast(draw.decimals(38, 10), "DECIMAL(38,10)"),
        "VARCHAR": cast(draw.texts(), "VARCHAR"),
        "JSON": cast(draw.between(-99, 99), "JSON"),
        "BLOB": present(draw.blobs(), lambda blob: f"unhex('{blob.hex()}')"),
        "BIT": cast(present(draw.between(0, 999), "0{:b}".format), "BIT"),
        "UUID": cast(present(draw.blobs(16), lambda blob: uuid.UUID(bytes=blob)), "UUID"),
        "GEOMETRY": between(-99, 99, "'POINT({0} {0}.5)'"),
        "DATE": ["'infinity'", *between(-(10**7), 10**7, "DATE '1970-01-01' + {}")],
        "TIME": between(0, day, "TIME '0:00' + to_microseconds({})"),
        "TIME_NS": between(0, 10**9 - 1, "'23:59:59.{:09}'"),
        "TIME WITH TIME ZONE": between(0, 59, "'01:02:03.{0}-05:{0:02}'"),
        "TIMESTAMP_NS": ["'-infinity'", *between(-far, far, "make_timestamp_ns({})")],
        "INTERVAL": between(
            -(10**9), 10**9, "to_months({0} % 40) + to_days({0} % 77) + to_microseconds({0})"
        ),
    }
    for kind in ("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP WITH TIME ZONE"):
        drawn[kind] = ["'infinity'", *between(-far, far, "make_timestamp({})")]

    # DuckDB's list of its types, with the least and the greatest of each, keeps this complete.
    every = connection.sql("FROM test_all_types()")
    nested = ("list", "array", "struct", "map", "union")
    edges = {
        name: kind
        for name, kind in zip(every.columns, every.types, strict=True)
        if kind.id not in nested
    }
    chosen = [f'"{name}"' for name in edges]
    connection.execute(f"CREATE OR REPLACE TABLE edges AS SELECT {', '.join(chosen)} FROM every")
    lists = [
        "[" + ", ".join(f"CAST({each or 'NULL'} AS {kind})" for each in values) + "]"
        for kind, values in drawn.items()
    ]
    unnested = ", ".join(f"unnest({items}) AS drawn{i}" for i, items in enumerate(lists))
    connection.execute(
        f"CREATE OR REPLACE TABLE leaves AS FROM edges POSITIONAL JOIN (SELECT {unnested})"
    )

    leaves = connection.table("leaves")
    selected, expected = [], []
    for name, kind in zip(leaves.columns, leaves.types, strict=True):
        x = f'"{name}"'
        shown = f"lower(hex({x}))" if kind.id == "blob" else f"{x}::VARCHAR"
        family = {"boolean": "bool", "double": "float", "blob": "hex"}.get(kind.id, "text")
        if kind.id in ("float", "decimal"):
            family = kind.id
        elif "int" in kind.id and kind.id != "interval":
            family = "integer"
        elif kind.id.startswith(("date", "time")):
            family = "time"
        values = [leaf(family, text) for (text,) in leaves.project(shown).fetchall()]
        shapes = {
            f"[{x}, NULL]": lambda v: [v, None],
            f"array_value({x})": lambda v: [v],
            f"{{'it''s': {x}, b: [row({x}, 1)]}}": lambda v: {"it's": v, "b": [[v, 1]]},
            f"map {{'k': [{x}]}}": lambda v: {"k": [v]},
            f"union_value(a := {x})": lambda v: v,
        }
        selected.append(x)
        expected.append(values)
        for expression, shape in draw.sample(list(shapes.items()), 2):
            selected.append(expression)
            expected.append([shape(each) for each in values])
    connection.execute(
        f"CREATE OR REPLACE VIEW samples AS SELECT {', '.join(selected)} FROM leaves"
    )
    return connection.view("samples"), expected


def _arrow_leaves(draw):
    """Arrays, each with what Arrow casts it to."""

    def shown(kind, values, family, counts=None):
        array = pa.array(values, counts or kind).cast(kind)
        return array, [leaf(family, text) for text in array.cast(pa.string()).to_pylist()]

    def told(kind, values, family, texts):
        return pa.array(values, kind), [leaf(family, text) for text in texts]

    yield told(pa.null(), [None] * ROWS, "text", [None] * ROWS)
    yield shown(pa.bool_(), draw.column(lambda: draw.random() < 0.5), "bool")
    for sign, bits in INTEGERS:
        yield shown(getattr(pa, f"{sign}int{bits}")(), draw.integers(sign, bits), "integer")
    halves = present(draw.floats(16), np.float16)
    yield told(pa.float16(), halves, "float", present(halves, str))
    yield shown(pa.float32(), draw.floats(32), "float")
    yield shown(pa.float64(), draw.floats(64), "float")
    for bits, digits in ((32, 9), (64, 18), (128, 38), (256, 76)):
        yield shown(getattr(pa, f"decimal{bits}")(digits, 9), draw.decimals(digits, 9), "decimal")
    for kind in (pa.string(), pa.large_string(), pa.string_view()):
        yield shown(kind, draw.texts(), "text")
    for kind in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(3)):
        blobs = draw.blobs(3)
        yield told(kind, blobs, "hex", present(blobs, bytes.hex))
    ids = present(draw.blobs(16), lambda blob: uuid.UUID(bytes=blob))
    yield told(pa.uuid(), present(ids, lambda each: each.bytes), "text", present(ids, str))
    days = draw.between(-(10**7), 10**7)
    yield shown(pa.date32(), days, "time")
    yield shown(pa.date64(), present(days, lambda each: each * 86_400_000), "time")
    for unit, per_second in PER_SECOND.items():
        clock = pa.time32(unit) if per_second <= 1000 else pa.time64(unit)
        yield shown(clock, draw.between(0, 86400 * per_second - 1), "time")
        yield shown(pa.timestamp(unit), draw.instants(unit, 30_000), "time")
        yield shown(pa.timestamp(unit, draw.choice([*ZONES, "-03:30"])), draw.modern(unit), "time")
        yield shown(pa.duration(unit), draw.integers("", 64), f"count of {unit}")
    parts = present(draw.between(-(10**9), 10**9), lambda n: (n % 40, n % 77, n))
    names = ("months", "days", "nanoseconds")
    yield (
        pa.array(parts, pa.month_day_nano_interval()),
        present(parts, lambda each: dict(zip(names, each, strict=True))),
    )


def of_arrow(seed):
    draw = Draw(seed)
    offsets, ones = pa.array(range(ROWS + 1), pa.int32()), pa.array([1] * ROWS, pa.int32())
    keys, zeros = pa.array(["k"] * ROWS), pa.array([0] * ROWS, pa.int8())
    same = lambda v: v  # noqa: E731
    listed = lambda v: [v]  # noqa: E731
    shapes = [
        (lambda a: pa.ListArray.from_arrays(offsets, a), listed),
        (lambda a: pa.LargeListArray.from_arrays(offsets.cast(pa.int64()), a), listed),
        (lambda a: pa.ListViewArray.from_arrays(offsets[:-1], ones, a), listed),
        (lambda a: pa.FixedSizeListArray.from_arrays(a, 1), listed),
        (lambda a: pa.StructArray.from_arrays([a, ones], "ab"), lambda v: {"a": v, "b": 1}),
        (lambda a: pa.StructArray.from_arrays([a, ones], "aa"), lambda v: [["a", v], ["a", 1]]),
        (lambda a: pa.MapArray.from_arrays(offsets, keys, a), lambda v: {"k": v}),
        (lambda a: pa.UnionArray.from_sparse(zeros, [a, ones]), same),
        (lambda a: pa.UnionArray.from_dense(zeros, offsets[:-1], [a]), same),
        (lambda a: pa.DictionaryArray.from_arrays(offsets[:-1], a), same),
        (lambda a: pa.RunEndEncodedArray.from_arrays(offsets[1:], a), same),
    ]
    arrays, expected = [], []
    for array, values in _arrow_leaves(draw):
        for wrap, shape in [(same, same), *draw.sample(shapes, 3)]:
            arrays.append(wrap(array))
            expected.append([shape(each) for each in values])
    return pa.table(arrays, [f"c{i}" for i in range(len(arrays))]), expected


def _polars_leaves(draw):
    def shown(kind, values, family, counts=None):
        series = pl.Series(values, dtype=counts or kind).cast(kind)
        texts = series.dt.to_string("iso") if family == "time" else series.cast(pl.String)
        return series, [leaf(family, text) for text in texts]

    yield pl.Series([None] * ROWS), [None] * ROWS
    yield shown(pl.Boolean, draw.column(lambda: draw.random() < 0.5), "bool")
    for sign, bits in [*INTEGERS, ("", 128), ("u", 128)]:
        kind = getattr(pl, f"{sign.upper()}Int{bits}")
        yield shown(kind, draw.integers(sign, bits), "integer")
    halves = draw.floats(16)
    texts = present(halves, lambda each: str(np.float16(each)))
    yield pl.Series(halves, dtype=pl.Float16), [leaf("float", text) for text in texts]
    yield shown(pl.Float32, draw.floats(32), "float")
    yield shown(pl.Float64, draw.floats(64), "float")
    yield shown(pl.Decimal(38, 20), draw.decimals(38, 20), "decimal")
    texts = draw.texts()
    for kind in (pl.String, pl.Categorical, pl.Enum(sorted(set(texts[:-1])))):
        yield shown(kind, texts, "text")
    blobs = pl.Series(draw.blobs())
    yield blobs, [leaf("hex", text) for text in blobs.bin.encode("hex")]
    yield shown(pl.Date, draw.between(-(10**7), 10**7), "time", pl.Int32)
    yield shown(pl.Time, draw.between(0, 86400 * 10**9 - 1), "time", pl.Int64)
    for unit in ("ms", "us", "ns"):
        yield shown(pl.Datetime(unit), draw.instants(unit, 200_000), "time", pl.Int64)
        yield shown(pl.Datetime(unit, draw.choice(ZONES)), draw.modern(unit), "time", pl.Int64)
        spans = pl.Series(draw.between(-(2**62), 2**62)).cast(pl.Duration(unit))
        yield spans, [leaf(f"count of {unit}", count) for count in spans.to_physical()]


def of_polars(seed):
    columns, expected = [], []
    x = pl.col("x")
    shapes = [
        (x, lambda v: v),
        (pl.concat_list(x, x), lambda v: [v, v]),
        (pl.concat_arr(x), lambda v: [v]),
        (pl.struct(a=x, b=pl.concat_list(pl.struct(c=x))), lambda v: {"a": v, "b": [{"c": v}]}),
    ]
    for series, values in _polars_leaves(Draw(seed)):
        for expression, shape in shapes:
            columns.append(series.to_frame("x").select(expression).to_series())
            expected.append([shape(each) for each in values])
    return pl.DataFrame({f"c{i}": each for i, each in enumerate(columns)}), expected


def _pandas_leaves(draw):
    """Arrays, each with the family of its values."""
    yield np.array([draw.random() < 0.5 for _ in range(ROWS)]), "bool"
    yield pd.array(draw.column(lambda: draw.random() < 0.5), "boolean"), "bool"
    for sign, bits in INTEGERS:
        numbers = draw.integers(sign, bits)
        yield np.array([each or 0 for each in numbers], f"{sign}int{bits}"), "integer"
        yield pd.array(numbers, f"{sign.upper()}Int{bits}"), "integer"
    for bits in (16, 32, 64):
        yield np.array(draw.floats(bits), f"float{bits}"), "float"
    for bits in (32, 64):
        yield pd.array(draw.floats(bits), f"Float{bits}"), "float"
        yield pd.arrays.SparseArray(np.array(draw.floats(bits), f"float{bits}")), "float"
        yield np.array([draw.random() + 1j for _ in range(ROWS)], f"complex{bits * 2}"), "text"
    yield np.arange(ROWS, dtype=np.longdouble) / 3, "text"
    for kind in (object, "str", "string[python]", "string[pyarrow]"):
        yield pd.array(draw.texts(), kind), "text"
    yield np.array(draw.decimals(30, 12), object), "decimal"
    yield (
        np.array(present(draw.between(1, 3_000_000), lambda n: dt.date.fromordinal(n + 1))),
        "time",
    )
    for unit in PER_SECOND:
        yield np.array(draw.instants(unit, 30_000), f"M8[{unit}]"), "time"
        zoned = pd.DatetimeIndex(np.array(draw.modern(unit), f"M8[{unit}]"), tz="UTC")
        yield zoned.tz_convert(draw.choice(ZONES)).array, "time"
        yield pd.array(np.array(draw.instants(unit, 200), f"m8[{unit}]")), "text"
    yield pd.period_range("1999", periods=ROWS, freq=draw.choice("DMQY")).array, "text"
    yield pd.interval_range(draw.random(), periods=ROWS, freq=0.5).array, "text"


def of_pandas(seed):
    """Some columns are levels of the index as well. NumPy's own types come as objects too."""
    draw = Draw(seed)
    columns, levels = [], []
    for array, family in _pandas_leaves(draw):
        values = [None if pd.isna(each) else leaf(family, str(each)) for each in array]
        columns.append((pd.Series(array, dtype=array.dtype), values))
        if isinstance(array, np.ndarray):
            boxes = [{"all": array[i : i + 1], "one": array[i]} for i in range(ROWS)]
            columns.append((pd.Series(boxes), [{"all": [each], "one": each} for each in values]))
        could_index = str(array.dtype) not in ("float16", "float128") and family != "float"
        if could_index and draw.random() < 0.5:
            columns.append((pd.Series(pd.Categorical(array)), values))
            levels.append((array, values))
    for array, values in _arrow_leaves(draw):
        columns.append((pd.Series(pd.arrays.ArrowExtensionArray(array)), values))
    frame = pd.concat([series for series, _ in columns], axis=1)
    frame.index = pd.MultiIndex.from_arrays([array for array, _ in levels])
    return frame, [values for _, values in levels + columns]
