"""The system calls that Python's library lacks, or that some builds of it leave out."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import socket
import struct
from collections.abc import Iterator

_libc = ctypes.CDLL(None, use_errno=True)
_libc.prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
_libc.mmap.restype = ctypes.c_ssize_t
_libc.msync.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_libc.madvise.argtypes = _libc.msync.argtypes
_libc.malloc.argtypes = [ctypes.c_size_t]
_libc.malloc.restype = ctypes.c_size_t
_libc.sbrk.argtypes = [ctypes.c_ssize_t]
_libc.sbrk.restype = ctypes.c_size_t

HUGE_PAGE_BYTES = 2 << 20

_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
_PR_SET_SECCOMP = 22
_PR_CAPBSET_DROP = 24
_PR_CAP_AMBIENT = 47
_PR_CAP_AMBIENT_RAISE = 2
_PR_SET_PTRACER = 0x59616D61
_PR_SET_PTRACER_ANY = 2**64 - 1
_SECCOMP_MODE_FILTER = 2
_CAPABILITY_VERSION_3 = 0x20080522
_CAP_SETPCAP = 8
_INSTRUCTION_BYTES = 8
_MAP_FIXED = 0x10
_MS_SYNC = 4
_MADV_COLLAPSE = 25
_MFD_CLOEXEC = 1
_EFD_SEMAPHORE = 1
_EPOLL_CTL_ADD = 1
_EPOLL_EVENT = struct.Struct("=IQ" if os.uname().machine == "x86_64" else "IQ")


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def _check(result: int, what: str) -> None:
    if result == -1:
        number = ctypes.get_errno()
        raise OSError(number, f"{what}: {os.strerror(number)}")


def setns(pidfd: int, namespaces: int) -> None:
    _check(_libc.setns(pidfd, namespaces), "join the jail")


def _set_capabilities(held: int, inheritable: int) -> None:
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    _check(_libc.capset(header, (ctypes.c_uint32 * 6)(held, held, inheritable)), "capset")


def drop_capabilities() -> None:
    """Keeps what the jail's init has, for this process and the programs that it runs."""
    with open("/proc/1/status", "rb") as status:
        kept = int(status.read().partition(b"\nCapAmb:")[2].split()[0], 16)

    # A capability becomes inheritable only while the bounding set still has it.
    _set_capabilities(kept | 1 << _CAP_SETPCAP, kept)
    capability = 0
    while _libc.prctl(_PR_CAPBSET_DROP, capability, 0, 0, 0) == 0:
        if kept >> capability & 1:
            raised = _libc.prctl(_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE, capability, 0, 0)
            _check(raised, "keep a capability")
        capability += 1
    if capability == 0:
        _check(-1, "empty the bounding set")
    _set_capabilities(kept, kept)


def load_filter(instructions: bytes) -> None:
    program = _Program(len(instructions) // _INSTRUCTION_BYTES, instructions)
    result = _libc.prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(program), 0, 0)
    _check(result, "load the seccomp filter")


def become_dumpable() -> None:
    _check(_libc.prctl(_PR_SET_DUMPABLE, 1, 0, 0, 0), "become dumpable")


def allow_inspection() -> None:
    """Lets the jail see this process's system calls in /proc. Without Yama it fails, unneeded."""
    _libc.prctl(_PR_SET_PTRACER, _PR_SET_PTRACER_ANY, 0, 0, 0)


def die_with_parent() -> None:
    _check(_libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0), "follow the parent")


def map_over(address: int, length: int, protection: int, flags: int, fd: int, offset: int) -> None:
    _check(_libc.mmap(address, length, protection, flags | _MAP_FIXED, fd, offset), "mmap")


def write_back(address: int, length: int) -> None:
    _check(_libc.msync(address, length, _MS_SYNC), "msync")


def end_of_heap() -> int:
    return int(_libc.sbrk(0))


def allocate(size: int) -> int:
    return int(_libc.malloc(size))


def collapse(page: int) -> bool:
    """Makes a huge page of the memory under that number, if Linux will."""
    return bool(_libc.madvise(page * HUGE_PAGE_BYTES, HUGE_PAGE_BYTES, _MADV_COLLAPSE) == 0)


def memory_file() -> int:
    fd: int = _libc.memfd_create(b"copy", _MFD_CLOEXEC)
    _check(fd, "memfd_create")
    return fd


def event_file(count: int, is_semaphore: bool) -> int:
    fd: int = _libc.eventfd(0, _EFD_SEMAPHORE if is_semaphore else 0)
    _check(fd, "eventfd")
    if count:
        os.write(fd, struct.pack("Q", count))
    return fd


def epoll_file() -> int:
    fd: int = _libc.epoll_create1(0)
    _check(fd, "epoll_create1")
    return fd


def add_to_epoll(epoll: int, fd: int, events: int, data: int) -> None:
    """Linux may list a number twice, if it was closed and used again. The first entry wins."""
    _libc.epoll_ctl(epoll, _EPOLL_CTL_ADD, fd, _EPOLL_EVENT.pack(events, data))


def describe(fd: int) -> str:
    with open(f"/proc/self/fdinfo/{fd}", errors="replace") as info:
        return info.read()


@contextlib.contextmanager
def borrow_socket(fd: int) -> Iterator[socket.socket]:
    """Only to be looked at. With a default time-out, Python would make it non-blocking."""
    timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(None)
    try:
        borrowed = socket.socket(fileno=fd)
    finally:
        socket.setdefaulttimeout(timeout)
    try:
        yield borrowed
    finally:
        borrowed.detach()
