"""cloudpickle, changed where it would bring a value back wrong, or keep a copy of a large one."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

from . import definitions, hazards
from .file import Runs, Writer, extend
from .losses import Loss
from .memory import Ceiling
from .rebuild import Call, make_attribute, make_shell
from .watch import Watch

Reducer = Callable[["Pickler", Any], Any]

# By the package and the name of a class or of one of its bases: a module here, and its function.
REDUCERS = {
    "numpy.ndarray": "arrays.reduce_array",
    "torch.TypedStorage": "tensors.reduce_typed",
    "torch.UntypedStorage": "tensors.reduce_untyped",
    "torch.Tensor": "tensors.reduce_tensor",
    "pandas.NDFrame": "frames.reduce_frame",
    "pandas.Block": "frames.reduce_block",
    "pandas.SingleBlockManager": "frames.reduce_series_manager",
    "pandas.Index": "frames.reduce_index",
    "pandas.BlockValuesRefs": "frames.reduce_references",
    "pandas.ArrowExtensionArray": "frames.reduce_arrow_column",
    "pyarrow.Buffer": "frames.reduce_arrow_buffer",
    "polars.DataFrame": "frames.reduce_polars",
    "polars.Series": "frames.reduce_polars",
    "duckdb.DuckDBPyConnection": "duckdb_state.reduce_connection",
    "_duckdb.DuckDBPyConnection": "duckdb_state.reduce_connection",
    "sqlite3.Connection": "sqlite_state.reduce_connection",
    "sqlite3.Cursor": "sqlite_state.reduce_cursor",
    "sqlite3.Row": "sqlite_state.reduce_row",
    "statsmodels.ModelData": "hazards.reduce_by_members",
    "ipywidgets.Widget": "hazards.refuse",
    "subprocess.Popen": "hazards.refuse",
    "threading.Thread": "hazards.refuse",
    "multiprocessing.BaseProcess": "hazards.refuse",
    "multiprocessing._ConnectionBase": "hazards.refuse",
    "tempfile.TemporaryDirectory": "hazards.refuse",
    "_io.FileIO": "hazards.reduce_file",
    "_io.BufferedReader": "hazards.reduce_file",
    "_io.BufferedWriter": "hazards.reduce_file",
    "_io.BufferedRandom": "hazards.reduce_file",
    "_io.TextIOWrapper": "hazards.reduce_file",
    "weakref.ReferenceType": "hazards.reduce_weak_reference",
    "builtins.weakref": "hazards.reduce_weak_reference",
    "_thread.lock": "hazards.reduce_lock",
    "_thread.RLock": "hazards.reduce_lock",
    "builtins.memoryview": "hazards.refuse",
    "builtins.dict_keys": "hazards.reduce_dict_view",
    "builtins.dict_values": "hazards.reduce_dict_view",
    "builtins.dict_items": "hazards.reduce_dict_view",
    "builtins.BaseException": "hazards.reduce_exception",
    "builtins.dict": "containers.reduce",
    "builtins.list": "containers.reduce",
    "builtins.object": "hazards.reduce_other",
    **dict.fromkeys(definitions.KINDS, "definitions.reduce"),
}

# These use threads, files or locks that a child process must leave alone.
UNREHEARSED = ("frames.reduce_polars", "duckdb_state.", "sqlite_state.", "hazards.reduce_file")

# Code compares these by identity, as `in` and a dict's look-up do, and they equal nothing.
NANS = ("numpy", "math")
PICKLED_NAN = b"G\x7f\xf8\0\0\0\0\0\0"

# Objects of which there is one, so that a copy would be a stranger to its library.
SINGLETONS = {
    "dataclasses": "MISSING KW_ONLY _FIELD _FIELD_CLASSVAR _FIELD_INITVAR _HAS_DEFAULT_FACTORY",
    "matplotlib": "rcParams",
    "numpy.random.mtrand": "_rand",
    "os": "environ environb",
    "pandas": "options",
    "random": "_inst",
    "sys": "__stdin__ __stdout__ __stderr__ stdin stdout stderr",
    "torch": "default_generator",
}


def _choose_cloudpickle() -> Any:
    """The kernel's own is likelier to know the kernel's Python, if it is recent."""
    try:
        installed = import_module("cloudpickle")
        if int(installed.__version__.partition(".")[0]) >= 3:
            return installed.CloudPickler
    except Exception:
        pass
    return import_module(".cloudpickle_fast", __package__).CloudPickler


CloudPickler: Any = _choose_cloudpickle()


class Context:
    """What lasts for the whole save, over which there are several picklers."""

    def __init__(self, shell: Any, watch: Watch, ceiling: Ceiling) -> None:
        self.shell = shell
        self.watch = watch
        self.ceiling = ceiling
        self.reducers: dict[type, Reducer] = {}
        self.is_rehearsal = False
        self.has_nan = False
        self.nans = {
            id(sys.modules[name].nan): Call(make_attribute, name, "nan")
            for name in NANS
            if hasattr(sys.modules.get(name), "nan")
        }
        self.arrays: dict[int, Any] = {}  # weak references to those that own their memory
        self.in_pieces: set[int] = set()  # containers, by id
        self.singletons: dict[int, tuple[Any, Any]] = {id(shell): (shell, (make_shell, ()))}
        for module, names in SINGLETONS.items():
            members = getattr(sys.modules.get(module), "__dict__", {})
            for name in members.keys() & names.split():
                reduced = make_attribute, (module, name)
                self.singletons[id(members[name])] = members[name], reduced


class _Sink:
    def __init__(self, out: Writer, context: Context) -> None:
        self._context = context
        self.runs: Runs = []
        self.buffers: list[Runs] = []
        self._out = out

    def write(self, data: Any) -> None:
        if self._out.is_trial and type(data) is bytes and PICKLED_NAN in data:
            self._context.has_nan = True
        extend(self.runs, *self._out.add(data)[0])

    def take_buffer(self, buffer: pickle.PickleBuffer) -> None:
        raw = buffer.raw()
        self.buffers.append(self._out.add_sparse(raw) if raw.nbytes else [])


class Pickler(CloudPickler):  # type: ignore[misc]
    """One memo serves every value, which is what keeps two names for one object as one."""

    def __init__(self, out: Writer, context: Context) -> None:
        self._sink = _Sink(out, context)
        super().__init__(self._sink, 5, self._sink.take_buffer)
        self.out = out
        self.context = context
        self.losses: list[Loss] = []  # parts of values that were otherwise saved
        self.has_cut_a_graph = False  # of autograd, in the latest record
        self.known: dict[Any, Any] = {}  # for reducers to find what they have met before

    def save_record(self, value: Any) -> tuple[Runs, list[Runs]]:
        self._sink.runs, self._sink.buffers = [], []
        self.has_cut_a_graph = False
        self.dump([])  # a mark in the memo, for the loader to go back to
        self.dump(value)
        return self._sink.runs, self._sink.buffers

    def reduce_as_usual(self, value: Any) -> Any:
        return super().reducer_override(value)

    def reducer_override(self, value: Any) -> Any:
        kind, context = type(value), self.context
        if kind is Call:
            return NotImplemented
        if singleton := context.singletons.get(id(value)):
            return singleton[1]
        if not (reducer := context.reducers.get(kind)):
            reducer = context.reducers[kind] = _find_reducer(kind, context.is_rehearsal)
        return reducer(self, value)


def _find_reducer(kind: type, is_rehearsal: bool) -> Reducer:
    names = (f"{hazards.package_of(base)}.{base.__name__}" for base in kind.__mro__)
    name = next(filter(None, map(REDUCERS.get, names)))
    if is_rehearsal and name.startswith(UNREHEARSED):
        return lambda *_: (tuple, ())
    module, function = name.split(".")
    reducer: Reducer = getattr(import_module(f".{module}", __package__), function)
    return reducer
