"""The runtime of a `Client`. It imports asyncio only for a user's coroutine."""

import functools
import os
import threading
import time
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from ._blocking import run
from ._blocking_http import BlockingConnection
from ._connections import Address, Pool
from ._runtime import AT_ONCE, T, Task, Work, in_thread

if TYPE_CHECKING:
    import asyncio

_making_loop = threading.Lock()


@functools.cache
def _background_loop(pid: int) -> "asyncio.AbstractEventLoop":
    """One for the process, since what coroutines share is often bound to a loop."""
    import asyncio

    loop = asyncio.new_event_loop()
    in_thread(loop.run_forever)
    return loop


async def _outcome(work: Work[T]) -> Callable[[], T]:
    """SystemExit would stop the loop."""
    future: Future[T] = Future()
    try:
        future.set_result(await work)
    except BaseException as error:
        future.set_exception(error)
    return future.result


class BlockingRuntime:
    """None of these coroutines suspends."""

    def pool(self, address: Address) -> Pool:
        return Pool(lambda: BlockingConnection(address), os.getpid)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def offload(self, function: Callable[..., T], *args: Any) -> T:
        return function(*args)

    async def call(self, function: Callable[[], T]) -> T:
        return function()

    async def finish(self, work: Work[T]) -> T:
        import asyncio

        with _making_loop:
            loop = _background_loop(os.getpid())
        return asyncio.run_coroutine_threadsafe(_outcome(work), loop).result()()

    def spawn(self, work: Work[None]) -> Task:
        return in_thread(lambda: run(work))

    async def for_each(self, items: Iterable[T], act: Callable[[T], Awaitable[object]]) -> None:
        left, lock, stop = iter(items), threading.Lock(), threading.Event()

        async def work() -> None:
            try:
                while not stop.is_set():
                    with lock:
                        item = next(left, None)
                    if item is None:
                        return
                    await act(item)
            finally:
                stop.set()

        with ThreadPoolExecutor(AT_ONCE) as threads:
            try:
                for worker in [threads.submit(run, work()) for _ in range(AT_ONCE)]:
                    worker.result()
            finally:
                stop.set()
