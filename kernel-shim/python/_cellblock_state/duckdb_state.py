"""DuckDB's connections. A database in memory goes through small files of DuckDB's own format, which
keeps every type exact, and a database in a file is opened again."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING, Any

import duckdb  # type: ignore[import-not-found,unused-ignore]

from .file import Reader, Runs
from .rebuild import make_same

if TYPE_CHECKING:
    from .pickler import Pickler

PIECE = "cellblock_piece"
PIECE_BYTES = 8 * 2**20
FIRST_ROWS = 2048
FRAME_SCAN = re.compile("(PANDAS|ARROW)_SCAN")
MAX_COPIED_CELLS = 10_000_000  # of a registered frame that no variable holds
FORGOTTEN_FOLDERS = ("/tmp/", "/dev/shm/")
UNCARRIED_SETTINGS = re.compile(r"schema|search_path|access_mode|.*_directory|.*_progress_bar.*")


def _quote(*names: str) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def _text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def _ask(connection: Any, sql: str) -> Any:
    """As a relation, which leaves alone a result that the user has yet to fetch."""
    relation = connection.sql(sql)
    return [] if relation is None else relation.fetchall()


@contextlib.contextmanager
def _attached(connection: Any, path: str, *options: str) -> Iterator[None]:
    for option in options:
        try:
            _ask(connection, f"ATTACH {_text(path)} AS {PIECE} ({option})")
            break
        except duckdb.Error:
            if option == options[-1]:
                raise
    try:
        yield
    finally:
        _ask(connection, f"DETACH {PIECE}")


def _write_piece(pickler: Pickler, connection: Any, sql: str) -> Runs:
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        path = f"{folder}/piece"
        with _attached(
            connection, path, "BLOCK_SIZE 16384, STORAGE_VERSION 'latest'", "TYPE duckdb"
        ):
            _ask(connection, sql)
        with open(path, "rb") as file:
            return [
                run for part in iter(lambda: file.read(2**20), b"") for run in pickler.out.add(part)
            ]


def _read_piece(connection: Any, runs: Runs, sql: str) -> None:
    Reader.current.claim(runs)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        path = f"{folder}/piece"
        with open(path, "wb") as file:
            for run in runs:
                file.write(Reader.current.read([run]))
        with _attached(connection, path, "READ_ONLY"):
            try:
                _ask(connection, sql)
            except duckdb.ConstraintException:  # rows that refer to earlier ones of their table
                for (row,) in _ask(connection, f"SELECT rowid FROM {PIECE}.main.rows"):
                    _ask(connection, f"{sql} WHERE rowid = {row}")


def _dump_rows(pickler: Pickler, connection: Any, table: str, sql: str) -> Any:
    names = [_quote(row[0]) for row in _ask(connection, f"DESCRIBE {table}")]
    has_rowid = '"rowid"' not in map(str.lower, names)
    for name in list(names) if "GENERATED ALWAYS" in sql else []:
        try:
            _ask(connection, f"EXPLAIN INSERT INTO {table} ({name}) SELECT {name} FROM {table}")
        except duckdb.BinderException:
            names.remove(name)
    columns = ", ".join(names)
    extent = "max(rowid) + 1" if has_rowid else "count(*)"
    ((end,),) = _ask(connection, f"SELECT {extent} FROM {table}")
    start, count, pieces = 0, FIRST_ROWS, []
    while start < (end or 0):
        part = f"WHERE rowid >= {start} AND rowid < {start + count} ORDER BY rowid"
        part = part if has_rowid else f"LIMIT {count} OFFSET {start}"
        copy = f"CREATE TABLE {PIECE}.main.rows AS SELECT {columns} FROM {table} {part}"
        try:
            pieces.append(_write_piece(pickler, connection, copy))
        except (duckdb.IOException, duckdb.TransactionException, duckdb.OutOfMemoryException):
            if count == 1:
                raise
            count = max(1, count // 8)  # /tmp is small
            continue
        start += count
        size = sum(length for _, length in pieces[-1])
        count = max(1, min(count * 16, count * PIECE_BYTES // size, 2**20))
    return f"INSERT INTO {table} ({columns}) FROM {PIECE}.main.rows", pieces


def _reads_a_frame(connection: Any, view: str) -> bool:
    """A view that was made from a relation has no SQL, and may hold a frame's address."""
    try:
        return bool(FRAME_SCAN.search(str(_ask(connection, f"EXPLAIN FROM {view}"))))
    except duckdb.Error:
        return True


