"""A DuckDB relation is a query, and each look at it runs it. So one that is a cell's result is read
once, and those rows make both its text and its table."""

from __future__ import annotations

from typing import Any

from .relations import read_while_quick
from .values import loaded

_shown: dict[int, Any] = {}


def _wants_table() -> bool:
    """A kernel that cannot say is prepared only once a table has been asked of it."""
    get_request = getattr(loaded("IPython", "get_ipython")(), "get_parent", None)
    return not get_request or "cellblock_table" in (get_request().get("metadata") or {})


def show(relation: Any, printer: Any, max_rows: int, max_bytes: int) -> None:
    if len(printer.stack) == 1 and _wants_table():  # and it is not within something else
        _shown.clear()
        _shown[id(relation)] = rows = read_while_quick(relation, max_rows, max_bytes)
        printer.text(repr(rows))
        return
    for number, line in enumerate(repr(relation).splitlines()):  # as IPython would
        if number:
            printer.break_()
        printer.text(line)


def take(relation: object) -> Any:
    """The rows that were shown for it, or None."""
    return _shown.pop(id(relation), None)
