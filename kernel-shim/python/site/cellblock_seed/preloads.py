"""Modules that a template imported ahead of time.

They stay out of sys.modules until code asks for them. So a package that is installed after the
kernel has started, or a module that is written to the workspace, wins as it would in a cold kernel.
"""

from __future__ import annotations

import builtins
import contextlib
import copy
import importlib
import importlib.util
import os
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import machinery
from types import ModuleType
from typing import Any

from cellblock_seed import settings

# Compiled packages that can be imported afresh. Linux loads a library once, so the first kind get
# copies of theirs. Matplotlib's cannot register their types twice, and hold none of its classes.
_COPIED = ("numpy", "pandas", "pyarrow", "PIL")
_REUSED = ("matplotlib",)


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


def _is_compiled(module: ModuleType) -> bool:
    spec = ModuleType.__getattribute__(module, "__dict__").get("__spec__")
    return isinstance(getattr(spec, "loader", None), machinery.ExtensionFileLoader)


def _notify(text: str) -> None:
    print(f"cellblock: {text}", file=sys.stderr)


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


class _CopyLoader(machinery.ExtensionFileLoader):
    def create_module(self, spec: machinery.ModuleSpec) -> ModuleType:
        with tempfile.TemporaryDirectory(dir="/tmp") as directory:
            origin = shutil.copy(self.path, directory)
            return super().create_module(machinery.ModuleSpec(spec.name, self, origin=origin))


