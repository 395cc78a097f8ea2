"""What a template took for granted, and whether it still holds for a kernel."""

from __future__ import annotations

import gc
import os
import re
import sys
import time
from types import FrameType, ModuleType
from typing import Any

from cellblock_seed import packages, preloads

# Read by the loader, the interpreter or C libraries, where no one can watch.
_READ_IN_C = re.compile(
    r"(LD|LC|MALLOC|GLIBC|OMP|GOMP|KMP|MKL|OPENBLAS|BLIS|NPY|ARROW|MIMALLOC|OPENSSL)_.*"
    r"|PYTHON.*|.*_THREADS|LANG|TZ|HOME"
)


def _changed_at(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0


def _stamp(paths: list[str]) -> list[int]:
    return list(map(_changed_at, paths))


def _has_tls_context() -> bool:
    """Such as aiohttp makes as it is imported. It has read its roots, in C."""
    kind = getattr(sys.modules.get("ssl"), "SSLContext", None)
    return kind is not None and any(type(each) is kind for each in gc.get_referrers(kind))


def parse(variables: list[str]) -> dict[str, str]:
    return {name: value for name, _, value in (each.partition("=") for each in variables)}


class Assumptions:
    """Notes each variable that Python code reads, from its creation until `settle`."""

    def __init__(self) -> None:
        self._variables = dict(os.environ)
        self._installed = [path for path in sys.path if os.path.exists(path)]
        self._stamp = _stamp(self._installed)
        self._sources: list[str] = []
        self._sources_stamp: list[int] = []
        self._sources_seen_at = 0.0
        self._plain_environ = type(os.environ)
        self._read: set[str] = set()
        self.readers: dict[str, set[str]] = {}  # the variables that each installed package read
        note = self._note

        class Watched(self._plain_environ):  # type: ignore[misc,name-defined]
            def __getitem__(self, name: str) -> Any:
                note(name)
                return super().__getitem__(name)

        os.environ.__class__ = Watched

    def _note(self, name: str) -> None:
        self._read.add(name)
        frame: FrameType | None = sys._getframe()
        while frame and "-packages" not in frame.f_code.co_filename:
            frame = frame.f_back
        if frame:
            package = preloads.package_of(frame.f_globals.get("__name__", ""))
            self.readers.setdefault(package, set()).add(name)

    def settle(self) -> None:
        os.environ.__class__ = self._plain_environ
        if _has_tls_context():
            self._read.add("SSL_CERT_FILE")
        modules = [each for each in sys.modules.values() if type(each) is ModuleType]
        found = [vars(each).get("__file__") for each in modules]
        self._sources = [each for each in found if isinstance(each, str)]
        self._sources_stamp = _stamp(self._sources)

    def are_stale(self) -> bool:
        """Whether a package has been installed, upgraded or removed."""
        return _stamp(self._installed) != self._stamp

    def are_edited(self, every_s: float) -> bool:
        """Whether a module's file has changed. There are thousands, so it looks only so often."""
        if time.monotonic() - self._sources_seen_at < every_s:
            return False
        self._sources_seen_at = time.monotonic()
        return _stamp(self._sources) != self._sources_stamp

    def adopt_variables(self, wanted: dict[str, str]) -> None:
        """Fails, changing nothing, if the template has acted on one that differs."""
        changed = sorted({name for name, _ in wanted.items() ^ self._variables.items()})
        for name in changed:
            if name in self._read or _READ_IN_C.fullmatch(name):
                raise LookupError(f"the request changes {name}, which the template has read")
        for name in changed:
            if name in wanted:
                os.environ[name] = wanted[name]
            else:
                del os.environ[name]

    def check_files(self, preloaded: set[str]) -> None:
        """Fails if a cold kernel would have found something in the session's own directories.
        Then takes up the packages that the session asked for."""
        own = [path for path in sys.path if path and path not in self._installed]
        loaded = {*map(preloads.package_of, sys.modules), *preloaded, "usercustomize"}
        shadow = preloads.find_shadow(loaded, own) or preloads.find_shadow(preloaded, [""])
        if shadow:
            raise LookupError(f"{shadow} shadows a preloaded module")
        for directory in filter(os.path.isdir, own):
            for name in os.listdir(directory):
                if name.endswith(".pth"):
                    raise LookupError(f"{directory}/{name} must be read as Python starts")
        packages.take_up_warm(preloaded)
