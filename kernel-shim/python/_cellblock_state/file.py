"""The saved file: a line that gives the format, runs of bytes, an index in JSON, and the index's
length in eight bytes. The kernel has only a socket, to append to or to ask for ranges on."""

from __future__ import annotations

import json
import socket
import struct
from typing import Any

from .watch import Watch

FORMAT = 1
HEADING = b"cellblock python state "
HOLE = -1  # in place of an offset: the bytes are zeros, and were not written

SMALL_BYTES = 64 * 1024
WINDOW_BYTES = 256 * 1024
HOLE_BYTES = 1024 * 1024

Runs = list[list[int]]  # offsets and lengths


class Abandoned(BaseException):
    """The transfer as a whole has failed, and no variable is to blame."""


def extend(runs: Runs, offset: int, length: int) -> None:
    last = runs[-1] if runs else None
    if last and offset == (HOLE if last[0] == HOLE else sum(last)):
        last[1] += length
    elif length:
        runs.append([offset, length])


class Writer:
    """Without a channel it only counts."""

    def __init__(self, channel: socket.socket | None, watch: Watch) -> None:
        self.is_trial = channel is None
        self.size = 0
        self._channel = channel
        self._watch = watch
        self._pending = bytearray()
        self._zeros = bytes(HOLE_BYTES)
        self.add(b"%s%d\n" % (HEADING, FORMAT))

    def _send(self, data: Any) -> None:
        try:
            if self._channel:
                self._channel.sendall(data, socket.MSG_NOSIGNAL)
        except OSError as error:
            raise Abandoned(f"the gateway hung up: {error}") from None

    def add(self, data: Any) -> Runs:
        view = memoryview(data)
        with self._watch.excused:
            if view.nbytes >= SMALL_BYTES or len(self._pending) >= WINDOW_BYTES:
                self._send(self._pending)
                self._pending.clear()
            if view.nbytes >= SMALL_BYTES:
                self._send(view)
            else:
                self._pending += view
            self.size += view.nbytes
            return [[self.size - view.nbytes, view.nbytes]]

    def add_sparse(self, data: Any) -> Runs:
        """Memory that was never touched costs nothing, and should cost nothing once loaded."""
        runs: Runs = []
        view = memoryview(data).cast("B")
        for start in range(0, 0 if self.is_trial else len(view), HOLE_BYTES):
            part = view[start : start + HOLE_BYTES]
            is_hole = len(part) == HOLE_BYTES and self._zeros.startswith(part)
            extend(runs, *([HOLE, len(part)] if is_hole else self.add(part)[0]))
        return runs

    def finish(self, index: dict[str, Any]) -> None:
        text = json.dumps(index, separators=(",", ":")).encode()
        self.add(text + struct.pack("<Q", len(text)))
        self._send(self._pending)


class Reader:
    current: Reader  # for the functions that pickles call

    def __init__(self, channel: socket.socket, size: int, memory: int, watch: Watch) -> None:
        self.room = memory
        self.losses: list[tuple[str, str]] = []  # parts of values that were otherwise loaded
        self._channel = channel
        self._size = size
        self._watch = watch
        self._window = memoryview(b"")
        self._window_start = 0

    def _fetch(self, offset: int, target: memoryview) -> None:
        with self._watch.excused:
            try:
                self._channel.sendall(struct.pack("<QQ", offset, len(target)), socket.MSG_NOSIGNAL)
                while target:
                    if not (count := self._channel.recv_into(target, 0, socket.MSG_WAITALL)):
                        raise Abandoned("the saved state is cut short")
                    target = target[count:]
            except OSError as error:
                raise Abandoned(f"the gateway hung up: {error}") from None

    def copy(self, offset: int, target: memoryview) -> None:
        self._watch.note_progress()
        if offset < 0 or offset + len(target) > self._size:
            raise Abandoned("the saved state is damaged")
        if len(target) >= SMALL_BYTES:
            self._fetch(offset, target)
            return
        if not 0 <= offset - self._window_start <= len(self._window) - len(target):
            start = max(0, min(offset, self._size - WINDOW_BYTES))
            window = memoryview(bytearray(min(WINDOW_BYTES, self._size - start)))
            self._fetch(start, window)
            self._window, self._window_start = window, start
        offset -= self._window_start
        target[:] = self._window[offset : offset + len(target)]

    def claim(self, runs: Runs) -> None:
        """Refuses what would take the kernel past its limit, as in a smaller session."""
        needed = sum(length for offset, length in runs if offset != HOLE)
        if needed > self.room:
            raise MemoryError
        self.room -= needed

    def fill(self, zeroed: Any, runs: Runs) -> None:
        target = memoryview(zeroed).cast("B")
        for offset, length in runs:
            if offset != HOLE:
                self.copy(offset, target[:length])
            target = target[length:]

    def read(self, runs: Runs) -> bytearray:
        data = bytearray(sum(length for _, length in runs))
        self.fill(data, runs)
        return data

    def read_index(self) -> dict[str, Any]:
        heading = self.read([[0, min(self._size, 64)]]).partition(b"\n")[0]
        if not heading.startswith(HEADING):
            raise Abandoned("this is not the saved state of a Python kernel")
        if (found := heading[len(HEADING) :].decode()) != str(FORMAT):
            raise Abandoned(f"the state has format {found}, and this release reads {FORMAT}")
        (length,) = struct.unpack("<Q", self.read([[self._size - 8, 8]]))
        if length > self._size:
            raise Abandoned("the saved state is damaged")
        index: dict[str, Any] = json.loads(self.read([[self._size - 8 - length, length]]))
        return index


class Stream:
    """One pickle after another, as the file that an unpickler reads."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._runs: Runs = []

    def begin(self, runs: Runs) -> None:
        self._runs = [list(run) for run in reversed(runs)]

    def readinto(self, buffer: Any) -> int:
        target, done = memoryview(buffer).cast("B"), 0
        while self._runs and done < len(target):
            offset, length = self._runs.pop()
            count = min(length, len(target) - done)
            self._reader.copy(offset, target[done : done + count])
            done += count
            if count < length:
                self._runs.append([offset + count, length - count])
        return done

    def read(self, size: int) -> bytes:
        data = bytearray(size)
        return bytes(memoryview(data)[: self.readinto(data)])

    def readline(self) -> bytes:
        raise Abandoned("the saved state is damaged")  # protocol 5 has no lines
