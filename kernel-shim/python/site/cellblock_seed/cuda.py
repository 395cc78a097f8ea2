"""CUDA's driver cannot be used in the child of a process that has initialised it."""

from __future__ import annotations

import ctypes
import os

_SUCCESS = 0
_DRIVER = "/run/cellblock-gpu"
_NODES = ("nvidia", "dxg")


def check_unused() -> None:
    """Until cuInit has succeeded, every call of the driver fails, and initialises nothing."""
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return
    # A template has the driver and no GPU, and whatever has looked for one would remember that.
    if os.path.isdir(_DRIVER) and not any(name.startswith(_NODES) for name in os.listdir("/dev")):
        raise RuntimeError("a preload has loaded CUDA's driver")
    if driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == _SUCCESS:
        raise RuntimeError("a kernel that has initialised CUDA cannot be forked")
