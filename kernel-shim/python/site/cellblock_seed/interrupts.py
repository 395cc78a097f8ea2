"""Sees that an interrupt ends the cell that it was meant for."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import asyncio
import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any

_KERNELS_PACKAGES = ("ipykernel", "IPython", "tornado", "zmq", "cellblock_seed")


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _users_frame(task: asyncio.Task[Any] | None) -> FrameType | None:
    """That of the task's coroutine, unless the kernel started the task for itself."""
    frame: FrameType | None = getattr(task and task.get_coro(), "cr_frame", None)
    module = str(frame.f_globals.get("__name__")) if frame else ""
    return None if module.partition(".")[0] in _KERNELS_PACKAGES else frame


def heed_nudges() -> None:
    """The shim's SIGURG has only to break a system call; see `nudge` in kernel-shim/shim/slot.c."""
    with contextlib.suppress(ValueError):  # this is not the main thread
        signal.signal(signal.SIGURG, lambda *_: None)


class Gate:
    """Holds an interrupt back from the kernel's own code, where it could be swallowed, cost the
    reply or end the kernel. One that comes while a cell is prepared is raised as it begins."""

    def __init__(self) -> None:
        self.is_heard = False
        self._cells_handler: Any = None

    def _hear(self, number: int, frame: FrameType | None) -> None:
        if self.is_heard and self._cells_handler:
            self._cells_handler(number, frame)  # a hook that runs before the cell may be what hangs
        self.is_heard = True

    def close(self, cells_handler: Any = None) -> Any:
        """`open` will put that one in place. Returns the former handler."""
        self._cells_handler = cells_handler
        return _signal.signal(signal.SIGINT, self._hear)  # signal's own searches an enum

    def open(self) -> None:
        handler = self._cells_handler
        if not handler or threading.current_thread() is not threading.main_thread():
            return
        self._cells_handler = None  # the cell may set its own, and then run a cell within itself
        _signal.signal(signal.SIGINT, handler)
        if self.is_heard:
            self.is_heard = False
            is_plain = handler is signal.default_int_handler
            raise KeyboardInterrupt if is_plain else asyncio.CancelledError


def install(kernel_class: Any) -> None:
    """Lets an interrupt end a cell that uses `await`. ipykernel's handler only queues the
    cancellation. That does not wake a loop that is asleep, and is never reached while it computes.
    """
    original = getattr(kernel_class, "_cancel_on_sigint", None)
    if original is None:
        return

    @contextlib.contextmanager
    def cancel_on_sigint(kernel: Any, cell: asyncio.Future[Any]) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        earlier = asyncio.all_tasks()

        def interrupt(number: int, frame: FrameType | None) -> None:
            task, stack = asyncio.current_task(loop), list(_stack(frame))
            if task is cell and any(at.f_globals is kernel.shell.user_global_ns for at in stack):
                raise KeyboardInterrupt
            if _users_frame(task) not in stack:
                loop.call_soon_threadsafe(cell.cancel)
                return

            # A task holds up the loop, and so may each that the cell has queued behind it.
            cell.cancel()  # which marks an earlier task, if the cell awaits it
            if task not in earlier or getattr(task, "_must_cancel", False):
                for each in filter(_users_frame, asyncio.all_tasks(loop) - earlier):
                    each.cancel()
                raise asyncio.CancelledError  # a KeyboardInterrupt there would end the loop

        with original(kernel, cell):  # which puts the former handler back
            signal.signal(signal.SIGINT, interrupt)
            yield

    kernel_class._cancel_on_sigint = cancel_on_sigint
