"""A session's notebook."""

import json

from ._answer import parse
from ._blocking import Blocking, blocking, blocking_as
from ._functions import Functions, execute_once
from ._parameters import Parameters, encode_parameters
from ._route import Route
from .job import AsyncJob, Job
from .models import Cell, Execution, Json


class AsyncNotebook:
    def __init__(self, session: Route) -> None:
        self._session = session
        self._cells = session / "cells"

    async def export(self) -> bytes:
        """The bytes of an .ipynb file."""
        return await (self._session / "notebook").fetch()

    async def replace(self, notebook: bytes | Json) -> list[Cell]:
        """Imports the bytes of an .ipynb file, or its parsed JSON, in place of all cells."""
        file = notebook if isinstance(notebook, bytes) else json.dumps(notebook).encode()
        answer = parse(await (self._session / "notebook").fetch("PUT", file))
        return [Cell.from_json(cell) for cell in answer["cells"]]

    async def cells(self) -> list[Cell]:
        return [Cell.from_json(cell) async for cell in self._cells.pages("cells")]

    async def cell(self, id: str) -> Cell:
        return Cell.from_json(await (self._cells / id).get())

    async def add(
        self,
        source: str,
        *,
        cell_type: str | None = None,
        kernel: str | None = None,
        id: str | None = None,
        index: int | None = None,
        after: str | None = None,
        metadata: Json | None = None,
        attachments: Json | None = None,
    ) -> Cell:
        """Adds a cell without running it. It goes last, unless `index` or `after` says where."""
        if kernel is not None:
            metadata = metadata or {}
            metadata = metadata | {"cellblock": metadata.get("cellblock", {}) | {"kernel": kernel}}
        cell = await self._cells.post(
            source=source,
            cell_type=cell_type,
            id=id,
            index=index,
            after=after,
            metadata=metadata,
            attachments=attachments,
        )
        return Cell.from_json(cell)

    async def update(
        self,
        id: str,
        source: str | None = None,
        *,
        cell_type: str | None = None,
        index: int | None = None,
        after: str | None = None,
        metadata: Json | None = None,
        attachments: Json | None = None,
    ) -> Cell:
        """Edits or moves a cell. What is not given stays as it is."""
        changes = {
            "source": source,
            "cell_type": cell_type,
            "index": index,
            "after": after,
            "metadata": metadata,
            "attachments": attachments,
        }
        return Cell.from_json(await (self._cells / id).call("PATCH", changes))

    async def delete(self, id: str) -> None:
        await (self._cells / id).delete()

    async def run_cell(
        self,
        id: str,
        *,
        timeout_s: float | None = None,
        inputs: list[str] | None = None,
        parameters: Parameters | None = None,
        result_variable: str | None = None,
        functions: Functions | None = None,
        call_timeout_s: float | None = None,
    ) -> Execution:
        """`parameters` and `result_variable` take the place of those that a SQL cell has."""
        body = {
            "timeout_s": timeout_s,
            "inputs": inputs,
            "parameters": encode_parameters(parameters),
            "result_variable": result_variable,
            "call_timeout_s": call_timeout_s,
        }
        execution = await execute_once(self._cells / id / "run", body, None, functions)
        return Execution.from_json(execution)

    async def start(
        self,
        cells: list[str] | None = None,
        *,
        first: str | None = None,
        last: str | None = None,
        stop_on_error: bool = True,
        timeout_s: float | None = None,
    ) -> list[AsyncJob]:
        """Queues the code cells: those in `cells`, those from `first` to `last`, or all."""
        queued = await (self._session / "notebook" / "run").post_once(
            None,
            **{"cells": cells, "from": first, "to": last},
            stop_on_error=stop_on_error,
            timeout_s=timeout_s,
            mode="detach",
        )
        return [AsyncJob(self._session, execution["id"]) for execution in queued["executions"]]

    async def run(
        self,
        cells: list[str] | None = None,
        *,
        first: str | None = None,
        last: str | None = None,
        stop_on_error: bool = True,
        timeout_s: float | None = None,
    ) -> list[Execution]:
        """As `start`, and waits for them."""
        jobs = await self.start(
            cells, first=first, last=last, stop_on_error=stop_on_error, timeout_s=timeout_s
        )
        # Last first, because a later cell can update an earlier one's display.
        return [await job.wait() for job in reversed(jobs)][::-1]


def _jobs(jobs: list[AsyncJob]) -> list[Job]:
    return [Job(job) for job in jobs]


class Notebook(Blocking[AsyncNotebook]):
    export = blocking(AsyncNotebook.export)
    replace = blocking(AsyncNotebook.replace)
    cells = blocking(AsyncNotebook.cells)
    cell = blocking(AsyncNotebook.cell)
    add = blocking(AsyncNotebook.add)
    update = blocking(AsyncNotebook.update)
    delete = blocking(AsyncNotebook.delete)
    run_cell = blocking(AsyncNotebook.run_cell)
    run = blocking(AsyncNotebook.run)
    start = blocking_as(AsyncNotebook.start, _jobs)
