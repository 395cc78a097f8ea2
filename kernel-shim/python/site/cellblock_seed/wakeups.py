"""The descriptors that event loops sleep on and wake themselves with. Each kernel gets new ones."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import socket
from collections import defaultdict

from cellblock_seed import linux

_EVENT_FD = "anon_inode:[eventfd]"
_EPOLL = "anon_inode:[eventpoll]"
_WATCH = re.compile(r"^tfd: *(\d+) events: *(\w+) data: *(\w+)", re.MULTILINE)


def _field(info: str, name: str, base: int = 10) -> int:
    found = re.search(rf"^{name}:\s*(\w+)", info, re.MULTILINE)
    return int(found[1], base) if found else 0


def _group_epolls(fds: list[int]) -> list[list[int]]:
    """Duplicates share their flags, and an epoll has no use for this one."""
    groups = []
    while fds:
        before = {fd: os.get_blocking(fd) for fd in fds}
        os.set_blocking(fds[0], not before[fds[0]])
        groups.append([fd for fd in fds if fd == fds[0] or os.get_blocking(fd) != before[fd]])
        os.set_blocking(fds[0], before[fds[0]])
        fds = [fd for fd in fds if fd not in groups[-1]]
    return groups


def _type_of_pair(fd: int) -> int | None:
    """None unless it is one end of a socketpair."""
    with linux.borrow_socket(fd) as each, contextlib.suppress(OSError):
        if each.family == socket.AF_UNIX and not each.getsockname() and not each.getpeername():
            return each.type
    return None


def _is_writer(fd: int) -> bool:
    return bool(fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE)


def is_internal(fd: int, targets: dict[int, str]) -> bool:
    """Whether this process can wake a thread that waits for it."""
    target = targets.get(fd, "")
    with contextlib.suppress(OSError):  # another thread has closed one
        if target.startswith("pipe:"):
            return any(_is_writer(each) for each, name in targets.items() if name == target)
    return target in (_EVENT_FD, _EPOLL)


class Wakeups:
    """Made in a seed. `fds` are those that it will provide.

    A pipe or a pair of sockets counts if both ends are here and it is read without blocking, or is
    `awaited` by a thread that goes along. Any other is for another process, and waiting on a new
    one would never end.
    """

    def __init__(self, targets: dict[int, str], awaited: set[int]) -> None:
        self._awaited = awaited
        self._events: list[tuple[list[int], int, bool]] = []
        self._pipes: list[tuple[list[int], list[int]]] = []
        self._pairs: list[tuple[list[int], list[int], int]] = []
        by_target = defaultdict(list)
        for fd, target in targets.items():
            by_target[target].append(fd)

        self._take_events(by_target[_EVENT_FD])
        self._take_pipes([fds for name, fds in by_target.items() if name.startswith("pipe:")])
        self._take_pairs(
            {int(name[8:-1]): fds for name, fds in by_target.items() if name.startswith("socket:")}
        )
        self._epolls = [
            (fds, _WATCH.findall(linux.describe(fds[0])))
            for fds in _group_epolls(by_target[_EPOLL])
        ]
        self.fds = {*by_target[_EVENT_FD], *by_target[_EPOLL]}
        for one, other in (*self._pipes, *(each[:2] for each in self._pairs)):
            self.fds.update(one, other)
        self._modes = {fd: (os.get_blocking(fd), os.get_inheritable(fd)) for fd in self.fds}

    def _take_events(self, fds: list[int]) -> None:
        found: dict[int, tuple[list[int], int, bool]] = {}
        for fd in fds:
            info = linux.describe(fd)
            state = _field(info, "eventfd-count", 16), bool(_field(info, "eventfd-semaphore"))
            found.setdefault(_field(info, "eventfd-id"), ([], *state))[0].append(fd)
        self._events += found.values()

    def _take_pipes(self, pipes: list[list[int]]) -> None:
        for fds in pipes:
            writers = [fd for fd in fds if _is_writer(fd)]
            readers = [fd for fd in fds if fd not in writers]
            if writers and any(fd in self._awaited or not os.get_blocking(fd) for fd in readers):
                self._pipes.append((readers, writers))

    def _take_pairs(self, by_inode: dict[int, list[int]]) -> None:
        """Linux numbers the two ends one after the other."""
        types = {inode: _type_of_pair(fds[0]) for inode, fds in by_inode.items()}
        for inode in sorted(types):
            kind = types[inode]
            if kind and types.get(inode + 1) == kind:
                types[inode + 1] = None
                one, other = by_inode[inode], by_inode[inode + 1]
                if not (os.get_blocking(one[0]) and os.get_blocking(other[0])):
                    self._pairs.append((one, other, kind))

    def _place(self, made: int, fds: list[int]) -> None:
        for fd in fds:
            is_blocking, is_inheritable = self._modes[fd]
            os.dup2(made, fd, is_inheritable)
            os.set_blocking(fd, is_blocking)
        os.close(made)

    def restore(self) -> None:
        for fds, count, is_semaphore in self._events:
            self._place(linux.event_file(count, is_semaphore), fds)
        for readers, writers in self._pipes:
            for made, fds in zip(os.pipe(), (readers, writers)):
                self._place(made, fds)
        for one, other, kind in self._pairs:
            for end, fds in zip(socket.socketpair(type=kind), (one, other)):
                self._place(end.detach(), fds)
        for fds, _ in self._epolls:
            self._place(linux.epoll_file(), fds)
        for fds, watches in self._epolls:
            for fd, events, data in watches:
                if int(fd) in self.fds:
                    linux.add_to_epoll(fds[0], int(fd), int(events, 16), int(data, 16))
