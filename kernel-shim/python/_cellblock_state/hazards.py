"""Objects that stand for something outside the kernel, or that pickle would get wrong."""

from __future__ import annotations

import gc
import operator
import pickle
import sys
import threading
import weakref
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from .rebuild import make_attribute, make_closed_file, make_exception, set_dict

if TYPE_CHECKING:
    from .pickler import Pickler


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


def reduce_exception(pickler: Pickler, error: Any) -> Any:
    """pickle would give its message to an __init__ that takes something else."""
    kind: Any = type(error)
    is_usual = kind.__reduce__ is BaseException.__reduce__
    if not is_usual or kind.__reduce_ex__ is not object.__reduce_ex__:
        return NotImplemented
    if type(kind.__init__) is not FunctionType or hasattr(kind, "__slots__"):
        return NotImplemented
    return make_exception, (kind, error.args), vars(error), None, None, set_dict


def reduce_by_members(pickler: Pickler, value: Any) -> Any:
    """patsy refuses to be pickled, so statsmodels would evaluate a model's formula again as it is
    loaded, among variables that are not the user's."""
    return object.__new__, (type(value),), vars(value), None, None, set_dict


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
    if package_of(kind) == "patsy" and hasattr(value, "__dict__"):
        return reduce_by_members(pickler, value)
    return refuse(pickler, value) if package_of(kind) == "_cellblock" else NotImplemented
