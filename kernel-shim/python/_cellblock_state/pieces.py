"""Large containers of plain data, written a piece at a time. A pickler remembers every object that
it has met, which for millions of small ones takes nearly as much memory as they do."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Iterable, Iterator
from itertools import compress, islice
from typing import TYPE_CHECKING, Any

from .file import Reader, Runs
from .rebuild import Call

if TYPE_CHECKING:
    from .pickler import Pickler

PIECE_ITEMS = 10_000
ATOMS = {str, bytes, int, float, complex, bool, type(None)}
MAX_DEPTH = 8


def split(pickler: Pickler, items: Iterable[Any]) -> list[Any]:
    """Returns what `join` takes. `items` must hold no reference of its own to any item."""
    pieces = []
    remaining = iter(items)
    while piece := list(islice(remaining, PIECE_ITEMS)):
        shared = {}
        if not ATOMS.issuperset(map(type, piece)):
            for place in _find_shared(piece):
                shared[place], piece[place] = piece[place], None
        if float in map(type, piece):
            nans = pickler.context.nans
            for place in compress(range(len(piece)), map(nans.__contains__, map(id, piece))):
                shared[place], piece[place] = nans[id(piece[place])], None
        data = b"" if pickler.out.is_trial else pickle.dumps(piece, 5)
        pieces.append((pickler.out.add(data), shared))
    return pieces


def _find_shared(piece: list[Any]) -> list[int]:
    usual = max(map(sys.getrefcount, [[]]))  # of an item that one container holds
    counts = list(map(sys.getrefcount, piece))
    return [
        place
        for place, count in enumerate(counts)
        if not _is_plain(piece[place], count <= usual + 1, usual, MAX_DEPTH)
    ]


def _is_plain(item: Any, is_unshared: bool, usual: int, depth: int) -> bool:
    """Whether it is plain data to which nothing else refers, so that its identity is no matter."""
    kind = type(item)
    if kind in ATOMS or (kind is tuple and ATOMS.issuperset(map(type, item))):
        return True
    if kind not in (list, tuple, dict) or depth == 0 or not is_unshared:
        return False
    if kind is dict and not ATOMS.issuperset(map(type, item)):
        return False
    parts = item.values() if kind is dict else item
    if ATOMS.issuperset(map(type, parts)):
        return True
    counts = list(map(sys.getrefcount, parts))
    return all(_is_plain(part, n <= usual, usual, depth - 1) for part, n in zip(parts, counts))


def join(pieces: list[tuple[Runs, dict[int, Any]]]) -> Iterator[list[Any]]:
    for runs, shared in pieces:
        Reader.current.claim(runs)
        piece = pickle.loads(Reader.current.read(runs))
        for place, item in shared.items():
            piece[place] = item
        yield piece


def make_container(kind: Any, items: list[Any], values: list[Any] | None) -> Any:
    container = kind()
    if values is None:
        for piece in join(items):
            (container.extend if kind is list else container.update)(piece)
    else:
        for keys, piece in zip(join(items), join(values)):
            container.update(zip(keys, piece))
    return container


def is_worth_splitting(value: Any) -> bool:
    return type(value) in (list, set, dict) and len(value) > PIECE_ITEMS


def stand_in(pickler: Pickler, container: Any) -> Call:
    """A persistent id for it, since a pickler asks no reducer about these types."""
    key = "pieces", id(container)
    if key not in pickler.known:
        values = split(pickler, container.values()) if type(container) is dict else None
        keys = split(pickler, container)
        pickler.known[key] = Call(make_container, type(container), keys, values)
    call: Call = pickler.known[key]
    return call
