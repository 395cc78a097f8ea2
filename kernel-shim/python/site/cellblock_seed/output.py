"""The one ordered path of all that an ipykernel publishes: its messages, what Python prints, what
is written to descriptors 1 and 2, and what its forked children send.

A signal's handler can raise anywhere in the main thread. So a writer only appends to a queue, after
waiting for whatever the descriptors hold. The thread of `loop` reads them, and sends.
"""

from __future__ import annotations

import asyncio
import codecs
import collections
import contextlib
import ctypes
import fcntl
import os
import pickle
import select
import socket
import struct
import sys
import termios
import threading
import time
from collections.abc import Callable
from typing import Any

import zmq

from cellblock_seed import linux

NAMES = ("stdout", "stderr")
ONE = (1).to_bytes(8, sys.byteorder)  # for an eventfd

_TEXT_DELAY_S = 0.2  # as ipykernel's, for text that is not flushed
# Past a burst of 500, flushes that come at over 1,000 a second share a message.
_FLUSH_COST_S, _FLUSH_CREDIT_S, _FLOOD_DELAY_S = 0.001, 0.5, 0.005
_MAX_HELD_BYTES, _MAX_COPY_BYTES, _COPY_END = 1500, select.PIPE_BUF, b"\x1e"
_PATIENCE_S = 10  # for the sending thread
_SHIM_PATIENCE_MS = 2000
_MAX_QUEUED_CHARACTERS = 1 << 20
_MAX_QUEUED_ITEMS = 1 << 14
_MAX_PACKET_BYTES = 1 << 15  # a child passes anything larger in a memory file
_MAX_PACKETS_AT_ONCE = 1024  # more than the socket holds
_PARENT_FRAME = -3
_MORE = int(zmq.SNDMORE)

# Unlike select's, it keeps the interpreter's lock, which a busy thread is slow to give back.
_count_ready = ctypes.PyDLL(None).epoll_wait
_SOURCES = 3  # asking for fewer would change their order
_poll = ctypes.PyDLL(None).poll
_events = ctypes.create_string_buffer(16 * _SOURCES)


def send_frames(target: Any, frames: list[Any]) -> None:
    send = zmq.backend.Socket.send
    for frame in frames[:-1]:
        send(target, frame, _MORE)
    send(target, frames[-1])


class _Pipe:
    """Takes the place of descriptor 1 or 2."""

    def __init__(self, fd: int) -> None:
        self.original = os.dup(fd)
        self.reader, self.writer = os.pipe()
        os.dup2(self.writer, fd)
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def read(self) -> bytes:
        held = int.from_bytes(fcntl.ioctl(self.reader, termios.FIONREAD, bytes(4)), sys.byteorder)
        return os.read(self.reader, held)

    def echo(self, data: bytes) -> None:
        """To the shim, which quotes the end of it if the kernel fails to start."""
        try:
            os.write(self.original, data)
        except OSError as error:
            if error.errno is None:
                raise  # a signal's handler raised it


