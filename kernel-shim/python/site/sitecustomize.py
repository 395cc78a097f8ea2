"""Runs at the start of every Python in a jail, so that `pip install` works there.

An installation is read-only, and pip then falls back on the user's site directory, which lies in
the workspace. This makes that hold for a venv too, and makes the directory importable before it
exists. A venv that the user made in the workspace is left as it is.

It also keeps the workspace's files from breaking a kernel's start, and lets an interrupt end a
cell of xeus-python, or one of ipykernel that awaits.
"""

from __future__ import annotations

import os
import site
import sys
from importlib import machinery
from types import FrameType, ModuleType

from cellblock_seed import startup

# As in protocol/ipc/jail_plan.h.
_RUN_DIR = "/run/cellblock/"
_START_DIR = "/run/cellblock-start"
_PACKAGES = "/run/cellblock-packages/env/start.json"  # as in cellblock_seed/packages.py

_IS_XEUS = os.path.basename(os.path.realpath("/proc/self/exe")) == "xpython"
_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
)


def _add_user_site() -> None:
    directory = site.getusersitepackages()
    site.ENABLE_USER_SITE = True
    if directory in sys.path:
        return

    # Ahead of the installation's packages, so that an upgrade wins.
    installed = site.getsitepackages()
    places = [index for index, entry in enumerate(sys.path) if entry in installed]
    sys.path.insert(min(places, default=len(sys.path)), directory)
    if os.path.isdir(directory):
        site.addsitedir(directory)
    else:
        # Python would note for good that it is missing. A finder looks again at each import.
        sys.path_importer_cache[directory] = machinery.FileFinder(directory, *_LOADERS)


def _module_to_run() -> str:
    """That of `python -m`, or the empty string."""
    if getattr(sys, "argv", [""])[0] != "-m":
        return ""
    with open("/proc/self/cmdline", "rb") as file:
        words = file.read().split(b"\0")[:-1]
    return os.fsdecode(words[-len(sys.argv)]).replace("-m", "", 1)


def _is_pip() -> bool:
    program = os.path.basename(getattr(sys, "argv", [""])[0])
    if program == "-m":
        return _module_to_run() == "pip"
    # pip installs what a build needs by running itself under the second name.
    return program.rstrip("0123456789.") in ("pip", "__pip-runner__.py")


def _hide_venv() -> None:
    """In a venv pip refuses the user's site directory, and has no option to allow it."""
    import sysconfig

    sysconfig.get_config_vars()  # keeps the true base
    sys.base_prefix = sys.prefix


class _WorkingDirectory(machinery.FileFinder):
    """Finds nothing until the user's own code imports. A kernel has its working directory on the
    path as it starts, and would take a user's random.py for the one that it needs."""

    _is_open = False

    def find_spec(
        self, fullname: str, target: ModuleType | None = None
    ) -> machinery.ModuleSpec | None:
        frame: FrameType | None = sys._getframe()
        while frame and not self._is_open:
            # A cell is in no module, and nor are the strings that xeus-python runs for itself.
            is_kernels = _IS_XEUS and frame.f_code.co_filename == "<string>"
            self._is_open = frame.f_globals.get("__spec__") is None and not is_kernels
            frame = frame.f_back
        return super().find_spec(fullname, target) if self._is_open else None


def _guard_kernel_start() -> None:
    package = _module_to_run().partition(".")[0]
    directory = os.getcwd()
    # A kernel whose own code is in the working directory needs it.
    if directory not in sys.path and (not package or machinery.PathFinder.find_spec(package)):
        sys.path_importer_cache[directory] = _WorkingDirectory(directory, *_LOADERS)
    if package == "bash_kernel":
        os.environ["CELLBLOCK_HOME"] = os.path.expanduser("~")
        os.environ["HOME"] = _START_DIR  # its .bashrc undoes this


def _survive_interrupts() -> None:
    """xeus-python exits on SIGINT, and aborts if any signal breaks its wait for a request. So
    SIGINT is let in only while a cell's code runs, and one from before the cell is dropped."""
    import signal
    from typing import Any

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with open("/proc/self/cmdline", "rb") as file:
        if b"--raw" in file.read().split(b"\0"):  # it has no IPython to say when that is
            return
    from IPython.core.interactiveshell import InteractiveShell

    run_cell: Any = InteractiveShell.run_cell_async
    run_code: Any = InteractiveShell.run_code

    async def run_cell_afresh(*arguments: Any, **options: Any) -> Any:
        signal.sigtimedwait([signal.SIGINT], 0)
        return await run_cell(*arguments, **options)

    async def run_code_interruptibly(*arguments: Any, **options: Any) -> Any:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
        try:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
            return await run_code(*arguments, **options)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def interrupt(*_: object) -> None:
        # A thread that a cell started takes the signal at any time.
        if signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, []):
            raise KeyboardInterrupt

    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    signal.signal(signal.SIGINT, interrupt)
    setattr(InteractiveShell, "run_cell_async", run_cell_afresh)  # noqa: B010
    setattr(InteractiveShell, "run_code", run_code_interruptibly)  # noqa: B010


def _run_shadowed() -> None:
    """The installation may have a sitecustomize of its own."""
    others = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    spec = machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if not sys.flags.no_user_site and not os.access(sys.prefix, os.W_OK):
    _add_user_site()
    if sys.prefix != sys.base_prefix and _is_pip():
        _hide_venv()
if os.path.exists(_PACKAGES):
    from cellblock_seed import packages

    packages.take_up()
if _is_pip():
    from cellblock_seed import advice

    advice.watch_pip()
if _IS_XEUS or any(_RUN_DIR in word for word in getattr(sys, "argv", [])):  # a connection file
    _guard_kernel_start()
if _IS_XEUS:
    _survive_interrupts()
startup.watch_for_ipykernel()
startup.watch_for_overlays()
startup.hide_debug_adapter()
_run_shadowed()
