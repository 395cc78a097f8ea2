"""A SQL cell keeps only its first rows, so the whole of its result takes another run."""

from __future__ import annotations

import json
from typing import Any

from .sql import _connection, _execute, _import_duckdb, _relate, _split
from .sql_frame import _to_frame
from .values import encode

# With these, rows may come in another order each time.
REORDERING = {"group", "join", "distinct", "union", "intersect", "except", "over", "pivot", "order"}
ADVICE = 'run it with "result_variable", which keeps all its rows'


def _in_any_order(rows: list[Any]) -> list[str]:
    """Threads add floats up in any order, which changes the last digits."""
    rounded = json.loads(encode(rows), parse_float=lambda digits: f"{float(digits):.9g}")
    return sorted(map(encode, rounded))


def _is_same(old: Any, new: Any, words: list[str]) -> bool:
    if (old.columns, old.row_count) != (new.columns, new.row_count):
        return False
    has_other_rows = len(old.rows) < old.row_count and REORDERING.intersection(words)
    return bool(has_other_rows) or _in_any_order(old.rows) == _in_any_order(new.rows)


def read_again(rows: Any, max_rows: int, max_bytes: int) -> Any:
    """The DataFrame that `result_variable` would have been given."""
    duckdb = _import_duckdb()
    text, values = rows.statement
    with _connection(duckdb) as connection:
        kinds = [part.type.name for part in connection.extract_statements(text)]
        statement = next(_split(duckdb, text), None)
        if not statement or kinds[-1] != "SELECT" or "nextval" in statement.words:
            raise LookupError(
                f"the statement may change something, so it is not repeated: {ADVICE}"
            )
        statement.values = values
        now = _execute(duckdb, connection, statement, max_rows, max_bytes)
        if not _is_same(rows, now, statement.words):
            raise LookupError(f"the query now gives other rows than its cell did: {ADVICE}")
        return _to_frame(_relate(connection, text, values))