def _dump(pickler: Pickler, connection: Any, name: str) -> Any:
    """Its definitions, its tables' rows, and the frames that are views in it."""
    statements, frames = [f"COPY FROM DATABASE {_quote(name)} TO {PIECE} (SCHEMA)"], []
    listing = "SELECT schema_name, view_name FROM duckdb_views() WHERE sql = '' AND database_name ="
    for schema, view in _ask(connection, f"{listing} {_text(name)}"):
        if _reads_a_frame(connection, path := _quote(name, schema, view)):
            statements.append(f"DROP VIEW {_quote(PIECE, schema, view)}")
            if (frame := _find_frame(pickler, connection, path)) is None:
                pickler.losses.append(("database", f"DuckDB's view {view}"))
            else:
                frames.append((schema, view, frame))
    definitions = _write_piece(pickler, connection, ";".join(statements))
    return definitions, _dump_tables(pickler, connection, name), frames


def _dump_tables(pickler: Pickler, connection: Any, name: str) -> list[Any]:
    """Each comes after those that it refers to."""
    where = f"WHERE database_name = {_text(name)}"
    listed = _ask(connection, f"SELECT schema_name, table_name, sql FROM duckdb_tables() {where}")
    tables = {(schema, table.lower()): (schema, table, sql) for schema, table, sql in listed}
    order: TopologicalSorter[Any] = TopologicalSorter(dict.fromkeys(tables, ()))
    if any("FOREIGN KEY" in sql for _, _, sql in listed):
        keys = "SELECT schema_name, table_name, referenced_table FROM duckdb_constraints()"
        for schema, table, parent in _ask(connection, f"{keys} {where}"):
            if parent and parent.lower() != table.lower():
                order.add((schema, table.lower()), (schema, parent.lower()))
    return [
        _dump_rows(pickler, connection, _quote(name, schema, table), sql)
        for schema, table, sql in map(tables.__getitem__, order.static_order())
    ]


def _summarize(connection: Any, view: str) -> Any:
    numbered = f"SELECT hash(t) AS h, row_number() OVER () AS n FROM {view} AS t"
    ((count, digest),) = _ask(connection, f"SELECT count(*), sum(hash(h, n)) FROM ({numbered})")
    return count, digest, [row[:2] for row in _ask(connection, f"DESCRIBE {view}")]


def _find_frame(pickler: Pickler, connection: Any, view: str) -> Any:
    """DuckDB does not say which object it was given, so one with the same rows is looked for."""
    with contextlib.suppress(duckdb.Error), contextlib.closing(duckdb.connect()) as scratch:
        wanted = _summarize(connection, view)
        for value in list(pickler.context.shell.user_ns.values()):
            if type(value).__name__ in ("DataFrame", "Table") and hasattr(value, "shape"):
                with contextlib.suppress(duckdb.Error):
                    is_likely = value.shape == (wanted[0], len(wanted[2]))
                    if is_likely and _summarize(scratch.register("v", value), "v") == wanted:
                        return value
    return None


def _find_registered(pickler: Pickler, connection: Any, view: str) -> Any:
    """None if it is too large to copy, or is a query that must follow its tables."""
    if not _reads_a_frame(connection, view):
        return None
    if (frame := _find_frame(pickler, connection, view)) is not None:
        return frame
    with contextlib.suppress(duckdb.Error, ImportError):
        rows = connection.sql(f"FROM {view}")
        return rows.to_arrow_table() if len(rows) * len(rows.columns) <= MAX_COPIED_CELLS else None
    return None


