"""Modules, functions and classes. A cell's function goes on seeing the live variables, where
cloudpickle would give it copies, and functions that share a closure go on sharing it."""

from __future__ import annotations

import enum
import marshal
import sys
import typing
from importlib.util import MAGIC_NUMBER
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from . import patches, rebuild

if TYPE_CHECKING:
    from .pickler import Pickler

KINDS = (
    "builtins.builtin_function_or_method",
    "builtins.cell",
    "builtins.code",
    "builtins.function",
    "builtins.module",
    "builtins.type",
    "functools._lru_cache_wrapper",
    "typing.NewType",
    "typing.TypeVar",
    "typing.ParamSpec",
)
FUNCTION_ATTRIBUTES = (
    *("__name__", "__qualname__", "__module__", "__doc__", "__dict__"),
    *("__defaults__", "__kwdefaults__", "__annotations__", "__type_params__"),
)


def _look_up(value: Any) -> Any:
    module = getattr(value, "__module__", None)
    found = sys.modules.get(module) if module and module != "__main__" else None
    for name in getattr(value, "__qualname__", value.__name__).split("."):
        found = getattr(found, name, None)
    return found


def _is_importable(pickler: Pickler, value: Any) -> bool:
    """With functools.wraps, a cell's function takes the name of the one that it replaces."""
    scope = pickler.context.shell.user_ns
    return _look_up(value) is value and not patches.is_from_a_cell(value, scope)


def _reduce_replaced(pickler: Pickler, value: Any) -> Any:
    """For a library's own, whose name a cell has taken. It has it back while values are loaded."""
    found = _look_up(value)
    if found is value or not patches.is_from_a_cell(found, pickler.context.shell.user_ns):
        return None
    return rebuild.make_attribute, (value.__module__, value.__qualname__)


def _can_import(name: Any) -> bool:
    return getattr(sys.modules.get(name), "__spec__", None) is not None and name != "__main__"


def _reduce_module(pickler: Pickler, module: ModuleType) -> Any:
    name = module.__name__
    if module is pickler.context.shell.user_module:
        return rebuild.make_module, ("__main__", [])
    if sys.modules.get(name) is not module or not _can_import(name):
        members = {key: each for key, each in vars(module).items() if key != "__builtins__"}
        pickler.known["scope", id(vars(module))] = module
        return ModuleType, (name,), members, None, None, rebuild.set_dict
    # After `import a.b`, there is only the name `a`.
    loaded = [each for each in list(sys.modules) if each.startswith(name + ".")]
    return rebuild.make_module, (name, [each for each in loaded if "._" not in each])


def _reduce_function(pickler: Pickler, function: FunctionType) -> Any:
    if _is_importable(pickler, function):
        return NotImplemented
    scope = function.__globals__
    module = scope.get("__name__")
    if module == "functools" and hasattr(function, "registry"):  # singledispatch
        general, registry = function.registry[object], dict(function.registry)
        return rebuild.make_dispatcher, (general,), registry, None, None, rebuild.set_dispatcher
    if scope is pickler.context.shell.user_global_ns:
        home = None
    elif _can_import(module) and vars(sys.modules[module or ""]) is scope:
        home = module
    elif not (home := pickler.known.get(("scope", id(scope)))):
        return pickler.reduce_as_usual(function)
    state = {key: getattr(function, key) for key in FUNCTION_ATTRIBUTES if hasattr(function, key)}
    arguments = function.__code__, home, function.__closure__
    return rebuild.make_function, arguments, state, None, None, rebuild.set_attributes


def _reduce_cell(cell: CellType) -> Any:
    try:
        return rebuild.make_cell, (), (cell.cell_contents,), None, None, rebuild.set_cell
    except ValueError:
        return rebuild.make_cell, ()


def _reduce_class(pickler: Pickler, kind: Any) -> Any:
    reduced = pickler.reduce_as_usual(kind)
    if reduced is NotImplemented or len(reduced) < 6:
        return reduced
    make, arguments, state, _, _, set_state = reduced
    members = {}
    if issubclass(kind, enum.Enum):
        # What their __init__ gave the members, and the aliases.
        members = {name: (each, dict(vars(each))) for name, each in kind.__members__.items()}
        for name in members:
            state[0].pop(name, None)
    else:
        # These count only as the class is made.
        early = {"__module__", "__slots__", "__orig_bases__"} & vars(kind).keys()
        body = {**arguments[3], **{name: vars(kind)[name] for name in early}}
        body["__qualname__"] = kind.__qualname__
        bases = () if type(kind).__name__ == "_TypedDictMeta" else kind.__bases__
        arguments = (*arguments[:2], bases, body, *arguments[4:])
        make, arguments = rebuild.make_class, (make, arguments)
    return make, arguments, (set_state, state, members), None, None, rebuild.set_class


def _reduce_type_variable(variable: Any) -> Any:
    names = {"bound", "covariant", "contravariant"}
    options = {name: getattr(variable, f"__{name}__") for name in names}
    arguments = variable.__name__, *getattr(variable, "__constraints__", ())
    return rebuild.make_with_options, (type(variable), arguments, options)


def reduce(pickler: Pickler, value: Any) -> Any:
    if isinstance(value, type):
        return _reduce_replaced(pickler, value) or _reduce_class(pickler, value)
    if isinstance(value, BuiltinFunctionType):
        return _reduce_replaced(pickler, value) or NotImplemented
    if isinstance(value, FunctionType):
        return _reduce_function(pickler, value)
    if isinstance(value, ModuleType):
        return _reduce_module(pickler, value)
    if isinstance(value, CellType):
        return _reduce_cell(value)
    if isinstance(value, CodeType):
        identity = rebuild.identify_code(value)
        return rebuild.make_code, (MAGIC_NUMBER, marshal.dumps(value), value.co_filename, identity)
    if _is_importable(pickler, value):
        return NotImplemented
    if hasattr(value, "cache_parameters"):
        return rebuild.make_cached, (value.__wrapped__, value.cache_parameters())
    if hasattr(value, "__supertype__"):
        return typing.NewType, (value.__name__, value.__supertype__)
    return _reduce_type_variable(value)
