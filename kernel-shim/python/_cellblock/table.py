"""Columns, first rows and a count, within a size."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .values import as_text, cut, encode, to_json

MAX_COLUMNS = 1000
MAX_HEADING_CHARACTERS = 1000
# Names and types get equal shares of this part of a table's size, less what JSON adds to each.
HEADING_SHARE = 0.5
COLUMN_BYTES = len('{"name":"","type":""},')


class Table:
    """Rows are in their JSON form, and as many as fit in `max_bytes`. `columns` are the names and
    types of the first MAX_COLUMNS of `column_count`."""

    def __init__(
        self,
        columns: list[tuple[object, object]],
        column_count: int,
        rows: Iterable[Iterable[object]],
        row_count: int | None,
        max_bytes: int,
        columns_name: str = "",
    ) -> None:
        self.column_count = column_count
        self._columns_name = cut(columns_name, MAX_HEADING_CHARACTERS)
        self.row_count = row_count
        self.rows: list[list[Any]] = []
        share = int(max_bytes * HEADING_SHARE / max(len(columns), 1) - COLUMN_BYTES) // 2
        self.columns = [
            {"name": _fitted(label(name), share), "type": _fitted(str(kind), share)}
            for name, kind in columns
        ]
        room = max_bytes - len(encode(self.first(0)))
        for row in rows:
            cells = [to_json(value) for value in row]
            room -= len(encode(cells)) + 1
            if room < 0:
                break
            self.rows.append(cells)

    def first(self, count: int) -> dict[str, Any]:
        table: dict[str, Any] = {"columns": self.columns, "rows": self.rows[:count]}
        table["row_count"] = self.row_count
        if self.column_count > len(self.columns):
            table["column_count"] = self.column_count
        if self._columns_name:
            table["columns_name"] = self._columns_name
        return table


def label(name: object) -> str:
    """The levels of a pandas MultiIndex are joined with dots."""
    converted = to_json(name)
    levels = converted if isinstance(converted, list) else [converted]
    return ".".join(as_text(level) for level in levels if level != "")


def _fitted(text: str, max_bytes: int) -> str:
    limit = min(max_bytes, MAX_HEADING_CHARACTERS)
    while len(encode(cut(text, limit))) > max_bytes:
        limit = limit * 3 // 4
    return cut(text, limit)