def _dump_temporary(pickler: Pickler, connection: Any) -> Any:
    """What only this connection has: statements, rows, and the frames that were registered."""
    listing = """
        SELECT 'sequence', sequence_name, sql, sequence_oid FROM duckdb_sequences() WHERE temporary
        UNION ALL SELECT 'table', table_name, sql, table_oid FROM duckdb_tables() WHERE temporary
        UNION ALL SELECT 'view', view_name, sql, view_oid FROM duckdb_views()
            WHERE temporary AND NOT internal
        UNION ALL SELECT 'index', index_name, sql, index_oid FROM duckdb_indexes()
            WHERE database_name = 'temp'
        ORDER BY 4"""
    statements, registered = [], {}
    for kind, name, sql, _ in _ask(connection, listing):
        if sql:
            statements.append(re.sub(r"^CREATE (?=SEQUENCE|TABLE|VIEW)", "CREATE TEMP ", sql))
        elif (frame := _find_registered(pickler, connection, _quote("temp", name))) is not None:
            registered[name] = frame
        else:
            pickler.losses.append(("database", f"DuckDB's {kind} {name}"))
    others = """
        SELECT DISTINCT function_name, function_type, parameters, macro_definition
        FROM duckdb_functions() WHERE database_name = 'temp' OR (
            database_name = 'system' AND NOT internal)"""
    for name, kind, parameters, body in _ask(connection, others):
        # The listing leaves out a parameter's default, so using one that had any raises.
        if body:
            heading = f"{_quote(name)}({', '.join(map(_quote, parameters))})"
            table = "TABLE" if kind == "table_macro" else ""
            statements.insert(0, f"CREATE OR REPLACE TEMP MACRO {heading} AS {table} {body}")
        else:
            pickler.losses.append(("database", f"DuckDB's function {name}"))
    for (name,) in _ask(connection, "SELECT name FROM duckdb_secrets() WHERE NOT persistent"):
        pickler.losses.append(("database", f"DuckDB's secret {name}"))
    return registered, statements, _dump_tables(pickler, connection, "temp")


def _list_settings(connection: Any) -> list[str]:
    """Statements that repeat those that the user has changed."""
    listing = "SELECT name, value FROM duckdb_settings() WHERE value NOT NULL"
    with contextlib.closing(duckdb.connect()) as fresh:
        changed = sorted(set(_ask(connection, listing)) - set(_ask(fresh, listing)))
    statements = [
        f"SET {_quote(name)} = {_text(value)}"
        for name, value in changed
        if not UNCARRIED_SETTINGS.fullmatch(name)
    ]
    statements.sort(key=lambda sql: "lock_configuration" in sql)
    with contextlib.suppress(duckdb.CatalogException):
        for name, value, kind in _ask(connection, "FROM duckdb_variables()"):
            literal = "NULL" if value is None else _text(value)
            statements.insert(0, f"SET VARIABLE {_quote(name)} = {literal}::{kind}")
    ((database, schema),) = _ask(connection, "SELECT current_database(), current_schema()")
    return [f"USE {_quote(database, schema)}", *statements]


def _find_twin(pickler: Pickler, cursor: Any) -> Any:
    """A connection that was saved already, and has the same databases."""
    earlier = pickler.known.setdefault("duckdb", [])
    listing = f"FROM duckdb_databases() WHERE database_name = '{PIECE}'"
    with _attached(cursor, ":memory:", "READ_WRITE") if earlier else contextlib.nullcontext():
        for other in earlier:
            with contextlib.closing(other.cursor()) as theirs:
                if _ask(theirs, listing):
                    return other
    return None


