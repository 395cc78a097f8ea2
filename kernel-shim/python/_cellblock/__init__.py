"""Helpers that the gateway sends into a Python kernel. They need only the standard library."""

import sys
from types import ModuleType


def load(**sources: bytes) -> ModuleType:
    """Makes a module of each source in turn, unless that is done already, and returns the last."""
    module = sys.modules.setdefault("_cellblock", ModuleType("_cellblock"))
    for short_name, source in sources.items():
        name = f"_cellblock.{short_name}"
        if getattr(sys.modules.get(name), "_source", None) != source:
            fresh = ModuleType(name)
            fresh.__package__ = "_cellblock"
            exec(compile(source, f"<{name}>", "exec"), vars(fresh))
            vars(fresh)["_source"] = source
            sys.modules[name] = fresh
        module = sys.modules[name]
    return module
