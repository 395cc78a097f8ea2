"""Readies a template's heap, so that its children copy as few of its pages as they can."""

from __future__ import annotations

import ctypes
import gc
import os
import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType

from cellblock_seed import linux

# What 64-bit CPython 3.12 and 3.13 keep in the first four bytes of an immortal object (PEP 683).
_IMMORTAL = 0xFFFFFFFF

# Their allocator keeps small objects in pools of one size, each of which starts with a count.
_POOL_BYTES = 1 << 14
_SMALL_SIZES = range(16, 513, 16)
_LARGE_SIZES = [8 + (16 << n) for n in range(12, -1, -1)]  # as glibc rounds them
_MAX_PLUGS = 1 << 16  # of one size

_count_of = ctypes.c_uint32.from_address


def _make_immortal(objects: list[object]) -> None:
    """Counting a reference is a write too. This halves a session's private memory."""
    while objects:
        mortals = []
        for each in objects:
            count = _count_of(id(each))
            if count.value != _IMMORTAL:
                count.value = _IMMORTAL
                mortals.append(each)
        objects = gc.get_referents(*mortals)
        for each in mortals:
            if type(each) is CodeType:  # which hides these from the collector
                objects += each.co_consts, each.co_names


def _plug_small_holes() -> None:
    """New objects would be strewn over the holes that freed ones left, and each copy a page."""
    allocate = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t)(
        ("PyObject_Malloc", ctypes.pythonapi)
    )
    for size in _SMALL_SIZES:
        for _ in range(_MAX_PLUGS):
            if _count_of(allocate(size) & -_POOL_BYTES).value == 1:
                break


def _plug_large_holes() -> None:
    """The same for malloc, which turns to the end of the heap when no hole is large enough."""
    end = linux.end_of_heap()
    for size in _LARGE_SIZES:
        for _ in range(_MAX_PLUGS):
            if not 0 < linux.allocate(size) < end:
                break


def _use_huge_pages(objects: list[object]) -> None:
    """A fork then copies one page-table entry in place of 512. A write still copies 4 KiB."""
    for page in {id(each) // linux.HUGE_PAGE_BYTES for each in objects}:
        linux.collapse(page)
    page = linux.end_of_heap() // linux.HUGE_PAGE_BYTES - 1
    while linux.collapse(page):
        page -= 1


def _plug_holes() -> None:
    _plug_large_holes()
    if _is_known() and sys.getallocatedblocks() and not os.environ.get("PYTHONMALLOC"):
        _plug_small_holes()


def _is_known() -> bool:
    return sys.implementation.name == "cpython" and _count_of(id(None)).value == _IMMORTAL


def gather_code(run: Callable[[], None]) -> None:
    """Python writes counters into bytecode as it runs it. So the functions that `run` calls get
    new copies of theirs, side by side."""
    if not _is_known():
        return
    used: dict[int, CodeType] = {}

    def note(frame: FrameType, *_: object) -> None:
        used[id(frame.f_code)] = frame.f_code

    def copy(code: CodeType) -> CodeType:
        constants = (copy(each) if type(each) is CodeType else each for each in code.co_consts)
        return code.replace(co_consts=tuple(constants))

    threading.settrace(note)
    sys.settrace(note)
    try:
        run()
    finally:
        # While any thread has a tracer, even one that a fork left behind, all code runs slowly.
        threading.settrace_all_threads(None)  # type: ignore[attr-defined,unused-ignore]
    functions = [each for each in gc.get_objects() if type(each) is FunctionType]
    functions = [each for each in functions if id(each.__code__) in used]
    _plug_holes()
    copies = {key: copy(used[key]) for key in {id(each.__code__) for each in functions}}
    for each in functions:
        each.__code__ = copies[id(each.__code__)]


def freeze() -> None:
    gc.collect()
    if sys.implementation.name == "cpython":
        if _is_known():
            _make_immortal(gc.get_objects())
        _use_huge_pages(gc.get_objects())
        _plug_holes()
    gc.freeze()  # or the collector would write to every page
