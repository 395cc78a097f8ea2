"""What libraries keep for themselves, and the user expects to find as it was left."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator
from importlib import import_module
from types import ModuleType
from typing import Any

from .rebuild import Call, make_attribute, make_shell, make_with_options

HOME = "/home/user/"  # as in protocol/ipc/jail_plan.h


def _call(module: str, function: str, *arguments: Any, **options: Any) -> Call:
    return Call(make_with_options, Call(make_attribute, module, function), arguments, options)


def _pandas_options(pandas: Any) -> Call | None:
    config = sys.modules["pandas._config.config"]
    changed = {
        name: value
        for name, option in config._registered_options.items()
        if name not in config._deprecated_options
        and (value := pandas.get_option(name)) != option.defval
    }
    return Call(set_pandas_options, changed) if changed else None


def set_pandas_options(options: dict[str, Any]) -> None:
    for name, value in options.items():
        import_module("pandas").set_option(name, value)


def _matplotlib_options(matplotlib: Any) -> Call:
    changed = {
        name: value
        for name, value in dict.items(matplotlib.rcParams)
        if name != "backend" and value != dict.get(matplotlib.rcParamsOrig, name)
    }
    is_active = isinstance(dict.get(matplotlib.rcParams, "backend"), str) and changed.get(
        "interactive"
    )
    return Call(set_matplotlib_options, changed, bool(is_active))


def set_matplotlib_options(options: dict[str, Any], is_active: bool) -> None:
    if is_active:  # the backend sets options of its own as it starts
        import_module("matplotlib.pyplot")._get_backend_mod()
    import_module("matplotlib").rcParams.update(options)


def set_warning_filters(filters: list[Any]) -> None:
    others = [each for each in warnings.filters if each not in filters]
    warnings.resetwarnings()
    warnings.filters.extend(filters + others)  # type: ignore[attr-defined]


def _warning_filters(_: Any) -> Call:
    """Without those of a template's preloads that the user never imported."""
    filters = [each for each in warnings.filters if each[2].__module__ in sys.modules]
    return Call(set_warning_filters, filters)


def _logging(logging: Any) -> Call | None:
    """As much as basicConfig sets up."""
    handlers = []
    for handler in logging.root.handlers:
        if type(handler) is logging.FileHandler:
            made = Call(logging.FileHandler, handler.baseFilename, "a", handler.encoding)
        elif type(handler) is logging.StreamHandler:
            made = Call(logging.StreamHandler, handler.stream)
        else:
            raise TypeError("a handler of another kind")
        handlers.append((made, handler.level, handler.formatter))
    is_changed = handlers or logging.root.level != logging.WARNING
    return Call(set_logging, logging.root.level, handlers) if is_changed else None


def set_logging(level: int, handlers: list[Any]) -> None:
    root = import_module("logging").root
    root.setLevel(level)
    root.handlers[:] = [handler for handler, _, _ in handlers]
    for handler, threshold, formatter in handlers:
        handler.setLevel(threshold)
        handler.setFormatter(formatter)


def _extensions(_: Any) -> Call | None:
    loaded = sorted(make_shell().extension_manager.loaded - {"storemagic"})
    return Call(set_extensions, loaded) if loaded else None


def set_extensions(names: list[str]) -> None:
    for name in names:
        make_shell().extension_manager.load_extension(name)


def _default_connection(_: Any) -> Call:
    from . import duckdb_state

    return Call(duckdb_state.set_default, duckdb_state.find_default())


def _print_options(numpy: Any) -> Call:
    options = {name: each for name, each in numpy.get_printoptions().items() if each is not None}
    return _call("numpy", "set_printoptions", **options)


# Each applies if its module is imported. Random state is last, since an import may draw on it.
SETTINGS: list[tuple[str, str, Callable[[Any], Call | None]]] = [
    ("duckdb", "DuckDB's default connection", _default_connection),
    ("IPython", "IPython's extensions", _extensions),
    ("pandas", "pandas' options", _pandas_options),
    ("matplotlib", "Matplotlib's rcParams", _matplotlib_options),
    ("numpy", "NumPy's print options", _print_options),
    ("numpy", "NumPy's error handling", lambda m: _call("numpy", "seterr", **m.geterr())),
    ("decimal", "decimal's context", lambda m: _call("decimal", "setcontext", m.getcontext())),
    (
        "sklearn",
        "scikit-learn's config",
        lambda m: _call("sklearn", "set_config", **m.get_config()),
    ),
    ("torch", "PyTorch's default type", lambda m: Call(m.set_default_dtype, m.get_default_dtype())),
    ("torch", "PyTorch's grad mode", lambda m: Call(m.set_grad_enabled, m.is_grad_enabled())),
    ("logging", "logging's set-up", _logging),
    ("warnings", "the filters of warnings", _warning_filters),
    ("torch", "PyTorch's random state", lambda m: Call(m.set_rng_state, m.get_rng_state())),
    (
        "numpy.random",
        "NumPy's random state",
        lambda m: _call("numpy.random", "set_state", m.get_state(legacy=False)),
    ),
    ("random", "random's state", lambda m: _call("random", "setstate", m.getstate())),
]


class _Failed:
    def __reduce__(self) -> Any:
        raise TypeError("the setting could not be read")


def _is_the_users(module: Any) -> bool:
    members = vars(module) if type(module) is ModuleType else {}
    file = members.get("__file__")
    is_at_home = isinstance(file, str) and file.startswith(HOME) and "-packages/" not in file
    return is_at_home and members.get("__spec__") is not None


def _module_variables() -> Iterator[tuple[str, object]]:
    """Those of the workspace's modules, which importing them again would reset."""
    for name, module in list(sys.modules.items()):
        for key, value in list(vars(module).items()) if _is_the_users(module) else []:
            is_definition = issubclass(type(value), ModuleType) or callable(value)
            if not key.startswith("__") and not is_definition and key != "annotations":
                yield f"{name}.{key}", Call(set_module_variable, name, key, value)


def set_module_variable(module: str, name: str, value: object) -> None:
    if module in sys.modules:  # one that nothing refers to is not run again
        setattr(sys.modules[module], name, value)


def collect() -> Iterator[tuple[str, object]]:
    """Each setting's name, and a value that restores it as it is unpickled."""
    yield from _module_variables()
    for module, name, read in SETTINGS:
        if module in sys.modules:
            try:
                value: object = read(sys.modules[module])
            except Exception:
                value = _Failed()
            if value is not None:
                yield name, value
