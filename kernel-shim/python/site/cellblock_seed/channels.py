"""A warm kernel's sockets, and the one loop that serves them while cells run in other threads.

It stands where ipykernel has a thread for IOPub, one for the shell's socket and one for each of
descriptors 1 and 2. The control thread is started by the first request for it.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import os
import threading
from collections.abc import Callable
from typing import Any

import zmq
from ipykernel.control import ControlThread
from ipykernel.subshell_manager import UnknownSubshellError
from ipykernel.thread import BaseThread
from zmq.eventloop.zmqstream import ZMQStream

from cellblock_seed import output, subshells

_TYPES = {
    "shell": zmq.ROUTER,
    "iopub": zmq.XPUB,
    "stdin": zmq.ROUTER,
    "control": zmq.ROUTER,
    "hb": zmq.ROUTER,
}
_LINGER_MS = 1000
# The thread that runs a request sends these itself, as it publishes a status.
_ROUTINE_TOPICS = (b".status", b".execute_input", b".execute_result")
_EVENTS, _READABLE = int(zmq.EVENTS), int(zmq.POLLIN)

_get, _receive = zmq.backend.Socket.get, zmq.backend.Socket.recv


def _take(source: Any) -> list[Any]:
    frames = [_receive(source, 0, False)]
    while frames[-1].more:
        frames.append(_receive(source, 0, False))
    return frames


class _Heartbeat(threading.Thread):
    """It answers without the interpreter's lock."""

    pydev_do_not_trace = is_pydev_daemon_thread = True

    def __init__(self, socket: Any) -> None:
        super().__init__(name="Heartbeat", daemon=True)
        self._socket = socket

    def run(self) -> None:
        with self._socket, contextlib.suppress(zmq.ContextTerminated):
            zmq.proxy(self._socket, self._socket)


class _Replies(ZMQStream):
    """The kernel's class wants a stream. Replies take the same path as output, and so follow it."""

    def __init__(self, channels: Channels, name: str) -> None:
        self.socket, self.io_loop = channels.sockets[name], channels.io_loop
        self._channels, self._is_shell = channels, name == "shell"

    def send_multipart(self, msg: Any, *_: Any, **__: Any) -> None:
        self._channels.output.send(list(msg), self.socket, self._is_shell)

    def flush(self, flag: int = 0, limit: int | None = None) -> int:
        return 0


