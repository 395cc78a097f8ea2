"""Python's pools of threads and processes. A fork has none of their workers, so each pool is made
to start new ones when it is next needed, and the work that was under way fails."""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
import threading
from typing import Any

_LOKY = "joblib.externals.loky", "loky"
_LEFT_BEHIND = (
    "this work was unfinished at a fork, a checkpoint or a restoration, and stayed behind"
)

# Their finalizers would signal and wait for processes that are not ours.
_remains: list[object] = []


def _instances(module: str, name: str) -> list[Any]:
    """An instance refers to its class, and this search of the heap runs in C."""
    kind = getattr(sys.modules.get(module), name, None)
    referrers = gc.get_referrers(kind, *kind.__subclasses__()) if kind else []
    return [each for each in referrers if kind and issubclass(type(each), kind)]


def _has_thread_of(module: str) -> bool:
    """Spares a search of the whole heap."""
    targets = [getattr(each, "_target", None) or each for each in threading.enumerate()]
    return any(getattr(each, "__module__", None) == module for each in targets)


def _thread_executors() -> list[Any]:
    worker = getattr(sys.modules.get("concurrent.futures.thread"), "_worker", None)
    threads: list[Any] = threading.enumerate() if worker else []
    found = [each._args[0]() for each in threads if getattr(each, "_target", None) is worker]
    return list(filter(None, found))


def _is_idle(executor: Any) -> bool:
    idle: int = executor._idle_semaphore._value
    return bool(executor._work_queue.empty()) and idle >= len(executor._threads)


def _unfinished_futures(of_threads: list[Any], of_processes: list[Any]) -> list[Any]:
    is_busy = not all(map(_is_idle, of_threads))
    items = _instances("concurrent.futures.thread", "_WorkItem") if is_busy else []
    for each in filter(None, of_processes):
        items += list(each._pending_work_items.values())
    return [each.future for each in items if hasattr(each, "future")]


def _fail_future(future: Any) -> None:
    """Its callbacks are the user's code, which cannot run before the kernel does."""
    future._condition = threading.Condition()  # a worker may have held it
    if not future.done():
        future._done_callbacks, future._waiters = [], []
        future.set_exception(RuntimeError(_LEFT_BEHIND))


def _fail_job(job: Any) -> None:
    """One of a multiprocessing.Pool: a result, or an iterator over results."""
    failure = False, RuntimeError(_LEFT_BEHIND)
    if hasattr(job, "_event"):
        job._success, job._value = failure
        job._event = threading.Event()
        job._event.set()
    else:
        job._items.append(failure)
        job._length = job._index


def _renew_thread_executor(executor: Any) -> None:
    executor._threads.clear()
    executor._idle_semaphore = threading.Semaphore(0)
    executor._work_queue = type(executor._work_queue)()


def _renew_process_executor(executor: Any) -> None:
    """Making its queues can start a process, so that is put off until it is used."""
    if executor._shutdown_thread:
        return
    _remains.append(dict(vars(executor)))
    most = getattr(executor, "_max_tasks_per_child", None)

    def start(method: str, /, *arguments: Any, **options: Any) -> Any:
        if vars(executor).pop("submit", None):
            del executor.shutdown
            sys.modules["concurrent.futures.process"].ProcessPoolExecutor.__init__(
                executor,
                executor._max_workers,
                executor._mp_context,
                executor._initializer,
                executor._initargs,
                **({"max_tasks_per_child": most} if most else {}),
            )
        return getattr(executor, method)(*arguments, **options)

    executor.submit = functools.partial(start, "submit")
    executor.shutdown = functools.partial(start, "shutdown")


def _renew_pool(pool: Any) -> None:
    """A multiprocessing.Pool starts its workers at once, so that is put off until it is used."""
    if pool._state != "RUN":
        return
    _remains.append(dict(vars(pool)))
    while pool._cache:
        _fail_job(pool._cache.popitem()[1])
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


def _helpers() -> list[Any]:
    trackers = [f"{each}.backend.resource_tracker" for each in _LOKY]
    names = "multiprocessing.forkserver", "multiprocessing.resource_tracker", *trackers
    found = [getattr(sys.modules.get(name), "_" + name.rpartition(".")[2], None) for name in names]
    return list(filter(None, found))


def _loky_executors() -> list[Any]:
    modules = [sys.modules.get(f"{name}.reusable_executor") for name in _LOKY]
    return [each._executor for each in modules if each]


def _renew_joblib_backend(backend: Any) -> None:
    """Within `with Parallel()` it keeps its executor. Now each call will ask for one."""
    if getattr(backend, "_workers", None):
        _remains.append(backend._workers)
        backend._workers = None
        backend.parallel._managed_backend = False


def _forget_helpers() -> None:
    for helper in _helpers():
        preloads = getattr(helper, "_preload_modules", None)
        helper.__init__()
        if preloads:
            helper.set_forkserver_preload(preloads)
    for name in ("concurrent.futures.process", *(f"{each}.process_executor" for each in _LOKY)):
        getattr(sys.modules.get(name), "_threads_wakeups", {}).clear()
    _remains.extend(_loky_executors())
    for name in _LOKY:
        if module := sys.modules.get(f"{name}.reusable_executor"):
            vars(module)["_executor"] = None

    if process := sys.modules.get("multiprocessing.process"):
        process._children.clear()
        # The fork server's socket goes there, and a fork has its own /tmp.
        process.current_process()._config.pop("tempdir", None)


def _workers_of_executor(executor: Any) -> list[Any]:
    """loky's has the same members as the standard library's."""
    if not executor or executor._pending_work_items or not executor._processes:
        return []
    feeder = executor._call_queue._thread
    return [executor._executor_manager_thread, feeder, *executor._processes.values()]


class Pools:
    """Found before the fork, while the threads can be seen."""

    def __init__(self) -> None:
        self._of_threads = _thread_executors()
        self._of_processes = _instances("concurrent.futures.process", "ProcessPoolExecutor")
        is_used = _has_thread_of("multiprocessing.pool")
        self._pools = _instances("multiprocessing.pool", "Pool") if is_used else []
        is_used = any(_loky_executors())
        self._backends = _instances("joblib._parallel_backends", "LokyBackend") if is_used else []

    def list_idle(self) -> set[int]:
        """The threads and processes, by number, whose loss costs nothing."""
        found: list[Any] = [
            each for each in threading.enumerate() if type(each).__name__ == "TMonitor"
        ]
        with contextlib.suppress(AttributeError):  # with another version, more is listed as lost
            for each in filter(_is_idle, self._of_threads):
                found += each._threads
            for each in (*self._of_processes, *_loky_executors()):
                found += _workers_of_executor(each)
            for each in self._pools:
                if not each._cache:
                    found += each._worker_handler, each._task_handler, each._result_handler
                    found += each._pool
        found += _helpers()
        names = "native_id", "pid", "_pid", "_forkserver_pid"
        return {number for each in found for name in names if (number := getattr(each, name, None))}

    def renew(self) -> None:
        """Runs in the new kernel."""
        of_processes = [*self._of_processes, *_loky_executors()]
        for future in _unfinished_futures(self._of_threads, of_processes):
            _fail_future(future)
        _forget_helpers()
        while self._backends:
            _renew_joblib_backend(self._backends.pop())
        while self._of_threads:
            _renew_thread_executor(self._of_threads.pop())
        while self._of_processes:
            _renew_process_executor(self._of_processes.pop())
        while self._pools:
            _renew_pool(self._pools.pop())
