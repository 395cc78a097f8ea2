"""Suits a kernel from the pool to the request that takes it."""

from __future__ import annotations

import contextlib
import json
import os

from ipykernel.kernelapp import IPKernelApp


def settle_in(changes: bytes) -> None:
    """`changes` is JSON: {"cwd", "env": ["NAME=VALUE", ...]}."""
    wanted = json.loads(changes)
    os.environ.update(each.split("=", 1) for each in wanted["env"])
    with contextlib.suppress(OSError):
        os.chdir(wanted["cwd"])
        visited = IPKernelApp.instance().shell.history_manager.dir_hist
        visited[:] = [type(visited[0])(wanted["cwd"])]
