"""The threads that run shell requests: the main one, and one for each subshell.

ipykernel's kernel class and its GUI loops call these by the names of its own classes.
"""

from __future__ import annotations

import asyncio
import collections
import contextvars
import os
import threading
import uuid
from types import SimpleNamespace
from typing import Any

from ipykernel.subshell_manager import UnknownSubshellError
from ipykernel.thread import BaseThread

from cellblock_seed import linux, output

_STOP_ABORTING = [SimpleNamespace(buffer=b"stop aborting")]


class Inbox:
    """Requests on their way to one thread's loop. As in ipykernel, a task waits for each."""

    def __init__(self, kernel: Any, name: str | None, loop: asyncio.AbstractEventLoop) -> None:
        self.to_stream = self
        self.aborting = False
        self._pid = os.getpid()
        self.lock = asyncio.Lock()
        self._kernel, self._name, self._loop = kernel, name, loop
        self.context = contextvars.copy_context()
        self._requests: collections.deque[list[Any]] = collections.deque()
        self._tasks: set[asyncio.Task[None]] = set()
        self._bell = linux.event_file(0, False)
        os.set_blocking(self._bell, False)
        os.set_inheritable(self._bell, False)
        loop.add_reader(self._bell, self.flush)

    def put(self, frames: list[Any]) -> None:
        self._requests.append(frames)
        os.write(self._bell, output.ONE)

    def stop_aborting(self) -> None:
        self.put(_STOP_ABORTING)

    def flush(self, flag: int = 0, limit: int | None = None) -> int:
        if os.getpid() != self._pid:
            return 0  # a forked child shares the bell
        try:
            os.read(self._bell, len(output.ONE))
        except BlockingIOError:
            return 0
        count = len(self._requests)
        for _ in range(count):
            work = self._kernel.shell_main(self._name, self._requests.popleft())
            task = self._loop.create_task(work, context=self.context)  # type: ignore[call-arg,unused-ignore]
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        return count

    def getsockopt(self, option: int) -> int:
        return self._bell

    def close(self) -> None:
        os.close(self._bell)


class Subshells:
    def __init__(self, kernel: Any, replies: Any, is_restored: bool) -> None:
        self._kernel, self._replies, self._is_restored = kernel, replies, is_restored
        self._inboxes: dict[str | None, Inbox] = {
            None: Inbox(kernel, None, asyncio.get_event_loop())
        }
        self._threads: dict[str, Any] = {}

    def find(self, name: str | None) -> Inbox:
        """A client that stays connected through a roll-back still addresses the subshells that it
        had, as JupyterLab does for widgets. Each is started again by its first message."""
        if self._is_restored and isinstance(name, str) and name not in self._inboxes:
            self.create(name)
        return self.get_shell_channel_to_subshell_pair(name)

    def create(self, name: str | None = None) -> str:
        name = name or str(uuid.uuid4())
        thread = BaseThread(name=f"subshell-{name}", daemon=True)
        self._inboxes[name] = Inbox(self._kernel, name, thread.io_loop.asyncio_loop)
        self._threads[name] = thread
        thread.start()
        return name

    def delete(self, name: str, lock: Any) -> None:
        """`lock` is held by whoever puts requests into inboxes."""
        with lock:
            if name not in self._threads:
                raise UnknownSubshellError(name)
            thread, inbox = self._threads.pop(name), self._inboxes.pop(name)
        thread.stop()
        thread.join()
        inbox.close()

    def list_subshell(self) -> list[str]:
        return list(self._threads)

    def subshell_id_from_thread_id(self, thread_id: int) -> str | None:
        if thread_id == threading.main_thread().ident:
            return None
        for name, thread in list(self._threads.items()):
            if thread.ident == thread_id:
                return name
        raise RuntimeError(f"thread {thread_id} is no subshell")

    def get_shell_channel_to_subshell_pair(self, name: str | None) -> Inbox:
        if name not in self._inboxes:
            raise UnknownSubshellError(name)
        return self._inboxes[name]

    def get_subshell_to_shell_channel_socket(self, name: str | None) -> Any:
        return self._replies

    def get_subshell_asyncio_lock(self, name: str) -> asyncio.Lock:
        return self._inboxes[name].lock

    def get_subshell_aborting(self, name: str) -> bool:
        return self._inboxes[name].aborting

    def set_subshell_aborting(self, name: str, aborting: bool) -> None:
        self._inboxes[name].aborting = aborting
