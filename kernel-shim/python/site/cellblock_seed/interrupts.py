"""Lets an interrupt end a cell that uses `await`.

ipykernel's handler only queues the cancellation. That does not wake a loop that is asleep, and is
never reached while the cell computes.
"""

from __future__ import annotations

import asyncio
import contextlib
import signal
from collections.abc import Iterator
from types import FrameType
from typing import Any


def _runs_in(frame: FrameType | None, namespace: object) -> bool:
    while frame and frame.f_globals is not namespace:
        frame = frame.f_back
    return frame is not None


def install(kernel_class: Any) -> None:
    original = getattr(kernel_class, "_cancel_on_sigint", None)
    if original is None:
        return

    @contextlib.contextmanager
    def cancel_on_sigint(kernel: Any, cell: asyncio.Future[Any]) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        bystanders = asyncio.all_tasks() - {cell}

        def interrupt(number: int, frame: FrameType | None) -> None:
            task = asyncio.current_task(loop)
            is_computing = (
                task is not None
                and task not in bystanders
                and _runs_in(frame, kernel.shell.user_global_ns)
            )
            if is_computing and task is cell:
                raise KeyboardInterrupt
            loop.call_soon_threadsafe(cell.cancel)
            if is_computing:
                raise asyncio.CancelledError  # a KeyboardInterrupt there would end the loop

        with original(kernel, cell):  # which puts the former handler back
            signal.signal(signal.SIGINT, interrupt)
            yield

    kernel_class._cancel_on_sigint = cancel_on_sigint
