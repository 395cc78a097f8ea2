"""Which request an output belongs to: that of its task, else of the code that started its thread,
else the latest."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from concurrent.futures import thread as executors
from contextvars import ContextVar
from typing import Any

_PIN = "_cellblock_parent"
# Their threads work for whichever cell asks.
_POOLS = ("concurrent.futures.", "multiprocessing.", "joblib.", "loky.")


def _variable_of(publisher: Any) -> ContextVar[dict[str, Any]]:
    """ipykernel 7 has one of this name."""
    members = vars(publisher)
    if "_parent_header" not in members:
        members["_parent_header"] = ContextVar("parent_header")
    return members["_parent_header"]  # type: ignore[no-any-return]


def latest(publisher: Any) -> dict[str, Any]:
    return getattr(publisher, "_parent_header_global", {})


def _get(publisher: Any) -> dict[str, Any]:
    return (
        _variable_of(publisher).get(None)
        or getattr(threading.current_thread(), _PIN, None)
        or latest(publisher)
    )


def _set(publisher: Any, header: dict[str, Any]) -> None:
    _variable_of(publisher).set(header)
    publisher._parent_header_global = header


header: Any = property(_get, _set)  # to be a publisher's `parent_header`


def follow_threads(current: Callable[[], dict[str, Any]]) -> None:
    """Each thread, and each executor's job, keeps the parent that is `current` as it starts."""
    job_class: Any = executors._WorkItem
    start, make_job, run_job = threading.Thread.start, job_class.__init__, job_class.run

    @functools.wraps(start)
    def start_pinned(thread: threading.Thread) -> None:
        module = getattr(getattr(thread, "_target", None), "__module__", type(thread).__module__)
        if not str(module).startswith(_POOLS):
            setattr(thread, _PIN, current())
        start(thread)

    def make_pinned(job: Any, *arguments: Any, **options: Any) -> None:
        make_job(job, *arguments, **options)
        setattr(job, _PIN, current())

    def run_pinned(job: Any, *arguments: Any) -> None:
        setattr(threading.current_thread(), _PIN, getattr(job, _PIN, None))
        run_job(job, *arguments)

    threading.Thread.start = start_pinned  # type: ignore[method-assign,assignment]
    job_class.__init__, job_class.run = make_pinned, run_pinned
