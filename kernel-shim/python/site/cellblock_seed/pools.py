"""Libraries whose threads are ended for a fork and then started again, and DuckDB's files."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

_OMP_PAUSE_SOFT = 1


def _connections(duckdb: Any, variables: Iterable[object]) -> list[Any]:
    found = [each for each in variables if type(each) is duckdb.DuckDBPyConnection]
    default = duckdb.default_connection
    return [*found, default() if callable(default) else default]


def _stop_openmp() -> None:
    """It starts its threads again by itself."""
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL("libgomp.so.1", os.RTLD_NOLOAD).omp_pause_resource_all(_OMP_PAUSE_SOFT)


def _find_duckdb() -> Any:
    """A file of the user's may have that name."""
    module = sys.modules.get("duckdb")
    return module if hasattr(module, "DuckDBPyConnection") else None


def stop_numexpr() -> Callable[[], object]:
    """For every fork. It meets a new pid with new threads, which would deadlock with kept ones."""
    resize = getattr(sys.modules.get("numexpr.interpreter"), "_set_num_threads", None)
    if not resize:
        return lambda: None
    return functools.partial(resize, resize(1))


def stop(variables: Iterable[object]) -> Callable[[], None]:
    """For a fork that keeps no threads. Returns what starts them again, on either side of it."""
    duckdb = _find_duckdb()
    stopped: list[tuple[Any, int]] = []

    def resize(connection: Any, threads: int) -> None:
        # A cursor leaves the connection's pending result alone. The next query does the resizing.
        with connection.cursor() as cursor:
            cursor.execute(f"SET threads = {threads}").execute("SELECT 1")

    def start() -> None:
        for connection, threads in stopped:
            with contextlib.suppress(duckdb.Error):
                resize(connection, threads)

    _stop_openmp()
    for connection in _connections(duckdb, variables) if duckdb else []:
        with contextlib.suppress(duckdb.Error), connection.cursor() as cursor:
            (threads,) = cursor.execute("SELECT current_setting('threads')").fetchone()
            if threads > 1:
                resize(connection, 1)
                stopped.append((connection, threads))
    return start


def close_databases(variables: Iterable[object], paths: list[str]) -> None:
    """These files were not carried, but DuckDB would still open their logs by name."""
    duckdb: Any = _find_duckdb() if paths else None
    listing = (
        "SELECT database_name, path, database_name = current_database() FROM duckdb_databases()"
    )
    for connection in _connections(duckdb, variables) if duckdb else []:
        with contextlib.suppress(duckdb.Error):
            for name, path, is_current in connection.cursor().execute(listing).fetchall():
                if path and os.path.realpath(path) in paths:
                    connection.execute("PRAGMA disable_checkpoint_on_shutdown")
                    if is_current:
                        connection.close()
                    else:
                        connection.execute('DETACH "{}"'.format(name.replace('"', '""')))
