"""A seed's open files and mappings, which a fork would otherwise share with its parent.

A file of the workspace or of a mount is opened again by name, wherever the kernel runs. Any other
lives in memory or has no name, so the seed takes a copy, and gives each kernel a copy of that.

A fork and a checkpoint come with a copy of the workspace and of each `cow` mount. A seed that is
kept `in_place`, for one execution, does not. It saves the files that must go back with the objects
that write them.
"""

from __future__ import annotations

import contextlib
import fcntl
import mmap
import os
import re
import stat
from typing import NamedTuple

from cellblock_seed import linux, mappings, startup, writers
from cellblock_seed.mappings import Identity, Mapping

MAX_COPIED_BYTES = 256 * 1024 * 1024

_HOME = "/home/user"
_SCRATCH = ("/tmp/", "/dev/shm/")
_NOT_THE_USERS = re.compile(r"\.|ipykernel_|pymp-|joblib_memmapping_")
_REOPEN_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK | os.O_PATH


class _Open(NamedTuple):
    fd: int
    file: Identity
    flags: int
    offset: int | None  # None is wherever the file ends
    inheritable: bool


class _File(NamedTuple):
    path: str | None  # None if it has no name
    copy: int | None  # a memfd, or None if the name leads to the right content


def _name_of(path: str, inode: int) -> str | None:
    with contextlib.suppress(OSError):
        if os.stat(path).st_ino == inode:
            return path
    return None


def _mount_of(path: str) -> str:
    fd = os.open(path, os.O_PATH)
    try:
        return "".join(re.findall(r"mnt_id:\s*(\d+)", linux.describe(fd)))
    finally:
        os.close(fd)


def _list_own_mounts() -> set[str]:
    """Those of which a fork has a copy."""
    mounts = set()
    for path in startup.list_own_trees():
        with contextlib.suppress(OSError):  # a folder above it was renamed
            mounts.add(_mount_of(path))
    return mounts


def _ends_of(fd: int) -> list[object]:
    with linux.borrow_socket(fd) as each:
        ends = [each.getsockname()]
        with contextlib.suppress(OSError):
            ends.append(each.getpeername())
    return ends


def _describe_ends(ends: list[object]) -> str:
    return " to ".join(f"{end[0]}:{end[1]}" if isinstance(end, tuple) else str(end) for end in ends)


