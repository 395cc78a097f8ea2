"""A cell's result as columns, first rows and a count."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from .values import Answer, as_text, cut, encode, is_a, loaded, to_json

MAX_COLUMNS = 1000
MAX_NAME_CHARACTERS = 200
ZONED = "TIMESTAMP WITH TIME ZONE"

# A relation is a query that has to run again, which is not worth it after a cell as slow as this.
SLOW_CELL_MS = 5000
FIRST_COUNT_BOUND = 100_000
COUNT_STEP_S = 0.25

Column = tuple[object, object]


class Table:
    """Rows are in their JSON form, and as many as fit in `max_bytes`."""

    def __init__(
        self,
        columns: Iterable[Column],
        rows: Iterable[Sequence[object]],
        row_count: int | None,
        max_bytes: int,
    ) -> None:
        self.row_count = row_count
        self.rows: list[list[Any]] = []
        self.columns = [
            {"name": _label(name), "type": cut(str(kind), MAX_NAME_CHARACTERS)}
            for name, kind in islice(columns, MAX_COLUMNS)
        ]
        room = max_bytes - len(encode(self.first(0)))
        for row in rows:
            cells = [to_json(value) for value in row[:MAX_COLUMNS]]
            room -= len(encode(cells)) + 1
            if room < 0:
                break
            self.rows.append(cells)

    def first(self, count: int) -> dict[str, Any]:
        return {"columns": self.columns, "rows": self.rows[:count], "row_count": self.row_count}


def describe(execution_count: int, max_rows: int, max_bytes: int, cell_ms: int) -> Answer:
    result = loaded("IPython", "get_ipython")().history_manager.output_hist.get(execution_count)
    if cell_ms > SLOW_CELL_MS and is_a(result, "duckdb", "DuckDBPyRelation"):
        return Answer(None)
    table = _tabulate(result, max_rows, max_bytes)
    return Answer(table.first(max_rows) if table else None)


def _tabulate(result: Any, max_rows: int, max_bytes: int) -> Table | None:
    if isinstance(result, Table):
        return result
    if is_a(result, "pandas", "DataFrame") or is_a(result, "pandas", "Series"):
        return _from_pandas(result, max_rows, max_bytes)
    if is_a(result, "polars", "DataFrame") or is_a(result, "polars", "Series"):
        return _from_polars(result, max_rows, max_bytes)
    if is_a(result, "duckdb", "DuckDBPyRelation"):
        return _from_relation(result, max_rows, max_bytes)
    return None


def _label(name: object) -> str:
    """The levels of a pandas MultiIndex are joined with dots."""
    converted = to_json(name)
    levels = converted if isinstance(converted, list) else [converted]
    return cut(".".join(as_text(level) for level in levels if level != ""), MAX_NAME_CHARACTERS)


def _from_pandas(result: Any, max_rows: int, max_bytes: int) -> Table:
    head = result.iloc[:max_rows]
    if head.ndim == 1:
        head = head.to_frame("value" if head.name is None else head.name)
    named = [(head.columns[i], head.iloc[:, i]) for i in range(min(head.shape[1], MAX_COLUMNS))]

    # Unnamed integers only say where a row once stood, unless they are the keys of a Series.
    index = result.index
    is_position = index.nlevels == 1 and index.name is None and index.dtype.kind in "iu"
    if not is_position or (result.ndim == 1 and not is_a(index, "pandas", "RangeIndex")):
        unnamed = "index" if index.nlevels == 1 else "level_{}"
        named[:0] = [
            (unnamed.format(i) if name is None else name, head.index.get_level_values(i))
            for i, name in enumerate(index.names)
        ]
    rows = zip(*(values for _, values in named))
    return Table(((name, values.dtype) for name, values in named), rows, len(result), max_bytes)


def _from_polars(result: Any, max_rows: int, max_bytes: int) -> Table:
    head = result.head(max_rows)
    if is_a(head, "polars", "Series"):
        head = head.to_frame(head.name or "value")
    return Table(head.schema.items(), head.iter_rows(), len(result), max_bytes)


def _from_relation(relation: Any, max_rows: int, max_bytes: int) -> Table:
    """Counts ever further while that is quick. A timer could not stop the count: DuckDB works on
    until its connection is interrupted, and a relation does not say which that is."""
    bound = FIRST_COUNT_BOUND
    started = time.monotonic()
    columns, rows, count = read_relation(relation.limit(bound), max_rows)
    while count == bound and time.monotonic() - started < COUNT_STEP_S:
        bound *= 10
        started = time.monotonic()
        count = len(relation.limit(bound))
    return Table(columns, rows, count if count < bound else None, max_bytes)


def read_relation(relation: Any, max_rows: int) -> tuple[list[Column], Iterator[list[Any]], int]:
    """The columns, the first rows and the count, in one pass and little memory: each of the first
    rows is a group of its own, and all the others make one more."""
    kinds = [str(kind) for kind in relation.types[:MAX_COLUMNS]]
    renamed = "".join(f", {_fetchable(i + 1, kind)} AS c{i}" for i, kind in enumerate(kinds))
    firsts = "".join(f", first(c{i})" for i in range(len(kinds)))
    groups = (
        relation.project(f"least(row_number() OVER (), {max_rows + 1}) AS place{renamed}")
        .aggregate(f"place, count(*){firsts}", "place")
        .order("place")
        .fetchall()
    )
    rows = (list(map(_restored, group[2:], kinds)) for group in groups[:max_rows])
    return list(zip(relation.columns, kinds)), rows, sum(group[1] for group in groups)


def _fetchable(number: int, kind: str) -> str:
    """DuckDB needs pytz to hand over a zoned time, so those come as text."""
    return f"CAST(#{number} AS {kind.replace(ZONED, 'VARCHAR')})" if ZONED in kind else f"#{number}"


def _restored(value: Any, kind: str) -> Any:
    match = value and kind == ZONED and re.fullmatch(r"(\S+) (.+[+-]\d\d)(:\d\d)?", value)
    return f"{match[1]}T{match[2]}{match[3] or ':00'}" if match else value
