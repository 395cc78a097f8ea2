"""Seeds: frozen Python processes from which kernels are forked.

A template is a seed that has run no user's code, and a checkpoint is one taken from a live kernel.
Every jail holds this package. docs/architecture.md describes the whole move, and
kernel-shim/init/requests.h the packets.
"""

import importlib
import sys
from types import ModuleType


def load(name: str) -> ModuleType:
    """How the gateway reaches a module, in a kernel that it knows only to speak Python."""
    app = getattr(sys.modules.get("ipykernel.kernelapp"), "IPKernelApp", None)
    if not (app and app.initialized() and app.instance().shell):
        raise RuntimeError("only ipykernel can be forked")
    return importlib.import_module(f"{__name__}.{name}")