def _dump_databases(pickler: Pickler, cursor: Any) -> list[Any]:
    databases = []
    listing = (
        "SELECT database_name, path, type, readonly FROM duckdb_databases() WHERE NOT internal"
    )
    for name, path, kind, is_read_only in _ask(cursor, listing + " ORDER BY database_oid"):
        if kind != "duckdb":
            pickler.losses.append(("database", f"DuckDB's attached database {name}"))
        elif path and not os.path.abspath(path).startswith(FORGOTTEN_FOLDERS):
            databases.append((name, os.path.abspath(path), is_read_only, None))
        else:
            databases.append((name, None, False, _dump(pickler, cursor, name)))
    return databases


def _is_in_transaction(connection: Any) -> bool:
    try:
        return bool(
            _ask(connection, "SELECT txid_current()") == _ask(connection, "SELECT txid_current()")
        )
    except duckdb.Error:  # one that has failed
        return True


def reduce_connection(pickler: Pickler, connection: Any) -> Any:
    try:
        cursor = connection.cursor()
    except duckdb.ConnectionException:
        return make_closed_connection, ()
    with contextlib.closing(cursor):
        if pickler.out.is_trial:
            return make_same, (None,)
        with pickler.context.ceiling.lifted():
            _ask(cursor, "SET enable_progress_bar = false")
            twin = _find_twin(pickler, cursor)
            databases = [] if twin else _dump_databases(pickler, cursor)
            pickler.known["duckdb"].append(connection)
            own = connection
            if _is_in_transaction(connection):
                lost = "DuckDB's open transaction (rolled back), with its temporary tables"
                pickler.losses.append(("database", lost))
                own = cursor
            return make_connection, (
                twin,
                databases,
                _dump_temporary(pickler, own),
                _list_settings(own),
            )


def make_closed_connection() -> Any:
    with contextlib.closing(duckdb.connect()) as connection:
        return connection


def _fill(connection: Any, tables: list[Any]) -> None:
    for insert, pieces in tables:
        for runs in pieces:
            _read_piece(connection, runs, insert)


def _open(databases: list[Any]) -> Any:
    first, path, is_read_only, _ = databases[0]
    is_main = bool(path) and first == os.path.basename(path).partition(".")[0]
    for _, each, _, _ in databases:
        if each:
            os.stat(each)  # DuckDB would create it
    connection = duckdb.connect(path, is_read_only) if is_main else duckdb.connect()
    present = {row[0] for row in _ask(connection, "SHOW DATABASES")}
    for name, path, is_read_only, contents in databases:
        if name not in present:
            access = "READ_ONLY" if is_read_only else "READ_WRITE"
            _ask(connection, f"ATTACH {_text(path or ':memory:')} AS {_quote(name)} ({access})")
        if contents:
            _read_piece(
                connection, contents[0], f"COPY FROM DATABASE {PIECE} TO {_quote(name)} (SCHEMA)"
            )
            _fill(connection, contents[1])
            for schema, view, frame in contents[2]:
                _ask(connection, f"USE {_quote(name, schema)}")
                is_pandas = type(frame).__module__.startswith("pandas")
                (connection.from_df if is_pandas else connection.from_arrow)(frame).create_view(
                    view
                )
    return connection


def make_connection(twin: Any, databases: list[Any], temporary: Any, settings: list[str]) -> Any:
    connection = twin.cursor() if twin else _open(databases)
    registered, statements, tables = temporary
    _ask(connection, settings[0])
    for name, frame in registered.items():
        connection.register(name, frame)
    for sql in statements:
        _attempt(connection, sql)
    _fill(connection, tables)
    for sql in settings[1:]:
        _attempt(connection, sql)
    return connection


def _attempt(connection: Any, sql: str) -> None:
    """DuckDB finds the frames that a view names among the variables of whoever calls it."""
    variables = sys.modules["IPython"].get_ipython().user_global_ns
    try:
        eval("_cellblock[0](_cellblock[1])", variables, {"_cellblock": (connection.sql, sql)})
    except duckdb.Error:
        Reader.current.losses.append(("database", f"DuckDB's {re.split(r' AS | = |[(]', sql)[0]}"))


def find_default() -> Any:
    return duckdb.connect(":default:")


def set_default(connection: Any) -> None:
    duckdb.set_default_connection(connection)