class Output:
    def __init__(
        self, session: Any, iopub: Any, loop: asyncio.AbstractEventLoop, thread: threading.Thread
    ) -> None:
        self.pid = os.getpid()
        self.streams: dict[str, Any] = {}
        self.pipes = {name: _Pipe(fd) for fd, name in enumerate(NAMES, 1)}
        self.lock = threading.RLock()  # of the sockets
        self.has_shim = False  # a kernel that a cell starts has another reader of its descriptors
        self.after_sending: Callable[[], None] = lambda: None
        room = struct.pack("ihh", self.pipes["stdout"].original, select.POLLOUT, 0)
        self._room = ctypes.create_string_buffer(room)  # for _poll
        self._session, self._iopub, self._loop, self._thread = session, iopub, loop, thread
        # Text is (stream's name, parent, str), and a message is (None, socket, frames).
        self._queue: collections.deque[tuple[str | None, Any, Any]] = collections.deque()
        self._calls: collections.deque[Callable[[], None]] = collections.deque()
        self._bell = linux.event_file(0, False)
        os.set_inheritable(self._bell, False)
        self._characters = 0
        self._is_timed = self._is_called = self._is_reading = self._needs_flush = False
        self._is_abandoned = self._is_hurried = self._is_sending = self._is_shim_stalled = False
        # The latest message, if it was text: its stream, its parent and how its copies begin.
        self._latest_text: tuple[str, Any, bytes] | None = None
        self._copied: tuple[object, int, bytes] = None, 0, b""  # after what, items, their text
        self._paid_until = 0.0
        self._children, self._to_parent = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._children.setblocking(False)
        self._to_parent.setblocking(True)  # whatever the user's default time-out
        self._names = {pipe.reader: name for name, pipe in self.pipes.items()}
        self._ready = select.epoll()  # lists them in the order in which they were written to
        self._ready_fd = self._ready.fileno()
        for fd in (*self._names, self._children.fileno()):
            self._ready.register(fd, select.EPOLLIN)
        loop.call_soon_threadsafe(self._begin)

    def _begin(self) -> None:
        self._loop.add_reader(self._ready_fd, self._on_readable)
        self._loop.add_reader(self._bell, self._on_bell)

    def abandon(self) -> None:
        """In a seed, where the descriptors are about to be closed."""
        self._is_abandoned = True
        self.pid = 0

    def write(self, name: str, parent: dict[str, Any], text: str) -> None:
        if os.getpid() != self.pid:
            self._tell_parent((name, parent, text))
            return
        if self._is_behind():
            self.wait_for(self._read)
        self._queue.append((name, parent, text))
        self._needs_flush = True
        self._characters += len(text)
        if self._is_full():
            self.wait_for(self.send_all)
        elif not self._is_timed:
            self._call_once("_is_timed", self._send_later)

    def send(self, frames: list[Any], target: Any = None, can_wait: bool = False) -> None:
        """One that `can_wait` is about to be followed by `send_all`, and is timed like text."""
        if os.getpid() != self.pid:
            if target is None and not bytes(frames[0]).endswith(b".status"):  # it ends no cell
                self._tell_parent((None, None, list(map(bytes, frames))))
            return
        self.catch_up()
        self._queue.append((None, target, frames))
        if can_wait:
            if not self._is_timed:
                self._call_once("_is_timed", self._send_later)
            return
        self._needs_flush = True
        if self._is_full():
            self.wait_for(self.send_all)
        elif not self._is_called:
            self._call_once("_is_called", self.send_all)

    def flush(self, name: str) -> None:
        """Returns once ZeroMQ or the shim has it all, so that a crash which follows loses none."""
        if os.getpid() != self.pid:
            return
        is_behind = self._is_behind()
        if not (is_behind or self._needs_flush):
            return
        now = time.monotonic()
        if self._paid_until < now:
            self._paid_until = max(self._paid_until, now - _FLUSH_CREDIT_S) + _FLUSH_COST_S
        elif not is_behind and self._leave_copy(name):
            return
        self.wait_for(self.send_all)

    def _leave_copy(self, name: str) -> bool:
        """In place of sending; see kernel-shim/shim/unsent.h. Ahead of a prompt or a display,
        ipykernel flushes both streams, and this fails for one of them."""
        latest, queue = self._latest_text, self._queue
        if not latest or latest[0] != name:
            return False
        after, count, data = self._copied
        if after is not latest:
            count, data = 0, b""
        total = len(queue)
        try:
            for index in range(count, total):
                stream, parent, text = queue[index]
                if stream != name or parent is not latest[1]:
                    return False
                data += text.encode()
                if len(data) > _MAX_HELD_BYTES:
                    return False
        except (IndexError, UnicodeError):
            return False
        if self._is_sending or self._latest_text is not latest:
            return False
        self._copied = latest, total, data
        if not self._is_hurried:
            self._call_once("_is_hurried", self._send_soon)
        return self._write_copy(b"held", latest[2], data)

    def _write_copy(self, kind: bytes, head: bytes, data: bytes) -> bool:
        copy = b"\x1e%s %s\n%s\x1e" % (kind, head, data)
        if len(copy) > _MAX_COPY_BYTES or _COPY_END in data or not self._shim_has_room():
            return False
        self.pipes["stdout"].echo(copy)
        return True

    def _shim_has_room(self) -> bool:
        """A shim that has stopped reading is waited for only once."""
        if _poll(self._room, 1, 0) > 0:
            self._is_shim_stalled = False
        elif not self._is_shim_stalled:
            room = select.poll()
            room.register(self.pipes["stdout"].original, select.POLLOUT)
            self._is_shim_stalled = not room.poll(_SHIM_PATIENCE_MS)
        return not self._is_shim_stalled

    def catch_up(self) -> None:
        """Puts what the descriptors hold ahead of whatever the caller does next."""
        if os.getpid() == self.pid and self._is_behind():
            self.wait_for(self._read)

    def end_cell(self) -> None:
        """The start of a character must not be left for the next cell."""
        if os.getpid() == self.pid and any(p.decoder.getstate()[0] for p in self.pipes.values()):
            self.wait_for(self._end_characters)

    def _is_behind(self) -> bool:
        # In this order, or it could miss text between the pipe and the queue.
        return _count_ready(self._ready_fd, _events, _SOURCES, 0) > 0 or self._is_reading

    def _is_full(self) -> bool:
        return self._characters > _MAX_QUEUED_CHARACTERS or len(self._queue) > _MAX_QUEUED_ITEMS

    def _call(self, function: Callable[[], None]) -> None:
        """asyncio's own way would swallow a TimeoutError from a signal's handler."""
        self._calls.append(function)
        os.write(self._bell, ONE)

    def _call_once(self, flag: str, function: Callable[[], None]) -> None:
        try:
            setattr(self, flag, True)
            self._call(function)
        except BaseException:
            setattr(self, flag, False)
            raise

    def _on_bell(self) -> None:
        os.read(self._bell, len(ONE))
        for _ in range(len(self._calls)):
            self._calls.popleft()()

    def wait_for(self, function: Callable[[], None]) -> None:
        # A finalizer may print in a thread that is sending. Thread.is_alive will not do here: once
        # an interrupt has landed in it, it calls the thread dead.
        if self.lock._is_owned() or self._loop.is_closed():  # type: ignore[attr-defined]
            return
        if threading.get_ident() == self._thread.ident:
            function()
            return
        done = threading.Lock()
        done.acquire()

        def run() -> None:
            try:
                function()
            finally:
                done.release()

        self._call(run)
        done.acquire(timeout=_PATIENCE_S)

    def _tell_parent(self, item: tuple[str | None, Any, Any]) -> None:
        if self._is_abandoned:
            return
        data = pickle.dumps(item)
        with contextlib.suppress(OSError):  # the kernel has gone, or the child closed the socket
            if len(data) <= _MAX_PACKET_BYTES:
                self._to_parent.send(data, socket.MSG_NOSIGNAL)
                return
            with open(linux.memory_file(), "wb") as file:
                file.write(data)
                file.flush()
                socket.send_fds(self._to_parent, [b"."], [file.fileno()])

    def _read_children(self) -> None:
        for _ in range(_MAX_PACKETS_AT_ONCE):
            try:
                data, fds, _, _ = socket.recv_fds(self._children, _MAX_PACKET_BYTES, 1)
            except BlockingIOError:
                return
            for fd in fds:
                with open(fd, "rb") as file:
                    file.seek(0)
                    data = file.read()
            self._queue.append(pickle.loads(data))
            self._characters += len(data)
            self._needs_flush = True

    def _add_text(self, name: str, text: str) -> None:
        if text and name in self.streams:
            self._queue.append((name, self.streams[name].latest_parent, text))
            self._characters += len(text)
            self._needs_flush = True

    def _read(self) -> None:
        with self.lock:
            if self._is_reading or _count_ready(self._ready_fd, _events, _SOURCES, 0) <= 0:
                return
            self._is_reading = True
            try:
                for fd, _ in self._ready.poll(0):
                    name = self._names.get(fd)
                    if not name:
                        self._read_children()
                    elif data := self.pipes[name].read():
                        self._add_text(name, self.pipes[name].decoder.decode(data))
                        self.pipes[name].echo(data.replace(_COPY_END, b""))
                    else:
                        self._ready.unregister(fd)  # its last writer has been closed
                self._ready.poll(0)  # or those that are empty would keep their places
            finally:
                self._is_reading = False

    def _end_characters(self) -> None:
        with self.lock:
            for name, pipe in self.pipes.items():
                self._add_text(name, pipe.decoder.decode(b"", final=True))

    def _on_readable(self) -> None:
        self._read()
        if self._is_full():
            self.send_all()
        elif self._queue and not self._is_timed:
            self._is_timed = True
            self._send_later()

    def _send_later(self) -> None:
        self._loop.call_later(_TEXT_DELAY_S, self._on_time)

    def _send_soon(self) -> None:
        self._loop.call_later(_FLOOD_DELAY_S, self._on_hurry)

    def _on_hurry(self) -> None:
        self._is_hurried = False
        self.send_all()

    def _on_time(self) -> None:
        self._is_timed = False
        self.send_all()

    def send_all(self) -> None:
        """For the loop's thread, or one that no interrupt can reach."""
        with self.lock:
            self._is_called, self._is_sending = False, True
            self._read()
            self._characters = 0
            queue = self._queue
            left = len(queue)
            while left > 0 and queue:
                self._latest_text = None
                name, owner, body = queue.popleft()
                left -= 1
                if name:
                    texts = [body]
                    while left > 0 and queue[0][0] == name and queue[0][1] == owner:
                        texts.append(queue.popleft()[2])
                        left -= 1
                    self._publish_text(self.streams[name], owner, "".join(texts))
                elif owner is None:
                    self._publish(body)
                else:
                    send_frames(owner, body)
            self._is_sending = self._needs_flush = False
            if queue:
                self._needs_flush = True
            self.after_sending()

    def _publish_text(self, stream: Any, parent: dict[str, Any], text: str) -> None:
        message = self._session.msg("stream", {"name": stream.name, "text": text}, parent=parent)
        for hook in getattr(stream, "_hooks", ()):
            if (message := hook(message)) is None:
                return
        try:
            frames = self._session.serialize(message, stream.topic)
        except UnicodeError:  # half of a surrogate pair
            message["content"]["text"] = text.encode(errors="replace").decode()
            frames = self._session.serialize(message, stream.topic)
        self._publish(frames)
        if self.has_shim:
            count = message["header"]["msg_id"].rpartition("_")[2]
            head = f"{count} {stream.name}:".encode() + frames[_PARENT_FRAME]
            self._latest_text = stream.name, parent, head
            self._write_copy(b"sent", head, text[:_MAX_COPY_BYTES].encode(errors="replace"))

    def _publish(self, frames: list[Any]) -> None:
        if not self._iopub.closed:
            send_frames(self._iopub, frames)
