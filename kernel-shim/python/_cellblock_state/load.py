"""Reads a saved state into a new kernel."""

from __future__ import annotations

import contextlib
import gc
import mmap
import os
import pickle
import socket
from collections import Counter
from collections.abc import Iterator
from typing import Any

# Every file names `settings`, and importing it later would cost another search for shadows.
from . import losses, settings, surroundings  # noqa: F401
from .file import SMALL_BYTES, Abandoned, Reader, Runs, Stream
from .losses import Loss
from .watch import Stalled, Watch

STALL_S = 20  # an import on a busy machine counts
SECOND_STALL_S = 2  # for a value that has stalled once
RUN_DIR = "/run/cellblock"  # as in protocol/ipc/jail_plan.h


class Lookups:
    """For both unpicklers."""

    def find_class(self, module: str, name: str) -> Any:
        find: Any = super().find_class  # type: ignore[misc]
        if module.startswith(("cloudpickle.", f"{__package__}.cloudpickle")):
            # This kernel may lack the one that saved, and its versions divide it differently.
            for home in (module, f"{__package__}.cloudpickle"):
                with contextlib.suppress(AttributeError, ImportError):
                    return find(home, name)
            module = f"{__package__}.cloudpickle_fast"
        return find(module, name)

    def persistent_load(self, value: Any) -> Any:
        return value


class _Unpickler(Lookups, pickle.Unpickler):
    pass


class _Buffers:
    """Those of the record in hand, as the iterator that an unpickler takes."""

    def __init__(self, reader: Reader) -> None:
        self.waiting: list[Runs] = []
        self._reader = reader

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        runs = self.waiting.pop()
        self._reader.claim(runs)
        size = sum(length for _, length in runs)
        if size < 4 * SMALL_BYTES:
            return self._reader.read(runs)
        memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        with contextlib.suppress(OSError, AttributeError):
            memory.madvise(mmap.MADV_HUGEPAGE)
        self._reader.fill(memory, runs)
        return memory


class _Trail:
    """The number of the record in hand, where the next process will find it if this one dies."""

    def __init__(self, name: str) -> None:
        self._path = f"{RUN_DIR}/{name}"
        self._fd = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        earlier = os.read(self._fd, 4096)
        self._offset = len(earlier)
        self.deaths = Counter(map(int, earlier.split()))

    def note(self, number: int) -> None:
        os.pwrite(self._fd, b"%15d\n" % number, self._offset)

    def close(self) -> None:
        os.close(self._fd)
        os.unlink(self._path)


class _Loader:
    """Uses pickle's fast unpickler until a value fails, and from there on the careful one."""

    def __init__(self, reader: Reader, watch: Watch) -> None:
        self._reader = reader
        self._watch = watch
        self._stream = Stream(reader)
        self._buffers = _Buffers(reader)
        self._fast: Any = _Unpickler(self._stream, buffers=self._buffers)
        self._careful: Any = None

    def _begin(self, runs: Runs, buffers: list[Runs]) -> None:
        self._stream.begin(runs)
        self._buffers.waiting = buffers[::-1]

    def _take_care(self, mark: object) -> None:
        from .careful import CarefulUnpickler

        memo = self._fast.memo.copy()
        start = next(number for number, each in memo.items() if each is mark)
        self._fast = None
        self._careful = CarefulUnpickler(self._stream, self._buffers, self._watch)
        self._careful.memo = {number: each for number, each in memo.items() if number < start}
        del memo
        gc.collect()

    def load(self, runs: Runs, buffers: list[Runs], may_call: bool) -> list[Any]:
        """The value, or nothing."""
        self._watch.stall_s = STALL_S
        if self._fast:
            self._begin(runs, buffers)
            mark, room = self._fast.load(), self._reader.room
            try:
                if may_call:
                    return [self._watch.call(self._fast.load)]
            except (Abandoned, KeyboardInterrupt):
                raise
            except BaseException as error:
                self._reader.room = room
                if isinstance(error, Stalled):
                    self._watch.stall_s = SECOND_STALL_S
            self._take_care(mark)
        self._begin(runs, buffers)
        found: list[Any] = self._careful.load_record(may_call)
        return found


def _bind(shell: Any, kind: str, name: str, value: Any, variables: set[str]) -> None:
    if kind == "variable":
        shell.user_ns[name] = value
        variables.add(name)
    elif kind == "output":
        if name.isdigit():
            shell.history_manager.output_hist[int(name)] = value
            name = "_" + name
        else:
            setattr(shell.displayhook, name, value)
        if name not in variables:
            shell.push({name: value}, interactive=False)


def _load_records(shell: Any, loader: _Loader, records: list[Any], trail: _Trail) -> list[Loss]:
    lost: list[Loss] = []
    variables: set[str] = set()
    patches: list[tuple[str, Any]] = []
    is_hopeless = False
    for number, (kind, name, runs, buffers) in enumerate(records):
        trail.note(number)
        # After one death nothing is called to make it. A second means that there is no room.
        is_hopeless |= trail.deaths[number] > 1
        if is_hopeless or not (found := loader.load(runs, buffers, not trail.deaths[number])):
            lost += losses.of_item(kind, name)
        elif kind == "patch":
            patches.append((name, found[0]))
        else:
            _bind(shell, kind, name, found[0], variables)
    for name, (apply, *arguments) in patches:
        try:
            apply(*arguments)
        except Exception:
            lost += losses.of_item("patch", name)
    return lost


def run(shell: Any, channel: socket.socket, order: dict[str, Any]) -> list[dict[str, str]]:
    with contextlib.ExitStack() as stack:
        watch = stack.enter_context(Watch(order["seconds"], STALL_S, may_kill=True))
        trail = stack.enter_context(contextlib.closing(_Trail(order["name"])))
        if gc.isenabled():  # it would walk each new object many times over
            gc.disable()
            stack.callback(gc.enable)
        Reader.current = reader = Reader(channel, order["bytes"], order["memory"], watch)
        index = reader.read_index()
        lost = [(kind, name) for kind, name in index["lost"]]
        lost += surroundings.restore(shell, index["surroundings"])
        lost += _load_records(shell, _Loader(reader, watch), index["records"], trail)
    if lost := lost + reader.losses:
        losses.Notice(shell, lost)
    return losses.listed(lost)
