"""Seeds: frozen Python processes from which kernels are forked.

A template is a seed that has run no user's code, and a checkpoint is one taken from a live kernel.
Every jail holds this package. docs/architecture.md describes the whole move, and
kernel-shim/init/requests.h the packets.
"""

import os
import sys
from types import ModuleType

_LIBRARY = os.path.dirname(os.__file__)


def _import_past_users_files(name: str) -> None:
    """A cell may have put its own glob.py first on the path, and may have imported it."""
    path = sys.path[:]
    standard = {each.partition(".")[0] for each in os.listdir(_LIBRARY)}
    standard.update(getattr(sys, "stdlib_module_names", ()))
    users = {}
    for key in standard.intersection(sys.modules):
        origin = getattr(sys.modules[key], "__file__", None) or _LIBRARY
        if not origin.startswith((_LIBRARY, sys.base_exec_prefix + "/lib")):
            users[key] = sys.modules.pop(key)
    sys.path.sort(key=lambda entry: not str(entry).startswith(_LIBRARY) or "-packages" in entry)
    try:
        __import__(name)
    finally:
        sys.path[:] = path
        sys.modules.update(users)


def load(name: str) -> ModuleType:
    """How the gateway reaches a module, in a kernel that it knows only to speak Python."""
    app = getattr(sys.modules.get("ipykernel.kernelapp"), "IPKernelApp", None)
    if not (app and app.initialized() and app.instance().shell):
        raise RuntimeError("only ipykernel can be forked")
    name = f"{__name__}.{name}"
    if name not in sys.modules:
        _import_past_users_files(name)
    return sys.modules[name]
