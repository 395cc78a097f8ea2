"""A cell's result as columns, first rows and a count."""

from __future__ import annotations

import re
import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from .values import Answer, as_text, cut, encode, is_a, loaded, to_json

MAX_COLUMNS = 1000
MAX_NAME_CHARACTERS = 200
# A relation is a query that has to be run again. After 2 s DuckDB would draw a progress bar.
RELATION_PATIENCE_S = 1.5
ZONED = "TIMESTAMP WITH TIME ZONE"


class Table:
    """Rows are in their JSON form, and as many as fit in `max_bytes`."""

    def __init__(
        self,
        columns: Iterable[tuple[object, object]],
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


def describe(execution_count: int, max_rows: int, max_bytes: int) -> Answer:
    result = loaded("IPython", "get_ipython")().history_manager.output_hist.get(execution_count)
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
    rows = zip(*(values for _, values in named))  # noqa: B905 (`strict` needs Python 3.10)
    return Table(((name, values.dtype) for name, values in named), rows, len(result), max_bytes)


def _from_polars(result: Any, max_rows: int, max_bytes: int) -> Table:
    head = result.head(max_rows)
    if is_a(head, "polars", "Series"):
        head = head.to_frame(head.name or "value")
    return Table(head.schema.items(), head.iter_rows(), len(result), max_bytes)


def _from_relation(relation: Any, max_rows: int, max_bytes: int) -> Table | None:
    head = relation.limit(max_rows).project(", ".join(fetchable_columns(relation)))
    rows = _briefly(head.fetchall)
    if rows is None:
        return None
    row_count = len(rows) if len(rows) < max_rows else _briefly(relation.__len__)
    return Table(relation_columns(relation), in_iso_form(relation, rows), row_count, max_bytes)


def relation_columns(relation: Any) -> list[tuple[str, str]]:
    return [(name, str(kind)) for name, kind in zip(relation.columns, relation.types)]  # noqa: B905


def fetchable_columns(relation: Any) -> list[str]:
    """SQL for each column. DuckDB needs pytz to hand over a zoned time, so those come as text."""
    return [
        f"CAST(#{number} AS {kind.replace(ZONED, 'VARCHAR')})" if ZONED in kind else f"#{number}"
        for number, (_, kind) in enumerate(relation_columns(relation)[:MAX_COLUMNS], 1)
    ]


def in_iso_form(relation: Any, rows: Iterable[Sequence[Any]]) -> Iterator[list[Any]]:
    kinds = [kind for _, kind in relation_columns(relation)]
    for row in rows:
        yield [
            re.sub(r"^(\S+) (.+[+-]\d\d)(:\d\d)?$", _iso, value)
            if value and kinds[i] == ZONED
            else value
            for i, value in enumerate(row)
        ]


def _iso(match: re.Match[str]) -> str:
    return f"{match[1]}T{match[2]}{match[3] or ':00'}"


def _briefly(query: Callable[[], Any]) -> Any:
    """What `query` returns, or None if it has to be interrupted."""
    is_running = True

    def interrupt(*_: object) -> None:
        if is_running:
            raise TimeoutError

    # The alarm repeats, because DuckDB may swallow an exception and carry on.
    users_handler = signal.signal(signal.SIGALRM, interrupt)
    users_timer = signal.setitimer(signal.ITIMER_REAL, RELATION_PATIENCE_S, 0.1)
    try:
        return query()
    except (TimeoutError, RuntimeError):
        return None
    finally:
        is_running = False
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, users_handler or signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, *users_timer)
