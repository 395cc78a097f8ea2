"""A warm kernel's history, whose database is opened when first needed and written in batches.

IPython would open it twice as it starts, and wake a thread to commit each cell. Until it is open,
cells go to a journal beside it, which a later kernel takes in if this one is killed.
"""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import glob
import json
import os
import time
from typing import Any, BinaryIO

_SAVE_DELAY_S = 1
_MAX_JOURNAL_CELLS = 1000


class History:
    def __init__(self, shell: Any) -> None:
        self._shell, self._manager = shell, shell.history_manager
        self._journal: BinaryIO | None = None
        self._timed_on: asyncio.AbstractEventLoop | None = None
        self._store_inputs = self._manager.store_inputs
        self._manager.store_inputs = self._store
        # traitlets calls these for the value of a trait that has none.
        self._manager._db_default = lambda _: self._connect().db
        self._manager._session_number_default = lambda _: self._connect().session_number
        self.clear()

    def clear(self) -> None:
        """Runs in a template, whose own cells and database are no part of any session."""
        manager = self._manager
        manager._stop_save_thread()
        manager.using_thread = False
        if "db" in manager._trait_values:
            manager._trait_values.pop("db").close()
        manager._trait_values.pop("session_number", None)
        manager.reset(new_session=False)
        manager.input_hist_parsed[:] = manager.input_hist_raw[:] = [""]
        manager.db_input_cache, manager.db_output_cache = [], []
        manager._i00 = manager._i = manager._ii = manager._iii = ""
        self._drop_journal()

    def _drop_journal(self) -> None:
        journal, self._journal = self._journal, None
        if journal:
            with contextlib.suppress(OSError), journal:
                os.unlink(journal.name)

    def _store(self, *arguments: Any, **options: Any) -> None:
        manager = self._manager
        known = len(manager.db_input_cache)
        self._store_inputs(*arguments, **options)
        if not manager.enabled or str(manager.hist_file) == ":memory:":
            return
        if "db" not in manager._trait_values and known < _MAX_JOURNAL_CELLS:
            with contextlib.suppress(OSError):
                self._append(manager.db_input_cache[known:])
                return
        loop = self._shell.kernel.io_loop.asyncio_loop
        if self._timed_on is not loop:
            self._timed_on = loop
            loop.call_soon_threadsafe(loop.call_later, _SAVE_DELAY_S, self._save)

    def _append(self, cells: list[Any]) -> None:
        if not self._journal:
            name = f"{self._manager.hist_file}-cells-{time.time_ns()}"
            self._journal = open(name, "xb", 0)  # noqa: SIM115
            fcntl.flock(self._journal, fcntl.LOCK_EX)
        for cell in cells:
            self._journal.write(f"{json.dumps(cell)}\n".encode())

    def _take_in(self, name: str) -> None:
        """Fails if the journal's kernel is alive, and so holds its lock."""
        manager = self._manager
        with open(name, "rb") as journal:
            fcntl.flock(journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
            cells = [json.loads(line) for line in journal if line.endswith(b"\n")]
            os.unlink(name)
        manager.new_session()
        with manager.db as database:
            rows = [(manager.session_number, *cell) for cell in cells]
            database.executemany("INSERT INTO history VALUES (?, ?, ?, ?)", rows)

    def _connect(self) -> Any:
        manager = self._manager
        manager.session_number = 0
        try:
            manager.init_db()
            for name in sorted(glob.glob(f"{glob.escape(str(manager.hist_file))}-cells-*")):
                with contextlib.suppress(Exception):
                    self._take_in(name)
            manager.new_session()
        except Exception:
            manager.log.error("History will not be saved in %s.", manager.hist_file, exc_info=True)
            manager.hist_file = ":memory:"
            manager.init_db()
            manager.new_session()
        manager.writeout_cache()
        self._drop_journal()
        return manager

    def _save(self) -> None:
        """Whatever reads the database, and the kernel's exit, save too."""
        self._timed_on = None
        manager = self._manager
        try:
            if len(manager.db_input_cache) >= max(manager.db_cache_size, 1):
                manager.writeout_cache()
        except Exception:  # asyncio would report it among a cell's output
            manager.log.error("History could not be saved.", exc_info=True)
