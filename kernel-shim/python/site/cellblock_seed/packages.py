"""Takes up the packages that a session asked for; see build_packages/__main__.py.

A template is never shown them, so a warm kernel does this once it is in its session's jail.
"""

from __future__ import annotations

import json
import os
import site
import sys

START = "/run/cellblock-packages/env/start.json"


def take_up() -> str | None:
    """Returns the directory that it has added to the path, if any."""
    with open(START, "rb") as file:
        start = json.load(file)
    for name, value in start["variables"].items():
        os.environ.setdefault(name, value)
    directory: str | None = start.get("site")
    if not directory or start["prefix"] != sys.prefix or directory in sys.path:
        return None

    # Behind the workspace's packages, and ahead of the installation's.
    installed = site.getsitepackages()
    places = [index for index, entry in enumerate(sys.path) if entry in installed]
    sys.path.insert(min(places, default=len(sys.path)), directory)
    site.addsitedir(directory)
    return directory


def take_up_warm(preloaded: set[str]) -> None:
    """Fails if a cold kernel would have imported one of them where the template did not."""
    from cellblock_seed import preloads

    if not os.path.exists(START):
        return
    loaded = {*map(preloads.package_of, sys.modules), *preloaded}
    directory = take_up()
    if shadow := directory and preloads.find_shadow(loaded, [directory]):
        raise LookupError(f"{shadow} replaces a module of the template")
