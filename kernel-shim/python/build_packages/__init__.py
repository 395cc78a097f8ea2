"""Builds a session's packages: see __main__.py."""

import importlib
import importlib.util
import sys

# ipykernel needs `packaging`. A Python that has no kernel has only pip's copy.
if not importlib.util.find_spec("packaging"):
    for part in ("", ".requirements", ".specifiers", ".utils", ".version"):
        sys.modules[f"packaging{part}"] = importlib.import_module(f"pip._vendor.packaging{part}")
