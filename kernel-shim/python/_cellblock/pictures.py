"""Makes a picture of Pillow's a result when it is shown, or saved under a name, as it is at E2B."""

from __future__ import annotations

import contextlib
import functools
import sys
from typing import Any

from .values import loaded

MODULE = "PIL.Image"


def _display(image: Any) -> None:
    loaded("IPython.core.display_functions", "display")(image)


def _patch(module: Any) -> None:
    picture = module.Image
    plain_save = picture.save
    if hasattr(plain_save, "_cellblock"):
        return

    @functools.wraps(picture.show)
    def show(self: Any, title: str | None = None) -> None:
        _display(self)

    @functools.wraps(plain_save)
    def save(self: Any, fp: Any, *arguments: Any, **options: Any) -> None:
        plain_save(self, fp, *arguments, **options)
        # Pillow's own callers save to temporary files.
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if isinstance(fp, str) and not caller.startswith("PIL."):
            _display(self)

    vars(save)["_cellblock"] = True
    picture.show, picture.save = show, save


class _Watcher:
    """Patches the module once it is imported, so that other kernels never load it."""

    def find_spec(self, name: str, *where: Any) -> Any:
        if name != MODULE:
            return None
        specs = (each.find_spec(name, *where) for each in sys.meta_path if _is_other(each))
        spec: Any = next(filter(None, specs), None)
        with contextlib.suppress(AttributeError):
            load = spec.loader.exec_module

            def load_and_patch(module: Any) -> None:
                load(module)
                if module.__name__ == MODULE:
                    _patch(module)

            spec.loader.exec_module = load_and_patch
        return spec


def _is_other(finder: object) -> bool:
    return hasattr(finder, "find_spec") and type(finder).__module__ != __name__


def install() -> None:
    if MODULE in sys.modules:
        _patch(sys.modules[MODULE])
    elif all(type(finder).__module__ != __name__ for finder in sys.meta_path):
        sys.meta_path.insert(0, _Watcher())
