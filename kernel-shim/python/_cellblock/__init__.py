"""Helpers that the gateway sends into a Python kernel. They need only the standard library."""

import sys

# Nothing else is imported here, since a file in the workspace could take its name.
Module = type(sys)


class InstalledFirst:
    """Within this, `import` prefers what is installed to the user's files of the same name."""

    def __enter__(self) -> None:
        os = sys.modules["os"]
        places = {"", ".", os.environ.get("HOME")}
        if os.path.exists("/proc/self/cwd/."):
            places.add(os.getcwd())
        self._path = sys.path
        installed = [entry for entry in sys.path if entry not in places]
        self._set_aside = {
            name: sys.modules.pop(name) for name in _shadowing(places - {None}, installed)
        }
        # The user's files stay within reach, for other threads and for the user's own methods.
        sys.path = installed + [entry for entry in sys.path if entry in places]

    def __exit__(self, *_: object) -> None:
        sys.path = self._path
        sys.modules.update(self._set_aside)


def _shadowing(places: "set[str]", installed: "list[str]") -> "list[str]":
    """The user's modules that are loaded under the name of an installed one."""
    finder = sys.modules["_frozen_importlib_external"].PathFinder
    names = []
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is Module and "." not in name else None
        if not isinstance(file, str) or name == "__main__":
            continue
        folder = file.removesuffix("/__init__.py").rpartition("/")[0]
        if folder.removesuffix("/.") in places and finder.find_spec(name, installed):
            names.append(name)
    return names


def load(**sources: bytes) -> object:
    """Makes a module of each source in turn, unless that is done already, and returns the last."""
    package = sys.modules.setdefault("_cellblock", Module("_cellblock"))
    vars(package)["InstalledFirst"] = InstalledFirst
    for short_name, source in sources.items():
        name = f"_cellblock.{short_name}"
        if getattr(sys.modules.get(name), "_source", None) != source:
            fresh = Module(name)
            fresh.__package__ = "_cellblock"
            with InstalledFirst():
                exec(compile(source, f"<{name}>", "exec"), vars(fresh))
            vars(fresh)["_source"] = source
            sys.modules[name] = fresh
    return sys.modules[name]
