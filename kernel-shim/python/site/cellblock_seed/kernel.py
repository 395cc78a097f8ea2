"""Serves the IPython shell of a kernel that a fork left behind, by warm.py or else by stock.py.

The old kernel's threads are gone and its sockets are closed. Its objects are kept for good, since
their finalizers would close descriptors that now mean something else.
"""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import contextvars
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

import ipykernel
from ipykernel.kernelapp import IPKernelApp

from cellblock_seed import orders, startup, stock

_LAST_REPLY_S = 1
# The faster loop leans on ipykernel's insides. Add a release once test_like_ipykernel.py passes.
_TESTED_RELEASES = ("7.4.0",)

_remains: list[object] = []
_plumbing: ModuleType = stock
_is_serving = False

# What this kernel opened as it started, if no other code ran meanwhile.
_own_descriptors: dict[int, str] = {}


def choose_plumbing() -> str | None:
    """Runs in a template. Returns why its kernels keep ipykernel's own threads, if they do."""
    global _plumbing
    app = IPKernelApp.instance()
    if ipykernel.__version__ not in _TESTED_RELEASES:
        return f"ipykernel {ipykernel.__version__} has not been tested with the faster loop"
    is_usual = type(app.kernel) is ipykernel.ipkernel.IPythonKernel and not app.kernel.eventloop
    if not (is_usual and hasattr(app.iopub_thread, "output")) or app.trio_loop or app.poller:
        return "its configuration changes ipykernel's class, streams or event loop"
    from cellblock_seed import warm

    warm.adopt(app)
    _plumbing = warm
    return None


def start_all_threads() -> None:
    """Those of the kernel's own that would start only when needed."""
    getattr(IPKernelApp.instance().iopub_thread, "start_control", lambda: None)()


def open_descriptors() -> dict[int, str]:
    found = {}
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            found[int(name)] = os.readlink(f"/proc/self/fd/{name}")
    return found


def own_descriptor(fd: int) -> None:
    _own_descriptors[fd] = os.readlink(f"/proc/self/fd/{fd}")


def list_mailboxes() -> set[int]:
    """The descriptor of each of its ZeroMQ sockets, some of which it opens only as it runs."""
    found = set()
    for each in list(IPKernelApp.instance().context._sockets):
        with contextlib.suppress(Exception):  # it has been closed
            found.add(each.FD)
    return found


def close_own_descriptors(mailboxes: set[int]) -> None:
    """Without this, each generation would leave some fifty numbers taken."""
    for fd, target in open_descriptors().items():
        is_own = _own_descriptors.get(fd) == target or fd in mailboxes
        if is_own and not target.startswith("/"):
            os.close(fd)


def without_history(targets: dict[int, str]) -> dict[int, str]:
    """IPython's thread may be writing its database, and a fork must not take over that lock."""
    database = str(IPKernelApp.instance().shell.history_manager.hist_file)
    return {fd: path for fd, path in targets.items() if not path.startswith(database)}


def forget_later_history() -> None:
    """The database may hold cells that were undone, whose numbers will be used again, and cells
    that this process has yet to store."""
    shell = IPKernelApp.instance().shell
    history = shell.history_manager
    unstored = {"history": history.db_input_cache, "output_history": history.db_output_cache}
    with contextlib.suppress(Exception), history.db as database:
        for table, rows in unstored.items():
            first = min([shell.execution_count, *(row[0] for row in rows)])
            database.execute(
                f"DELETE FROM {table} WHERE session = ? AND line >= ?",
                (history.session_number, first),
            )


def abandon() -> None:
    """Runs in a seed, before the kernel's descriptors are closed."""
    app = IPKernelApp.instance()
    _remains.extend([app, app.kernel.__dict__, sys.stdout, sys.stderr, sys.displayhook])
    _plumbing.abandon(app)
    for handler in app.log.handlers:
        _remains.append(getattr(handler, "stream", None))
        handler.stream = sys.__stderr__
    if hasattr(app.iopub_thread, "output"):
        app.iopub_thread.output.abandon()
    _leave_cell(app)
    atexit.unregister(app.close)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _leave_cell(app: Any) -> None:
    """A live seed is taken in the middle of a cell that will never end."""
    for trap in (app.shell.display_trap, app.shell.builtin_trap):
        while trap._nested_level > 0:
            trap.__exit__(None, None, None)
    if hasattr(app.kernel, "_save_getpass"):
        app.kernel._restore_input()


def run(connection_file: str, order: orders.Order | None, then: Callable[[], None]) -> None:
    """Serves until the kernel is shut down."""
    held = open_descriptors()
    asyncio._set_running_loop(None)
    asyncio.set_event_loop(asyncio.new_event_loop())
    startup.link_matplotlib_settings()
    _own_descriptors.clear()
    app = _plumbing.start(
        IPKernelApp.instance(),
        connection_file,
        order,
        lambda: _own_descriptors.update(open_descriptors().items() - held.items()),
    )
    asyncio.get_event_loop().call_soon(then)
    _plumbing.run(app)

    # ipykernel would close IOPub first, and leave this thread waiting to flush its last reply.
    if app.control_thread:
        app.control_thread.stop()
        app.control_thread.join(_LAST_REPLY_S)


class _Restart(SystemExit):
    """asyncio lets only this kind of exception out of its loop."""


def _exit(status: object) -> NoReturn:
    """The frames beneath belong to a kernel that is gone, so there is no returning to them."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    _plumbing.close(IPKernelApp.instance())
    os._exit(status if isinstance(status, int) else int(status is not None))


def serve(
    connection_file: str,
    context: contextvars.Context,
    order: orders.Order | None = None,
    then: Callable[[], None] = lambda: None,
) -> NoReturn:
    """A template's child passes its `order`, yet to be confirmed. `then` runs once it serves.

    Called from a kernel that this function started, it first unwinds to that call. So the stack
    does not grow with each generation.
    """
    global _is_serving
    if _is_serving:
        raise _Restart(connection_file, context, order, then)
    _is_serving = True
    while True:
        try:
            context.run(run, connection_file, order, then)
            status = None
        except _Restart as restart:
            _remains.append(restart)
            connection_file, context, order, then = restart.args
            continue
        except SystemExit as request:
            status = request.code
        except BaseException as error:
            if order and not order.is_confirmed:
                order.give_up(error)
            traceback.print_exc(file=sys.__stderr__)
            status = 1
        _exit(status)
