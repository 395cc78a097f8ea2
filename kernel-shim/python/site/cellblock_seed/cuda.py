"""CUDA's driver cannot be used in the child of a process that has initialised it."""

from __future__ import annotations

import ctypes
import os

_SUCCESS = 0


def check_unused() -> None:
    """Until cuInit has succeeded, every call of the driver fails, and initialises nothing."""
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return
    if driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == _SUCCESS:
        raise RuntimeError("a kernel that has initialised CUDA cannot be forked")
