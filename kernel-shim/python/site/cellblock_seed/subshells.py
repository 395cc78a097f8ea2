"""A client that stays connected through a roll-back still addresses the subshells that it had, as
JupyterLab does for widgets. Each is started again by its first message."""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import Any


def start_on_demand(kernel: Any) -> None:
    manager = getattr(getattr(kernel, "shell_channel_thread", None), "manager", None)
    find_socket = getattr(manager, "get_shell_channel_to_subshell_socket", None)
    if not (manager and find_socket):
        return  # ipykernel 6 has none
    module: Any = sys.modules[type(manager).__module__]

    def find_or_start(name: str | None) -> Any:
        if isinstance(name, str) and name not in manager.list_subshell():
            usual, module.uuid = module.uuid, SimpleNamespace(uuid4=lambda: name)
            try:
                manager._create_subshell()
            finally:
                module.uuid = usual
        return find_socket(name)

    manager.get_shell_channel_to_subshell_socket = find_or_start
