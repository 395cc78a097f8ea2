"""Serves an inherited ipykernel application, with its kernel and shell, on channels.py's loop."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import json
import os
import signal
import threading
import uuid
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

from ipykernel import ipkernel
from tornado.ioloop import IOLoop

from cellblock_seed import channels, interrupts, orders

_PORTS = ("shell_port", "iopub_port", "stdin_port", "control_port", "hb_port")

_remains: list[object] = []
_gate = interrupts.Gate()


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class IPythonKernel(ipkernel.IPythonKernel):  # type: ignore[misc]
    """Overrides what would go through ipykernel's own threads."""

    __module__ = ipkernel.__name__

    def _publish_status(self, status: str, channel: str, parent: Any = None) -> None:
        if os.getpid() != self.iopub_thread.output.pid:
            os._exit(0)  # a child that the cell forked must not go on as a second kernel
        if status == "busy" and _is_main_thread():
            _gate.is_heard = False  # it was meant for no request
        super()._publish_status(status, channel, parent)
        # No interrupt is raised here. A cell may then keep the interpreter's lock for long.
        self.iopub_thread.output.send_all()

    def _publish_execute_input(self, code: str, parent: Any, execution_count: int) -> None:
        super()._publish_execute_input(code, parent, execution_count)
        self.iopub_thread.output.send_all()

    def pre_handler_hook(self) -> None:
        if self.get_parent("shell")["msg_type"] == "execute_request":
            self.saved_sigint_handler = _gate.close()
        else:
            super().pre_handler_hook()

    async def do_execute(self, code: str, *arguments: Any, **options: Any) -> Any:
        if not _is_main_thread():
            return await super().do_execute(code, *arguments, **options)
        try:
            try:
                _gate.close(signal.default_int_handler)
                if not code.strip():
                    _gate.open()  # for its user_expressions
                return await super().do_execute(code, *arguments, **options)
            finally:
                _gate.close()
        except (KeyboardInterrupt, asyncio.CancelledError) as error:
            _gate.close()
            return self._report_interrupt(error)

    @contextlib.contextmanager
    def _cancel_on_sigint(self, future: Any) -> Iterator[None]:
        with super()._cancel_on_sigint(future):
            _gate.close(signal.getsignal(signal.SIGINT))
            yield

    def _report_interrupt(self, error: BaseException) -> dict[str, Any]:
        """One that landed outside the cell's code."""
        self.shell.showtraceback(exception_only=True)
        return {
            "status": "error",
            "ename": type(error).__name__,
            "evalue": str(error),
            "traceback": self.shell._last_traceback or [],
            "execution_count": self.shell.execution_count - 1,
            "user_expressions": {},
            "payload": [],
        }

    async def execute_request(self, stream: Any, ident: Any, parent: Any) -> None:
        """The reply waits for `_abort_queues`, so that no cell sent in answer to it is aborted."""
        held: list[Any] = []
        holder = SimpleNamespace(send_multipart=lambda frames, **_: held.append(frames))
        try:
            await super().execute_request(holder, ident, parent)
        finally:
            for frames in held:
                stream.send_multipart(frames)

    def _abort_queues(self, subshell_id: str | None = None) -> None:
        own = self.iopub_thread
        inbox = own.manager.get_shell_channel_to_subshell_pair(subshell_id)
        if subshell_id is None:
            self._aborting = True
        inbox.aborting = True
        own.output.wait_for(own.receive)
        inbox.stop_aborting()

    def _answer(self, stream: Any, ident: Any, parent: Any, act: Callable[[], Any]) -> None:
        try:
            found = act()
            reply = {"status": "ok"} | ({} if found is None else {"subshell_id": found})
        except Exception as error:
            reply = {"status": "error", "evalue": str(error)}
        kind = parent["header"]["msg_type"].replace("_request", "_reply")
        self.session.send(stream, kind, reply, parent, ident)

    async def create_subshell_request(self, stream: Any, ident: Any, parent: Any) -> None:
        self._answer(stream, ident, parent, self.iopub_thread.manager.create)

    async def list_subshell_request(self, stream: Any, ident: Any, parent: Any) -> None:
        self._answer(stream, ident, parent, self.iopub_thread.manager.list_subshell)

    async def delete_subshell_request(self, stream: Any, ident: Any, parent: Any) -> None:
        own, name = self.iopub_thread, parent["content"]["subshell_id"]
        self._answer(stream, ident, parent, lambda: own.manager.delete(name, own.output.lock))


