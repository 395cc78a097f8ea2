"""Starts a new ipykernel around the IPython shell of one that a fork left behind.

The old kernel's threads are gone and its sockets are closed. Its objects are kept for good, since
their finalizers would close descriptors that now mean something else.
"""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import contextvars
import os
import random
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

from ipykernel.kernelapp import IPKernelApp

from cellblock_seed import orders, startup, subshells

_LAST_REPLY_S = 1

_remains: list[object] = []
_former: dict[str, list[Any]] = {"kernel": [], "stdout": [], "stderr": []}
_is_serving = False

# What this kernel opened as it started, if no other code ran meanwhile.
_own_descriptors: dict[int, str] = {}


class App(IPKernelApp):  # type: ignore[misc]
    """Leaves out what the first application did for the whole process."""

    order: orders.Order | None = None  # a template's, which has run no start-up code

    def _skip(self, *arguments: object, **options: object) -> None:
        pass

    parse_command_line = load_config_file = _configure_logging = _skip
    configure_tornado_logger = patch_io = init_gui_pylab = _skip

    def init_extensions(self) -> None:
        if self.order:
            self.shell.init_history()
            self.shell.init_user_ns()
            super().init_gui_pylab()
            super().init_extensions()

    def init_code(self) -> None:
        if self.order:
            self.order.confirm()  # start-up code must not run twice
            super().init_code()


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
    _former["kernel"].append(app.kernel)
    for name in ("stdout", "stderr"):
        # The user may have put something else in sys.
        _former[name].append(getattr(app, f"cellblock_{name}", None) or _first_stream(app, name))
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


def _first_stream(app: Any, name: str) -> Any:
    stream = getattr(app.kernel, f"_{name}", getattr(sys, name))
    return stream if hasattr(stream, "pub_thread") else None


def _redirect(name: str, successor: Any) -> None:
    """Logging handlers and progress bars hold on to the old streams."""
    for former in filter(None, _former[name]):
        former.write, former.flush = successor.write, successor.flush
        former.fileno = successor.fileno


def _start(connection_file: str, order: orders.Order | None, then: Callable[[], None]) -> None:
    old = IPKernelApp.instance()
    streams = sys.stdout, sys.stderr
    held = open_descriptors()
    random_state = random.getstate()  # ipykernel draws a port from it

    asyncio._set_running_loop(None)
    asyncio.set_event_loop(asyncio.new_event_loop())
    startup.link_matplotlib_settings()
    old.reset_io()
    type(old.kernel).clear_instance()
    type(old).clear_instance()
    old.config.IPKernelApp.connection_file = connection_file
    app = App.instance(config=old.config, log=old.log)
    app.order = order
    old.shell.configurables[:] = [each for each in old.shell.configurables if each is not old]
    app.initialize([])

    app.shell.kernel = app.kernel
    app.shell.set_trait("parent", app.kernel)
    app.kernel.comm_manager.kernel = app.kernel
    for former in _former["kernel"]:
        former.__dict__ = app.kernel.__dict__  # each comm holds on to its kernel
    for name, before in zip(("stdout", "stderr"), streams):
        setattr(app, f"cellblock_{name}", getattr(sys, name))
        _redirect(name, getattr(sys, name))
        if not hasattr(before, "pub_thread"):
            setattr(sys, name, before)
    _own_descriptors.clear()
    if not order:
        _own_descriptors.update(open_descriptors().items() - held.items())
        random.setstate(random_state)
        subshells.start_on_demand(app.kernel)
        app.shell.enable_tip = False  # and each kernel_info_reply would draw a tip
    asyncio.get_event_loop().call_soon(then)
    app.start()

    # ipykernel would close IOPub first, and leave this thread waiting to flush its last reply.
    app.control_thread.stop()
    app.control_thread.join(_LAST_REPLY_S)


class _Restart(SystemExit):
    """asyncio lets only this kind of exception out of its loop."""


def _exit(status: object) -> NoReturn:
    """The frames beneath belong to a kernel that is gone, so there is no returning to them."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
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
            context.run(_start, connection_file, order, then)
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
