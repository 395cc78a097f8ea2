"""Runs a cell of SQL on DuckDB's default connection, which `duckdb.sql` uses too."""

from __future__ import annotations

import contextlib
import importlib
import json
import re
import sys
import types
from collections.abc import Iterator
from typing import Any

from . import InstalledFirst
from .relations import QUOTE, Rows, count_rows, read_to_the_end, show_without_frames
from .sql_binding import _share
from .sql_frame import _to_frame
from .values import loaded

# What each kind of statement does to the rows that it counts.
VERBS = {
    "INSERT": "inserted",
    "UPDATE": "updated",
    "DELETE": "deleted",
    "MERGE_INTO": "merged",
    "COPY": "copied",
}
WITHOUT_ROWS = {*VERBS, "CREATE", "DROP", "ALTER", "SET", "TRANSACTION", "ATTACH", "DETACH"}
LINE_END = re.compile(r"\r\n?|\n")
# DuckDB's parser takes these for spaces, but its tokenizer does not.
WIDE_SPACE = re.compile("[\xa0\u2000-\u200f\u202f\u205f\u2060\u3000\ufeff]")


class Change(Rows):
    def __init__(self, count: int, verb: str, max_bytes: int) -> None:
        super().__init__([("Count", "BIGINT")], 1, [[count]], 1, max_bytes)
        self._text = f"{count_rows(count)} {verb}"

    def _caption(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return self._text


class _Statement:
    """`text` starts with an empty line, on which a query can be put around it."""

    def __init__(self, text: str, words: list[str], lines_before: int) -> None:
        self.text = "\n" + text
        self.words = words
        self.values: Any = None  # of its parameters
        self._lines_before = lines_before

    def has_returning(self) -> bool:
        pairs = zip(self.words, self.words[1:])
        return any(word == "returning" and before not in (".", "as") for before, word in pairs)

    def quote(self, offset: int) -> str:
        """The line at that byte of `text`, as DuckDB would put it under an error."""
        before = LINE_END.split(self.text.encode()[:offset].decode(errors="ignore"))
        heading = f"LINE {len(before)}: "
        line = LINE_END.split(self.text)[len(before) - 1]
        return f"\n\n{heading}{line}\n{' ' * len(heading + before[-1])}^"

    def point_into_cell(self, error: Exception) -> None:
        """Numbers the line that an error quotes as the cell does. A line of ours is left out."""
        quote = QUOTE.search(str(error))
        if not quote:
            return
        number, pointer = int(quote["number"]), ""
        line = "".join(LINE_END.split(self.text)[number - 1 : number])
        quoted = quote["line"].removeprefix("...").removesuffix("...")
        if line and "".join(quoted.split()) in "".join(WIDE_SPACE.sub("", line).split()):
            in_cell = str(self._lines_before + number - 1)
            indent = len(quote["indent"]) + len(in_cell) - len(quote["number"])
            pointer = f"\n\nLINE {in_cell}: {quote['line']}\n{' ' * indent}^"
        error.args = (str(error)[: quote.start()] + pointer,)


def run(sql: bytes, max_rows: int, max_bytes: int, parameters: Any, variable: str) -> Any:
    """Returns the last statement's result, and shows those of the others. With a `variable`, that
    result is a DataFrame, which is kept there."""
    try:
        duckdb = _import_duckdb()
        cell, result = sql.decode(errors="replace"), None
        with _connection(duckdb) as connection:
            connection.extract_statements(cell)  # nothing runs if any of it cannot be parsed
            statements = list(_split(duckdb, cell))
            if parameters is not None:
                _bind(connection, statements, parameters)
            if variable:
                _check_for_rows(connection, statements)
            for statement in statements:
                if isinstance(result, Change):
                    print(result)
                elif result:
                    loaded("IPython.display", "display")(result)
                try:
                    if variable and statement is statements[-1]:
                        return _keep(connection, statement, variable)
                    result = _execute(duckdb, connection, statement, max_rows, max_bytes)
                except duckdb.Error as error:
                    statement.point_into_cell(error)
                    raise
        return result
    except BaseException as error:
        show_without_frames(error)
        raise


def _bind(connection: Any, statements: list[_Statement], parameters: Any) -> None:
    parsed = [connection.extract_statements(each.text)[-1] for each in statements]
    for statement, values in zip(statements, _share(parsed, parameters)):
        statement.values = values or None


def _check_for_rows(connection: Any, statements: list[_Statement]) -> None:
    """Before anything runs, as far as that can be told."""
    parts = connection.extract_statements(statements[-1].text) if statements else []
    if not parts or (parts[-1].type.name in WITHOUT_ROWS and not statements[-1].has_returning()):
        raise ValueError("the last statement gives no rows to put in a variable")
    try:
        with InstalledFirst():
            importlib.import_module("pandas")
    except ImportError as error:
        raise ModuleNotFoundError(f'result_variable needs the package "pandas" ({error})') from None


def _keep(connection: Any, statement: _Statement, variable: str) -> Any:
    relation = _relate(connection, statement.text, statement.values)
    with InstalledFirst():
        frame = _to_frame(relation)
    loaded("IPython", "get_ipython")().user_global_ns[variable] = frame
    return frame


def _relate(connection: Any, text: str, values: Any) -> Any:
    """With values, DuckDB runs the query at once and holds all its rows."""
    return _as_the_user(connection.sql, text, **({"params": values} if values else {}))


def _describe(connection: Any, statement: _Statement) -> Any:
    """A query's columns and their types, without running it. Only DESCRIBE keeps equal names."""
    empty = _relate(connection, f"FROM ({statement.text}\n) LIMIT 0", statement.values)
    described = _relate(connection, f"DESCRIBE ({statement.text}\n)", statement.values).fetchall()
    return types.SimpleNamespace(columns=[row[0] for row in described], types=empty.types)


def _split(duckdb: Any, cell: str) -> Iterator[_Statement]:
    """DuckDB's own split loses the text of some statements, and says of none where it stood."""
    data = cell.encode()
    spaced = WIDE_SPACE.sub(lambda match: " " * len(match[0].encode()), cell)
    lowered = spaced.encode().lower() + b";"
    word = re.compile(rb'\w+|"(?:[^"]|"")*"|.', re.DOTALL)
    start, lines_before = 0, 0
    words: list[str] = []
    for offset in [*(offset for offset, _ in duckdb.tokenize(spaced)), len(data)]:
        token = word.match(lowered, offset)
        if token and token[0] != b";":
            words.append(token[0].decode(errors="replace"))
            continue
        text = data[start:offset].decode()
        if words:
            yield _Statement(text, words, lines_before)
        start, words = offset + 1, []
        lines_before += len(LINE_END.findall(text))


def _execute(
    duckdb: Any, connection: Any, statement: _Statement, max_rows: int, max_bytes: int
) -> Rows | None:
    text, values = statement.text, statement.values
    parts = connection.extract_statements(text)
    verb = _verb(duckdb, connection, statement, parts)
    if verb:
        counts = _as_the_user(connection.execute, text, parameters=values).fetchall()
        return Change(counts[0][0], verb, max_bytes) if counts else None

    def fetch(before: str, after: str) -> Any:
        whole = f"{before}{text}\n{after}"
        return _as_the_user(connection.execute, whole, parameters=values).fetchall()

    # A relation's errors quote a query that DuckDB wrote, or none. So a query runs as its text,
    # unless DuckDB has to rewrite it, as it does PRAGMA and PIVOT.
    is_query = [(part.type.name, part.query.strip()) for part in parts] == [
        ("SELECT", text.strip())
    ]
    if is_query and values:
        return read_to_the_end(_describe(connection, statement), max_rows, max_bytes, fetch)
    try:
        relation = _relate(connection, text, values)
    except (duckdb.BinderException, duckdb.CatalogException) as error:
        with contextlib.suppress(duckdb.TransactionException):
            if is_query:
                fetch("EXPLAIN FROM (", ")")
            elif len(parts) > 1 and (offset := _offset_of_error(duckdb, connection, text)):
                error.args = (QUOTE.sub("", str(error)) + statement.quote(offset),)
        raise
    if relation is None:
        return None
    if parts[-1].type.name == "EXPLAIN":
        print(*(plan for _, plan in relation.fetchall()), sep="\n")
        return None
    return read_to_the_end(relation, max_rows, max_bytes, fetch if is_query else None)


def _offset_of_error(duckdb: Any, connection: Any, text: str) -> int | None:
    """DuckDB makes several statements of a PIVOT, and quotes none. Only an error in JSON says which
    byte of `text` could not be bound."""
    lead = "EXPLAIN"
    (was_on,) = connection.execute("SELECT current_setting('errors_as_json')").fetchone()
    if was_on:
        return None
    connection.execute("SET errors_as_json = true")
    try:
        _as_the_user(connection.execute, lead + text)
    except duckdb.Error as error:
        with contextlib.suppress(KeyError, ValueError):
            return int(json.loads("{" + str(error).partition("{")[2])["position"]) - len(lead)
    finally:
        connection.execute("SET errors_as_json = false")
    return None


def _verb(duckdb: Any, connection: Any, statement: _Statement, parts: list[Any]) -> str | None:
    """None unless the statement's result is the number of rows that it changed."""
    kind = parts[-1].type.name if parts else ""
    if kind == "EXECUTE":
        name = statement.words[1].strip('"')
        listing = "SELECT name, statement FROM duckdb_prepared_statements()"
        prepared = {key.lower(): text for key, text in connection.execute(listing).fetchall()}
        for inner in _split(duckdb, prepared.get(name, "")):
            return _verb(duckdb, connection, inner, connection.extract_statements(inner.text))
    returns_files = kind == "COPY" and {"return_files", "return_stats"} & {*statement.words}
    is_import = statement.words[0] == "import"  # which ends with the COPY of just one table
    return None if returns_files or is_import or statement.has_returning() else VERBS.get(kind)


def _import_duckdb() -> Any:
    try:
        with InstalledFirst():
            return importlib.import_module("duckdb")
    except ImportError as error:
        advice = f'SQL needs the package "duckdb", which {sys.executable} cannot import ({error})'
        raise ModuleNotFoundError(advice) from None


@contextlib.contextmanager
def _connection(duckdb: Any) -> Iterator[Any]:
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


def _as_the_user(function: Any, sql: str, **options: Any) -> Any:
    """DuckDB finds DataFrames among the variables of whoever calls it."""
    variables = loaded("IPython", "get_ipython")().user_global_ns
    call = {"_cellblock": (function, sql, options)}
    return eval("_cellblock[0](_cellblock[1], **_cellblock[2])", variables, call)
