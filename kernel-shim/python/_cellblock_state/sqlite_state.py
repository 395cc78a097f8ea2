"""SQLite's connections. A database in memory is copied row by row, and a file is opened again."""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import re
import sqlite3
from typing import TYPE_CHECKING, Any
from urllib.parse import quote as quote_path

from .file import Reader
from .rebuild import Call

if TYPE_CHECKING:
    from .pickler import Pickler

PIECE_BYTES = 2**20
PRAGMAS = ("foreign_keys", "recursive_triggers", "busy_timeout", "query_only")
ATTRIBUTES = ("row_factory", "text_factory", "isolation_level")
CREATE = re.compile(r"CREATE (UNIQUE |VIRTUAL )?\w+ ")
FORGOTTEN_FOLDERS = ("/tmp/", "/dev/shm/")


def _quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _ask(connection: Any, sql: str) -> Any:
    """A cursor of this kind ignores the connection's row_factory."""
    return sqlite3.Cursor(connection).execute(sql)


def _find_detect_types(connection: Any) -> int:
    """The connection does not say, but shows it."""
    converters: Any = sqlite3.converters
    usual = dict(converters)
    converters["TEXT"] = converters["PROBE"] = lambda _: Ellipsis
    try:
        by_name = _ask(connection, 'SELECT 1 AS "a [probe]"').fetchone()
        by_type = _ask(connection, "SELECT name FROM sqlite_master").fetchone()
    finally:
        converters.clear()
        converters.update(usual)
    flags = [(sqlite3.PARSE_COLNAMES, by_name), (sqlite3.PARSE_DECLTYPES, by_type)]
    return sum(flag for flag, row in flags if row == (Ellipsis,))


def _list_functions(connection: Any) -> set[str]:
    functions = {row[0] for row in _ask(connection, "PRAGMA function_list")}
    return functions | {row[1] for row in _ask(connection, "PRAGMA collation_list")}


def _dump_rows(pickler: Pickler, connection: Any, schema: str, name: str) -> Any:
    table = f"{schema}.{_quote(name)}"
    described = _ask(connection, f"PRAGMA {schema}.table_xinfo({_quote(name)})")
    columns = [_quote(row[1]) for row in described if not row[6]]
    with contextlib.suppress(sqlite3.OperationalError):  # WITHOUT ROWID
        _ask(connection, f"SELECT _rowid_ FROM {table} LIMIT 0")
        columns.insert(0, "_rowid_")
    # An expression has no declared type, so no converter touches it.
    values = ", ".join(f"+{column} AS c" for column in columns)
    rows, count, pieces = _ask(connection, f"SELECT {values} FROM {table}"), 1, []
    while piece := rows.fetchmany(count):
        data = pickle.dumps(piece, 5)
        pieces.append(pickler.out.add(data))
        count = max(1, min(count * 8, count * PIECE_BYTES // len(data)))
    marks = ", ".join("?" * len(columns))
    return table, f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})", pieces


def _dump(pickler: Pickler, connection: Any, schema: str) -> Any:
    """Statements to run before the rows go in, the rows, and statements to run afterwards."""
    listing = f"SELECT +type, +name, +sql FROM {schema}.sqlite_master WHERE sql NOT NULL"
    before: list[str] = []
    after: list[str] = []
    tables = []
    for kind, name, sql in _ask(connection, listing + " ORDER BY name = 'sqlite_sequence', rowid"):
        is_virtual = sql.startswith("CREATE VIRTUAL")  # it makes the tables that hold its rows
        if kind == "table" and not is_virtual and not name.startswith("sqlite_stat"):
            tables.append(_dump_rows(pickler, connection, schema, name))
        if not name.startswith("sqlite_"):
            sql = CREATE.sub(lambda start: f"{start[0]}IF NOT EXISTS {schema}.", sql, count=1)
            if is_virtual:
                before.insert(0, sql)
            else:
                (before if kind == "table" else after).append(sql)
    for name in ("user_version", "application_id"):
        (value,) = _ask(connection, f"PRAGMA {schema}.{name}").fetchone()
        after.append(f"PRAGMA {schema}.{name} = {value}")
    return before, tables, after


