"""Reads the rows of a DuckDB query, running it once, and shows them."""

from __future__ import annotations

import contextlib
import gc
import html
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, takewhile
from typing import Any

from .duckdb_types import lengths, reader
from .table import MAX_COLUMNS, Table
from .values import MAX_ITEMS, as_text, cut, loaded

SHOWN_ROWS = 40
# The values that are shown have equal shares of this, but each has at least the least.
SHOWN_CHARACTERS = 4000
LEAST_CHARACTERS = 80

# A relation may have no end. So many rows are always counted, and more until the time is up.
ALWAYS_COUNTED = 100_000
COUNTING_S = 0.5
BATCH_ROWS = 10_000
# How long a query has to end by itself, and then after each connection is interrupted.
ENDING_S = 0.1
LEAST_ITEM_BYTES = len("0,")

# How DuckDB quotes a query under an error.
QUOTE = re.compile(r"\s*\nLINE (?P<number>\d+): (?P<line>.*)\n(?P<indent> *)\^\s*$")


class Rows(Table):
    def _shown(self) -> list[list[str]]:
        """The names, the types, and then the first rows."""
        rows = [
            [column["name"] for column in self.columns],
            [column["type"] for column in self.columns],
            *self.rows[:SHOWN_ROWS],
        ]
        limit = max(SHOWN_CHARACTERS // (len(rows) * len(self.columns)), LEAST_CHARACTERS)
        return [
            ["NULL" if value is None else cut(as_text(value), limit) for value in row]
            for row in rows
        ]

    def _caption(self) -> str:
        shown = min(len(self.rows), SHOWN_ROWS)
        total = "very many rows" if self.row_count is None else count_rows(self.row_count)
        rows = total if shown == self.row_count else f"the first {shown} of {total}"
        if self.column_count > len(self.columns):
            return f"the first {len(self.columns)} of {self.column_count} columns; {rows}"
        return rows

    def __repr__(self) -> str:
        rows = [[_on_one_line(text) for text in row] for row in self._shown()]
        widths = [max(len(row[i]) for row in rows) for i in range(len(self.columns))]
        rows.insert(2, ["-" * min(width, LEAST_CHARACTERS) for width in widths])
        widths = [len(rule) for rule in rows[2]]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, f"({self._caption()})"])

    def _repr_html_(self) -> str:
        names, kinds, *rows = self._shown()
        head = _html_row("th", names) + _html_row("td", kinds)
        body = "".join(_html_row("td", row) for row in rows)
        return f"<table><thead>{head}</thead><tbody>{body}</tbody></table><p>{self._caption()}</p>"


def count_rows(count: int) -> str:
    return f"{count} row{'' if count == 1 else 's'}"


