"""Native threads, such as Polars' pool: kernel-shim/threads/threads.h takes them across a fork."""

from __future__ import annotations

import contextlib
import ctypes
import os
import struct
import threading
import warnings

from cellblock_seed import wakeups

_LIBRARY = os.path.join(os.path.dirname(__file__), "libthreads.so")
_HOOKS = (
    "PyGILState_GetThisThreadState",
    "PyOS_BeforeFork",
    "PyOS_AfterFork_Parent",
    "PyOS_AfterFork_Child",
)

# System calls by number: read and readv; poll and ppoll; and recvfrom, recvmsg, accept, accept4,
# select, pselect6, wait4 and waitid.
_READS, _POLLS, _OTHER_WAITS = {
    "x86_64": ((0, 19), (7, 271), (45, 47, 43, 288, 23, 270, 61, 247)),
    "aarch64": ((63, 65), (73,), (207, 212, 202, 242, 72, 260, 95)),
}.get(os.uname().machine, ((), (), ()))
_POLL_ENTRY = struct.Struct("ihh")

_library: ctypes.PyDLL | None = None
_hooks = (ctypes.c_void_p * len(_HOOKS))()
_has_parked = False


def load() -> ctypes.PyDLL | None:
    """None in an image whose C library is too old, or is not glibc."""
    global _library
    if not _library:
        with contextlib.suppress(OSError, AttributeError):
            found = [getattr(ctypes.pythonapi, name) for name in _HOOKS]
            _hooks[:] = [ctypes.cast(each, ctypes.c_void_p) for each in found]
            _library = ctypes.PyDLL(_LIBRARY, use_errno=True)
            _library.threads_is_kept.restype = ctypes.c_bool
    return _library


def _check(result: int, what: str) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{what}: {os.strerror(number)}")
    return result


def _read(tid: int, name: str) -> str:
    try:
        with open(f"/proc/self/task/{tid}/{name}", errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""


def _awaited_descriptors(tid: int) -> set[int] | None:
    """None if it waits for a socket or a child, or for descriptors that cannot be told."""
    call, *arguments = _read(tid, "syscall").split() or [""]
    number = int(call) if call.isdigit() else None
    if number in _READS:
        return {int(arguments[0], 16)}
    if number in _POLLS:
        address, count = (int(each, 16) for each in arguments[:2])
        with contextlib.suppress(OSError, struct.error), open("/proc/self/mem", "rb") as memory:
            entries = os.pread(memory.fileno(), count * _POLL_ENTRY.size, address)
            return {fd for fd, _, _ in _POLL_ENTRY.iter_unpack(entries) if fd >= 0}
        return None
    return None if number in _OTHER_WAITS else set()


def list_all() -> set[int]:
    return set(map(int, os.listdir("/proc/self/task")))


def list_python() -> list[threading.Thread]:
    """Python makes a dummy for each native thread that calls it."""
    return [each for each in threading.enumerate() if type(each).__name__ != "_DummyThread"]


def fork_plainly() -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the threads
        return os.fork()


class Census:
    """The native threads of a kernel that is about to fork.

    One that waits for the world outside the process stays behind, since its library may abort when
    it finds the descriptor dead. `awaited` are the descriptors that the others wait for.
    """

    def __init__(self, targets: dict[int, str]) -> None:
        others = list_all() - {os.getpid(), *(each.native_id for each in list_python())}
        names = {tid: _read(tid, "comm") for tid in others}
        # ZeroMQ's serve the sockets, which no fork has.
        self._names = {tid: name for tid, name in names.items() if not name.startswith("ZMQbg/")}
        self._wanted: set[int] = set()
        self.awaited: set[int] = set()
        for tid in self._names:
            fds = _awaited_descriptors(tid)
            if fds is not None and all(wakeups.is_internal(fd, targets) for fd in fds):
                self._wanted.add(tid)
                self.awaited |= fds
        self._unwanted = list(others - self._wanted)

    def fork(self) -> int | None:
        """As os.fork, with the threads parked in the child. None if it could keep none."""
        global _has_parked
        library = load() if self._wanted else None
        if not library:
            return None
        unwanted = (ctypes.c_int * len(self._unwanted))(*self._unwanted)
        child: int = library.threads_fork(_hooks, unwanted, ctypes.c_size_t(len(unwanted)))
        _has_parked = child == 0
        return child if child >= 0 else None

    def list_missing(self) -> dict[int, str]:
        """For the child: the name of each thread that it lacks, by its number in the parent."""
        is_kept = _library.threads_is_kept if _library and _has_parked else lambda tid: False
        return {tid: name for tid, name in self._names.items() if not is_kept(tid)}


def fork() -> int:
    """The only way for a seed to fork: os.fork would give away the stacks of parked threads."""
    if _library and _has_parked:
        return _check(_library.threads_fork_parked(_hooks), "fork")
    return os.fork()


def become_child(with_hooks: bool = True) -> None:
    """Goes on in a child, as the caller exits. A caller that runs no hooks has only one thread."""
    library = _library if not with_hooks or len(list_all()) == 1 else None
    has_moved = library and library.threads_become_child(_hooks if with_hooks else None) == 0
    if not has_moved and fork():
        os._exit(0)
    vars(threading.current_thread())["_native_id"] = os.getpid()  # Python 3.12 keeps the old one


def revive() -> None:
    global _has_parked
    if _library and _has_parked:
        _has_parked = False
        _check(_library.threads_revive(), "start the libraries' threads again")
