"""A DuckDB relation is a query, and each look at it runs it. So one that is a cell's result is read
once, and those rows make both its text and its table. Every kernel loads this, so it is small."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

# Where DuckDB's versions define the class.
MODULES = ("_duckdb", "duckdb.duckdb", "duckdb")

_shown: dict[int, Any] = {}


def install(read: Callable[[Any], Any]) -> None:
    shell = sys.modules["IPython"].get_ipython()

    def show(relation: Any, printer: Any, is_cycle: bool) -> None:
        if len(printer.stack) == 1:  # it is not within something else
            _shown.clear()
            _shown[id(relation)] = rows = read(relation)
            printer.text(repr(rows))
        else:
            printer.text(repr(relation))

    for module in MODULES:
        shell.display_formatter.formatters["text/plain"].for_type_by_name(
            module, "DuckDBPyRelation", show
        )


def take(relation: object) -> Any:
    """The rows that were shown for it, or None."""
    return _shown.pop(id(relation), None)
