"""Objects that stand for something outside the kernel, or whose pickling might end it."""

from __future__ import annotations

import contextlib
import copyreg
import gc
import operator
import os
import pickle
import select
import signal
import sys
import threading
import warnings
import weakref
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .rebuild import make_attribute, make_closed_file

if TYPE_CHECKING:
    from .pickler import Pickler

TRIAL_S = 1
HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__", "__getnewargs__", "__getnewargs_ex__")
# Whose hooks are not worth a fork.
TRUSTED = {
    *("builtins", "collections", "datetime", "decimal", "enum", "functools", "pathlib", "typing"),
    *("matplotlib", "numpy", "pandas", "polars", "pyarrow", "scipy", "sklearn", "sympy", "torch"),
    *getattr(sys, "stdlib_module_names", ()),
}


def package_of(kind: type) -> str:
    return str(getattr(kind, "__module__", "")).partition(".")[0]


def refuse(pickler: Pickler, value: Any) -> Any:
    raise pickle.PicklingError("a copy would not be the same thing")


def reduce_file(pickler: Pickler, file: Any) -> Any:
    """`with open(...) as f` leaves a closed one behind, which is not worth a notice."""
    if file.closed:
        return make_closed_file, (file.name, file.mode)
    file.flush()  # its process will be killed
    return refuse(pickler, file)


def reduce_lock(pickler: Pickler, lock: Any) -> Any:
    is_plain = type(lock).__name__ == "lock"
    if (not is_plain and lock._is_owned()) or not lock.acquire(False):
        return refuse(pickler, lock)
    lock.release()
    return threading.Lock if is_plain else threading.RLock, ()


def reduce_dict_view(pickler: Pickler, view: Any) -> Any:
    """cloudpickle's would no longer follow its dict."""
    (mapping,) = gc.get_referents(view)
    return operator.methodcaller(type(view).__name__.partition("_")[2]), (mapping,)


def reduce_weak_reference(pickler: Pickler, reference: Any) -> Any:
    if type(reference) is not weakref.ref or getattr(reference, "__callback__", None):
        return NotImplemented
    target = reference()
    return weakref.ref, (set() if target is None else target,)  # the set dies with the memo


def _survives_in_a_child(value: Any) -> bool:
    """One that is slow there has the benefit of the doubt, since a child lacks the threads."""
    ours, theirs = os.pipe()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            child = os.fork()
        if child == 0:
            try:
                sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
                for fd in (1, 2):
                    os.dup2(sys.stdout.fileno(), fd)
                value.__reduce_ex__(5)
            finally:
                os.write(theirs, b".")
                os._exit(0)
    except OSError:  # no process to spare
        os.close(ours)
        return True
    finally:
        os.close(theirs)
    try:
        answers = select.poll()
        answers.register(ours, select.POLLIN)
        return not answers.poll(TRIAL_S * 1000) or os.read(ours, 1) == b"."
    finally:
        os.close(ours)
        with contextlib.suppress(OSError):
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _has_untried_hooks(kind: type) -> bool:
    bases = (base for base in kind.__mro__ if package_of(base) not in TRUSTED)
    return kind not in copyreg.dispatch_table and any(vars(base).keys() & HOOKS for base in bases)


def _find_sentinel(pickler: Pickler, value: object) -> Any:
    """A library compares a bare `object()` by identity, so it must get its own back."""
    if "sentinels" not in pickler.known:
        pickler.known["sentinels"] = {
            id(each): (make_attribute, (name, key))
            for name, module in reversed(list(sys.modules.items()))
            if type(module) is ModuleType and vars(module).get("__spec__") and name != "__main__"
            for key, each in list(vars(module).items())
            if type(each) is object
        }
    return pickler.known["sentinels"].get(id(value), NotImplemented)


def reduce_other(pickler: Pickler, value: Any) -> Any:
    kind = type(value)
    if kind is object:
        return _find_sentinel(pickler, value)
    if kind not in pickler.context.survivors:
        if package_of(kind) == "_cellblock" or (
            _has_untried_hooks(kind) and not _survives_in_a_child(value)
        ):
            return refuse(pickler, value)
        pickler.context.survivors.add(kind)
    return NotImplemented
