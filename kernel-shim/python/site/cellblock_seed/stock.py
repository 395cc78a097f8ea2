"""Starts a whole new ipykernel, with its own threads, around an inherited IPython shell.

It serves the releases that warm.py has not been tested with, and the forks of cold kernels.
"""

from __future__ import annotations

import random
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from ipykernel.kernelapp import IPKernelApp

from cellblock_seed import orders

_former: dict[str, list[Any]] = {"kernel": [], "stdout": [], "stderr": []}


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


def _first_stream(app: Any, name: str) -> Any:
    stream = getattr(app.kernel, f"_{name}", getattr(sys, name))
    return stream if hasattr(stream, "pub_thread") else None


def _redirect(name: str, successor: Any) -> None:
    """Logging handlers and progress bars hold on to the old streams."""
    for former in filter(None, _former[name]):
        former.write, former.flush = successor.write, successor.flush
        former.fileno = successor.fileno


def _start_subshells_on_demand(kernel: Any) -> None:
    """See Subshells.find in subshells.py."""
    manager = getattr(getattr(kernel, "shell_channel_thread", None), "manager", None)
    find_socket = getattr(manager, "get_shell_channel_to_subshell_socket", None)
    if not (manager and find_socket):
        return  # ipykernel 6 has none
    module: Any = sys.modules[type(manager).__module__]

    def find_or_start(name: str | None) -> Any:
        if isinstance(name, str) and name not in manager.list_subshell():
            usual, module.uuid = module.uuid, SimpleNamespace(uuid4=lambda: name)
            try:
                manager._create_subshell()
            finally:
                module.uuid = usual
        return find_socket(name)

    manager.get_shell_channel_to_subshell_socket = find_or_start


def abandon(app: Any) -> None:
    _former["kernel"].append(app.kernel)
    for name in ("stdout", "stderr"):
        # The user may have put something else in sys.
        _former[name].append(getattr(app, f"cellblock_{name}", None) or _first_stream(app, name))


def start(
    old: Any, connection_file: str, order: orders.Order | None, note_descriptors: Callable[[], None]
) -> Any:
    """Returns the application. It calls `note_descriptors` only if no user's code has run."""
    streams = sys.stdout, sys.stderr
    random_state = random.getstate()  # ipykernel draws a port from it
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
    if not order:
        note_descriptors()
        random.setstate(random_state)
        _start_subshells_on_demand(app.kernel)
        app.shell.enable_tip = False  # and each kernel_info_reply would draw a tip
    return app


def run(app: Any) -> None:
    app.start()


def close(app: Any) -> None:
    """ipykernel does so among the functions that run at exit."""
