"""debugpy listens once in a process, and would treat a seed as a subprocess to be debugged."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable
from typing import Any

_KEPT = "original_"


def _unpatch() -> None:
    """pydevd wraps each way to start a process, and would debug its own next adapter."""
    for module in filter(None, map(sys.modules.get, ("os", "subprocess", "_posixsubprocess"))):
        for name in [name for name in vars(module) if name.startswith(_KEPT)]:
            setattr(module, name.removeprefix(_KEPT), vars(module).pop(name))


def _forget_session(api: Any, pydevd: Any) -> None:
    _unpatch()
    pydevd.settrace_forked(setup_tracing=False)
    pydevd.stoptrace()
    if getattr(pydevd, "PYDEVD_USE_SYS_MONITORING", False):
        pydevd.pydevd_sys_monitoring.reset_thread_local_info()
    pydevd.SetupHolder.setup = None
    api.listen.called = False


def step_aside() -> Callable[[bool], None]:
    """Returns what to call after the fork, with whether that is in a new kernel."""
    api: Any = sys.modules.get("debugpy.server.api")
    pydevd: Any = sys.modules.get("pydevd")
    if not (api and pydevd and pydevd.get_global_debugger()):
        return lambda is_new: None
    patched = os.fork
    os.fork = getattr(os, f"{_KEPT}fork", patched)

    def step_back(is_new: bool) -> None:
        if is_new:
            with contextlib.suppress(Exception):  # another version costs only the debugger
                _forget_session(api, pydevd)
        else:
            os.fork = patched

    return step_back
