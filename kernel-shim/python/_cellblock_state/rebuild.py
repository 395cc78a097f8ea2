"""What pickles call to make Python's own objects again."""

from __future__ import annotations

import contextlib
import linecache
import marshal
import sys
from importlib import import_module
from importlib.util import MAGIC_NUMBER
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

ALLOW_TOP_LEVEL_AWAIT = 0x2000


class Call:
    """Is pickled as the result of the call."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self._reduced = function, arguments

    def __reduce__(self) -> Any:
        return self._reduced


class Unsaved:
    """Stands for something that is to be named as lost."""

    def __reduce__(self) -> Any:
        raise TypeError("it could not be read")


def make_same(value: Any) -> Any:
    return value


def make_shell() -> Any:
    return sys.modules["IPython"].get_ipython()


def make_attribute(module: str, path: str) -> Any:
    found: Any = import_module(module)
    for name in path.split("."):
        found = getattr(found, name)
    return found


def make_module(name: str, submodules: list[str]) -> ModuleType:
    module = import_module(name)
    for each in submodules:
        if each not in sys.modules:
            with contextlib.suppress(Exception):  # using it will say that it is missing
                import_module(each)
    return module


def make_code(magic: bytes, data: bytes, file: str, identity: tuple[Any, ...]) -> Any:
    """Another version of Python compiles the cell again."""
    if magic == MAGIC_NUMBER:
        return marshal.loads(data)
    source = "".join(linecache.getlines(file))
    found = [compile(source, file, "exec", ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)]
    for code in found:
        found += [each for each in code.co_consts if isinstance(each, CodeType)]
    (code,) = [each for each in found if identify_code(each) == identity]
    return code


def identify_code(code: CodeType) -> tuple[Any, ...]:
    return code.co_name, code.co_firstlineno, code.co_freevars


def make_cell() -> CellType:
    return CellType()


def set_cell(cell: CellType, contents: tuple[Any]) -> None:
    cell.cell_contents = contents[0]


def make_function(code: CodeType, home: ModuleType | str | None, closure: Any) -> FunctionType:
    module = import_module(home) if isinstance(home, str) else home
    scope = make_shell().user_global_ns if module is None else vars(module)
    return FunctionType(code, scope, None, None, closure)


def set_attributes(target: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


def set_dict(target: Any, members: dict[str, Any]) -> None:
    vars(target).update(members)


def make_class(make: Any, arguments: tuple[Any, ...]) -> Any:
    """The hooks that cells wrote ran when it was defined, and what they did was saved."""
    meta, _, bases = arguments[:3]
    places = [(each, "__init_subclass__") for base in bases for each in base.__mro__]
    places += [(each, name) for each in meta.__mro__ for name in ("__new__", "__init__")]
    hooks = {
        (kind, name): vars(kind)[name]
        for kind, name in places
        if kind.__module__ == "__main__" and name in vars(kind)
    }
    try:
        for kind, name in hooks:
            type.__delattr__(kind, name)
        return make(*arguments)
    finally:
        for (kind, name), hook in hooks.items():
            type.__setattr__(kind, name, hook)


def set_class(kind: Any, state: tuple[Any, Any, dict[str, Any]]) -> None:
    set_state, attributes, members = state
    set_state(kind, attributes)
    for name, (member, values) in members.items():
        vars(member).update(values)
        if name not in kind._member_map_:
            type.__setattr__(kind, name, member)
            kind._member_map_[name] = member


def make_with_options(function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return function(*arguments, **options)


def make_cached(function: Any, options: dict[str, Any]) -> Any:
    return import_module("functools").lru_cache(**options)(function)


def make_dispatcher(general: Any) -> Any:
    return import_module("functools").singledispatch(general)


def set_dispatcher(dispatcher: Any, registry: dict[Any, Any]) -> None:
    for kind, function in registry.items():
        dispatcher.register(kind, function)


def make_exception(kind: Any, arguments: tuple[Any, ...]) -> Any:
    native = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    error = native.__new__(kind, *arguments)
    native.__init__(error, *arguments)
    return error


def make_closed_file(name: Any, mode: str) -> Any:
    with open("/dev/null", mode.replace("x", "w")) as file:
        binary: Any = getattr(file, "buffer", file)
        getattr(binary, "raw", binary).name = name
    return file
