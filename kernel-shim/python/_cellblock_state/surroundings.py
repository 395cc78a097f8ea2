"""The process and the shell around the variables. This part is plain JSON, and is loaded first,
since imports depend on it."""

from __future__ import annotations

import linecache
import os
import sys
import time
from typing import Any

from .losses import Loss

# What the kernel sets for itself, and would be wrong in the next.
OWN_VARIABLES = ("JPY_PARENT_PID", "KERNEL_ID")


def describe(shell: Any, launch_env: list[str]) -> dict[str, Any]:
    """Only what the user changed in the environment, so that the next session's own applies."""
    given = dict(each.partition("=")[::2] for each in launch_env)
    names = {name for name, _ in given.items() ^ os.environ.items()}.difference(OWN_VARIABLES)
    numbers = getattr(shell.compile, "_filename_map", {})
    cells = {
        name: "".join(entry[2])
        for name, entry in list(linecache.cache.items())
        if len(entry) == 4 and (name in numbers or (entry[1] is None and name[0] != "<"))
    }
    return {
        "cwd": os.getcwd() if os.path.exists("/proc/self/cwd/.") else None,
        "env": {name: os.environ.get(name) for name in sorted(names)},
        "path": [each for each in sys.path if isinstance(each, str)],
        "prefixes": [sys.prefix + "/", sys.base_prefix + "/"],
        "recursion_limit": sys.getrecursionlimit(),
        "execution_count": shell.execution_count,
        "inputs": shell.history_manager.input_hist_parsed,
        "raw_inputs": shell.history_manager.input_hist_raw,
        "cells": cells,
        "cell_numbers": numbers,
        "digests": vars(shell).get("_cellblock_digests", {}),  # see result_marks.py
    }


def _restore_history(shell: Any, saved: dict[str, Any]) -> None:
    shell.execution_count = saved["execution_count"]
    vars(shell)["_cellblock_digests"] = saved.get("digests", {})
    history = shell.history_manager
    history.input_hist_parsed[:] = saved["inputs"]
    history.input_hist_raw[:] = raw = saved["raw_inputs"]
    history._iii, history._ii, history._i, history._i00 = ["", "", "", "", *raw][-4:]
    shell.push({f"_i{n}": text for n, text in enumerate(raw) if n}, interactive=False)
    for name, text in saved["cells"].items():
        linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    getattr(shell.compile, "_filename_map", {}).update(saved["cell_numbers"])


def restore(shell: Any, saved: dict[str, Any]) -> list[Loss]:
    for name, value in saved["env"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if "TZ" in saved["env"]:
        time.tzset()
    path = saved["path"]
    if saved["prefixes"][0] != sys.prefix + "/" or not set(sys.path) <= set(path):
        # The installation is not the one that it was.
        path = [each for each in path if not each.startswith(tuple(saved["prefixes"]))]
        path = [each for each in path if each not in sys.path] + sys.path
    sys.path[:] = path
    sys.setrecursionlimit(max(saved["recursion_limit"], sys.getrecursionlimit()))
    _restore_history(shell, saved)
    try:
        os.chdir(saved["cwd"])
    except (OSError, TypeError):
        return [("setting", "the working directory")]
    return []
