"""Makes the table of a cell's result."""

from __future__ import annotations

from itertools import chain, islice
from typing import Any

from . import InstalledFirst
from .frames import column_levels, data_columns, index_columns, is_frame, is_series, width
from .result_marks import mark
from .table import MAX_COLUMNS, Table, label
from .values import Answer, is_a, loaded


def result_of(execution_count: int) -> Any:
    return loaded("IPython", "get_ipython")().history_manager.output_hist.get(execution_count)


def describe(execution: str, execution_count: int, max_rows: int, max_bytes: int) -> Answer:
    with InstalledFirst():
        result = result_of(execution_count)
        table = _tabulate(result, max_rows, max_bytes)
        if is_frame(result) or is_series(result):
            mark(execution, execution_count, result)
    return Answer(table.first(max_rows) if table else None)


def _tabulate(result: Any, max_rows: int, max_bytes: int) -> Table | None:
    if isinstance(result, Table):
        return result
    if is_a(result, "duckdb", "DuckDBPyRelation"):
        take = loaded("_cellblock.relation_display", "take")
        return take(result) if take else None
    if not is_frame(result) and not is_series(result):
        return None

    index = index_columns(result, max_rows)
    columns = list(islice(chain(index, data_columns(result, max_rows)), MAX_COLUMNS))
    headings = [(name, kind) for name, kind, _ in columns]
    rows = zip(*(values for _, _, values in columns))
    columns_name = label(column_levels(result))
    return Table(headings, len(index) + width(result), rows, len(result), max_bytes, columns_name)
