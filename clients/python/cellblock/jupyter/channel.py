"""One Jupyter channel's share of a WebSocket."""

import asyncio
import contextlib
import queue
from collections import deque
from collections.abc import Callable
from typing import Any

Message = dict[str, Any]


class Channel:
    """Filled by a reader thread, and awaited from whichever event loop the caller has."""

    def __init__(self, name: str, send: Callable[[Message], None]) -> None:
        self._name = name
        self._send = send
        self._messages: deque[Message] = deque()
        self._waiters: set[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = set()

    def send(self, message: Message) -> None:
        self._send({**message, "channel": self._name})

    def deliver(self, message: Message) -> None:
        self._messages.append(message)
        for loop, arrived in self._waiters.copy():
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(arrived.set)

    async def msg_ready(self) -> bool:
        return bool(self._messages)

    async def get_msg(self, timeout: float | None = None) -> Message:
        """Takes the oldest message. Raises `queue.Empty` on timeout, as jupyter_client does."""
        if not self._messages:
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._wait(), timeout)
        if not self._messages:
            raise queue.Empty
        return self._messages.popleft()

    async def _wait(self) -> None:
        arrived = asyncio.Event()
        waiter = (asyncio.get_running_loop(), arrived)
        self._waiters.add(waiter)
        try:
            while not self._messages:
                await arrived.wait()
                arrived.clear()
        finally:
            self._waiters.discard(waiter)
