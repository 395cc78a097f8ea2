"""Libraries' threads and helper processes. A fork has none, so it would hang or use one core."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any

from cellblock_seed import debugger

_OMP_PAUSE_SOFT = 1


def _connections(duckdb: Any, variables: Iterable[object]) -> list[Any]:
    found = [each for each in variables if isinstance(each, duckdb.DuckDBPyConnection)]
    default = duckdb.default_connection
    return [*found, default() if callable(default) else default]


def _stop_openmp() -> None:
    """It starts its threads again by itself."""
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL("libgomp.so.1", os.RTLD_NOLOAD).omp_pause_resource_all(_OMP_PAUSE_SOFT)


def _executors() -> list[Any]:
    """Each ThreadPoolExecutor that has a thread."""
    worker = getattr(sys.modules.get("concurrent.futures.thread"), "_worker", None)
    threads: list[Any] = threading.enumerate() if worker else []
    found = [each._args[0]() for each in threads if getattr(each, "_target", None) is worker]
    return list(filter(None, found))


def _forget_helpers(executors: list[Any]) -> None:
    """Each is then started again when it is next needed."""
    for executor in executors:
        executor._threads.clear()
        executor._idle_semaphore = threading.Semaphore(0)
        executor._work_queue = type(executor._work_queue)()
    for name in ("forkserver", "resource_tracker"):
        if module := sys.modules.get(f"multiprocessing.{name}"):
            helper = getattr(module, f"_{name}")
            preloads = getattr(helper, "_preload_modules", None)
            helper.__init__()
            if preloads:
                helper.set_forkserver_preload(preloads)

    # The fork server's socket goes there, and a fork has its own /tmp.
    if process := sys.modules.get("multiprocessing.process"):
        process.current_process()._config.pop("tempdir", None)


def stop(variables: Iterable[object]) -> Callable[[], None]:
    """Returns what starts them again, on either side of the fork."""
    duckdb: Any = sys.modules.get("duckdb")
    stopped: list[tuple[Any, int]] = []
    pid = os.getpid()
    executors = _executors()
    step_back = debugger.step_aside()

    def resize(connection: Any, threads: int) -> None:
        # A cursor leaves the connection's pending result alone. The next query does the resizing.
        with connection.cursor() as cursor:
            cursor.execute(f"SET threads = {threads}").execute("SELECT 1")

    def start() -> None:
        is_new = os.getpid() != pid
        step_back(is_new)
        if is_new:
            _forget_helpers(executors)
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
