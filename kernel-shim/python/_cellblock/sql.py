"""Runs a cell of SQL on DuckDB's default connection, which `duckdb.sql` uses too."""

from __future__ import annotations

import contextlib
import html
import importlib
import sys
from collections.abc import Iterator
from typing import Any

from .table import Table, read_relation
from .values import as_text, cut, loaded

SHOWN_ROWS = 40
SHOWN_CHARACTERS = 80


class Result(Table):
    def _shown(self) -> list[list[str]]:
        """The names, the types, and then the first rows."""
        rows = [
            [column["name"] for column in self.columns],
            [column["type"] for column in self.columns],
            *self.rows[:SHOWN_ROWS],
        ]
        return [
            ["NULL" if value is None else cut(as_text(value), SHOWN_CHARACTERS) for value in row]
            for row in rows
        ]

    def _caption(self) -> str:
        shown = min(len(self.rows), SHOWN_ROWS)
        total = f"{self.row_count} row{'' if self.row_count == 1 else 's'}"
        return total if shown == self.row_count else f"the first {shown} of {total}"

    def __repr__(self) -> str:
        rows = [[text.replace("\n", "\\n") for text in row] for row in self._shown()]
        widths = [max(len(row[i]) for row in rows) for i in range(len(self.columns))]
        rows.insert(2, ["-" * width for width in widths])
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, f"({self._caption()})"])

    def _repr_html_(self) -> str:
        names, kinds, *rows = self._shown()
        head = _html_row("th", names) + _html_row("td", kinds)
        body = "".join(_html_row("td", row) for row in rows)
        return f"<table><thead>{head}</thead><tbody>{body}</tbody></table><p>{self._caption()}</p>"


def _html_row(tag: str, texts: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts) + "</tr>"


def run(sql: bytes, max_rows: int, max_bytes: int) -> Result | None:
    try:
        with _connection() as connection:
            relation = _as_the_user(connection.sql, sql.decode(errors="replace"))
            if relation is None:
                return None
            if relation.columns == ["explain_key", "explain_value"]:
                print(*(plan for _, plan in relation.fetchall()), sep="\n")
                return None
            return Result(*read_relation(relation, max_rows), max_bytes)
    except BaseException as error:
        # IPython shows these lines in place of the frames, which are ours and not the user's.
        lines = [f"{type(error).__name__}: {error}" if str(error) else type(error).__name__]
        vars(error)["_render_traceback_"] = lambda: lines
        raise


@contextlib.contextmanager
def _connection() -> Iterator[Any]:
    try:
        duckdb = importlib.import_module("duckdb")
    except ImportError as error:
        advice = f'SQL needs the package "duckdb", which {sys.executable} cannot import ({error})'
        raise ModuleNotFoundError(advice) from None

    connection = duckdb.connect(":default:")
    try:
        with _no_progress_bar(duckdb, connection):
            yield connection
    except RuntimeError as error:
        if str(error) != "Query interrupted":
            raise
        raise KeyboardInterrupt from None


@contextlib.contextmanager
def _no_progress_bar(duckdb: Any, connection: Any) -> Iterator[None]:
    """The bar is a widget, and would stay among the outputs. A failed transaction refuses SET."""
    was_on = False
    with contextlib.suppress(duckdb.Error):
        (was_on,) = connection.execute("SELECT current_setting('enable_progress_bar')").fetchone()
        connection.execute("SET enable_progress_bar = false")
    try:
        yield
    except (KeyboardInterrupt, RuntimeError):
        connection.interrupt()  # or its threads would work on
        raise
    finally:
        if was_on:
            with contextlib.suppress(duckdb.Error):
                connection.execute("SET enable_progress_bar = true")


def _as_the_user(function: Any, sql: str) -> Any:
    """DuckDB finds DataFrames among the variables of whoever calls it."""
    variables = loaded("IPython", "get_ipython")().user_global_ns
    return eval("_cellblock[0](_cellblock[1])", variables, {"_cellblock": (function, sql)})
