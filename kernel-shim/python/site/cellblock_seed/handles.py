"""A seed's open files and shared mappings, which a fork would otherwise share with its parent.

A file of the workspace or of a mount is opened again by name, wherever the kernel grows. Any other
lives in memory or has no name, so the seed takes a copy, and gives each kernel a copy of that.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import mmap
import os
import socket
import stat
from collections.abc import Iterator
from typing import NamedTuple

from cellblock_seed import linux

MAX_COPIED_BYTES = 256 * 1024 * 1024

_SCRATCH = ("/tmp/", "/dev/shm/")
_REOPEN_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK | os.O_PATH
_PROTECTIONS = {"r": mmap.PROT_READ, "w": mmap.PROT_WRITE, "x": mmap.PROT_EXEC}

Identity = tuple[int, int]  # device and inode


class _Open(NamedTuple):
    fd: int
    file: Identity
    flags: int
    offset: int
    inheritable: bool


class _Mapping(NamedTuple):
    address: int
    length: int
    protection: int
    offset: int
    file: Identity


class _File(NamedTuple):
    path: str | None  # None if it has no name
    copy: int | None  # a memfd, or None if the name leads to the right content


def _copy(source: int, target: int) -> None:
    offset = 0
    while sent := os.sendfile(target, source, offset, 1 << 30):
        offset += sent


def _shared_mappings() -> Iterator[tuple[_Mapping, str]]:
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        lines = [line for line in maps if line[line.index(" ") + 4] == "s"]
    for line in lines:
        span, modes, offset, device, inode, *path = line.rstrip("\n").split(maxsplit=5)
        start, end = (int(each, 16) for each in span.split("-"))
        protection = sum(_PROTECTIONS.get(mode, 0) for mode in modes)
        file = os.makedev(*(int(each, 16) for each in device.split(":"))), int(inode)
        yield _Mapping(start, end - start, protection, int(offset, 16), file), "".join(path)


def _name_of(path: str, inode: int) -> str | None:
    with contextlib.suppress(OSError):
        if os.stat(path).st_ino == inode:
            return path
    return None


def _describe_socket(fd: int, own_ports: set[int]) -> str | None:
    """None for the kernel's own, and for the pairs that event loops wake themselves with."""
    with socket.socket(fileno=os.dup(fd)) as each:
        ends = [each.getsockname()]
        with contextlib.suppress(OSError):
            ends.append(each.getpeername())
    if not any(ends) or any(isinstance(end, tuple) and end[1] in own_ports for end in ends):
        return None
    return " to ".join(f"{end[0]}:{end[1]}" if isinstance(end, tuple) else str(end) for end in ends)


