"""Where things are on this machine, and how to wait for them."""

import os
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("CELLBLOCK_BUILD", "build")
KERNEL_ENV = (BUILD / "libexec/kernel-env").resolve()
TOOLS = Path(sys.prefix) / "bin"
NODE_MODULES = Path(sys.prefix).parent / "node/node_modules"

# Patience is for a loaded machine under sanitizers; no passing test waits this long.
TIMEOUT_S = int(os.environ.get("CELLBLOCK_TIMEOUT_S", "60"))


def wait_for(condition, what=None, timeout=TIMEOUT_S):
    """Calls `condition` until it gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what or condition.__qualname__}")
        time.sleep(0.02)
    return value


def require(value, what):
    """Returns `value` if it is true. Otherwise skips the test or, when CI is set, fails it."""
    if not value:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return value
