"""Prepares every ipykernel in a jail, warm or cold. Each Python there imports this as it starts."""

from __future__ import annotations

import os
import sys
from importlib import machinery
from types import ModuleType

_VIEWS = "/run/cellblock-views"  # links to the `cow` mounts
_DEBUGGER_HOST = "127.0.0.2"  # on the loopback, but not where previews look for servers


def link_matplotlib_settings() -> None:
    """MPLCONFIGDIR keeps its cache out of the workspace, and would hide the home's settings."""
    directory = os.environ.get("MPLCONFIGDIR")
    if directory != "/tmp/.matplotlib":
        return
    settings = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    for name in ("matplotlibrc", "stylelib"):
        try:
            os.makedirs(directory, exist_ok=True)
            os.symlink(f"{settings}/matplotlib/{name}", f"{directory}/{name}")
        except OSError:
            continue  # an earlier kernel made it


def list_own_trees() -> list[str]:
    """The workspace and the `cow` mounts."""
    names = os.listdir(_VIEWS) if os.path.isdir(_VIEWS) else []
    return ["/home/user", *(f"{_VIEWS}/{name}" for name in names)]


def watch_for_overlays() -> None:
    """An overlay has no device of its own, which spares most Pythons the imports."""
    try:
        for path in list_own_trees():
            if os.path.exists(path) and os.major(os.stat(path).st_dev) == 0:
                from cellblock_seed import overlays

                overlays.watch(path)
    except (OSError, ImportError):
        return  # a program has confined itself, or its Python has no ctypes


def _watch_for_host_functions(kernel_class: type) -> None:
    """A kernel that is never offered one does not import their module."""
    begin = getattr(kernel_class, "init_metadata", None)
    finish = getattr(kernel_class, "finish_metadata", None)
    if not (begin and finish):
        return

    def end_offer() -> None:
        functions = sys.modules.get("cellblock_seed.functions")
        if functions:
            functions.end_cell()

    def begin_cell(kernel: object, request: dict[str, dict[str, object]]) -> object:
        end_offer()  # an interrupt may have kept the last cell from finishing
        terms = request["metadata"].get("cellblock_functions")
        if isinstance(terms, dict):
            from cellblock_seed import functions

            functions.begin_cell(kernel, request["header"], terms)
        return begin(kernel, request)

    def finish_cell(*arguments: object) -> object:
        end_offer()
        return finish(*arguments)

    setattr(kernel_class, "init_metadata", begin_cell)  # noqa: B010
    setattr(kernel_class, "finish_metadata", finish_cell)  # noqa: B010


def _hide_debugger(kernel_class: type) -> None:
    """debugpy asks for no password, and an HTTP request can pass for one of its messages."""
    answer = getattr(kernel_class, "do_debug_request", None)
    if not answer:
        return

    async def answer_out_of_sight(kernel: object, request: object) -> object:
        client = getattr(getattr(kernel, "debugger", None), "debugpy_client", None)
        if client:
            client.debugpy_host = _DEBUGGER_HOST
        return await answer(kernel, request)

    setattr(kernel_class, "do_debug_request", answer_out_of_sight)  # noqa: B010


def hide_debug_adapter() -> None:
    """That of a kernel's debugpy has a second port, and no option for its address."""
    if not {"--for-server", _DEBUGGER_HOST} <= {*getattr(sys, "argv", [])}:
        return
    import socket

    bind = socket.socket.bind

    def bind_out_of_sight(own: socket.socket, address: tuple[str, int]) -> None:
        bind(own, (_DEBUGGER_HOST, 0) if address == ("127.0.0.1", 0) else address)

    setattr(socket.socket, "bind", bind_out_of_sight)  # noqa: B010


def _prepare_kernel(module: ModuleType) -> None:
    from cellblock_seed import advice, interrupts

    advice.add_to_tracebacks(module.ZMQInteractiveShell)
    interrupts.install(module.IPythonKernel)
    interrupts.heed_nudges()
    _watch_for_host_functions(module.IPythonKernel)
    _hide_debugger(module.IPythonKernel)
    link_matplotlib_settings()


def _keep_every_message(app_class: type) -> None:
    """ZeroMQ silently drops what is sent while 1,000 messages wait, as they do when the shim gets
    no CPU for a moment. The shim never stops reading, and memory_mb bounds the queue."""
    bind = getattr(app_class, "_bind_socket", None)
    if not bind:
        return  # a release that does it another way must still start

    def bind_without_limit(app: object, socket: object, port: int) -> object:
        setattr(socket, "sndhwm", 0)  # noqa: B010
        return bind(app, socket, port)

    setattr(app_class, "_bind_socket", bind_without_limit)  # noqa: B010


def _prepare_application(module: ModuleType) -> None:
    from cellblock_seed import streams

    _keep_every_message(module.IPKernelApp)
    streams.install(module.IPKernelApp)


_AFTER_IMPORT = {"ipykernel.ipkernel": _prepare_kernel, "ipykernel.kernelapp": _prepare_application}


class _Loader(machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _AFTER_IMPORT[self.name](module)


class _Finder:
    def find_spec(
        self, name: str, path: list[str] | None = None, target: ModuleType | None = None
    ) -> machinery.ModuleSpec | None:
        if name not in _AFTER_IMPORT:
            return None
        spec = machinery.PathFinder.find_spec(name, path)
        if spec and spec.origin and type(spec.loader) is machinery.SourceFileLoader:
            spec.loader = _Loader(name, spec.origin)
        return spec


def watch_for_ipykernel() -> None:
    sys.meta_path.insert(0, _Finder())  # type: ignore[arg-type]
