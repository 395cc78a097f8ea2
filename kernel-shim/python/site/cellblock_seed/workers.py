"""Python's pools of threads and processes. A fork has none of their workers, so each pool is made
to start new ones when it is next needed."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable
from typing import Any

_LOKY = "joblib.externals.loky", "loky"

# Their finalizers would signal and wait for processes that are not ours.
_remains: list[object] = []


def _instances(module: str, name: str) -> list[Any]:
    kind = getattr(sys.modules.get(module), name, None)
    return [each for each in gc.get_objects() if issubclass(type(each), kind)] if kind else []


def _has_thread_of(module: str) -> bool:
    """Spares a search of the whole heap."""
    targets = [getattr(each, "_target", None) or each for each in threading.enumerate()]
    return any(getattr(each, "__module__", None) == module for each in targets)


def _thread_executors() -> list[Any]:
    worker = getattr(sys.modules.get("concurrent.futures.thread"), "_worker", None)
    threads: list[Any] = threading.enumerate() if worker else []
    found = [each._args[0]() for each in threads if getattr(each, "_target", None) is worker]
    return list(filter(None, found))


def _renew_thread_executor(executor: Any) -> None:
    executor._threads.clear()
    executor._idle_semaphore = threading.Semaphore(0)
    executor._work_queue = type(executor._work_queue)()


def _renew_process_executor(executor: Any) -> None:
    if executor._shutdown_thread:
        return
    _remains.append(dict(vars(executor)))
    most = getattr(executor, "_max_tasks_per_child", None)
    sys.modules["concurrent.futures.process"].ProcessPoolExecutor.__init__(
        executor,
        executor._max_workers,
        executor._mp_context,
        executor._initializer,
        executor._initargs,
        **({"max_tasks_per_child": most} if most else {}),
    )


def _renew_pool(pool: Any) -> None:
    """A multiprocessing.Pool starts its workers at once, so that is put off until it is used."""
    if pool._state != "RUN":
        return
    _remains.append(dict(vars(pool)))
    pool._terminate.cancel()
    pool._pool = []
    pool._change_notifier = sys.modules["queue"].SimpleQueue()  # which closing it writes to

    def start() -> None:
        del pool._check_running
        if pool._state == "RUN":
            settings = pool._processes, pool._initializer, pool._initargs, pool._maxtasksperchild
            sys.modules["multiprocessing.pool"].Pool.__init__(pool, *settings, pool._ctx)
        pool._check_running()

    pool._check_running = start


def _forget_helpers() -> None:
    trackers = [f"{each}.backend.resource_tracker" for each in _LOKY]
    for name in ("multiprocessing.forkserver", "multiprocessing.resource_tracker", *trackers):
        if helper := getattr(sys.modules.get(name), "_" + name.rpartition(".")[2], None):
            preloads = getattr(helper, "_preload_modules", None)
            helper.__init__()
            if preloads:
                helper.set_forkserver_preload(preloads)
    for name in ("concurrent.futures.process", *(f"{each}.process_executor" for each in _LOKY)):
        getattr(sys.modules.get(name), "_threads_wakeups", {}).clear()
    for name in _LOKY:
        if module := sys.modules.get(f"{name}.reusable_executor"):
            _remains.append(module._executor)
            vars(module)["_executor"] = None

    if process := sys.modules.get("multiprocessing.process"):
        process._children.clear()
        # The fork server's socket goes there, and a fork has its own /tmp.
        process.current_process()._config.pop("tempdir", None)


def find() -> Callable[[], None]:
    """Runs before the fork, while the threads can be seen. Returns what the new kernel runs."""
    found = [(_renew_thread_executor, each) for each in _thread_executors()]
    if "concurrent.futures.process" in sys.modules:  # one that is unused has pipes, and no thread
        executors = _instances("concurrent.futures.process", "ProcessPoolExecutor")
        found += [(_renew_process_executor, each) for each in executors]
    if _has_thread_of("multiprocessing.pool"):
        found += [(_renew_pool, each) for each in _instances("multiprocessing.pool", "Pool")]

    def forget() -> None:
        _forget_helpers()
        for renew, each in found:
            renew(each)
        found.clear()

    return forget