def _describe(pickler: Pickler, connection: Any) -> Any:
    databases = []
    for _, name, path in _ask(connection, "PRAGMA database_list").fetchall():
        if name == "temp" or path.startswith(FORGOTTEN_FOLDERS):
            path = ""
        is_copied = not path and not pickler.out.is_trial
        contents = _dump(pickler, connection, _quote(name)) if is_copied else None
        databases.append((name, path, contents))
    if connection.in_transaction:
        is_in_memory = not any(path for _, path, _ in databases)
        fate = "kept, and cannot be rolled back" if is_in_memory else "rolled back in its files"
        pickler.losses.append(("database", f"SQLite's open transaction (its changes are {fate})"))
    with contextlib.closing(sqlite3.connect(":memory:")) as fresh:
        for name in sorted(_list_functions(connection) - _list_functions(fresh)):
            pickler.losses.append(("database", f"SQLite's function {name}"))
    pragmas = {name: _ask(connection, f"PRAGMA {name}").fetchone()[0] for name in PRAGMAS}
    return databases, pragmas, _find_detect_types(connection)


def reduce_connection(pickler: Pickler, connection: Any) -> Any:
    try:
        connection.total_changes  # noqa: B018
    except sqlite3.ProgrammingError:
        return make_closed_connection, ()
    attributes = {name: getattr(connection, name) for name in ATTRIBUTES}
    attributes.update(getattr(connection, "__dict__", {}))
    if getattr(connection, "autocommit", -1) != -1:
        attributes["autocommit"] = connection.autocommit
    connection.text_factory = str
    try:
        arguments = type(connection), *_describe(pickler, connection)
    finally:
        connection.text_factory = attributes["text_factory"]
    return make_connection, (*arguments, attributes, connection.in_transaction)


def make_closed_connection() -> Any:
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        return connection


def _fill(connection: Any, before: list[str], tables: list[Any], after: list[str]) -> None:
    _ask(connection, "BEGIN")
    for sql in before:
        _ask(connection, sql)
    for table, insert, pieces in tables:
        _ask(connection, f"DELETE FROM {table}")
        for runs in pieces:
            Reader.current.claim(runs)
            sqlite3.Cursor(connection).executemany(insert, pickle.loads(Reader.current.read(runs)))
    for sql in after:
        _ask(connection, sql)
    _ask(connection, "COMMIT")


def make_connection(
    kind: Any,
    databases: list[Any],
    pragmas: dict[str, int],
    detect_types: int,
    attributes: dict[str, Any],
    in_transaction: bool,
) -> Any:
    connection = kind.__new__(kind)
    for name, path, contents in databases:
        mode = "rw" if os.access(path, os.W_OK) else "ro"  # and never one that creates it
        place = f"file:{quote_path(path)}?mode={mode}" if path else ":memory:"
        if name == "main":
            sqlite3.Connection.__init__(
                connection, place, detect_types=detect_types, check_same_thread=False, uri=True
            )
        elif name != "temp":
            sqlite3.Cursor(connection).execute(f"ATTACH ? AS {_quote(name)}", (place,))
        if contents and name != "temp":
            _fill(connection, *contents)
    for name, _, contents in databases:
        if name == "temp":  # its views and triggers may name any of the others
            _fill(connection, *contents)
    for name, value in pragmas.items():
        _ask(connection, f"PRAGMA {name} = {value}")
    for name, value in attributes.items():
        setattr(connection, name, value)
    if in_transaction and not connection.in_transaction:
        _ask(connection, "BEGIN")
    return connection


def reduce_cursor(pickler: Pickler, cursor: Any) -> Any:
    """One that has rows left to fetch holds its statement."""
    has_statement = any(type(each).__name__ == "Statement" for each in gc.get_referents(cursor))
    if cursor.description and has_statement:
        raise pickle.PicklingError("its rows would be lost")
    return make_cursor, (cursor.connection, cursor.row_factory, cursor.arraysize)


def make_cursor(connection: Any, row_factory: Any, size: int) -> Any:
    try:
        cursor = sqlite3.Connection.cursor(connection)
    except sqlite3.ProgrammingError:  # its connection is closed
        with contextlib.closing(sqlite3.connect(":memory:")) as other:
            cursor = other.cursor()
    cursor.row_factory, cursor.arraysize = row_factory, size
    return cursor


def reduce_row(pickler: Pickler, row: Any) -> Any:
    names = tuple(row.keys())
    heading = pickler.known.setdefault(("heading", names), Call(make_heading, names))
    return sqlite3.Row, (heading, tuple(row))


def make_heading(names: tuple[str, ...]) -> Any:
    """A cursor from which a Row can take the names of its columns."""
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        return _ask(connection, "SELECT " + ", ".join(f"1 AS {_quote(name)}" for name in names))