class Stash:
    """A finder for sys.meta_path."""

    def __init__(self) -> None:
        self._held: dict[str, dict[str, ModuleType]] = {}  # by package, and then by name
        self._needs: dict[str, set[str]] = defaultdict(set)  # the packages that each imported
        self._dropped: dict[str, dict[str, ModuleType]] = {}  # likewise; to be imported afresh
        # For one that cannot be: a package of its that was replaced, and whether that is compiled.
        self._replaced: dict[str, tuple[str, bool]] = {}
        self._readers: dict[str, set[str]] = {}
        self._variables: dict[str, str] = {}

    @contextlib.contextmanager
    def _noting_imports(self) -> Iterator[None]:
        plain = builtins.__import__

        def noting(name: str, globals: Any = None, *rest: Any, **options: Any) -> ModuleType:
            module = plain(name, globals, *rest, **options)
            importer = globals.get("__name__") if isinstance(globals, dict) else None
            if isinstance(importer, str) and isinstance(module, ModuleType):
                self._needs[package_of(importer)].add(package_of(module.__name__))
            return module

        builtins.__import__ = noting
        try:
            yield
        finally:
            builtins.__import__ = plain

    def preload(self, name: str, use: Callable[[str], None]) -> None:
        """What `use` imports is held too."""
        root = package_of(name)
        if not importlib.util.find_spec(root):
            return
        before = set(sys.modules)
        with self._noting_imports():
            importlib.import_module(name)
            use(name)
        for key, module in list(sys.modules.items()):
            package = package_of(key)
            is_new = key not in before and (package not in before or package in self._held)
            if is_new and _is_installed(sys.modules.get(package)):
                self._held.setdefault(package, {})[key] = module
                self._needs[root].add(package)  # compiled code imports unseen
                if _is_compiled(module):
                    used = [each for each in vars(module).values() if type(each) is ModuleType]
                    self._needs[package].update(package_of(each.__name__) for each in used)

    def packages(self) -> set[str]:
        return set(self._held)

    def hide(self, readers: dict[str, set[str]]) -> None:
        """`readers` has the variables that each package's Python code read."""
        self._readers = readers
        self._variables = dict(os.environ)
        for modules in self._held.values():
            for name in modules:
                del sys.modules[name]
        sys.meta_path.insert(0, self)

    def _with_needs(self, package: str) -> set[str]:
        found = {package}
        while (
            more := {each for key in found for each in self._needs[key] & self._held.keys()} - found
        ):
            found |= more
        return found

    def _is_shadowed(self, package: str) -> bool:
        spec = machinery.PathFinder.find_spec(package)
        module = self._held[package][package]
        own = ModuleType.__getattribute__(module, "__file__")  # sets off no lazy import
        return bool(spec and spec.origin and spec.origin != own)

    def _changed_variables(self) -> set[str]:
        return {name for name, _ in self._variables.items() ^ os.environ.items()}

    def _can_run_again(self, package: str) -> bool:
        modules = self._held[package].values()
        return package in (*_COPIED, *_REUSED) or not any(map(_is_compiled, modules))

    def _missed_by(self, package: str) -> set[str]:
        """The variables that it would heed if it were imported afresh."""
        changed = self._changed_variables()
        read = changed.intersection(self._readers.get(package, ()))
        return read | settings.read_by_extensions(package, changed)

    def _drop_outdated(self, wanted: str) -> None:
        """What would now be imported with other settings, or with another version of a package,
        is left to be imported afresh."""
        for package in sorted(self._with_needs(wanted)):
            if package not in self._held:
                continue
            is_shadowed = self._is_shadowed(package)
            if not (
                is_shadowed
                or self._missed_by(package)
                or settings.finds_new_files(package, self._held[package][package])
            ):
                continue
            users = {each for each in self._held if package in self._with_needs(each)}
            is_compiled = any(map(_is_compiled, self._held[package].values()))
            if is_shadowed:
                users.remove(package)
                del self._held[package]
            if all(map(self._can_run_again, users)):
                self._dropped.update((each, self._held.pop(each)) for each in users)
            elif is_shadowed:
                self._replaced.update(dict.fromkeys(users, (package, is_compiled)))

    def _find_afresh(self, name: str, path: Sequence[str] | None) -> machinery.ModuleSpec | None:
        package = package_of(name)
        modules = self._dropped[package]
        if name == package:
            self._heed_variables(package, modules, set())
        if name not in modules or not _is_compiled(modules[name]):
            return None
        spec, loaded = machinery.PathFinder.find_spec(name, path), modules[name].__spec__
        if not (spec and spec.origin and loaded and spec.origin == loaded.origin):
            return None
        if package in _REUSED:
            spec.loader = _Loader(self, name, modules[name], loaded)
        else:
            spec.loader = _CopyLoader(name, spec.origin)
        return spec

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> machinery.ModuleSpec | None:
        if path is None and name in self._held:
            self._drop_outdated(name)
        if package_of(name) in self._dropped:
            return self._find_afresh(name, path)
        module = self._held.get(package_of(name), {}).get(name)
        if module is None or module.__spec__ is None:
            return None
        spec = copy.copy(module.__spec__)
        spec.loader = _Loader(self, name, module, module.__spec__)
        return spec

    def _heed_variables(
        self, package: str, modules: dict[str, ModuleType], missed: set[str]
    ) -> None:
        changed = self._changed_variables()
        settings.apply_thread_counts(package, modules, changed)
        for variable in sorted(missed | settings.read_by_libraries(package, changed)):
            _notify(
                f"{package} was preloaded before {variable} was set. "
                "To have it heeded, give it in the session's env."
            )

    def release(self, name: str) -> None:
        """Puts a module's package in sys.modules, with those that it imported."""
        if package_of(name) not in self._held:
            return
        if package_of(name) in self._replaced:
            replaced, is_compiled = self._replaced[package_of(name)]
            advice = (
                f"{name} was preloaded with the installation's {replaced}. "
                "Restart the kernel to have it use yours."
            )
            if is_compiled:  # code that meets two versions of its types may crash
                raise ImportError(advice)
            _notify(advice)
        released = {each: self._held.pop(each) for each in self._with_needs(package_of(name))}
        for modules in released.values():
            sys.modules.update(modules)
        for package in sorted(released):
            self._heed_variables(package, released[package], self._missed_by(package))
