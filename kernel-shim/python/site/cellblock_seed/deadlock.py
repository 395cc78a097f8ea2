"""Ends a cell that would wait for ever for a thread that a fork left behind.

A wait in Python gets an exception. None can be raised inside a library's own wait, so there the
kernel is ended. The waiter may hold the interpreter's lock, so the watcher is a process:
`python deadlock.py PID RUNTIME THREAD...`, given the address of the interpreter's state, and the
threads of ipykernel itself.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import sys

# sessions/sandbox/limits/death.c explains this signal, which Linux never sends.
_VERDICT = 16  # SIGSTKFLT
_PROBE = signal.SIGRTMAX
_FUTEX = {"x86_64": "202", "aarch64": "98"}.get(os.uname().machine)
_FUTEX_PRIVATE = 128
_LOOK_S = 1
_RUNTIME_BYTES = 1 << 20  # within which lies the interpreter's lock


def watch(own_threads: set[int], missing: list[str]) -> int:
    """Runs in the kernel, and returns the descriptor whose closing ends the watcher."""
    import ctypes
    import subprocess

    from cellblock_seed import linux

    heard, told = os.pipe()

    def give_up(number: int, frame: object) -> None:
        os.write(told, b".")
        raise RuntimeError(
            "this would wait for ever, since no thread is left to end the wait. These were not "
            f"carried by a fork, a roll-back or a restoration: {', '.join(missing)}"
        )

    signal.signal(_PROBE, give_up)
    linux.allow_inspection()
    runtime = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime"))
    command = [
        sys.executable,
        "-I",
        "-S",
        __file__,
        *map(str, (os.getpid(), runtime, *own_threads)),
    ]
    with open(heard, "rb") as answers:
        subprocess.run(command, stdin=answers, check=True)
    return told


def _hears_kernel() -> bool:
    if not select.select([0], [], [], _LOOK_S)[0]:
        return False
    if not os.read(0, 4096):
        sys.exit()
    return True


class _Watcher:
    def __init__(self, pid: int, runtime: int, *ignored: int) -> None:
        self._pid = pid
        self._runtime = range(runtime, runtime + _RUNTIME_BYTES)
        self._ignored = set(ignored)

    def _read(self, tid: int, name: str) -> str:
        with open(f"/proc/{self._pid}/task/{tid}/{name}") as file:
            return file.read()

    def _look(self) -> dict[int, str] | None:
        """How often each thread has run, if each waits for another with no time limit."""
        runs = {}
        for tid in set(map(int, os.listdir(f"/proc/{self._pid}/task"))) - self._ignored:
            call, *arguments = self._read(tid, "syscall").split()
            if call != _FUTEX:
                return None
            address, operation, _, timeout = (int(each, 16) for each in arguments[:4])
            if tid != self._pid and timeout and address in self._runtime:
                continue  # it keeps asking for the interpreter's lock
            if timeout or not operation & _FUTEX_PRIVATE:
                return None
            runs[tid] = self._read(tid, "status").partition("voluntary_ctxt_switches")[2]
        return runs

    def _stays_still(self) -> bool:
        before = None
        with contextlib.suppress(OSError):  # a thread has ended
            before = self._look()
        if _hears_kernel() or not before:
            return False
        with contextlib.suppress(OSError):
            return before == self._look()
        return False

    def run(self) -> None:
        while True:
            if not self._stays_still():
                continue
            os.kill(self._pid, _PROBE)
            if not _hears_kernel() and self._stays_still():
                os.kill(self._pid, _VERDICT)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.fork() == 0:  # so that it is no child of the kernel's
        with contextlib.suppress(ProcessLookupError):
            _Watcher(*map(int, sys.argv[1:])).run()
