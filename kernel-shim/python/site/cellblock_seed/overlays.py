"""Keeps a shared mapping up to date where the session's files are an overlay.

Linux maps the lower layer's file for a descriptor that was opened to read before the first write,
and such a mapping never shows a write. So the file is copied up, and opened again, first.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import os
import stat
import sys
from typing import Any

_ACCESS_COPY = 3  # the mmap module's
_OVERLAYFS = 0x794C7630
_STATFS_WORDS = 32  # more than the struct has. The first is the type

_devices: set[int] = set()


def watch(path: str) -> None:
    """If that is an overlay. An audit hook cannot be removed, and a fork has its parent's."""
    facts = (ctypes.c_long * _STATFS_WORDS)()
    ctypes.CDLL(None).statfs(os.fsencode(path), facts)
    if facts[0] == _OVERLAYFS and hasattr(sys, "addaudithook"):
        if not _devices:
            sys.addaudithook(_hear)
        _devices.add(os.stat(path).st_dev)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "mmap.__new__" and arguments[2] != _ACCESS_COPY:
        prepare_to_map(arguments[0])


def prepare_to_map(fd: int) -> None:
    """A file that cannot be copied up cannot be written either, and is mapped as it is."""
    with contextlib.suppress(OSError, ValueError):
        info = os.fstat(fd)
        if info.st_dev in _devices and stat.S_ISREG(info.st_mode):
            flags = fcntl.fcntl(fd, fcntl.F_GETFL)
            if not flags & (os.O_ACCMODE | os.O_PATH):
                os.chown(fd, -1, -1)  # unlike opening it to write, this tells no watcher
                _open_again(fd, flags & ~os.O_NOFOLLOW)


def _open_again(fd: int, flags: int) -> None:
    from cellblock_seed import writers

    locks = writers.list_locks(fd)
    own = os.open(f"/proc/self/fd/{fd}", flags)
    try:
        os.lseek(own, os.lseek(fd, 0, os.SEEK_CUR), os.SEEK_SET)
        os.dup2(own, fd, os.get_inheritable(fd))
    finally:
        os.close(own)
    for lock in locks:
        lock.take(fd)
