"""What was not carried, for the gateway and for the user."""

from __future__ import annotations

import sys
from typing import Any

MAX_LISTED = 100
MAX_NAME_LENGTH = 200

Loss = tuple[str, str]  # a kind and a name


def listed(losses: list[Loss]) -> list[dict[str, str]]:
    losses = list(dict.fromkeys(losses))
    if len(losses) > MAX_LISTED:
        losses[MAX_LISTED - 1 :] = [("variable", f"and {len(losses) - MAX_LISTED + 1} more")]
    return [
        {"kind": kind, "name": name[:MAX_NAME_LENGTH].encode(errors="replace").decode()}
        for kind, name in losses
        if "\0" not in name
    ]


class Notice:
    """Tells the next cell. It is the callback itself, so that a save can find one that is due."""

    def __init__(self, shell: Any, losses: list[Loss]) -> None:
        self.cellblock_losses = losses
        self._shell = shell
        shell.events.register("pre_run_cell", self)

    def __call__(self, *details: object) -> None:
        self._shell.events.unregister("pre_run_cell", self)
        names = ", ".join("{kind} {name}".format(**each) for each in listed(self.cellblock_losses))
        print(f"cellblock: the variables were restored without these: {names}", file=sys.stderr)


def untold(shell: Any) -> list[Loss]:
    callbacks = shell.events.callbacks["pre_run_cell"]
    return [loss for each in callbacks for loss in getattr(each, "cellblock_losses", [])]


def of_item(kind: str, name: str) -> list[Loss]:
    if kind == "patch":
        return [("setting", name)]
    if kind != "output":
        return [(kind, name)]
    return [("variable", f"Out[{name}]")] if name.isdigit() else []  # `_` is one of those
