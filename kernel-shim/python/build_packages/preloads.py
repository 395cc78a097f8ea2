"""Finds the preloads that a template may still import, though it never sees the layer.

One that imports something that the layer has would come out differently with it. So would one that
only looks for it, as pandas does for pyarrow.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import subprocess
import sys
from pathlib import Path


class Probe:
    """Imports them in a process of its own, while the layer is being installed."""

    def __init__(self, names: list[str]) -> None:
        command = [sys.executable, "-m", __name__, *names]
        self._process = names and subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )

    def count_untouched(self, layer: Path) -> int:
        """From the first on, since a later one may use what an earlier one brought in."""
        if not self._process:
            return 0
        output = self._process.communicate()[0].splitlines()
        sought = json.loads(output[-1]) if self._process.returncode == 0 else []
        offered = {name.partition(".")[0] for name in os.listdir(layer)}
        return next((at for at, names in enumerate(sought) if offered & set(names)), len(sought))


class _Listener:
    def __init__(self) -> None:
        self.sought: list[list[str]] = []

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        self.sought[-1].append(name.partition(".")[0])


def _main() -> None:
    listener = _Listener()
    sys.meta_path.insert(0, listener)
    for name in sys.argv[1:]:
        listener.sought.append([])
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    print("\n" + json.dumps([sorted(set(each)) for each in listener.sought]), flush=True)
    os._exit(0)


if __name__ == "__main__":
    _main()
