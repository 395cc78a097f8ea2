"""The runtime of an `AsyncClient`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from ._async_http import AsyncConnection
from ._connections import Address, Pool
from ._runtime import AT_ONCE, T, Task, Work, in_thread

# A loop holds its tasks only weakly.
_tasks: set["asyncio.Task[None]"] = set()


class AsyncRuntime:
    def pool(self, address: Address) -> Pool:
        return Pool(lambda: AsyncConnection(address), asyncio.get_running_loop)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def offload(self, function: Callable[..., T], *args: Any) -> T:
        return await asyncio.to_thread(function, *args)

    async def call(self, function: Callable[[], T]) -> T:
        return await asyncio.wrap_future(in_thread(function))

    async def finish(self, work: Work[T]) -> T:
        return await work

    def spawn(self, work: Work[None]) -> Task:
        task = asyncio.create_task(work)
        _tasks.add(task)
        task.add_done_callback(_tasks.discard)
        return task

    async def for_each(self, items: Iterable[T], act: Callable[[T], Awaitable[object]]) -> None:
        left = iter(items)

        async def work() -> None:
            for item in left:
                await act(item)

        workers = [asyncio.create_task(work()) for _ in range(AT_ONCE)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)
