"""Frames of pandas, Arrow and Polars, without a second copy in memory."""

from __future__ import annotations

import io
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .file import Reader, Runs
from .rebuild import make_same, set_dict

if TYPE_CHECKING:
    from .pickler import Pickler

PIECE_BYTES = 8 * 2**20


def reduce_frame(pickler: Pickler, frame: Any) -> Any:
    """pandas would leave out an attribute that was set on it, such as a name."""
    own = {
        name: each
        for name, each in vars(frame).items()
        if name[0] != "_" and not hasattr(type(frame), name)
    }
    reduced: Any = frame.__reduce_ex__(5) if own else ()
    if len(reduced) < 3 or type(reduced[2]) is not dict:
        return NotImplemented
    return (*reduced[:2], {**own, **reduced[2]}, *reduced[3:])


# Frames that share memory go on sharing it, so pandas must still know to copy before it writes.
def reduce_references(pickler: Pickler, references: Any) -> Any:
    return type(references), ()


def reduce_block(pickler: Pickler, block: Any) -> Any:
    if getattr(block, "refs", None) is None:
        return NotImplemented
    return (*block.__reduce__()[:2], block.refs, None, None, set_block_references)


def reduce_series_manager(pickler: Pickler, manager: Any) -> Any:
    return type(manager), (manager.blocks[0], manager.axes[0])


def reduce_index(pickler: Pickler, index: Any) -> Any:
    if vars(index).get("_references") is None:
        return NotImplemented
    return (*index.__reduce__()[:2], index._references, None, None, set_index_references)


def set_block_references(block: Any, references: Any) -> None:
    block.refs = references
    references.add_reference(block)


def set_index_references(index: Any, references: Any) -> None:
    index._references = references
    references.add_index_reference(index)


def reduce_arrow_column(pickler: Pickler, column: Any) -> Any:
    """pandas would join its chunks into a copy."""
    members = {name: each for name, each in vars(column).items() if name != "_cache"}
    return make_blank, (type(column),), members, None, None, set_dict


def make_blank(kind: Any) -> Any:
    return kind.__new__(kind)


def reduce_arrow_buffer(pickler: Pickler, buffer: Any) -> Any:
    """Each slice of an array has the whole of its buffers, in objects of its own."""
    first = pickler.known.setdefault(("buffer", buffer.address, buffer.size), buffer)
    return NotImplemented if first is buffer else (make_same, (first,))


def _serialize(frame: Any) -> Any:
    file = io.BytesIO()
    # A slice of strings holds on to all of their text, and a gather takes only its own.
    frame[sys.modules["polars"].int_range(len(frame), eager=True)].serialize(file)
    return file.getbuffer()


def reduce_polars(pickler: Pickler, value: Any) -> Any:
    if not type(value).__module__.startswith("polars."):  # the user's subclass
        return NotImplemented
    if not hasattr(value, "columns"):
        return make_series, (value.to_frame(),)
    if value.is_empty() or int(sys.modules["polars"].__version__.partition(".")[0]) < 1:
        return NotImplemented
    with pickler.context.ceiling.lifted():
        if pickler.out.is_trial:
            return make_same, (len(_serialize(value.head(1))),)
        rows = max(1, len(value) * PIECE_BYTES // max(int(value.estimated_size()), 1))
        pieces = [pickler.out.add(_serialize(piece)) for piece in value.iter_slices(rows)]
    return make_polars, (pieces,)


def make_series(frame: Any) -> Any:
    return frame.to_series()


def make_polars(pieces: list[Runs]) -> Any:
    polars, reader = import_module("polars"), Reader.current
    reader.claim([run for runs in pieces for run in runs])
    frames = [polars.DataFrame.deserialize(io.BytesIO(reader.read(runs))) for runs in pieces]
    return polars.concat(frames, rechunk=False)
