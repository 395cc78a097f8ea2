"""NumPy's arrays go straight from their memory to the file and back, and a view stays a view."""

from __future__ import annotations

import mmap
import sys
import weakref
from typing import TYPE_CHECKING, Any

import numpy  # type: ignore[import-not-found,unused-ignore]

from .file import Reader, Runs
from .rebuild import Call, set_dict

if TYPE_CHECKING:
    from .pickler import Pickler

FORGOTTEN_FOLDERS = ("/tmp/", "/dev/shm/")


def address(array: Any) -> int:
    start: int = array.__array_interface__["data"][0]
    return start


def _axes(array: Any) -> list[int]:
    """From the one whose steps are longest."""
    axes = list(range(array.ndim))
    if array.flags.c_contiguous:
        return axes
    if array.flags.f_contiguous:
        return axes[::-1]
    return sorted(axes, key=lambda axis: -array.strides[axis])


def flatten(array: Any) -> Any:
    """Its memory as one plain row, or None if that has gaps."""
    ordered = numpy.ndarray.view(array, numpy.ndarray).transpose(_axes(array))
    return ordered.reshape(-1) if ordered.flags.c_contiguous else None


def _is_ours_to_reduce(array: Any) -> bool:
    kind = type(array)
    is_usual = (
        kind.__reduce__ is numpy.ndarray.__reduce__
        and kind.__reduce_ex__ is numpy.ndarray.__reduce_ex__
        and kind.__setstate__ is numpy.ndarray.__setstate__
    )
    is_masked = kind is getattr(sys.modules.get("numpy.ma"), "MaskedArray", None)
    is_flat = array.dtype == object or not array.dtype.hasobject
    return (is_usual or is_masked) and is_flat and array.nbytes > 0


def _find_owner(array: Any) -> tuple[Any, Any]:
    """The last array in its chain of bases, and what that has its memory from, if anything."""
    base = array.base
    while True:
        if isinstance(base, numpy.ndarray):
            array, base = base, base.base
        elif isinstance(base, memoryview):
            base = base.obj
        elif type(base).__name__ == "DummyArray":  # from as_strided
            base = base.base
        else:
            return array, base


def _reduce_memory(pickler: Pickler, array: Any, lender: Any) -> Any:
    """For an array that is no view of another."""
    flat = flatten(array)
    if type(lender).__module__ == "torch" and type(array) is numpy.ndarray:
        return type(lender).numpy, (lender,)
    if flat is not None and type(lender) is bytearray:
        whole = numpy.frombuffer(lender, "u1")
        return _reduce_view(array, whole, Call(numpy.frombuffer, lender, "u1"))
    if flat is not None and isinstance(lender, mmap.mmap) and getattr(array, "filename", None):
        path, mode = str(array.filename), array.mode.replace("w+", "r+")
        if mode != "c" and not path.startswith(FORGOTTEN_FOLDERS):
            order = "C" if array.flags.c_contiguous else "F"
            return numpy.memmap, (path, array.dtype, mode, array.offset, array.shape, order)
    axes = _axes(array)
    if flat is None:
        flat, axes = numpy.ascontiguousarray(array).reshape(-1), sorted(axes)
    elif "torch" in sys.modules and array.dtype != object:
        pickler.context.arrays[id(array)] = weakref.ref(array)
    layout = _kind_of(array), array.dtype, array.shape, axes
    if array.dtype == object:
        from .pieces import split

        state = split(pickler, flat), array.flags.writeable
        return make_array, (*layout, [], True), state, None, None, set_objects
    return make_array, (*layout, pickler.out.add_sparse(flat.view("u1")), array.flags.writeable)


def _kind_of(array: Any) -> type:
    return numpy.ndarray if isinstance(array, numpy.memmap) else type(array)


def _reduce_view(array: Any, owner: Any, pickled_owner: Any) -> Any:
    place = address(array) - address(owner), array.shape, array.strides
    return make_view, (pickled_owner, _kind_of(array), array.dtype, *place, array.flags.writeable)


def reduce_array(pickler: Pickler, array: Any) -> Any:
    if not _is_ours_to_reduce(array):
        return NotImplemented
    owner, lender = _find_owner(array)
    if owner is array:
        reduced = _reduce_memory(pickler, array, lender)
    elif _is_ours_to_reduce(owner) and flatten(owner) is not None:
        reduced = _reduce_view(array, owner, owner)
    else:
        reduced = _reduce_memory(pickler, array, None)
    members = None if isinstance(array, numpy.memmap) else getattr(array, "__dict__", None)
    if not members:
        return reduced
    if len(reduced) > 2:
        return (*reduced[:2], (*reduced[2], members), None, None, set_objects)
    return (*reduced, members, None, None, set_dict)


def _as_kind(array: Any, kind: type, is_writeable: bool) -> Any:
    if not is_writeable:
        array.flags.writeable = False
    return array if kind is numpy.ndarray else array.view(kind)


def make_array(
    kind: type, dtype: Any, shape: Any, axes: list[int], runs: Runs, is_writeable: bool
) -> Any:
    Reader.current.claim(runs)
    if axes in (sorted(axes), sorted(axes, reverse=True)):
        array = numpy.zeros(shape, dtype, "C" if axes == sorted(axes) else "F")
    else:
        array = numpy.zeros([shape[axis] for axis in axes], dtype).transpose(numpy.argsort(axes))
    if runs:
        Reader.current.fill(flatten(array).view("u1"), runs)
    return _as_kind(array, kind, is_writeable)


def set_objects(array: Any, state: tuple[Any, ...]) -> None:
    from .pieces import ATOMS, join

    flat, start = flatten(array), 0
    for piece in join(state[0]):
        if ATOMS.issuperset(map(type, piece)):
            flat[start : start + len(piece)] = piece
        else:  # NumPy would look inside them
            for place, item in enumerate(piece, start):
                flat[place] = item
        start += len(piece)
    array.flags.writeable = state[1]
    if state[2:]:
        set_dict(array, state[2])


def make_view(
    owner: Any, kind: type, dtype: Any, offset: int, shape: Any, strides: Any, is_writeable: bool
) -> Any:
    flat = flatten(owner)
    if dtype.hasobject:
        view = numpy.lib.stride_tricks.as_strided(flat[offset // flat.itemsize :], shape, strides)
    else:
        view = numpy.ndarray(shape, dtype, flat.view("u1"), offset, strides)
    return _as_kind(view, kind, is_writeable)
