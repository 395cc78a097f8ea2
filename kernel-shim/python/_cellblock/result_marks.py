"""Tells whether a cell's result is still as the cell left it.

Later code can change a frame in place, and after a restart or a rollback the same count may be
another cell's. So a small result is known by a digest, and a large one, which would take too long
to read, counts only until more code runs. Marks go by the execution's id.
"""

from __future__ import annotations

import hashlib
import pickle
from typing import Any

from .frames import width
from .values import is_a, loaded

MAX_DIGESTS = 1000
MAX_VALUES = 1_000_000
MAX_BYTES = 32 * 1024 * 1024
MAX_OBJECTS = 50_000  # other than numbers, strings and Python's containers
# Pickling any other object might run the user's code.
LIBRARIES = {"pandas", "numpy", "polars", "pyarrow", "zoneinfo", "dateutil", "pytz"}
LIBRARIES |= {"builtins", "datetime", "decimal", "uuid"}

_untouched: str | None = None


class _Hash:
    def __init__(self) -> None:
        self.state = hashlib.sha256()
        self._room = MAX_BYTES

    def write(self, data: Any) -> None:
        view = data.raw() if isinstance(data, pickle.PickleBuffer) else data
        self._room -= len(view)
        if self._room < 0:
            raise OverflowError
        self.state.update(view)


class _Pickler(pickle.Pickler):
    room = MAX_OBJECTS

    def reducer_override(self, value: Any) -> Any:
        self.room -= 1
        is_known = callable(value) or type(value).__module__.partition(".")[0] in LIBRARIES
        if self.room < 0 or not is_known:
            raise OverflowError
        # An array may be copied before any of it is written.
        if hasattr(type(value), "nbytes") and value.nbytes > MAX_BYTES:
            raise OverflowError
        return NotImplemented


def _digest(result: Any) -> str | None:
    if len(result) * width(result) > MAX_VALUES:
        return None
    if is_a(result, "polars", "DataFrame") or is_a(result, "polars", "Series"):
        kinds = result.dtypes if is_a(result, "polars", "DataFrame") else [result.dtype]
        if loaded("polars", "Object") in kinds or result.estimated_size() > MAX_BYTES:
            return None
    out = _Hash()
    pickler = _Pickler(out, protocol=5)
    pickler.fast = True  # or it would matter which equal objects are one
    try:
        pickler.dump(result)
    except Exception:
        return None
    return out.state.hexdigest()


def _digests() -> dict[str, str]:
    """Where _cellblock_state/surroundings.py finds them, to save them with the results."""
    shell = loaded("IPython", "get_ipython")()
    found: dict[str, str] = vars(shell).setdefault("_cellblock_digests", {})
    return found


def _on_code() -> None:
    global _untouched
    _untouched = None
    loaded("IPython", "get_ipython")().events.unregister("pre_execute", _on_code)


def mark(execution: str, count: int, result: Any) -> None:
    """`result` is a frame or a series."""
    global _untouched
    shell, digests = loaded("IPython", "get_ipython")(), _digests()
    if shell.execution_count > count + 1:  # a Jupyter client's cell has come between
        return
    if digest := _digest(result):
        digests[execution] = digest
        if len(digests) > MAX_DIGESTS:
            del digests[next(iter(digests))]
        return
    if _on_code not in shell.events.callbacks["pre_execute"]:
        shell.events.register("pre_execute", _on_code)  # which an empty cell does not cause
    _untouched = execution


def is_unchanged(execution: str, result: Any) -> bool:
    digest = _digests().get(execution)
    return _digest(result) == digest if digest else execution == _untouched
