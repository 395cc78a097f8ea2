"""A session's notebook."""

import json

from ._answer import parse
from ._parameters import Parameters, encode_parameters
from ._route import Route
from .job import Job
from .models import Cell, Execution, Json


class Notebook:
    def __init__(self, session: Route) -> None:
        self._session = session
        self._cells = session / "cells"

    def export(self) -> bytes:
        """The bytes of an .ipynb file."""
        return (self._session / "notebook").fetch()

    def replace(self, notebook: bytes | Json) -> list[Cell]:
        """Imports the bytes of an .ipynb file, or its parsed JSON, in place of all cells."""
        file = notebook if isinstance(notebook, bytes) else json.dumps(notebook).encode()
        answer = parse((self._session / "notebook").fetch("PUT", file))
        return [Cell.from_json(cell) for cell in answer["cells"]]

    def cells(self) -> list[Cell]:
        return [Cell.from_json(cell) for cell in self._cells.pages("cells")]

    def cell(self, id: str) -> Cell:
        return Cell.from_json((self._cells / id).get())

    def add(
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
        cell = self._cells.post(
            source=source,
            cell_type=cell_type,
            id=id,
            index=index,
            after=after,
            metadata=metadata,
            attachments=attachments,
        )
        return Cell.from_json(cell)

    def update(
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
        return Cell.from_json((self._cells / id).call("PATCH", changes))

    def delete(self, id: str) -> None:
        (self._cells / id).delete()

    def run_cell(
        self,
        id: str,
        *,
        timeout_s: float | None = None,
        inputs: list[str] | None = None,
        parameters: Parameters | None = None,
        result_variable: str | None = None,
    ) -> Execution:
        """The last two arguments take the place of those that a SQL cell has."""
        execution = (self._cells / id / "run").post_once(
            timeout_s=timeout_s,
            inputs=inputs,
            parameters=encode_parameters(parameters),
            result_variable=result_variable,
        )
        return Execution.from_json(execution)

    def start(
        self,
        cells: list[str] | None = None,
        *,
        first: str | None = None,
        last: str | None = None,
        stop_on_error: bool = True,
        timeout_s: float | None = None,
    ) -> list[Job]:
        """Queues the code cells: those in `cells`, those from `first` to `last`, or all."""
        queued = (self._session / "notebook" / "run").post_once(
            None,
            **{"cells": cells, "from": first, "to": last},
            stop_on_error=stop_on_error,
            timeout_s=timeout_s,
            mode="detach",
        )
        return [Job(self._session, execution["id"]) for execution in queued["executions"]]

    def run(
        self,
        cells: list[str] | None = None,
        *,
        first: str | None = None,
        last: str | None = None,
        stop_on_error: bool = True,
        timeout_s: float | None = None,
    ) -> list[Execution]:
        """As `start`, and waits for them."""
        jobs = self.start(
            cells, first=first, last=last, stop_on_error=stop_on_error, timeout_s=timeout_s
        )
        # Last first, because a later cell can update an earlier one's display.
        return [job.wait() for job in reversed(jobs)][::-1]
