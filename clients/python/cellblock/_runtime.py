"""All that differs between the two clients: how they connect, wait and work side by side."""

import contextvars
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

from ._connections import Address, Pool

T = TypeVar("T")
Work = Coroutine[Any, Any, T]

AT_ONCE = 8  # as many threads as the gateway gives to one token's files


class Task(Protocol):
    def done(self) -> bool: ...

    def cancel(self) -> bool:
        """A thread that has begun runs on."""


class Runtime(Protocol):
    def pool(self, address: Address) -> Pool: ...

    async def sleep(self, seconds: float) -> None: ...

    async def offload(self, function: Callable[..., T], *args: Any) -> T:
        """For a short call that blocks."""

    async def call(self, function: Callable[[], T]) -> T:
        """For the user's code, which may block for any time."""

    async def finish(self, work: Work[T]) -> T:
        """For the user's coroutine, which needs a real event loop."""

    def spawn(self, work: Work[None]) -> Task:
        """Runs it beside the caller."""

    async def for_each(self, items: Iterable[T], act: Callable[[T], Awaitable[object]]) -> None:
        """AT_ONCE at a time. After a failure it starts no more, and leaves none running."""


def in_thread(function: Callable[[], T]) -> "Future[T]":
    """On a thread of its own: one of an executor's would keep the program from exiting."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function())
        except StopIteration as error:  # which asyncio cannot pass on
            future.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
    return future
