"""Gives the whole of a cell's result as an Arrow stream, a piece at a time."""

from __future__ import annotations

import base64
import importlib
import io
import warnings
from collections.abc import Iterator
from typing import Any

from . import InstalledFirst
from .frames import index_columns, is_frame, is_series
from .result_marks import is_unchanged
from .result_table import result_of
from .table import Table, label
from .values import Answer, is_a, loaded

MAX_OPEN = 8
BATCH_BYTES = 4 * 1024 * 1024
GONE = (
    "the kernel no longer has that result, or later code may have changed it: "
    "run a cell that gives it again"
)

# With each goes the frame whose memory it reads.
_streams: dict[str, tuple[Iterator[bytes], Any]] = {}


def _find(execution: str, count: int) -> Any:
    """No query runs again: it might give other rows, or repeat what a function in it did."""
    result = result_of(count)
    if isinstance(result, Table):
        raise LookupError('a SQL cell keeps all its rows only if it runs with "result_variable"')
    if is_a(result, "duckdb", "DuckDBPyRelation"):
        raise LookupError("a relation is a query, and holds no rows: end the cell with its .df()")
    if not (is_frame(result) or is_series(result)) or not is_unchanged(execution, result):
        raise LookupError(GONE)
    return result


def _set_apart(value: Any) -> Any:
    """As long as this copy lives, later cells do not write to what is yet to be sent."""
    if is_a(value, "pandas", "DataFrame") or is_a(value, "pandas", "Series"):
        pandas = importlib.import_module("pandas")
        is_recent = int(pandas.__version__.partition(".")[0]) >= 3
        copies_on_write = is_recent or getattr(pandas.options.mode, "copy_on_write", False) is True
        return value.copy(deep=not copies_on_write)
    return value


def _from_pandas(pyarrow: Any, frame: Any) -> Any:
    if frame.columns.is_unique:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that names of mixed types become strings
            return pyarrow.Table.from_pandas(frame, nthreads=1)
    if index_columns(frame, 0):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [pyarrow.array(frame.iloc[:, i]) for i in range(frame.shape[1])]
    return pyarrow.table(columns, names=[label(name) for name in frame.columns])


def _to_arrow(pyarrow: Any, value: Any) -> Any:
    if is_a(value, "pandas", "Series"):
        value = value.to_frame("value" if value.name is None else value.name)
    elif is_a(value, "polars", "Series"):
        value = value.to_frame(value.name or "value")
    if is_a(value, "pandas", "DataFrame"):
        return _from_pandas(pyarrow, value)
    if is_a(value, "polars", "DataFrame"):
        for name, kind in value.schema.items():
            if kind == loaded("polars", "Object"):  # Polars would give their addresses
                raise TypeError(f"Arrow cannot hold the Python objects of the column {name!r}")
        return value.to_arrow()
    if isinstance(value, pyarrow.RecordBatch):
        return pyarrow.Table.from_batches([value])
    return value if isinstance(value, pyarrow.Table) else pyarrow.table({"value": value})


def _pieces(pyarrow: Any, table: Any, piece_bytes: int) -> Iterator[bytes]:
    sink = io.BytesIO()
    batch_rows = max(BATCH_BYTES * table.num_rows // max(table.nbytes, 1), 1)
    with pyarrow.ipc.new_stream(sink, table.schema) as writer:
        for batch in table.to_batches(batch_rows):
            writer.write_batch(batch)
            if sink.tell() >= piece_bytes:
                yield from _drain(sink, piece_bytes)
    yield from _drain(sink, piece_bytes)


def _drain(sink: io.BytesIO, piece_bytes: int) -> Iterator[bytes]:
    sink.seek(0)
    yield from iter(lambda: sink.read(piece_bytes), b"")
    sink.seek(0)
    sink.truncate()


def begin(name: str, execution: str, count: int, piece_bytes: int) -> Answer:
    """The answer is that of `more`."""
    with InstalledFirst():
        pyarrow = importlib.import_module("pyarrow")
        value = _set_apart(_find(execution, count))
        table = _to_arrow(pyarrow, value)
    while len(_streams) >= MAX_OPEN:
        del _streams[next(iter(_streams))]
    _streams[name] = _pieces(pyarrow, table, piece_bytes), value
    return more(name)


def more(name: str) -> Answer:
    """The next piece in base64, or "" at the end."""
    stream = _streams.pop(name)
    piece = next(stream[0], b"")
    if piece:
        _streams[name] = stream
    return Answer(base64.b64encode(piece).decode())


def forget(name: str) -> None:
    _streams.pop(name, None)
