"""Pickles each value in a child process first, to find those that would end the kernel or hold it
in native code. One that is merely slow or stuck there has the benefit of the doubt, since a child
lacks the kernel's threads."""

from __future__ import annotations

import contextlib
import gc
import mmap
import os
import resource
import select
import signal
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

from .watch import Watch, die_after

TICK_S = 0.005
BUSY_S = 0.5  # of CPU, after which a value that can be interrupted has shown enough
LOOK_MS = 25
ASLEEP_LOOKS = 20
MAX_DOUBTS = 8


class Rehearsal:
    def __init__(self, values: list[Any], watch: Watch, room: int) -> None:
        self._values = values
        self._watch = watch
        self._max_faults = room // 4 // mmap.PAGESIZE  # each page that it touches is copied
        self._in_hand = memoryview(mmap.mmap(-1, 8)).cast("q")

    def _be_child(self, pickle: Callable[[Any], object], done: int) -> NoReturn:
        def leave() -> NoReturn:
            os.write(done, b".")
            os._exit(0)

        def tick(*_: object) -> None:
            die_after(self._watch.patience_s())
            faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            if time.process_time() > began + BUSY_S or faults > self._max_faults:
                leave()

        try:
            gc.disable()  # what the kernel's garbage holds is the kernel's to close
            streams = sys.stdout, sys.stderr  # noqa: F841
            sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
            for fd in (1, 2):
                os.dup2(sys.stdout.fileno(), fd)
            began = 0.0
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGPROF, signal.SIG_DFL)
            signal.signal(signal.SIGALRM, tick)
            signal.setitimer(signal.ITIMER_REAL, TICK_S, TICK_S)
            die_after(self._watch.patience_s())
            while self._in_hand[0] < len(self._values):
                began = time.process_time()
                with contextlib.suppress(BaseException):
                    pickle(self._values[self._in_hand[0]])
                self._in_hand[0] += 1
        finally:
            leave()

    def _is_silent_at_its_end(self, child: int, done: int) -> bool:
        answers = select.poll()
        answers.register(done, select.POLLIN)
        number, asleep = -1, 0
        while not answers.poll(LOOK_MS):
            if number != self._in_hand[0]:
                number, asleep = self._in_hand[0], 0
            with contextlib.suppress(OSError), open(f"/proc/{child}/stat", "rb") as file:
                asleep += file.read().rpartition(b") ")[2][:1] == b"S"
            if asleep == ASLEEP_LOOKS or self._watch.left_s() <= 0:
                return False
        return os.read(done, 1) == b""

    def _kills_a_child(self, pickle: Callable[[Any], object]) -> bool:
        """Goes on from the value in hand, and stops at the one that it is true of, or unsure of."""
        ours, theirs = os.pipe()
        with open(ours, "rb", 0):
            with open(theirs, "wb", 0):
                if (child := os.fork()) == 0:
                    self._be_child(pickle, theirs)
            is_silent, status = False, 0
            try:
                is_silent = self._is_silent_at_its_end(child, ours)
            finally:
                with contextlib.suppress(OSError):
                    os.kill(child, signal.SIGKILL)
                    status = os.waitpid(child, 0)[1]
        return is_silent and status != signal.SIGKILL  # which is for want of memory

    def find_fatal(self, pickle: Callable[[Any], object]) -> set[int]:
        """Their places in the list. It takes about half of the time that is left, at most."""
        fatal, doubts, ends_at = set(), 0, self._watch.left_s() / 2
        with contextlib.suppress(OSError):  # no process to spare
            while self._in_hand[0] < len(self._values):
                if self._kills_a_child(pickle):
                    fatal.add(self._in_hand[0])
                else:
                    doubts += 1
                self._in_hand[0] += 1
                if doubts > MAX_DOUBTS or self._watch.left_s() < ends_at:
                    break
        return fatal
