"""Modules that a template imported ahead of time.

They stay out of sys.modules until code asks for them. So a package that is installed after the
kernel has started, or a module that is written to the workspace, wins as it would in a cold kernel.
"""

from __future__ import annotations

import copy
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterable, Sequence
from importlib import machinery
from types import ModuleType


def package_of(name: str) -> str:
    return name.partition(".")[0]


def find_shadow(names: Iterable[str], directories: Iterable[str]) -> str | None:
    """A file in one of the directories that Python would import under one of the names."""
    wanted = set(names)
    for directory in directories:
        try:
            present = wanted.intersection(map(package_of, os.listdir(directory or ".")))
        except OSError:
            continue
        for name in sorted(present):
            sys.path_importer_cache.pop(os.path.abspath(directory), None)
            spec = machinery.PathFinder.find_spec(name, [directory])
            if spec and spec.origin:
                return spec.origin
    return None


def _is_installed(module: ModuleType | None) -> bool:
    """Nothing shadows the standard library from the workspace, so it need not be held back."""
    return "-packages" in (getattr(module, "__file__", None) or "")


def _refresh_matplotlib() -> None:
    """It read its settings before the workspace was there."""
    matplotlib = sys.modules["matplotlib"]
    os.makedirs(matplotlib.get_configdir(), exist_ok=True)
    settings = matplotlib.matplotlib_fname()
    if not settings.startswith(matplotlib.get_data_path()):
        backend = dict.__getitem__(matplotlib.rcParams, "backend")
        matplotlib.rc_file(settings)
        dict.__setitem__(matplotlib.rcParams, "backend", backend)


class _Loader(machinery.SourceFileLoader):
    """Gives the held module itself, since a lazy import keeps the one that it was first given."""

    def __init__(
        self, stash: Stash, name: str, held: ModuleType, spec: machinery.ModuleSpec
    ) -> None:
        super().__init__(name, spec.origin or "")
        self._stash, self._held, self._spec = stash, held, spec

    def create_module(self, spec: machinery.ModuleSpec) -> ModuleType:
        return self._held

    def exec_module(self, module: ModuleType) -> None:
        module.__spec__, module.__loader__ = self._spec, self._spec.loader
        self._stash.release(self.name)


class Stash:
    """A finder for sys.meta_path."""

    def __init__(self) -> None:
        self._groups: list[dict[str, ModuleType]] = []  # each may depend on those before it

    def preload(self, name: str) -> None:
        if not importlib.util.find_spec(package_of(name)):
            return
        before = set(sys.modules)
        importlib.import_module(name)
        held = self.packages()
        self._groups.append(
            {
                key: module
                for key, module in sys.modules.items()
                if key not in before
                and (package_of(key) not in before or package_of(key) in held)
                and _is_installed(sys.modules.get(package_of(key)))
            }
        )

    def packages(self) -> set[str]:
        return {package_of(name) for group in self._groups for name in group}

    def hide(self) -> None:
        for group in self._groups:
            for name in group:
                del sys.modules[name]
        sys.meta_path.insert(0, self)

    def _is_shadowed(self, package: str) -> bool:
        module = next(group[package] for group in self._groups if package in group)
        spec = machinery.PathFinder.find_spec(package)
        own = ModuleType.__getattribute__(module, "__file__")  # sets off no lazy import
        return bool(spec and spec.origin and spec.origin != own)

    def _forget(self, package: str) -> None:
        for group in self._groups:
            for name in [name for name in group if package_of(name) == package]:
                del group[name]

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> machinery.ModuleSpec | None:
        module = next((group[name] for group in self._groups if name in group), None)
        if module is None or module.__spec__ is None:
            return None
        if path is None and self._is_shadowed(name):
            self._forget(name)
            return None
        spec = copy.copy(module.__spec__)
        spec.loader = _Loader(self, name, module, module.__spec__)
        return spec

    def release(self, name: str) -> None:
        """Puts a module in sys.modules, with all that was imported before or for it."""
        count = next((at + 1 for at, group in enumerate(self._groups) if name in group), 0)
        for package in {key for group in self._groups[:count] for key in group if "." not in key}:
            if self._is_shadowed(package):
                self._forget(package)
                print(
                    f"cellblock: {name} was preloaded with the installation's {package}. "
                    "Restart the kernel to have it use yours.",
                    file=sys.stderr,
                )
        released = {key: module for group in self._groups[:count] for key, module in group.items()}
        del self._groups[:count]
        sys.modules.update(released)
        if "matplotlib" in released:
            _refresh_matplotlib()