class Channels:
    """To the kernel it is `iopub_thread`, `iopub_socket` and `shell_channel_thread`."""

    closed = False

    def __init__(self, app: Any, is_restored: bool) -> None:
        self._app, self._kernel, self.session = app, app.kernel, app.session
        self.context: Any = zmq.Context()
        self.sockets = {name: self._open(kind) for name, kind in _TYPES.items()}
        for name, socket in self.sockets.items():
            app._try_bind_socket(socket, getattr(app, f"{name}_port"))
        self.socket = self.sockets["iopub"]
        self.background_socket = self.io_thread = self
        self.parent_thread = threading.current_thread()
        self.thread = BaseThread(name="IOPub", daemon=True)
        self.io_loop = self.thread.io_loop
        self._loop: asyncio.AbstractEventLoop = self.io_loop.asyncio_loop
        self.output = output.Output(self.session, self.socket, self._loop, self.thread)
        self.output.has_shim = True
        self.shell_stream = _Replies(self, "shell")
        self.control_stream = _Replies(self, "control")
        self.manager = subshells.Subshells(self._kernel, self.shell_stream, is_restored)
        self.control_thread: Any = None
        self._has_debugger = False
        self._routes: list[tuple[Any, Callable[[list[Any]], None]]] = [(self.socket, self._welcome)]
        self.output.after_sending = self._route_all  # a send can use up a socket's signal
        self._signals = {name: socket.FD for name, socket in self.sockets.items()}
        self._loop.add_reader(self._signals["iopub"], self.receive)
        self.thread.start()
        _Heartbeat(self.sockets["hb"]).start()

    def _open(self, kind: int) -> Any:
        socket = self.context.socket(kind)
        socket.set(zmq.LINGER, _LINGER_MS)
        socket.set(zmq.SNDHWM, 0)  # see _keep_every_message in startup.py
        if kind == zmq.ROUTER:
            socket.set(zmq.ROUTER_HANDOVER, 1)
        return socket

    def accept_requests(self) -> None:
        self.manager.find(None).context = contextvars.copy_context()  # as start-up code left it
        with self.output.lock:
            for name, route in (("shell", self._route_shell), ("control", self._route_control)):
                self._routes.append((self.sockets[name], route))
                self._loop.call_soon_threadsafe(
                    self._loop.add_reader, self._signals[name], self.receive
                )
            self._route_all()

    def schedule(self, function: Callable[[], None]) -> None:
        self._loop.call_soon_threadsafe(function)

    def send(self, frame: Any, *_: Any, **__: Any) -> None:
        self.send_multipart([frame])

    def send_multipart(self, frames: Any, *_: Any, **__: Any) -> None:
        frames = list(frames)
        self.output.send(frames, can_wait=bytes(frames[0]).endswith(_ROUTINE_TOPICS))

    def receive(self) -> None:
        with self.output.lock:
            self._route_all()

    def _route_all(self) -> None:
        for socket, route in self._routes:
            while _get(socket, _EVENTS) & _READABLE:  # type: ignore[operator]
                try:
                    route(_take(socket))
                except Exception:
                    self._app.log.error("Invalid message", exc_info=True)

    def _welcome(self, frames: list[Any]) -> None:
        event = frames[0].bytes
        if event.startswith(b"\1"):
            content = {"subscription": event[1:].decode()}
            self.session.send(self, "iopub_welcome", content, ident=event[1:] or None)

    def _find_subshell(self, header: dict[str, Any], content: Any) -> Any:
        """The answer to a comm's question goes to the subshell that waits for it."""
        name = header.get("subshell_id")
        if header["msg_type"] not in ("comm_msg", "comm_close") or not self.manager.list_subshell():
            return name
        body = self.session.unpack(content.bytes)
        comm = self._kernel.comm_manager.comms.get(body.get("comm_id"))
        route = getattr(comm, "_reply_subshell_for", None)
        return route(body.get("data"), name) if route else name

    def _route_shell(self, frames: list[Any]) -> None:
        identities, parts = self.session.feed_identities(frames, copy=False)
        name = self._find_subshell(self.session.unpack(parts[1].bytes), parts[4])
        if name is not None:  # nothing is started for a message that is not signed
            request = self.session.deserialize(parts, content=False, copy=False)
        try:
            inbox = self.manager.find(name)
        except UnknownSubshellError as error:
            self._kernel._send_unknown_subshell_reply(identities, request, error)
            return
        inbox.put(frames)

    def _route_control(self, frames: list[Any]) -> None:
        self.start_control()
        self.control_thread.io_loop.add_callback(self._kernel.dispatch_control, frames)

    def start_control(self) -> None:
        with self.output.lock:
            if self.control_thread:
                return
            thread = ControlThread(daemon=True)
            self.control_thread = self._app.control_thread = self._kernel.control_thread = thread
            self.control_stream.io_loop = thread.io_loop
            thread.start()

    def prepare_debugger(self) -> None:
        kernel = self._kernel
        if self._has_debugger or not hasattr(kernel, "debugger"):
            return
        self._has_debugger = True
        app = self._app
        app.debugpy_socket = self._open(zmq.STREAM)
        app.debug_shell_socket = kernel.debug_shell_socket = self._open(zmq.DEALER)
        with self.output.lock:
            app.debug_shell_socket.connect(self.sockets["shell"].get(zmq.LAST_ENDPOINT))
        kernel.debugpy_stream = ZMQStream(app.debugpy_socket, self.control_thread.io_loop)
        kernel.debugpy_stream.on_recv(kernel.dispatch_debugpy, copy=False)
        kernel.debugger = kernel.debugger_class(
            kernel.log,
            kernel.debugpy_stream,
            kernel._publish_debug_event,
            kernel.debug_shell_socket,
            self.session,
            kernel._kernel_modules,
            kernel.debug_just_my_code,
            kernel.filter_internal_frames,
        )
        self.control_thread.io_loop.add_callback(kernel.poll_stopped_queue)

    def close(self) -> None:
        """Gives ZeroMQ's thread the time to deliver the last messages."""
        if os.getpid() != self.output.pid:
            return
        self.output.send_all()
        self.output.lock.acquire()  # for good
        for socket in list(self.context._sockets):
            if socket is not self.sockets["hb"]:
                socket.close()
        self.context.term()