class Handles:
    """Made in the seed while its parent waits. `lost` lists what no kernel will get."""

    def __init__(
        self, targets: dict[int, str], own_ports: set[int], survey: writers.Survey, in_place: bool
    ) -> None:
        self.lost: list[tuple[str, str]] = []
        self._own_ports = own_ports
        self._survey = survey
        self._in_place = in_place
        self._files: dict[Identity, _File] = {}
        self._opens: list[_Open] = []
        self._snapshots: dict[str, writers.Snapshot] = {}
        self._helper_sizes: dict[str, int] = {}
        self._mappings: list[tuple[Mapping, mappings.Changes]] = []
        self._anonymous: list[Mapping] = []  # private in the seed, and shared again in a kernel
        self._room = MAX_COPIED_BYTES
        self._scratch = {os.stat(path).st_dev for path in _SCRATCH}
        self._own_mounts = _list_own_mounts()
        for fd, target in sorted(targets.items()):
            self._take_descriptor(fd, target)
        for mapping in mappings.list_mappings():
            if mapping.sharing == mmap.MAP_SHARED:
                self._take_shared(mapping)
            elif not in_place:
                self._take_private(mapping)
        if not in_place:
            self._list_scratch()

    def _list_scratch(self) -> None:
        """No fork has these, and no roll-back returns them."""
        copied = {each.path for each in self._files.values()}
        for name in sorted(os.listdir("/tmp")):
            path = f"/tmp/{name}"
            if path not in copied and not _NOT_THE_USERS.match(name) and self._holds_file(path):
                self.lost.append(("file", path))

    def _holds_file(self, path: str) -> bool:
        """One of the jail's own. A mount may lie beneath /tmp."""
        try:
            info = os.lstat(path)
            if info.st_dev not in self._scratch or not stat.S_ISDIR(info.st_mode):
                return info.st_dev in self._scratch and stat.S_ISREG(info.st_mode)
            return any(self._holds_file(f"{path}/{name}") for name in os.listdir(path))
        except (OSError, RecursionError):
            return False

    def _is_on_mount(self, path: str) -> bool:
        """Whether a fork's name for it leads to the very same file."""
        return os.stat(path).st_dev not in self._scratch and _mount_of(path) not in self._own_mounts

    def _take_descriptor(self, fd: int, path: str) -> None:
        info = os.fstat(fd)
        if stat.S_ISSOCK(info.st_mode):
            ends = _ends_of(fd)
            is_own = [isinstance(end, tuple) and end[1] in self._own_ports for end in ends]
            if is_own[0]:  # only ZeroMQ's thread knew its number
                os.close(fd)
                return
            if any(ends) and not any(is_own):
                self.lost.append(("socket", _describe_ends(ends)))
        elif path.startswith("/dev/nvidia"):  # a fork has GPUs of its own
            self.lost.append(("file", path))
        elif stat.S_ISCHR(info.st_mode) and not path.startswith(("/dev/pt", "/dev/tty")):
            return
        elif path.startswith("/") and (stat.S_ISREG(info.st_mode) or stat.S_ISDIR(info.st_mode)):
            if self._in_place and self._keep_reader(fd):
                return
            if not self._take_open(fd, path, info):
                self.lost.append(("file", path))
        disconnect(fd)

    def _keep_reader(self, fd: int) -> bool:
        """It goes on reading the same file, whatever the execution puts under that name."""
        flags = fcntl.fcntl(fd, fcntl.F_GETFL) & _REOPEN_FLAGS
        if flags & (os.O_ACCMODE | os.O_PATH) or self._survey.locks.get(fd):
            return False
        try:
            own = os.open(f"/proc/self/fd/{fd}", flags)
        except OSError:
            return False
        os.lseek(own, os.lseek(fd, 0, os.SEEK_CUR), os.SEEK_SET)
        os.dup2(own, fd, os.get_inheritable(fd))
        os.close(own)
        return True

    def _take_open(self, fd: int, path: str, info: os.stat_result) -> bool:
        file = info.st_dev, info.st_ino
        flags = fcntl.fcntl(fd, fcntl.F_GETFL) & _REOPEN_FLAGS
        offset: int | None = 0 if flags & os.O_PATH else os.lseek(fd, 0, os.SEEK_CUR)
        name = _name_of(path, info.st_ino)
        if name and self._in_place:
            self._save_in_place(fd, name, info)
        elif name and self._is_on_mount(name):
            is_locked = any(lock.is_exclusive for lock in self._survey.locks.get(fd, []))
            if fd in self._survey.stateful or is_locked:
                return False
            if fd in self._survey.text:
                flags |= os.O_APPEND  # or the two sides would write over each other
        if file not in self._files and not self._take_file(fd, name, info):
            return False
        if fd in self._survey.text:
            offset = None
        self._opens.append(_Open(fd, file, flags, offset, os.get_inheritable(fd)))
        return True

    def _save_in_place(self, fd: int, path: str, info: os.stat_result) -> None:
        if fd in self._survey.stateful:
            for each in writers.with_helpers(path):
                if each not in self._snapshots:
                    self._snapshots[each] = writers.Snapshot(each, _HOME)
        elif fd in self._survey.shared and writers.is_sqlite_helper(path):
            self._helper_sizes[path] = info.st_size if path.endswith("-shm") else 0

    def _take_file(self, fd: int, name: str | None, info: os.stat_result) -> bool:
        copy = None
        stays_behind = info.st_dev in self._scratch and not self._in_place
        if stat.S_ISREG(info.st_mode) and (not name or stays_behind):
            if info.st_size > self._room:
                return False
            self._room -= info.st_size
            copy = linux.memory_file()
            with open(f"/proc/self/fd/{fd}", "rb") as source:
                writers.copy(source.fileno(), copy)
        elif not name:
            return False
        self._files[info.st_dev, info.st_ino] = _File(name, copy)
        return True

    def _detach(self, mapping: Mapping) -> bool:
        if not mapping.protection & mmap.PROT_READ or mapping.length > self._room:
            return False
        self._room -= mapping.length
        mappings.detach(mapping, mmap.MAP_PRIVATE)
        return True

    def _take_shared(self, mapping: Mapping) -> None:
        name = _name_of(mapping.path, mapping.file[1])
        if name and mapping.file[0] not in self._scratch:
            self._files.setdefault(mapping.file, _File(name, None))
        if mapping.file in self._files:
            linux.write_back(mapping.address, mapping.length)  # so the next write stamps the file
            self._mappings.append((mapping, []))
        elif self._detach(mapping):
            self._anonymous.append(mapping)
        else:
            self.lost.append(("file", f"a shared mapping of {mapping.path}"))
            mappings.blank(mapping)

    def _take_private(self, mapping: Mapping) -> None:
        """Until it has written a page, that page shows whatever is written to the file."""
        name = _name_of(mapping.path, mapping.file[1])
        if not mapping.protection & mmap.PROT_READ or (
            name and os.statvfs(name).f_flag & os.ST_RDONLY
        ):
            return
        is_copied = mapping.file in self._files and self._files[mapping.file].copy is not None
        if is_copied or (name and _mount_of(name) in self._own_mounts):
            self._files.setdefault(mapping.file, _File(name, None))
            self._mappings.append((mapping, mappings.read_changes(mapping)))
            mappings.blank(mapping)
        elif not self._detach(mapping):
            self.lost.append(("file", f"a private mapping of {mapping.path}"))

    def _prepare_files(self) -> None:
        for snapshot in self._snapshots.values():
            snapshot.put_back()
        # The last connection removes these as it closes, and SQLite makes good empty ones.
        for path, size in self._helper_sizes.items():
            with contextlib.suppress(OSError), open(path, "ab") as file:
                if file.tell() < size:
                    file.truncate(size)
        # After a roll-back, /tmp may hold a log that is newer than the copy of its database.
        copied = {each.path for each in self._files.values() if each.copy is not None}
        for name in filter(None, copied):
            for path in set(writers.with_helpers(name)) - copied:
                with contextlib.suppress(OSError):
                    os.unlink(path)

    def restore(self) -> None:
        """Runs in the new kernel, before any of the user's code."""
        made: list[int] = []
        self._prepare_files()
        paths = {file: _provide(content, made) for file, content in self._files.items()}
        for each in self._opens:
            with contextlib.suppress(OSError):  # it then stays disconnected
                _reopen(each, paths[each.file])
        for mapping, changes in self._mappings:
            try:
                mappings.remap(mapping, paths[mapping.file], changes)
            except OSError:
                if mapping.sharing == mmap.MAP_PRIVATE:
                    raise
                if not self._in_place:  # where it still leads to the file that it had
                    mappings.blank(mapping)
        for mapping in self._anonymous:
            mappings.detach(mapping, mmap.MAP_SHARED)
        for fd in made:
            os.close(fd)
        self._take_locks()  # last, since closing any descriptor of a file releases them

    def _take_locks(self) -> None:
        for each in self._opens:
            try:
                for lock in self._survey.locks.get(each.fd, []):
                    lock.take(each.fd)
            except OSError:
                disconnect(each.fd)


def disconnect(fd: int) -> None:
    """Keeps the number taken, since whatever holds it may close it some day. Using it fails."""
    dead = os.open("/dev/null", os.O_PATH)
    os.dup2(dead, fd, inheritable=False)
    os.close(dead)


def _reopen(each: _Open, path: str) -> None:
    fd = os.open(path, each.flags)
    os.dup2(fd, each.fd, each.inheritable)
    os.close(fd)
    if each.offset is None:
        os.lseek(each.fd, 0, os.SEEK_END)
    else:
        os.lseek(each.fd, each.offset, os.SEEK_SET)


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
    writers.copy(file.copy, fd)
    return file.path or f"/proc/self/fd/{fd}"
