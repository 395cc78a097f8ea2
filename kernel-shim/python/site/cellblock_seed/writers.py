"""Files that a kernel has open for writing, and whether memory holds a part of their state.

An archive's writer or a database's connection is right only beside the file as it left it. If the
object goes back and the file does not, the next write corrupts the file.
"""

from __future__ import annotations

import contextlib
import fcntl
import gc
import io
import mmap
import os
import re
import stat
import struct
from typing import Any, NamedTuple

from cellblock_seed import linux, mappings

_SQLITE_MAGIC = b"SQLite format 3\0"
_SQLITE_IN_USE = 128  # the byte of -shm that each connection locks. A transaction locks those below
_SQLITE_HELPERS = ("-wal", "-shm", "-journal")
_HELPERS = (*_SQLITE_HELPERS, ".wal")  # the last is DuckDB's
_LOCK = re.compile(
    r"^lock:.* (FLOCK|POSIX|OFDLCK) .* (READ|WRITE) .* (\d+) (\d+|EOF)$", re.MULTILINE
)
_F_OFD_SETLK = 37
_BLOCK_BYTES = 1 << 20
_MAX_IN_MEMORY_BYTES = 16 << 20


class Lock(NamedTuple):
    kind: str
    is_exclusive: bool
    start: int
    length: int  # 0 reaches to the end

    def take(self, fd: int) -> None:
        if self.kind == "FLOCK":
            fcntl.flock(fd, (fcntl.LOCK_EX if self.is_exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            return
        mode = fcntl.F_WRLCK if self.is_exclusive else fcntl.F_RDLCK
        request = struct.pack("hhqqi4x", mode, os.SEEK_SET, self.start, self.length, 0)
        fcntl.fcntl(fd, fcntl.F_SETLK if self.kind == "POSIX" else _F_OFD_SETLK, request)


def list_locks(fd: int) -> list[Lock]:
    return [
        Lock(kind, mode == "WRITE", int(start), 0 if end == "EOF" else int(end) - int(start) + 1)
        for kind, mode, start, end in _LOCK.findall(linux.describe(fd))
    ]


def _is_sqlite(fd: int) -> bool:
    try:
        return os.pread(fd, len(_SQLITE_MAGIC), 0) == _SQLITE_MAGIC
    except OSError:
        return False


def _flush_text(fds: set[int]) -> set[int]:
    """Returns those that lie directly beneath a text file object, which writes at their end."""
    found = set()
    texts: list[Any] = [each for each in gc.get_objects() if type(each) is io.TextIOWrapper]
    for text in texts:
        with contextlib.suppress(OSError, ValueError):
            is_direct = type(text.buffer) in (io.BufferedWriter, io.BufferedRandom)
            if is_direct and type(text.buffer.raw) is io.FileIO and (fd := text.fileno()) in fds:
                text.flush()
                appends = fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_APPEND
                if appends or os.lseek(fd, 0, os.SEEK_CUR) == os.fstat(fd).st_size:
                    found.add(fd)
    return found


class Survey:
    """Taken in the kernel, since its child has none of its locks. It opens none of the files,
    because closing one again would release them."""

    def __init__(self, targets: dict[int, str]) -> None:
        self.locks: dict[int, list[Lock]] = {}
        self.shared: set[int] = set()  # made for other processes to change
        self.text: set[int] = set()  # can go on from wherever the file ends
        writable = {}
        for fd, path in targets.items():
            with contextlib.suppress(OSError):  # another thread has closed it
                info = os.fstat(fd)
                if stat.S_ISREG(info.st_mode):
                    self.locks[fd] = list_locks(fd)
                    if info.st_nlink and fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE:
                        writable[fd] = path

        databases = {path for fd, path in writable.items() if _is_sqlite(fd)}
        busy: set[str] = set()
        for path in databases:
            family = {path + suffix for suffix in ("", *_SQLITE_HELPERS)}
            members = {fd: each for fd, each in writable.items() if each in family}
            if self._is_in_transaction(path, members):
                busy |= family
            else:
                self.shared.update(members)
        if unknown := {fd for fd in writable.keys() - self.shared if writable[fd] not in busy}:
            mapped = {
                each.path
                for each in mappings.list_mappings()
                if each.sharing == mmap.MAP_SHARED or each.protection & mmap.PROT_WRITE
            }
            self.shared.update(fd for fd in unknown if writable[fd] in mapped)
            self.text = _flush_text(unknown)
        self.stateful = writable.keys() - self.shared - self.text

    def _is_in_transaction(self, database: str, members: dict[int, str]) -> bool:
        """Outside one, SQLite checks its cache against the file before it trusts it."""
        index = [fd for fd, path in members.items() if path == f"{database}-shm"]
        if index:
            return any(lock.start < _SQLITE_IN_USE for fd in index for lock in self.locks[fd])
        return any(self.locks[fd] for fd in members)


def with_helpers(path: str) -> list[str]:
    """A database's log belongs to it, also one that is made later."""
    return [path + suffix for suffix in ("", *_HELPERS)]


def is_sqlite_helper(path: str) -> bool:
    return path.endswith(_SQLITE_HELPERS)


def copy(source: int, target: int) -> None:
    offset = 0
    while sent := os.sendfile(target, source, offset, 1 << 30):
        offset += sent


class Snapshot:
    """A file's content, or its absence. A large one is kept without a name in `directory`."""

    def __init__(self, path: str, directory: str) -> None:
        self._path = path
        self._copy: int | None = None
        try:
            with open(path, "rb") as source:
                info = os.fstat(source.fileno())
                self._mode = stat.S_IMODE(info.st_mode)
                if info.st_size > _MAX_IN_MEMORY_BYTES:
                    self._copy = os.open(directory, os.O_TMPFILE | os.O_RDWR, 0o600)
                else:
                    self._copy = linux.memory_file()
                copy(source.fileno(), self._copy)
        except FileNotFoundError:
            pass
        except OSError as error:
            raise OSError(f"copy {path}, which is open for writing: {error.strerror}") from None

    def put_back(self) -> None:
        """Writes only what differs."""
        if self._copy is None:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._path)
            return
        os.makedirs(os.path.dirname(self._path), exist_ok=True)
        with open(os.open(self._path, os.O_RDWR | os.O_CREAT, self._mode), "r+b") as file:
            offset = 0
            while block := os.pread(self._copy, _BLOCK_BYTES, offset):
                if os.pread(file.fileno(), len(block), offset) != block:
                    file.seek(offset)
                    file.write(block)
                offset += len(block)
            if file.seek(0, os.SEEK_END) != offset:
                file.truncate(offset)
        os.close(self._copy)
