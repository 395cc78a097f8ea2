"""A process's mappings of files, and what a fork must do to have its own."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import re
from typing import NamedTuple

from cellblock_seed import linux, overlays

_PROTECTIONS = {"r": mmap.PROT_READ, "w": mmap.PROT_WRITE, "x": mmap.PROT_EXEC}
_READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE

# The top byte of an entry in /proc/self/pagemap: present or swapped, and not the file's own page.
_OWN_PAGES = re.compile(rb"[\x40-\x5f\x80-\x9f]{1,16384}")
_PAGEMAP_ENTRY_BYTES = 8
_PAGES_AT_ONCE = 1 << 18

Identity = tuple[int, int]  # device and inode
Changes = list[tuple[int, bytes]]  # by address


class Mapping(NamedTuple):
    address: int
    length: int
    protection: int
    sharing: int
    offset: int
    file: Identity
    path: str


def list_mappings() -> list[Mapping]:
    """Those that are shared, and the private ones of files that are not programs or libraries."""
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        rows = [line.rstrip("\n").split(maxsplit=5) for line in maps]
    programs = {(row[3], row[4]) for row in rows if row[1][2:] == "xp"}
    found = []
    for span, modes, offset, device, inode, *path in rows:
        if modes[3] == "p" and (inode == "0" or (device, inode) in programs):
            continue
        start, end = (int(each, 16) for each in span.split("-"))
        protection = sum(_PROTECTIONS.get(mode, 0) for mode in modes)
        sharing = mmap.MAP_SHARED if modes[3] == "s" else mmap.MAP_PRIVATE
        file = os.makedev(*(int(each, 16) for each in device.split(":"))), int(inode)
        place = start, end - start, protection, sharing, int(offset, 16)
        found.append(Mapping(*place, file, "".join(path)))
    return found


def blank(mapping: Mapping, sharing: int = mmap.MAP_PRIVATE) -> None:
    flags = sharing | mmap.MAP_ANONYMOUS
    linux.map_over(mapping.address, mapping.length, _READ_WRITE, flags, -1, 0)


def detach(mapping: Mapping, sharing: int) -> None:
    """Puts a copy of its content in its place."""
    # Reading it directly would raise SIGBUS past the end of the file.
    content = b""
    with open("/proc/self/mem", "rb", buffering=0) as memory, contextlib.suppress(OSError):
        content = os.pread(memory.fileno(), mapping.length, mapping.address)
    blank(mapping, sharing)
    ctypes.memmove(mapping.address, content, len(content))


def read_changes(mapping: Mapping) -> Changes:
    """The pages of a private mapping that have been written. Truncating the file discards them."""
    changes = []
    end = (mapping.address + mapping.length) // mmap.PAGESIZE
    with open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
        for first in range(mapping.address // mmap.PAGESIZE, end, _PAGES_AT_ONCE):
            size = min(end - first, _PAGES_AT_ONCE) * _PAGEMAP_ENTRY_BYTES
            entries = os.pread(pagemap.fileno(), size, first * _PAGEMAP_ENTRY_BYTES)
            for run in _OWN_PAGES.finditer(entries[7::_PAGEMAP_ENTRY_BYTES]):
                address = (first + run.start()) * mmap.PAGESIZE
                changes.append((address, ctypes.string_at(address, len(run[0]) * mmap.PAGESIZE)))
    return changes


def remap(mapping: Mapping, path: str, changes: Changes) -> None:
    """Has it lead to another file, and consumes `changes`."""
    address, length, protection, sharing, offset, _, _ = mapping
    writes_file = protection & mmap.PROT_WRITE and sharing == mmap.MAP_SHARED
    if changes:
        protection |= mmap.PROT_WRITE
    with open(path, "r+b" if writes_file else "rb") as file:
        if sharing == mmap.MAP_SHARED:
            overlays.prepare_to_map(file.fileno())
        linux.map_over(address, length, protection, sharing, file.fileno(), offset)
    while changes:
        address, content = changes.pop()
        ctypes.memmove(address, content, len(content))
