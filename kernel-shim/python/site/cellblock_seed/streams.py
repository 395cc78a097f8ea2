"""Gives an ipykernel, however it was started, a sys.stdout and sys.stderr that keep their order."""

from __future__ import annotations

import contextlib
import functools
import os
import subprocess
import sys
import threading
from contextvars import ContextVar
from typing import Any

import ipykernel
from ipykernel import iostream, ipkernel, zmqshell

from cellblock_seed import output, parents

_KNOWN_MAJOR_VERSIONS = (6, 7)
_USUAL_CLASS = "ipykernel.iostream.OutStream"


class OutStream(iostream.OutStream):  # type: ignore[misc]
    __module__ = iostream.__name__  # by which some libraries know a notebook

    parent_header = parents.header
    latest_parent = property(parents.latest)

    def __init__(self, session: Any, pub_thread: Any, name: str, echo: None = None) -> None:
        self.name = name
        self.topic = b"stream." + name.encode()
        self.echo = echo
        self._original_stdstream_fd = output.NAMES.index(name) + 1
        self._isatty = False
        self._local = threading.local()
        self._parent_header: ContextVar[dict[str, Any]] = ContextVar("parent_header")
        # ipykernel 6.29 writes to these as each thread starts, which would else end the thread.
        self._thread_to_parent: dict[int, int] = {}
        self._thread_to_parent_header: dict[int, dict[str, Any]] = {}
        self.attach(session, pub_thread)

    def attach(self, session: Any, pub_thread: Any) -> None:
        self.session, self.pub_thread = session, pub_thread
        self._output: output.Output = pub_thread.output
        self._output.streams[self.name] = self
        self._original_stdstream_copy = self._output.pipes[self.name].original
        self._parent_header_global: dict[str, Any] = {}

    def fileno(self) -> int:
        return self._output.pipes[self.name].writer

    def write(self, string: str) -> int:
        if not isinstance(string, str):
            raise TypeError(f"write() argument must be str, not {type(string)}")
        if self.pub_thread is None:
            raise ValueError("I/O operation on closed file")
        if self.echo is not None:
            self.echo.write(string)
            self.echo.flush()
        if string:
            self._output.write(self.name, self.parent_header, str.__str__(string))
        return len(string)

    def flush(self) -> None:
        self._output.flush(self.name)

    def set_parent(self, parent: dict[str, Any]) -> None:
        self._output.catch_up()
        super().set_parent(parent)

    def close(self) -> None:
        self.pub_thread = None


def _reroute(app: Any) -> None:
    """Puts an Output in front of ipykernel's own thread for IOPub."""
    publisher = app.iopub_thread
    loop = publisher.io_loop.asyncio_loop
    publisher.output = output.Output(app.session, publisher.socket, loop, publisher.thread)
    publisher.send_multipart = lambda frames, *_, **__: publisher.output.send(list(frames))
    app.session.check_pid = False  # a forked child's messages have a way out
    if unused := getattr(publisher, "_pipe_in", None):  # ipykernel's own, a port on the loopback
        loop.call_soon_threadsafe(unused.close)
        publisher._pipe_port = 0


def _can_order(app: Any) -> bool:
    is_usual = app.outstream_class == _USUAL_CLASS and app.quiet
    is_captured = getattr(app, "capture_fd_output", True) and not (app.no_stdout or app.no_stderr)
    return bool(is_usual and is_captured and hasattr(app.iopub_thread.io_loop, "asyncio_loop"))


def _catch_up_before_children(app_class: Any) -> None:
    """Two pipes cannot tell the order of all that they hold, so each child starts with none."""
    system, reap = os.system, subprocess._cleanup  # type: ignore[attr-defined]

    def catch_up() -> None:
        with contextlib.suppress(AttributeError):  # it has ipykernel's own streams, or none yet
            app_class._instance.iopub_thread.output.catch_up()

    @functools.wraps(system)
    def system_in_order(command: Any) -> int:
        catch_up()
        return system(command)

    def reap_in_order() -> None:  # each Popen calls it first
        catch_up()
        reap()

    os.system = sys.modules["posix"].system = system_in_order  # type: ignore[attr-defined]
    subprocess._cleanup = reap_in_order  # type: ignore[attr-defined]
    os.register_at_fork(before=catch_up)


def install(app_class: Any) -> None:
    if ipykernel.version_info[0] not in _KNOWN_MAJOR_VERSIONS:
        return
    init_io, finish_metadata = app_class.init_io, ipkernel.IPythonKernel.finish_metadata

    def init_ordered_io(app: Any) -> None:
        if not _can_order(app):
            init_io(app)
            return
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        _reroute(app)
        app.outstream_class = f"{__name__}.OutStream"
        init_io(app)
        app.outstream_class = _USUAL_CLASS

    def finish_cell(kernel: Any, *arguments: Any, **options: Any) -> Any:
        if hasattr(kernel.iopub_thread, "output"):
            kernel.iopub_thread.output.end_cell()
        return finish_metadata(kernel, *arguments, **options)

    def current_parent() -> dict[str, Any]:
        shell = zmqshell.ZMQInteractiveShell._instance
        return getattr(getattr(shell, "display_pub", None), "parent_header", {})

    zmqshell.ZMQDisplayPublisher.parent_header = parents.header
    parents.follow_threads(current_parent)
    _catch_up_before_children(app_class)
    app_class.init_io = init_ordered_io
    ipkernel.IPythonKernel.finish_metadata = finish_cell