def _remember_signatures() -> None:
    """ipykernel inspects one of IPython's methods anew for each cell."""
    inspect = functools.lru_cache(maxsize=8)(ipkernel._accepts_parameters)
    ipkernel._accepts_parameters = lambda method, names: inspect(method, tuple(names))


def _open_gate_for_code(shell: Any) -> None:
    run = shell.run_ast_nodes

    @functools.wraps(run)
    def run_interruptibly(*arguments: Any, **options: Any) -> Any:
        _gate.open()
        return run(*arguments, **options)

    shell.run_ast_nodes = run_interruptibly


def adopt(app: Any) -> None:
    """Runs once, in a template."""
    kernel = app.kernel
    kernel.__class__ = IPythonKernel
    IPythonKernel._instance = kernel
    kernel._execute_sleep = 0  # it gave output a start on the reply
    for name in kernel.control_handlers:
        kernel.control_handlers[name] = getattr(kernel, name)
    kernel._kernel_modules += __file__, channels.__file__  # which the debugger steps over
    kernel.shell_handlers["execute_request"] = kernel.execute_request
    _remember_signatures()
    _open_gate_for_code(app.shell)
    app.cellblock_streams = list(app.iopub_thread.output.streams.values())


def _read_connection(app: Any, connection_file: str) -> None:
    session = app.session
    with open(connection_file, "rb") as file:
        given = json.load(file)
    app.connection_file = app.config.IPKernelApp.connection_file = connection_file
    app.transport, app.ip = given["transport"], given["ip"]
    session.key, session.signature_scheme = given["key"].encode(), given["signature_scheme"]
    session.session, session.pid, session.message_count = str(uuid.uuid4()), os.getpid(), 0
    session.digest_history = set()
    ports = {name: given[name] for name in _PORTS}
    for name, port in ports.items():
        setattr(app, name, port)
    app._ports = {name.removesuffix("_port"): port for name, port in ports.items()}
    app.kernel.record_ports(ports)


def _connect(app: Any, own: channels.Channels) -> None:
    kernel = app.kernel
    app.context, app.heartbeat = own.context, None
    for name in ("shell", "control", "stdin"):
        setattr(app, f"{name}_socket", own.sockets[name])
    for each in (app, kernel):
        each.iopub_thread = each.iopub_socket = each.shell_channel_thread = own
        each.control_thread = None
    kernel.shell_stream, kernel.control_stream = own.shell_stream, own.control_stream
    kernel.stdin_socket = own.sockets["stdin"]
    kernel.ident = str(uuid.uuid4())
    kernel._main_asyncio_lock, kernel._control_lock = asyncio.Lock(), asyncio.Lock()
    kernel._aborting = False
    app.shell.displayhook.topic = kernel._topic("execute_result")
    for publisher in (app.displayhook, app.shell.displayhook, app.shell.display_pub):
        publisher.pub_socket = own
    for stream in app.cellblock_streams:
        stream.attach(app.session, own)
    for handler in app.log.handlers:  # the log is no part of a cell's output
        original = own.output.pipes["stderr"].original
        handler.stream = open(original, "w", errors="replace", closefd=False)  # noqa: SIM115


def _run_startup_code(app: Any, order: orders.Order) -> None:
    """A template has run none, and its files are not this jail's."""
    app.profile_dir, app._in_init_profile_dir = None, False
    os.makedirs(app.ipython_dir, exist_ok=True)
    app.init_profile_dir()
    app.shell.init_history()
    app.shell.init_user_ns()
    app.init_gui_pylab()
    type(app).init_extensions(app)
    order.confirm()  # start-up code must not run twice
    type(app).init_code(app)


def abandon(app: Any) -> None:
    _remains.append([dict(each._trait_values) for each in (app, app.kernel)])
    _remains.append(dict(vars(app.kernel)))


def start(
    app: Any, connection_file: str, order: orders.Order | None, note_descriptors: Callable[[], None]
) -> Any:
    app.io_loop = app.kernel.io_loop = IOLoop.current()
    _read_connection(app, connection_file)
    _connect(app, channels.Channels(app, is_restored=not order))
    note_descriptors()
    if order:
        _run_startup_code(app, order)
    else:
        app.shell.enable_tip = False  # each kernel_info_reply would draw one from `random`
    return app


def run(app: Any) -> None:
    _gate.close()
    app.iopub_thread.accept_requests()
    app.kernel._publish_status("starting", "shell", parent={"header": {}})
    with contextlib.suppress(KeyboardInterrupt):
        app.io_loop.start()


def close(app: Any) -> None:
    if isinstance(app.iopub_thread, channels.Channels):
        app.iopub_thread.close()
