"""What libraries keep for themselves, and the user expects to find as it was left."""

from __future__ import annotations

import contextlib
import inspect
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from importlib import import_module
from types import ModuleType
from typing import Any

from .rebuild import Call, Unsaved, make_attribute, make_shell, make_with_options

HOME = "/home/user/"  # as in protocol/ipc/jail_plan.h
SETTING_MAGIC = re.compile(
    r"^%(aimport|alias|alias_magic|autoreload|config|matplotlib|precision|xmode) +(\S.*)$", re.M
)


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


def _describe_handler(logging: Any, handler: Any) -> Any:
    if type(handler) is logging.FileHandler:
        made = Call(logging.FileHandler, handler.baseFilename, "a", handler.encoding)
    elif type(handler) is logging.StreamHandler:
        made = Call(logging.StreamHandler, handler.stream)
    elif type(handler) is logging.NullHandler:
        made = Call(logging.NullHandler)
    else:
        return Unsaved()
    return made, handler.level, handler.formatter


def _logging(logging: Any) -> Call | None:
    """As much as basicConfig sets up."""
    handlers = [_describe_handler(logging, each) for each in logging.root.handlers]
    is_changed = handlers or logging.root.level != logging.WARNING
    return Call(set_logging, logging.root.level, handlers) if is_changed else None


def _loggers(shell: Any) -> Iterator[tuple[str, object]]:
    """Those that a cell names or a variable holds."""
    logging = sys.modules["logging"]
    source = "\n".join(shell.history_manager.input_hist_raw)
    named = {"__main__", *re.findall(r"""getLogger\(\s*['"]([^'"]+)""", source)}
    held = set(map(id, shell.user_ns.values()))
    for name, logger in list(logging.root.manager.loggerDict.items()):
        if type(logger) is logging.Logger and (name in named or id(logger) in held):
            handlers = [_describe_handler(logging, each) for each in logger.handlers]
            flags = {key: getattr(logger, key) for key in ("propagate", "disabled", "filters")}
            yield f"the logger {name}", Call(set_logging, logger.level, handlers, name, flags)


def set_logging(level: int, handlers: list[Any], name: str | None = None, flags: Any = ()) -> None:
    logger = import_module("logging").getLogger(name)
    logger.setLevel(level)
    vars(logger).update(flags)
    logger.handlers[:] = [handler for handler, _, _ in handlers]
    for handler, threshold, formatter in handlers:
        handler.setLevel(threshold)
        handler.setFormatter(formatter)


def _magics(_: Any) -> Call | None:
    source = "\n".join(make_shell().history_manager.input_hist_raw)
    latest_first = dict.fromkeys(reversed(SETTING_MAGIC.findall(source)))
    return Call(set_magics, list(latest_first)[::-1]) if latest_first else None


def set_magics(lines: list[tuple[str, str]]) -> None:
    for name, arguments in lines:
        with contextlib.suppress(Exception):  # it will have failed in its cell too
            make_shell().run_line_magic(name, arguments)


def _umask(_: Any) -> Call:
    os.umask(mask := os.umask(0o022))
    return _call("os", "umask", mask)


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


def _colour_codes(_: Any) -> Call:
    colours = sys.modules["matplotlib.colors"].get_named_colors_mapping()
    return Call(set_colour_codes, {code: colours[code] for code in "bgrmyck"})


def set_colour_codes(codes: dict[str, Any]) -> None:
    for code, colour in codes.items():
        import_module("matplotlib.colors").get_named_colors_mapping()[code] = colour


def _integer_digits(_: Any) -> Call | None:
    read = getattr(sys, "get_int_max_str_digits", None)
    return _call("sys", "set_int_max_str_digits", read()) if read else None


def _polars_options(polars: Any) -> Call | None:
    """Most are in the environment."""
    names = ("fmt_float", "float_precision", "thousands_separator", "decimal_separator")
    state = polars.Config.state()
    return Call(set_polars_options, {name: state[f"set_{name}"] for name in names})


def set_polars_options(options: dict[str, Any]) -> None:
    for name, value in options.items():
        if value not in (None, ""):
            getattr(import_module("polars").Config, f"set_{name}")(value)


# Each applies if its module is imported. Random state is last, since an import may draw on it.
SETTINGS: list[tuple[str, str, Callable[[Any], Call | None]]] = [
    ("duckdb", "DuckDB's default connection", _default_connection),
    ("IPython", "IPython's extensions", _extensions),
    ("IPython", "what magics such as %config set", _magics),
    ("os", "the umask", _umask),
    ("locale", "the locale", lambda m: Call(m.setlocale, m.LC_ALL, m.setlocale(m.LC_ALL))),
    ("pandas", "pandas' options", _pandas_options),
    ("matplotlib", "Matplotlib's rcParams", _matplotlib_options),
    ("seaborn", "seaborn's colour codes", _colour_codes),
    ("polars", "Polars' options", _polars_options),
    ("csv", "csv's field size limit", lambda m: Call(m.field_size_limit, m.field_size_limit())),
    ("sys", "the limit on an integer's digits", _integer_digits),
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
    (
        "torch._tensor_str",
        "PyTorch's print options",
        lambda m: _call("torch", "set_printoptions", **vars(m.PRINT_OPTS)),
    ),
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


def _is_the_users(module: Any) -> bool:
    members = vars(module) if type(module) is ModuleType else {}
    file = members.get("__file__")
    is_at_home = isinstance(file, str) and file.startswith(HOME) and "-packages/" not in file
    return is_at_home and members.get("__spec__") is not None


def _is_definition(value: Any) -> bool:
    """A model can be called too."""
    kind = type(value)
    if issubclass(kind, (ModuleType, type)) or inspect.isroutine(value):
        return True
    is_operator = str(kind.__module__).partition(".")[0] in ("typing", "numpy", "functools")
    return callable(value) and (is_operator or hasattr(value, "__wrapped__"))


def _module_variables() -> Iterator[tuple[str, object]]:
    """Those of the workspace's modules, which importing them again would reset."""
    for name, module in list(sys.modules.items()):
        for key, value in list(vars(module).items()) if _is_the_users(module) else []:
            if not key.startswith("__") and not _is_definition(value) and key != "annotations":
                yield f"{name}.{key}", Call(set_module_variable, name, key, value)


def set_module_variable(module: str, name: str, value: object) -> None:
    if module in sys.modules:  # one that nothing refers to is not run again
        setattr(sys.modules[module], name, value)


def collect() -> Iterator[tuple[str, object]]:
    """Each setting's name, and a value that restores it as it is unpickled."""
    yield from _module_variables()
    yield from _loggers(make_shell())
    for module, name, read in SETTINGS:
        if module in sys.modules:
            try:
                value: object = read(sys.modules[module])
            except Exception:
                value = Unsaved()
            if value is not None:
                yield name, value
