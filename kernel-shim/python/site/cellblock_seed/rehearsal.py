"""Runs in a template what each of its kernels will run.

A first call imports modules, fills caches and has Python rewrite its bytecode. Each kernel would
spend that time again, and keep its own copy of every page that it changed.
"""

from __future__ import annotations

import contextlib
import contextvars
import glob
import json
import linecache
import sys
import threading
from collections.abc import Iterator
from typing import Any

import zmq
from ipykernel.kernelapp import IPKernelApp

from cellblock_seed import heap, kernel

_ROUNDS = 4
_PATIENCE_MS = 60_000
_CONNECTION_FILE = "/tmp/rehearsal-warm.json"
_PORTS = [f"{name}_port" for name in ("shell", "iopub", "stdin", "control", "hb")]
_REQUESTS: list[tuple[str, dict[str, Any]]] = [
    ("kernel_info_request", {}),
    ("execute_request", {"code": "", "silent": True, "user_expressions": {"none": "None"}}),
    ("execute_request", {"code": "import sys; int({'a': [0]}['a'][0] + 0)"}),
    ("execute_request", {"code": "for each in 'a':\n    print(each, flush=True)\neach"}),
]


def use_library(name: str) -> None:
    """The first table of pandas also has Arrow claim two huge pages, which kernels can share."""
    if name != "pandas" or name not in sys.modules:
        return
    pandas: Any = sys.modules[name]
    with contextlib.suppress(Exception):  # it is not the pandas that we know
        for _ in range(_ROUNDS):
            table = pandas.DataFrame({"name": ["a", "b"], "count": [1, 2], "size": [0.5, 1.5]})
            table[table["count"] > 1].head()
            table["size"].mean(), table["count"].sum(), getattr(table, "name")  # noqa: B009


def _be_client(app: Any, endpoints: dict[str, str]) -> None:
    session = app.session.clone()
    context: Any = zmq.Context()
    try:
        shell, iopub = context.socket(zmq.DEALER), context.socket(zmq.SUB)
        iopub.subscribe(b"")
        iopub.connect(endpoints["iopub"])
        shell.connect(endpoints["shell"])
        for kind, content in _REQUESTS * _ROUNDS:
            session.send(shell, kind, content)
            if not shell.poll(_PATIENCE_MS):
                break
            shell.recv_multipart()
    finally:
        context.destroy(linger=0)
        app.io_loop.add_callback(app.io_loop.stop)


@contextlib.contextmanager
def _leaving_no_trace(app: Any) -> Iterator[None]:
    shell = app.shell
    tables = [shell.user_ns, shell.user_ns_hidden, linecache.cache, shell.compile._filename_map]
    copies = [dict(each) for each in tables]
    count, shows_tips = shell.execution_count, shell.enable_tip
    yield
    for table, copy in zip(tables, copies):
        table.clear()
        table.update(copy)
    shell.execution_count, shell.enable_tip = count, shows_tips
    shell.last_execution_result = None
    shell.displayhook._ = shell.displayhook.__ = shell.displayhook.___ = ""
    app.cellblock_history.clear()
    contextvars.copy_context().run(app.kernel.set_parent, b"", {})


def _serve_cells() -> None:
    """As a warm kernel, to a client of its own. The threads stay behind at the next fork."""
    app = IPKernelApp.instance()
    connection = {"transport": "tcp", "ip": "127.0.0.1", "key": "rehearsal"}
    connection["signature_scheme"] = "hmac-sha256"
    with open(_CONNECTION_FILE, "w") as file:
        json.dump(connection | dict.fromkeys(_PORTS, 0), file)

    def start_client() -> None:
        sockets = app.iopub_thread.sockets
        endpoints = {name: sockets[name].last_endpoint.decode() for name in ("shell", "iopub")}
        threading.Thread(target=_be_client, args=(app, endpoints), daemon=True).start()

    with _leaving_no_trace(app):
        kernel.abandon()
        contextvars.copy_context().run(kernel.run, _CONNECTION_FILE, None, start_client)
    for pattern in ("*.py", "*.ipy"):  # as IPython looks for start-up files
        glob.glob(f"{app.profile_dir.startup_dir}/{pattern}")


def rehearse(is_warm: bool, libraries: list[str]) -> None:
    """Once to learn which code runs, and again when that has been moved."""

    def run() -> None:
        for name in libraries:
            use_library(name)
        if is_warm:
            _serve_cells()

    heap.gather_code(run)
    run()
