"""Gives the whole of a cell's result as an Arrow stream, a piece at a time."""

from __future__ import annotations

import base64
import importlib
import io
import json
import warnings
from collections.abc import Iterator
from typing import Any

from . import InstalledFirst
from .frames import index_columns
from .result_table import result_of, tabulate
from .sql_again import read_again
from .sql_frame import _to_frame
from .table import Table, label
from .values import Answer, encode, is_a, loaded

MAX_OPEN = 8
BATCH_BYTES = 4 * 1024 * 1024
GONE = (
    "the kernel no longer has that result, or it has changed since its cell ran: "
    "run a cell that gives it again"
)

_streams: dict[str, Iterator[bytes]] = {}


def _unchanged(count: int, recorded: dict[str, Any], max_rows: int, max_bytes: int) -> Any:
    """After a restart or a rollback, the same count may be another cell's."""
    result, shown = result_of(count), len(recorded["rows"])
    if is_a(result, "duckdb", "DuckDBPyRelation"):
        frame: Any = _to_frame(result)
        kinds = [column["type"] for column in recorded["columns"]]
        is_alike = all(str(kind)[:100] == old[:100] for kind, old in zip(result.types, kinds))
        if not is_alike or recorded["row_count"] not in (None, len(frame)):
            raise LookupError(GONE)
        return frame
    table = tabulate(result, shown, max_bytes)
    if not table or json.loads(encode(table.first(shown))) != recorded:
        raise LookupError(GONE)
    return read_again(result, max_rows, max_bytes) if isinstance(result, Table) else result


def _from_pandas(pyarrow: Any, frame: Any) -> Any:
    # Where pandas copies on write, this keeps later cells from changing what is yet to be sent.
    frame = frame.copy(deep=False)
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


def begin(
    name: str, count: int, recorded: bytes, max_rows: int, max_bytes: int, piece_bytes: int
) -> Answer:
    """`recorded` is the table that the execution has. The answer is that of `more`."""
    with InstalledFirst():
        pyarrow = importlib.import_module("pyarrow")
        table = _to_arrow(pyarrow, _unchanged(count, json.loads(recorded), max_rows, max_bytes))
    while len(_streams) >= MAX_OPEN:
        del _streams[next(iter(_streams))]
    _streams[name] = _pieces(pyarrow, table, piece_bytes)
    return more(name)


def more(name: str) -> Answer:
    """The next piece in base64, or "" at the end."""
    stream = _streams.pop(name)
    piece = next(stream, b"")
    if piece:
        _streams[name] = stream
    return Answer(base64.b64encode(piece).decode())


def forget(name: str) -> None:
    _streams.pop(name, None)
