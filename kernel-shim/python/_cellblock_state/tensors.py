"""PyTorch's own pickling copies each storage, and parts the tensors that share one."""

from __future__ import annotations

import ctypes
import pickle
import sys
from typing import TYPE_CHECKING, Any

import torch  # type: ignore[import-not-found,unused-ignore]

from .file import Reader, Runs
from .rebuild import Call, make_same, set_attributes

if TYPE_CHECKING:
    from .pickler import Pickler


def _bytes_of(storage: Any) -> Any:
    return (ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr())


def reduce_tensor(pickler: Pickler, tensor: Any) -> Any:
    """A tensor that autograd computed would come back without its graph, and stop gradients in
    silence. Without `requires_grad` it has its value, and `backward` raises."""
    if tensor.grad_fn is not None:
        pickler.has_cut_a_graph = True
        return make_same, (tensor.detach(),)
    if tensor.grad is None:
        return NotImplemented
    reduced = tensor.__reduce_ex__(5)
    if len(reduced) != 2:
        raise pickle.PicklingError("its gradient would be lost")
    return (*reduced, {"grad": tensor.grad}, None, None, set_attributes)


def reduce_typed(pickler: Pickler, storage: Any) -> Any:
    if storage._untyped_storage.device.type != "cpu":
        return NotImplemented
    return make_typed, (storage._untyped_storage, storage.dtype)


def _borrow_from_array(pickler: Pickler, storage: Any) -> Call | None:
    """As `torch.from_numpy` does."""
    for reference in pickler.context.arrays.values():
        if (array := reference()) is not None:
            offset = storage.data_ptr() - sys.modules[f"{__package__}.arrays"].address(array)
            if 0 <= offset <= array.nbytes - storage.nbytes():
                return Call(make_borrowed, array, offset, storage.nbytes())
    return None


def reduce_untyped(pickler: Pickler, storage: Any) -> Any:
    if storage.device.type != "cpu" or storage.nbytes() == 0:
        return NotImplemented
    key = "storage", storage.data_ptr(), storage.nbytes()
    if key not in pickler.known:
        call = None if storage.resizable() else _borrow_from_array(pickler, storage)
        call = call or Call(make_untyped, storage.nbytes(), pickler.out.add(_bytes_of(storage)))
        pickler.known[key] = call, storage
    return make_same, (pickler.known[key][0],)


def make_typed(storage: Any, dtype: Any) -> Any:
    return torch.storage.TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)


def make_untyped(size: int, runs: Runs) -> Any:
    Reader.current.claim(runs)
    storage = torch.UntypedStorage(size)
    Reader.current.fill(_bytes_of(storage), runs)
    return storage


def make_borrowed(array: Any, offset: int, size: int) -> Any:
    from .arrays import flatten

    return torch.from_numpy(flatten(array).view("u1")[offset : offset + size]).untyped_storage()
