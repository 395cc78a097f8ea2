"""Writes the kernel's state. Each value is first pickled to nowhere, so that one that cannot be
saved is known before it can spoil the memo that the others share."""

from __future__ import annotations

import contextlib
import gc
import re
import socket
import sys
import warnings
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from . import leftovers, losses, patches, settings, surroundings
from .file import Abandoned, Writer
from .losses import Loss
from .memory import Ceiling
from .pickler import Context, Pickler
from .rebuild import Unsaved
from .rehearsal import Rehearsal
from .watch import Watch

STALL_S = 10
TRIAL_SHARE = 1 / 3  # of the time that is left, for one value
MIN_RECURSION_LIMIT = 10_000
SHELLS_OWN = re.compile(r"_.*|In|Out|exit|quit|get_ipython|open")
ATOMS = (str, bytes, int, float, complex, bool, type(None))


class Item(NamedTuple):
    kind: str  # "variable", "output", "patch" or "setting"
    name: str
    value: Any


def _rank(item: Item) -> int:
    """Loading an instance runs its class's methods, which may use any of the earlier kinds."""
    kind = type(item.value)
    if issubclass(kind, ModuleType) or kind in ATOMS:
        return 0
    return 1 if kind is FunctionType else 2 if issubclass(kind, type) else 3


def _list_items(shell: Any) -> list[Item]:
    hidden = shell.user_ns_hidden
    variables = [
        Item("variable", name, value)
        for name, value in shell.user_ns.copy().items()
        if type(name) is str
        and not (hidden.get(name, hidden) is value and SHELLS_OWN.fullmatch(name))
        and name not in ("__builtins__", "__builtin__")
    ]
    outputs = {str(n): value for n, value in shell.history_manager.output_hist.items()}
    outputs.update({name: getattr(shell.displayhook, name, "") for name in ("_", "__", "___")})
    return [
        *sorted(variables, key=_rank),
        *(Item("output", name, value) for name, value in outputs.items() if not _is_ours(value)),
        *(Item("patch", name, value) for name, value in _list_patches(shell).items()),
        *(Item("setting", name, value) for name, value in settings.collect()),
    ]


def _is_ours(value: object) -> bool:
    """What a cell of SQL showed."""
    return str(type(value).__module__).startswith("_cellblock.")


def _list_patches(shell: Any) -> dict[str, Any]:
    try:
        return patches.collect(shell)
    except Exception:
        return {"what cells changed inside libraries": Unsaved()}


class _ThoroughPickler(Pickler):
    """Slower, since it is asked about every object."""

    def persistent_id(self, value: Any) -> Any:
        if id(value) not in self.context.in_pieces:
            return self.context.nans.get(id(value))
        return sys.modules[f"{__package__}.pieces"].stand_in(self, value)


class _Saver:
    def __init__(self, context: Context, items: list[Item]) -> None:
        self.lost: list[Loss] = []
        self._context = context
        self._items = items
        self._is_short_of_memory = False

    def _new_pickler(self, out: Writer) -> Pickler:
        is_thorough = self._context.in_pieces or (self._context.has_nan and not out.is_trial)
        return (_ThoroughPickler if is_thorough else Pickler)(out, self._context)

    def _lose(self, item: Item) -> None:
        self._items = [each for each in self._items if each is not item]
        self.lost += losses.of_item(item.kind, item.name)

    def _attempt(self, pickler: Pickler, item: Item, share: float) -> Any:
        """None if it failed, after which the pickler is of no more use."""
        watch = self._context.watch
        try:
            return watch.call(pickler.save_record, item.value, share=share)
        except (Abandoned, KeyboardInterrupt):
            raise
        except MemoryError:
            if not self._is_short_of_memory:
                self._is_short_of_memory = True
                return None
        except BaseException:
            if watch.left_s() <= 0:
                raise Abandoned("the time ran out") from None
        self._lose(item)
        return None

    def _split_large_containers(self) -> None:
        from .pieces import is_worth_splitting

        for item in self._items:
            members = item.value.values() if type(item.value) is dict else ()
            if type(item.value).__module__ == "__main__":
                members = getattr(item.value, "__dict__", {}).values()
            large = filter(
                is_worth_splitting, [item.value] if len(members) > 1000 else [item.value, *members]
            )
            self._context.in_pieces.update(map(id, large))

    def rehearse(self) -> None:
        context = self._context
        items = [each for each in self._items if _rank(each) > 0]
        pickler: Pickler | None = None

        def pickle(value: Any) -> None:
            nonlocal pickler
            context.is_rehearsal = True
            used, pickler = pickler or Pickler(Writer(None, context.watch), context), None
            used.save_record(value)
            pickler = used

        rehearsal = Rehearsal([each.value for each in items], context.watch, context.ceiling.room)
        for place in sorted(rehearsal.find_fatal(pickle)):
            self._lose(items[place])

    def sift(self) -> None:
        nowhere = Writer(None, self._context.watch)
        pickler: Pickler | None = None
        for item in self._items:
            self._context.has_nan |= id(item.value) in self._context.nans
            while type(item.value) not in ATOMS:
                was_short = self._is_short_of_memory
                pickler = pickler or self._new_pickler(nowhere)
                if self._attempt(pickler, item, TRIAL_SHARE):
                    break
                pickler = None
                if was_short or not self._is_short_of_memory:
                    break
                gc.collect()
                self._split_large_containers()

    def write(self, out: Writer) -> list[Any]:
        """A value that fails only now makes it start again, further on in the file."""
        while True:
            gc.collect(0)
            pickler, records = self._new_pickler(out), []
            for item in self._items:
                if not (record := self._attempt(pickler, item, 1)):
                    break
                records.append([item.kind, item.name, *record])
                if pickler.has_cut_a_graph:
                    names = losses.of_item(item.kind, item.name)
                    pickler.losses += [("graph", name) for _, name in names]
            else:
                self.lost += pickler.losses
                return records
            del pickler
            if self._is_short_of_memory:
                self._split_large_containers()


def run(shell: Any, channel: socket.socket, order: dict[str, Any]) -> list[dict[str, str]]:
    index = {"surroundings": surroundings.describe(shell, order.get("env", []))}
    items, activity = _list_items(shell), leftovers.find(shell)
    usual_limit = sys.getrecursionlimit()
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        stack.callback(sys.setrecursionlimit, usual_limit)
        sys.setrecursionlimit(max(usual_limit, MIN_RECURSION_LIMIT))
        watch = stack.enter_context(Watch(order["seconds"], STALL_S))
        out = Writer(channel, watch)
        with Ceiling(order["memory"]) as ceiling:
            saver = _Saver(Context(shell, watch, ceiling), items)
            saver.rehearse()
            saver.sift()
            records = saver.write(out)
        lost = [*saver.lost, *activity]
        out.finish({**index, "records": records, "lost": lost + losses.untold(shell)})
    return losses.listed(lost)
