"""What cells changed inside libraries: attributes that they assigned to, and their own functions
and classes wherever a library has put them. Each patch is a function and its arguments. They are
applied once all else is loaded, so that a value which names a library's function gets the original.
"""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

from .rebuild import Unsaved, make_shell

ASSIGNMENT = re.compile(r"(?<![\w.])([^\W\d]\w*(?:\.\w+)+)[ \t]*[-+*/|&]?=(?!=)")
DEFINITION = re.compile(r"\b(def|class|lambda|pandas *\()")
CARRIED_OTHERWISE = {"sys.path", "sys.modules", "builtins._"}
MAX_REGISTRY_ITEMS = 1000
WRAPPERS = {
    **dict.fromkeys((staticmethod, classmethod, MethodType), "__func__"),
    **dict.fromkeys(
        (functools.partial, functools.partialmethod, functools.cached_property), "func"
    ),
    property: "fget",
    type(functools.cache(len)): "__wrapped__",
}

Patch = tuple[Any, ...]
Found = Iterator[tuple[str, Patch]]


def is_from_a_cell(value: Any, scope: dict[str, Any]) -> bool:
    """It runs none of the value's own code."""
    kind = type(value)
    if kind is FunctionType:
        return value.__globals__ is scope or value.__qualname__.startswith("tqdm.pandas.<")
    if issubclass(kind, type):
        return bool(_members(value).get("__module__") == "__main__")
    if issubclass(kind, tuple(WRAPPERS)):
        return any(
            is_from_a_cell(getattr(value, name), scope)
            for each, name in WRAPPERS.items()
            if kind is each
        )
    is_accessor = kind.__name__ in ("Accessor", "CachedAccessor")  # of pandas or xarray
    return is_accessor and is_from_a_cell(getattr(value, "_accessor", None), scope)


def _members(owner: Any) -> Any:
    """A lazy module would load if it were asked."""
    reader = type if issubclass(type(owner), type) else object
    return reader.__getattribute__(owner, "__dict__")


def _is_library(value: Any) -> bool:
    if issubclass(type(value), type):
        value = sys.modules.get(_members(value).get("__module__"))
    if not issubclass(type(value), ModuleType):
        return False
    members = _members(value)
    name = str(members.get("__name__"))
    return bool(members.get("__spec__")) and name != "__main__" and "cellblock" not in name


def set_attribute(root: Any, path: list[str], value: object) -> None:
    setattr(functools.reduce(getattr, path[:-1], root), path[-1], value)


def set_item(root: Any, path: list[str], key: object, value: object) -> None:
    functools.reduce(getattr, path, root)[key] = value


def set_magic(kind: str, name: str, function: object) -> None:
    make_shell().magics_manager.magics[kind][name] = function


def set_formatter(media_type: str, kind: type, function: object) -> None:
    make_shell().display_formatter.formatters[media_type].for_type(kind, function)


def set_callback(event: str, function: object) -> None:
    make_shell().events.register(event, function)


def _name(root: Any, path: list[str]) -> str:
    return ".".join([root.__name__, *path])


def _assigned(shell: Any, source: str) -> Found:
    for target in dict.fromkeys(ASSIGNMENT.findall(source)):
        first, *path = target.split(".")
        root = shell.user_ns.get(first, sys.modules.get(first))
        if not _is_library(root):
            continue
        try:
            owner = functools.reduce(getattr, path[:-1], root)
            value = vars(owner)[path[-1]] if isinstance(owner, type) else getattr(owner, path[-1])
        except Exception:  # that line never ran
            continue
        is_in_disguise = hasattr(value, "__wrapped__") and not is_from_a_cell(value, shell.user_ns)
        if is_in_disguise and getattr(value, "__module__", None) == getattr(owner, "__name__", ""):
            value = Unsaved()  # it would be pickled as the function that it wraps
        yield _name(root, path), (set_attribute, root, path, value)


def _within(module: Any, path: list[str], owner: Any, scope: Any, seen: set[int]) -> Found:
    for key, value in list(_members(owner).items()):
        kind = type(value)
        if kind is str or type(key) is not str:
            continue
        if kind is not dict and is_from_a_cell(value, scope):
            yield _name(module, [*path, key]), (set_attribute, module, [*path, key], value)
        elif id(value) in seen:
            continue
        elif issubclass(kind, type) and not path:
            seen.add(id(value))
            yield from _within(module, [key], value, scope, seen)
        elif kind is dict and len(value) <= MAX_REGISTRY_ITEMS and not re.search("^__|cache", key):
            seen.add(id(value))
            for each, item in list(value.items()):
                if type(item) is not str and is_from_a_cell(item, scope):
                    name = f"{_name(module, [*path, key])}[{getattr(each, '__name__', each)}]"
                    yield name, (set_item, module, [*path, key], each, item)


def _in_the_shell(shell: Any) -> Found:
    for kind, magics in shell.magics_manager.magics.items():
        for name, function in magics.items():
            if is_from_a_cell(function, shell.user_ns):
                yield f"the {kind} magic {name}", (set_magic, kind, name, function)
    for media_type, formatter in shell.display_formatter.formatters.items():
        for kind, function in formatter.type_printers.items():
            if is_from_a_cell(function, shell.user_ns):
                name = f"the formatter of {getattr(kind, '__name__', kind)} as {media_type}"
                yield name, (set_formatter, media_type, kind, function)
    for event, callbacks in shell.events.callbacks.items():
        for number, function in enumerate(callbacks):
            if is_from_a_cell(function, shell.user_ns):
                yield f"callback {number} of {event}", (set_callback, event, function)


def _sqlite_conversions() -> Found:
    """Whoever wrote them, rows would be read differently without them."""
    sqlite = sys.modules.get("sqlite3")
    for table in ("converters", "adapters"):
        for key, function in getattr(sqlite, table, {}).items():
            if not str(getattr(function, "__module__", "")).startswith("sqlite3"):
                name = f"sqlite3.{table}[{getattr(key, '__name__', key)}]"
                yield name, (set_item, sqlite, [table], key, function)


def collect(shell: Any) -> dict[str, Patch]:
    source = "\n".join(shell.history_manager.input_hist_raw)
    found = dict(_sqlite_conversions())
    if DEFINITION.search(source):
        seen = {id(shell.user_ns), id(getattr(sys.modules.get("sqlite3"), "converters", None))}
        for module in filter(_is_library, list(sys.modules.values())):
            if issubclass(type(module), ModuleType):
                found.update(_within(module, [], module, shell.user_ns, seen))
        found.update(_in_the_shell(shell))
    found.update(_assigned(shell, source))
    return {name: patch for name, patch in found.items() if name not in CARRIED_OTHERWISE}
