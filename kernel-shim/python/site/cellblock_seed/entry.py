"""The way into a jail, for a process with one thread that owns its user namespace."""

import array
import contextlib
import ctypes
import errno
import os
import resource
import socket

from cellblock_seed import linux, startup

# Mount, cgroup, UTS, IPC, user, PID and network.
_NAMESPACES = 0x7E020000
_SITE = os.path.dirname(os.path.dirname(__file__))
_ROOT_OF_INIT = "/run/lobby/init/root"  # see kernel-shim/jail/mount_table.h

_SECCOMP_SET_MODE_FILTER = 1
_SECCOMP_FILTER_FLAG_NEW_LISTENER = 8
_INSTRUCTION_BYTES = 8

_system_call = ctypes.CDLL(None, use_errno=True).syscall
_system_call.argtypes = [*[ctypes.c_long] * 3, ctypes.c_void_p]


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def _submit_to_supervisor() -> None:
    """Loads the filter that passes calls to the jail's supervisor, and sends that the listener."""
    try:
        with open(f"{_SITE}/supervised-filter") as file:
            number, text = file.read().split()
    except FileNotFoundError:
        return  # the jail's other filter refuses those calls

    instructions = bytes.fromhex(text)
    program = _Program(len(instructions) // _INSTRUCTION_BYTES, instructions)
    listener = _system_call(
        int(number),
        _SECCOMP_SET_MODE_FILTER,
        _SECCOMP_FILTER_FLAG_NEW_LISTENER,
        ctypes.addressof(program),
    )
    if listener < 0:
        failure = ctypes.get_errno()
        if failure == errno.EPERM:
            return  # it is a fork, and keeps its parent's filters and supervisor
        raise OSError(failure, f"load the supervised filter: {os.strerror(failure)}")

    # The jail can fill the inbox, and a template waits for this process.
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [listener]))
        sender.sendmsg([b"\0"], [rights], socket.MSG_DONTWAIT, f"{_SITE}/supervisor")
    os.close(listener)


def _take_process_limit() -> None:
    """Ahead of the jail's filter, which refuses this. A fork is under its parent's already, and
    gets its own limit from the gateway."""
    with open("/proc/1/limits", "rb") as file:
        words = file.read().partition(b"Max processes")[2].split()[:2]
    soft, hard = (int(word) if word.isdigit() else resource.RLIM_INFINITY for word in words)
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NPROC, (soft, hard))


def enter(jail: int) -> None:
    """Takes over `jail`, a pidfd of its init."""
    linux.setns(jail, _NAMESPACES)
    os.close(jail)
    if os.path.lexists(_ROOT_OF_INIT):  # a jail adopted from 0.1.0 has only one namespace
        os.chdir(_ROOT_OF_INIT)
        os.chroot(".")
    linux.drop_capabilities()
    _take_process_limit()
    _submit_to_supervisor()
    with open(f"{_SITE}/filter") as file:
        linux.load_filter(bytes.fromhex(file.read()))
    linux.become_dumpable()
    startup.watch_for_overlays()
