"""What cells have started or written, and will end with the jail."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import threading
from pathlib import Path, PurePath
from typing import Any

from .losses import Loss

POOLS = re.compile(rb"multiprocessing|loky")
TEMPORARY = re.compile(r"""(?<![\w./])/tmp/[^\s'"`/;,)]+""")
MAX_PATH_LENGTH = 4096


def _threads() -> list[Loss]:
    found = []
    for thread in threading.enumerate():
        code = getattr(thread, "_target", None) or getattr(thread, "function", thread)
        if getattr(code, "__module__", None) == "__main__":
            found.append(("thread", thread.name))
    return found


def _processes() -> list[Loss]:
    """Its children, and those that a shell left in the background."""
    found = []
    own = Path("/proc/self/cmdline").read_bytes()
    for folder in map(Path, glob.glob("/proc/[0-9]*")):
        with contextlib.suppress(OSError, ValueError):
            _, parent, group = (folder / "stat").read_bytes().rpartition(b") ")[2].split()[:3]
            command = (folder / "cmdline").read_bytes()
            is_orphan = (int(parent), int(group)) == (1, os.getpid()) and command != own
            if (is_orphan or int(parent) == os.getpid()) and command and not POOLS.search(command):
                program = command.partition(b"\0")[0].rpartition(b"/")[2]
                found.append(("process", f"{program.decode(errors='replace')} ({folder.name})"))
    return found


def _temporary_files(shell: Any) -> list[Loss]:
    """Only those that a cell or a variable names, since libraries keep their own there."""
    texts = list(shell.history_manager.input_hist_raw)
    for value in list(shell.user_ns.values()):
        if issubclass(type(value), PurePath) or (
            type(value) is str and len(value) <= MAX_PATH_LENGTH
        ):
            texts.append(str(value))
    paths = sorted(set(TEMPORARY.findall("\n".join(texts))))
    return [("file", path) for path in paths if os.path.exists(path)]


def find(shell: Any) -> list[Loss]:
    return _threads() + _processes() + _temporary_files(shell)