class Handles:
    """Made in the seed while its parent waits. `lost` lists what no kernel will get."""

    def __init__(self, fds: set[int], own_ports: set[int]) -> None:
        self.lost: list[tuple[str, str]] = []
        self._files: dict[Identity, _File] = {}
        self._opens: list[_Open] = []
        self._mappings: list[_Mapping] = []
        self._anonymous: list[_Mapping] = []  # private in the seed, and shared again in a kernel
        self._room = MAX_COPIED_BYTES
        self._scratch = {os.stat(path).st_dev for path in _SCRATCH}
        for fd in sorted(fds):
            self._take_descriptor(fd, own_ports)
        for mapping, path in _shared_mappings():
            self._take_mapping(mapping, path)

    def _take_descriptor(self, fd: int, own_ports: set[int]) -> None:
        info = os.fstat(fd)
        path = os.readlink(f"/proc/self/fd/{fd}")
        flags = fcntl.fcntl(fd, fcntl.F_GETFL) & _REOPEN_FLAGS
        file = info.st_dev, info.st_ino
        if stat.S_ISSOCK(info.st_mode):
            described = _describe_socket(fd, own_ports)
            self.lost.extend([("socket", described)] if described else [])
        elif stat.S_ISCHR(info.st_mode) and not path.startswith(("/dev/pt", "/dev/tty")):
            return
        elif path.startswith("/") and (stat.S_ISREG(info.st_mode) or stat.S_ISDIR(info.st_mode)):
            if file in self._files or self._take_file(fd, path, info):
                offset = 0 if flags & os.O_PATH else os.lseek(fd, 0, os.SEEK_CUR)
                self._opens.append(_Open(fd, file, flags, offset, os.get_inheritable(fd)))
            else:
                self.lost.append(("file", path))
        disconnect(fd)

    def _take_file(self, fd: int, path: str, info: os.stat_result) -> bool:
        name = _name_of(path, info.st_ino)
        copy = None
        if stat.S_ISREG(info.st_mode) and (not name or info.st_dev in self._scratch):
            if info.st_size > self._room:
                return False
            self._room -= info.st_size
            copy = linux.memory_file()
            with open(f"/proc/self/fd/{fd}", "rb") as source:
                _copy(source.fileno(), copy)
        elif not name:
            return False
        self._files[info.st_dev, info.st_ino] = _File(name, copy)
        return True

    def _take_mapping(self, mapping: _Mapping, path: str) -> None:
        name = _name_of(path, mapping.file[1])
        if mapping.file not in self._files and name and mapping.file[0] not in self._scratch:
            self._files[mapping.file] = _File(name, None)
        if mapping.file in self._files:
            linux.write_back(mapping.address, mapping.length)  # so the next write stamps the file
            self._mappings.append(mapping)
        elif mapping.protection & mmap.PROT_READ and mapping.length <= self._room:
            self._room -= mapping.length
            _detach(mapping, mmap.MAP_PRIVATE)
            self._anonymous.append(mapping)
        else:
            self.lost.append(("file", f"a shared mapping of {path}"))
            _blank(mapping)

    def restore(self) -> None:
        """Runs in the new kernel, before any of the user's code."""
        made: list[int] = []
        paths = {file: _provide(content, made) for file, content in self._files.items()}
        for each in self._opens:
            with contextlib.suppress(OSError):  # it then stays disconnected
                fd = os.open(paths[each.file], each.flags)
                os.dup2(fd, each.fd, each.inheritable)
                os.close(fd)
                os.lseek(each.fd, each.offset, os.SEEK_SET)
        for mapping in self._mappings:
            try:
                _remap(mapping, paths[mapping.file])
            except OSError:
                _blank(mapping)
        for mapping in self._anonymous:
            _detach(mapping, mmap.MAP_SHARED)
        for fd in made:
            os.close(fd)


def disconnect(fd: int) -> None:
    """Keeps the number taken, since whatever holds it may close it some day. Using it fails."""
    dead = os.open("/dev/null", os.O_PATH)
    os.dup2(dead, fd, inheritable=False)
    os.close(dead)


def _blank(mapping: _Mapping, sharing: int = mmap.MAP_PRIVATE) -> None:
    flags = sharing | mmap.MAP_ANONYMOUS
    linux.map_over(mapping.address, mapping.length, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0)


def _detach(mapping: _Mapping, sharing: int) -> None:
    """Puts a copy of its content in its place."""
    content = ctypes.string_at(mapping.address, mapping.length)
    _blank(mapping, sharing)
    ctypes.memmove(mapping.address, content, mapping.length)


def _remap(mapping: _Mapping, path: str) -> None:
    with open(path, "r+b" if mapping.protection & mmap.PROT_WRITE else "rb") as file:
        address, length, protection, offset, _ = mapping
        linux.map_over(address, length, protection, mmap.MAP_SHARED, file.fileno(), offset)


def _provide(file: _File, made: list[int]) -> str:
    """A path that leads to the file's content. Adds descriptors to close afterwards."""
    if file.copy is None:
        return file.path or ""
    if file.path:
        os.makedirs(os.path.dirname(file.path), exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(file.path)
        fd = os.open(file.path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    else:
        fd = linux.memory_file()
    made.extend([fd, file.copy])
    _copy(file.copy, fd)
    return file.path or f"/proc/self/fd/{fd}"