def _on_one_line(text: str) -> str:
    return re.sub("[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def _html_row(tag: str, texts: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts) + "</tr>"


def show_without_frames(error: BaseException) -> None:
    """IPython shows these lines in place of the frames, which are ours and not the user's."""
    lines = [f"{type(error).__name__}: {error}" if str(error) else type(error).__name__]
    vars(error)["_render_traceback_"] = lambda: lines


class _Layout:
    """Two projections: `numbered` gives each row its `place`, and `fetched` then makes one value of
    each row that a table could hold, and NULL of the others."""

    def __init__(self, relation: Any, max_rows: int, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._column_count = len(relation.columns)
        self._headings = list(zip(relation.columns, relation.types))[:MAX_COLUMNS]
        readers = [reader(f"c{i}", kind) for i, (_, kind) in enumerate(self._headings)]
        self._restorers = [restore for _, restore in readers]
        renamed = ", ".join(f"#{i + 1} AS c{i}" for i in range(len(readers)))
        place = f"least(row_number() OVER (), {max_rows + 1}) AS place"
        self.numbered = f"{place}, {self._items_so_far()} AS items, {renamed}"
        row = ", ".join(expression for expression, _ in readers)
        fits = f"place <= {max_rows} AND items <= {max_bytes // LEAST_ITEM_BYTES}"
        self.fetched = f"CASE WHEN {fits} THEN row({row}) END"

    def _items_so_far(self) -> str:
        """Long lists, such as embeddings, fill a table with a small part of its rows."""
        columns = [lengths(f"#{i + 1}", kind) for i, (_, kind) in enumerate(self._headings)]
        counts = [f"least(list_sum([{', '.join(each)}]), {MAX_ITEMS})" for each in columns if each]
        total = f"sum(list_sum([{', '.join(counts)}])) OVER (ROWS UNBOUNDED PRECEDING)"
        return total if counts else "0"

    def rows(self, fetched: Iterable[Any], count: int | None) -> Rows:
        fetched = takewhile(bool, fetched)
        rows = ([restore(value) for restore, value in zip(self._restorers, row)] for row in fetched)
        return Rows(self._headings, self._column_count, rows, count, self._max_bytes)


def read_to_the_end(
    relation: Any, max_rows: int, max_bytes: int, fetch: Callable[[str, str], Any] | None = None
) -> Rows:
    """In one pass and little memory: each of the first rows is a group of its own, and all the
    others make one more. `fetch` runs the relation's query between two texts, in its stead."""
    layout = _Layout(relation, max_rows, max_bytes)
    grouped = f"place, count(*), first({layout.fetched})"
    if fetch:
        groups = fetch(f"SELECT {grouped} FROM (SELECT {layout.numbered} FROM (", ")) GROUP BY 1")
    else:
        groups = relation.project(layout.numbered).aggregate(grouped, "place").fetchall()
    groups.sort(key=lambda group: group[0])
    count = sum(size for _, size, _ in groups)
    return layout.rows((row for _, _, row in groups[:max_rows]), count)


def read_while_quick(relation: Any, max_rows: int, max_bytes: int) -> Rows:
    """For a relation that a Python cell returned, which DuckDB too reads only the start of."""
    try:
        layout = _Layout(relation, max_rows, max_bytes)
        stream = relation.project(layout.numbered).project(layout.fetched)
        rows = [row for (row,) in stream.fetchmany(max_rows)]
        count, deadline = len(rows), time.monotonic() + COUNTING_S
        while count < ALWAYS_COUNTED or time.monotonic() < deadline:
            more = len(stream.fetchmany(BATCH_ROWS))
            if not more:
                return layout.rows(rows, count)
            count += more
        _end_query(relation)
        return layout.rows(rows, None)
    except BaseException as error:
        _end_query(relation)
        error.args = (QUOTE.sub("", str(error)),)
        show_without_frames(error)
        raise


def _end_query(relation: Any) -> None:
    """An unfinished query keeps its threads and its transaction until its connection runs another.
    That one waits for any thread that is in the midst of a task, unless the connection is
    interrupted. A relation does not say which connection it has, so each is tried in turn."""
    ended = threading.Event()

    def interrupt() -> None:
        if ended.wait(ENDING_S):
            return
        for connection in _connections():
            with contextlib.suppress(Exception):  # it may be closed
                connection.interrupt()
                if ended.wait(ENDING_S):
                    return

    interrupter = threading.Thread(target=interrupt, daemon=True)
    interrupter.start()
    try:
        with contextlib.suppress(Exception):
            relation.limit(0).project("1").fetchall()
    finally:
        ended.set()
        interrupter.join()


def _connections() -> Iterator[Any]:
    """The default one, the user's variables, and then those that any other object holds."""
    default = loaded("duckdb", "connect")(":default:")
    yield default
    found = {id(default)}
    for holder in chain([loaded("IPython", "get_ipython")().user_ns], gc.get_objects()):
        for held in gc.get_referents(holder):
            if type(held) is type(default) and id(held) not in found:
                found.add(id(held))
                yield held
