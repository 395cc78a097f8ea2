"""Libraries' thread pools. A fork has none of the threads, so it would hang or use one core."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

_OMP_PAUSE_SOFT = 1


def _connections(duckdb: Any, variables: Iterable[object]) -> list[Any]:
    found = [each for each in variables if isinstance(each, duckdb.DuckDBPyConnection)]
    default = duckdb.default_connection
    return [*found, default() if callable(default) else default]


def _stop_openmp() -> None:
    """It starts its threads again by itself."""
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL("libgomp.so.1", os.RTLD_NOLOAD).omp_pause_resource_all(_OMP_PAUSE_SOFT)


def stop(variables: Iterable[object]) -> Callable[[], None]:
    """Returns what starts them again, on either side of the fork."""
    duckdb: Any = sys.modules.get("duckdb")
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
