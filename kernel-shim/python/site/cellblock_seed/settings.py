"""What preloaded packages settled as they were imported, and a cold kernel would settle later."""

from __future__ import annotations

import ctypes
import os
import re
from types import ModuleType

_OPENBLAS_COUNTS = ("OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OMP_NUM_THREADS")
_OPENBLAS_OWN_POOL = 1
# Wheels rename its functions.
_OPENBLAS_NAMES = [
    f"{prefix}openblas_{{}}{suffix}" for prefix in ("", "scipy_") for suffix in ("", "64_")
]
_COUNTING_PACKAGES = ("numpy", "scipy", "torch")

# What each reads in C as it is loaded, where no one can watch: in its own compiled modules, and in
# the libraries that those are linked to, which cannot be loaded again.
_READ_BY_EXTENSIONS = {"numpy": r"NPY_.*", "matplotlib": r"FONTCONFIG_.*"}
_READ_BY_LIBRARIES = {
    "numpy": r"OPENBLAS_(?!NUM_THREADS).*",
    "pyarrow": r"ARROW_(DEFAULT_MEMORY_POOL|USER_SIMD_LEVEL|IO_THREADS)",
}


def _matching(pattern: str | None, names: set[str]) -> set[str]:
    return {each for each in names if pattern and re.fullmatch(pattern, each)}


def read_by_extensions(package: str, variables: set[str]) -> set[str]:
    return _matching(_READ_BY_EXTENSIONS.get(package), variables)


def read_by_libraries(package: str, variables: set[str]) -> set[str]:
    return _matching(_READ_BY_LIBRARIES.get(package), variables)


def _count(*names: str) -> int:
    """The first that holds a number. OpenMP's may be a list, with one for each level."""
    for name in names:
        first = os.environ.get(name, "").partition(",")[0].strip()
        if first.isdecimal() and int(first) > 0:
            return int(first)
    return len(os.sched_getaffinity(0))


def _loaded(pattern: str) -> list[ctypes.CDLL]:
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = set(re.findall(rf" (/.*/{pattern}[^/\n ]*)$", maps.read(), re.MULTILINE))
    return [ctypes.CDLL(path, os.RTLD_NOLOAD) for path in paths]


def _resize_openblas(library: ctypes.CDLL) -> None:
    count = min(_count(*_OPENBLAS_COUNTS), len(os.sched_getaffinity(0)))
    for name in _OPENBLAS_NAMES:
        threading = getattr(library, name.format("get_parallel"), None)
        if threading and threading() == _OPENBLAS_OWN_POOL:
            getattr(library, name.format("set_num_threads"))(count)


def apply_thread_counts(package: str, modules: dict[str, ModuleType], changed: set[str]) -> None:
    """Gives the package's libraries the counts that they would read now."""
    if package in _COUNTING_PACKAGES:
        if "OMP_NUM_THREADS" in changed:
            for library in _loaded("lib[gi]?omp5?[-.]"):
                library.omp_set_num_threads(_count("OMP_NUM_THREADS"))
        if changed.intersection(_OPENBLAS_COUNTS):
            for library in _loaded("lib(?:scipy_)?openblas"):
                _resize_openblas(library)
    elif package == "pyarrow" and changed & {"OMP_NUM_THREADS", "OMP_THREAD_LIMIT"}:
        count = _count("OMP_NUM_THREADS")
        limit = _count("OMP_THREAD_LIMIT") if "OMP_THREAD_LIMIT" in os.environ else count
        modules["pyarrow.lib"].set_cpu_count(min(count, limit))


def finds_new_files(name: str, package: ModuleType) -> bool:
    """Whether importing it now would read files of the session's."""
    if name != "matplotlib":
        return False
    settings = package.get_configdir()
    os.makedirs(settings, exist_ok=True)
    home = os.path.expanduser("~")
    fonts = getattr(getattr(package, "font_manager", None), "X11FontDirectories", [])
    places = [
        *(each for each in fonts if each.startswith(home)),
        f"{home}/.config/fontconfig",
        f"{home}/.fonts.conf",
        f"{settings}/stylelib",
    ]
    has_own_settings = not package.matplotlib_fname().startswith(package.get_data_path())
    return has_own_settings or any(map(os.path.exists, places))
