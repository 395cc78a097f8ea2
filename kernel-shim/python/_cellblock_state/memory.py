"""Keeps a save within the session's memory: past it, an allocation fails and the kernel lives."""

from __future__ import annotations

import contextlib
import resource
from collections.abc import Iterator

MARGIN_BYTES = 24 * 2**20  # for page tables, sockets and the jail's other processes
LEAST_BYTES = 8 * 2**20


def _read(path: str, field: str) -> int:
    with open(path) as file:
        return sum(int(line.split()[1]) * 1024 for line in file if line.startswith(field))


def _room(limit: int) -> int:
    used = _read("/proc/self/status", "RssAnon:")
    if used > limit // 4:  # the exact figure is slower, and leaves out the template's pages
        used = _read("/proc/self/smaps_rollup", "Private_Dirty:")
    return max(limit - used - MARGIN_BYTES, LEAST_BYTES)


class Ceiling:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._usual = resource.getrlimit(resource.RLIMIT_DATA)
        self.room = 0
        self._mapped = 0

    def _apply(self) -> None:
        if self._usual[0] == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (self._mapped + self.room, self._usual[1]))

    def __enter__(self) -> Ceiling:
        self.room, self._mapped = _room(self._limit), _read("/proc/self/status", "VmData:")
        self._apply()
        return self

    def __exit__(self, *_: object) -> None:
        resource.setrlimit(resource.RLIMIT_DATA, self._usual)

    @contextlib.contextmanager
    def lifted(self) -> Iterator[None]:
        """For libraries that reserve far more than they use, or abort when they are refused."""
        self.__exit__()
        before = _read("/proc/self/status", "VmData:")
        try:
            yield
        finally:
            self._mapped += max(_read("/proc/self/status", "VmData:") - before, 0)
            self._apply()
