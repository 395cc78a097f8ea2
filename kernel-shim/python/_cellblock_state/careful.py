"""An unpickler that goes on past what it cannot make. Whatever holds such an object is spoiled,
however late that turns out, and the rest is there for later values to share."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import Any, ClassVar

from .file import Abandoned
from .load import Lookups
from .watch import Watch

ATOMS = {str, bytes, int, float, bool, type(None)}
MARKED = 0  # for a count: everything since the last mark

# Opcodes, by how many objects they take from the stack.
CALLS = {pickle.REDUCE: 2, pickle.NEWOBJ: 2, pickle.NEWOBJ_EX: 3, pickle.STACK_GLOBAL: 2}
MAKERS = {
    pickle.TUPLE1: 1,
    pickle.TUPLE2: 2,
    pickle.TUPLE3: 3,
    pickle.BINPERSID: 1,
    pickle.TUPLE: MARKED,
    pickle.FROZENSET: MARKED,
    pickle.READONLY_BUFFER: 1,
}
# These put them into the object beneath.
FILLERS = {
    pickle.BUILD: 1,
    pickle.APPEND: 1,
    pickle.SETITEM: 2,
    pickle.APPENDS: MARKED,
    pickle.SETITEMS: MARKED,
    pickle.ADDITEMS: MARKED,
}

_Unpickler: Any = pickle._Unpickler
Step = Callable[["CarefulUnpickler"], None]


class _Missing:
    """Stands for what could not be made."""


class CarefulUnpickler(Lookups, _Unpickler):  # type: ignore[misc]
    dispatch: ClassVar[dict[int, Step]] = dict(_Unpickler.dispatch)
    stack: list[Any]
    metastack: list[list[Any]]

    def __init__(self, stream: Any, buffers: Any, watch: Watch) -> None:
        _Unpickler.__init__(self, stream, buffers=buffers)
        self._watch = watch
        self._may_call = True
        self._spoiled: dict[int, Any] = {}
        self._holders: dict[int, list[Any]] = {}  # each list starts with the object that is held

    def load_record(self, may_call: bool) -> list[Any]:
        self._may_call = may_call
        self.load()  # the mark
        value = self.load()
        self._holders.clear()
        return [] if id(value) in self._spoiled else [value]

    def spoil(self, value: Any) -> None:
        pending = [value]
        while pending:
            value = pending.pop()
            if type(value) not in ATOMS and id(value) not in self._spoiled:
                self._spoiled[id(value)] = value
                pending += self._holders.pop(id(value), [])

    def take(self, count: int) -> list[Any]:
        operands: list[Any] = self.pop_mark() if count == MARKED else self.stack[-count:]
        if count != MARKED:
            del self.stack[-count:]
        return operands

    def attempt(
        self, opcode: bytes, count: int, subject: list[Any], operands: list[Any]
    ) -> list[Any]:
        """Runs it on a stack of its own. Returns what it left there, or nothing if it failed."""
        is_call = opcode in CALLS or opcode == pickle.BUILD
        is_spoiled = any(id(each) in self._spoiled for each in (*subject, *operands))
        if is_spoiled or (is_call and not self._may_call):
            return []
        stack, marks = self.stack, self.metastack
        if count == MARKED:
            self.stack, self.metastack = list(operands), [list(subject)]
        else:
            self.stack = subject + operands
        self.append = self.stack.append
        try:
            self._watch.call(_Unpickler.dispatch[opcode[0]], self)
            result: list[Any] = self.stack[-1:]
            return result
        except (Abandoned, KeyboardInterrupt):
            raise
        except BaseException:
            return []
        finally:
            self.stack, self.metastack, self.append = stack, marks, stack.append

    def hold(self, holder: Any, operands: list[Any]) -> None:
        for each in operands:
            if id(each) in self._spoiled:
                self.spoil(holder)
            elif type(each) not in ATOMS:
                self._holders.setdefault(id(each), [each]).append(holder)


def _maker(opcode: bytes, count: int | None) -> Step:
    def step(self: CarefulUnpickler) -> None:
        operands = [] if count is None else self.take(count)
        if made := self.attempt(opcode, 1 if count is None else count, [], operands):
            self.hold(made[0], operands)
        else:
            made = [_Missing()]
            self.spoil(made[0])
        self.append(made[0])

    return step


def _filler(opcode: bytes, count: int) -> Step:
    def step(self: CarefulUnpickler) -> None:
        operands = self.take(count)
        subject = self.stack[-1]
        if self.attempt(opcode, count, [subject], operands):
            self.hold(subject, operands)
        else:
            self.spoil(subject)

    return step


def _reduce(self: CarefulUnpickler) -> None:
    """A function that sets an object's state is called with the two, and returns None."""
    arguments = self.stack[-1]
    _maker(pickle.REDUCE, 2)(self)
    if self.stack[-1] is None and type(arguments) is tuple and len(arguments) == 2:
        self.hold(arguments[0], [arguments[1]])


def _pop(self: CarefulUnpickler) -> None:
    """The result of such a function is dropped, so this is where its failure shows."""
    dropped = self.stack[-1] if self.stack else None
    _Unpickler.load_pop(self)
    if type(dropped) is _Missing and self.stack:
        self.spoil(self.stack[-1])


CarefulUnpickler.dispatch.update(
    {
        **{code[0]: _maker(code, count) for code, count in {**CALLS, **MAKERS}.items()},
        **{code[0]: _filler(code, count) for code, count in FILLERS.items()},
        pickle.NEXT_BUFFER[0]: _maker(pickle.NEXT_BUFFER, None),
        pickle.REDUCE[0]: _reduce,
        pickle.POP[0]: _pop,
    }
)
