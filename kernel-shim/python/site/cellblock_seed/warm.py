"""Serves an inherited ipykernel application, with its kernel and shell, on channels.py's loop."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import json
import os
import sys
import uuid
from collections.abc import Callable
from typing import Any

from ipykernel import ipkernel
from jupyter_client.jsonutil import json_default
from jupyter_client.session import json_packer
from tornado.ioloop import IOLoop

from cellblock_seed import channels, handlers, history, orders

_PORTS = ("shell_port", "iopub_port", "stdin_port", "control_port", "hb_port")

_remains: list[object] = []


def _remember_signatures() -> None:
    """ipykernel inspects one of IPython's methods anew for each cell."""
    inspect = functools.lru_cache(maxsize=8)(ipkernel._accepts_parameters)
    ipkernel._accepts_parameters = lambda method, names: inspect(method, tuple(names))


def _pack_faster(session: Any) -> None:
    """json.dumps builds an encoder for each of a message's four parts."""
    encode = json.JSONEncoder(default=json_default, ensure_ascii=False, allow_nan=False).encode

    def pack(part: Any) -> Any:
        try:
            return encode(part).encode() if part != {} else b"{}"
        except (TypeError, ValueError):
            return json_packer(part)

    if session.pack is json_packer:
        session.pack = pack


def adopt(app: Any) -> None:
    """Runs once, in a template."""
    kernel = app.kernel
    handlers.install(kernel)
    own = [each for name, each in sys.modules.items() if name.startswith("cellblock_seed.")]
    kernel._kernel_modules += [each.__file__ for each in own]  # which the debugger steps over
    _remember_signatures()
    _pack_faster(app.session)
    app.cellblock_history = history.History(app.shell)
    # It would make four records for each request, which no handler wants.
    app.log.setLevel(min((each.level for each in app.log.handlers), default=app.log.level))
    if "StoreMagics" not in app.config:  # which could have it read the session's files
        app.shell.extension_manager.load_extension("storemagic")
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
    os.makedirs(app.profile_dir.location, exist_ok=True)
    app.profile_dir.check_dirs()
    visited = app.shell.history_manager.dir_hist
    visited[:] = [type(visited[0]).cwd()]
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
    handlers.gate.close()
    app.iopub_thread.accept_requests()
    app.kernel._publish_status("starting", "shell", parent={"header": {}})
    with contextlib.suppress(KeyboardInterrupt):
        app.io_loop.start()


def close(app: Any) -> None:
    if isinstance(app.iopub_thread, channels.Channels):
        app.iopub_thread.close()
