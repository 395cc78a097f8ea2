"""Runs at the start of every Python in a jail, so that `pip install` works there.

An installation is read-only, and pip then falls back on the user's site directory, which lies in
the workspace. This makes that hold for a venv too, and makes the directory importable before it
exists. A venv that the user made in the workspace is left as it is.

It also lets a cell of xeus-python be interrupted.
"""

import os
import site
import sys
from importlib import machinery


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
        sys.path_importer_cache[directory] = machinery.FileFinder(
            directory,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
            (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
        )


def _is_pip() -> bool:
    program = os.path.basename(getattr(sys, "argv", [""])[0])
    if program == "-m":
        with open("/proc/self/cmdline", "rb") as file:
            words = file.read().split(b"\0")[:-1]
        return words[-len(sys.argv)] in (b"pip", b"-mpip")
    # pip installs what a build needs by running itself under the second name.
    return program.rstrip("0123456789.") in ("pip", "__pip-runner__.py")


def _hide_venv() -> None:
    """In a venv pip refuses the user's site directory, and has no option to allow it."""
    import sysconfig

    sysconfig.get_config_vars()  # keeps the true base
    sys.base_prefix = sys.prefix


def _survive_interrupts() -> None:
    """xeus-python exits on SIGINT, so all its variables would go with one slow cell."""
    import signal

    signal.signal(signal.SIGINT, signal.default_int_handler)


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
if os.path.basename(os.path.realpath("/proc/self/exe")) == "xpython":
    _survive_interrupts()
_run_shadowed()
