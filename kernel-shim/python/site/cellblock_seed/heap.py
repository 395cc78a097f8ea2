"""Readies a template's heap, so that its children copy as few of its pages as they can."""

from __future__ import annotations

import ctypes
import gc
import sys
from types import CodeType

from cellblock_seed import linux

# What 64-bit CPython 3.12 and 3.13 keep in the first four bytes of an immortal object (PEP 683).
_IMMORTAL = 0xFFFFFFFF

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


def _use_huge_pages(objects: list[object]) -> None:
    """A fork then copies one page-table entry in place of 512. A write still copies 4 KiB."""
    for page in {id(each) // linux.HUGE_PAGE_BYTES for each in objects}:
        linux.collapse(page)
    page = linux.end_of_heap() // linux.HUGE_PAGE_BYTES - 1
    while linux.collapse(page):
        page -= 1


def freeze() -> None:
    gc.collect()
    if sys.implementation.name == "cpython":
        if _count_of(id(None)).value == _IMMORTAL:
            _make_immortal(gc.get_objects())
        _use_huge_pages(gc.get_objects())
    gc.freeze()  # or the collector would write to every page
