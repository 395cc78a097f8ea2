"""Interrupts a variable whose saving or loading gets nowhere."""

from __future__ import annotations

import contextlib
import signal
import time
from typing import Any

TICK_S = 0.1


class Stalled(BaseException):
    """Not an Exception, so that the user's `except Exception` does not swallow it."""


def die_after(cpu_s: float) -> None:
    """Ends the process, even in native code, unless this is called again in time."""
    signal.setitimer(signal.ITIMER_PROF, max(cpu_s, TICK_S))


class _Excused:
    def __init__(self, watch: Watch) -> None:
        self.depth = 0
        self._watch = watch

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self._watch.note_progress()
        self.depth -= 1


class Watch:
    """Within `with`, raises Stalled in whatever `call` runs if that makes no progress.
    Code that does not let it ends the process, if it `may_kill`."""

    def __init__(self, seconds: float, stall_s: float, may_kill: bool = False) -> None:
        self._fatal_s = 2 * min(stall_s, seconds / 4) if may_kill else None
        self.excused = _Excused(self)  # for waits that are not the variable's doing
        self._ends_at = time.monotonic() + seconds
        self.stall_s = stall_s
        self._progress_at = 0.0
        self._patience_s = 0.0
        self._gives_up_at: float | None = None
        self._previous: tuple[Any, tuple[float, float]] | None = None

    def left_s(self) -> float:
        return self._ends_at - time.monotonic()

    def patience_s(self) -> float:
        return min(self.stall_s, self.left_s() / 4)

    def note_progress(self) -> None:
        self._progress_at = time.monotonic()

    def call(self, function: Any, *arguments: Any, share: float = 1) -> Any:
        """It may take that share of the time that is left."""
        self.note_progress()
        self._patience_s = self.patience_s()
        self._gives_up_at = self._progress_at + self.left_s() * share
        try:
            return function(*arguments)
        finally:
            self._gives_up_at = None

    def _tick(self, *_: object) -> None:
        if self._fatal_s:
            die_after(self._fatal_s)
        if self._gives_up_at is None or self.excused.depth:
            return
        if time.monotonic() > min(self._gives_up_at, self._progress_at + self._patience_s):
            raise Stalled

    def __enter__(self) -> Watch:
        with contextlib.suppress(ValueError):  # off the main thread
            handler = signal.signal(signal.SIGALRM, self._tick)
            self._previous = handler, signal.setitimer(signal.ITIMER_REAL, TICK_S, TICK_S)
            self._tick()
        return self

    def __exit__(self, *_: object) -> None:
        if self._previous:
            handler, timer = self._previous
            signal.setitimer(signal.ITIMER_REAL, 0)
            if self._fatal_s:
                self._fatal_s = None
                signal.setitimer(signal.ITIMER_PROF, 0)
            signal.signal(signal.SIGALRM, signal.SIG_DFL if handler is None else handler)
            signal.setitimer(signal.ITIMER_REAL, *timer)
