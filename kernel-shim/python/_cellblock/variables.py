"""Lists the user's variables. Nothing here calls a method that the user could have written."""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Iterable
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any

from . import InstalledFirst
from .frames import data_columns, index_columns, is_frame, is_series
from .values import (
    Answer,
    Items,
    Pairs,
    Written,
    cut,
    is_a,
    is_exactly,
    loaded,
    to_json,
    type_name,
)

MAX_CHARACTERS = 200
MAX_ITEMS = 10
MAX_DEPTH = 3

BRACKETS: dict[Any, str] = {list: "[]", tuple: "()", set: "{}", frozenset: "{}", deque: "[]"}

# Types whose text is short and safe to ask for. Their subclasses are not trusted.
SCALARS = {
    "builtins": "complex range",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "ipaddress": "IPv4Address IPv4Interface IPv4Network IPv6Address IPv6Interface IPv6Network",
    "pathlib": "PosixPath PurePosixPath PureWindowsPath",
    "re": "Pattern",
    "uuid": "UUID",
    "zoneinfo": "ZoneInfo",
}
# The same for each library's own subclasses of these.
LIBRARY_SCALARS = {
    "duckdb.sqltypes": "DuckDBPyType",
    "numpy": "bool_ datetime64 dtype number",
    "pandas": "Interval Period Timedelta Timestamp",
    "pandas.api.extensions": "ExtensionDtype",
    "pandas.tseries.offsets": "BaseOffset",
    "polars": "DataType",
    "pyarrow": "DataType",
}
LIBRARIES = ("_duckdb", "duckdb", "numpy", "pandas", "polars", "pyarrow")


def describe(max_variables: int) -> Answer:
    shell = loaded("IPython", "get_ipython")()
    absent = object()
    names = sorted(
        (
            (name, value)
            for name, value in shell.user_ns.copy().items()
            if type(name) is str
            and not name.startswith("_")
            and shell.user_ns_hidden.get(name, absent) is not value
            and not issubclass(type(value), ModuleType)
        ),
        key=lambda pair: pair[0],
    )
    with InstalledFirst():
        variables = [_variable(name, value) for name, value in names[:max_variables]]
    return Answer({"variables": variables, "truncated": len(names) > max_variables})


def _variable(name: str, value: object) -> dict[str, Any]:
    try:
        shape, preview = _shape(value), _preview(value, MAX_DEPTH)
    except Exception:  # as when another thread changes it meanwhile
        shape, preview = None, f"<{type_name(value)}>"
    return {
        "name": cut(name, MAX_CHARACTERS),
        "type": type_name(value),
        "shape": shape,
        "preview": cut(preview, MAX_CHARACTERS),
    }


def _of_class(kind: type, attribute: str) -> Any:
    """Straight from `type`, because a metaclass can redefine the attribute."""
    return vars(type)[attribute].__get__(kind)


def _is_a_librarys(value: object) -> bool:
    return str.partition(_of_class(type(value), "__module__"), ".")[0] in LIBRARIES


def _shape(value: Any) -> list[int] | None:
    if _is_a_librarys(value):
        if is_frame(value) or is_a(value, "numpy", "ndarray"):
            return list(value.shape)
        if is_series(value) or is_a(value, "pandas", "Index"):
            return [len(value)]
    sized: Any
    for sized in (str, bytes, bytearray, dict, *BRACKETS):
        if issubclass(type(value), sized):
            return [sized.__len__(value)]
    return None


def _preview(value: Any, depth: int) -> str:
    kind = type(value)
    if value is None or kind is bool:
        return repr(value)
    if kind is Written:
        return str(value)
    if is_a(value, "enum", "Enum"):
        member = object.__getattribute__(value, "__dict__")
        if type(member["_name_"]) is str:
            return f"{type_name(value)}.{member['_name_']}"
        return f"{type_name(value)}({_preview(member['_value_'], 0)})"
    if issubclass(kind, int):
        return str(to_json(int.__index__(value)))
    if issubclass(kind, float):
        return float.__repr__(value)
    text: Any
    for text in (str, bytes, bytearray):
        if issubclass(kind, text):
            return repr(text.__getitem__(value, slice(MAX_CHARACTERS)))
    if kind is FunctionType:
        return f"<function {cut(value.__qualname__, MAX_CHARACTERS)}>"
    if issubclass(kind, type):
        return f"<class {cut(_of_class(value, '__qualname__'), MAX_CHARACTERS)}>"
    if is_exactly(value, SCALARS):
        return str(value)
    if _is_a_librarys(value):
        return _library_preview(value, depth)
    return _container_preview(value, depth)


def _container_preview(value: Any, depth: int) -> str:
    kind = type(value)
    if kind is Items:
        return f"[{_items(value.items, depth)}]"
    if kind is Pairs:
        return "{" + _pairs(value.pairs, depth) + "}"
    if issubclass(kind, dict):
        # `move_to_end` does not reorder the dict beneath.
        items = OrderedDict.items(value) if kind is OrderedDict else dict.items(value)
        return "{" + _pairs(items, depth) + "}"
    for container, ends in BRACKETS.items():
        if issubclass(kind, container):
            size = container.__len__(value)
            if size == 0 and ends == "{}":
                return f"{container.__name__}()"
            comma = "," if size == 1 and container is tuple and depth > 0 else ""
            return ends[0] + _items(container.__iter__(value), depth) + comma + ends[1]
    return f"<{type_name(value)}>"


def _library_preview(value: Any, depth: int) -> str:
    if is_frame(value) or is_a(value, "duckdb", "DuckDBPyRelation"):
        is_arrow = is_a(value, "pyarrow", "Table") or is_a(value, "pyarrow", "RecordBatch")
        names = value.column_names if is_arrow else value.columns
        return "columns: " + _items(names[: MAX_ITEMS + 1], depth)
    if is_series(value):
        ((_, kind, values),) = data_columns(value, MAX_ITEMS + 1)
        levels = [labels for _, _, labels in index_columns(value, MAX_ITEMS + 1)]
        if not levels:
            return f"{kind}: {_items(values, depth)}"
        labels = levels[0] if len(levels) == 1 else zip(*levels)
        return f"{kind}: {{{_pairs(zip(labels, values), depth)}}}"
    if is_a(value, "pandas", "Index"):
        head = value[: MAX_ITEMS + 1].to_flat_index()
        return f"{value.dtype}: {_items(head.array, depth)}"
    if is_a(value, "numpy", "void") and value.dtype.names:
        return "{" + _pairs(zip(value.dtype.names, value), depth) + "}"
    if value is loaded("numpy.ma", "masked"):
        return "--"
    if is_a(value, "numpy", "ndarray"):
        return f"{value.dtype}: {_items(value.flat, depth)}"
    is_scalar = any(
        is_a(value, module, name)
        for module, names in LIBRARY_SCALARS.items()
        for name in names.split()
    )
    if is_scalar or value is loaded("pandas", "NA") or value is loaded("pandas", "NaT"):
        return str(value)
    return _container_preview(value, depth)


def _items(items: Iterable[object], depth: int) -> str:
    return _pairs(((item,) for item in items), depth)


def _pairs(pairs: Iterable[tuple[object, ...]], depth: int) -> str:
    texts: list[str] = []
    for pair in islice(pairs, MAX_ITEMS + 1):
        if depth == 0 or len(texts) == MAX_ITEMS or sum(map(len, texts)) > MAX_CHARACTERS:
            texts.append("…")
            break
        texts.append(": ".join(_preview(part, depth - 1) for part in pair))
    return ", ".join(texts)
