"""One jail, with its kernels, notebook, files and commands."""

from collections.abc import Iterator
from contextlib import suppress

from ._parameters import Parameters, encode_parameters
from ._route import Route
from .changes import Reviewable
from .commands import Commands
from .errors import NotFound
from .files import Files
from .job import Job
from .models import (
    Checkpoint,
    Completion,
    Execution,
    Inspection,
    Json,
    SessionInfo,
    Snapshot,
    Variable,
)
from .notebook import Notebook


class Session(Reviewable):
    """`info` is as of the last `refresh` or change of state. Leaving a `with` deletes it."""

    def __init__(self, sessions: Route, model: Json) -> None:
        self.info = SessionInfo.from_json(model)
        self.id = self.info.id
        self._sessions = sessions
        self._route = sessions / self.id
        self.notebook = Notebook(self._route)
        self.files = Files(self._route / "files", self._route / "mounts")
        self.commands = Commands(self._route / "commands")

    def execute(
        self,
        code: str,
        *,
        kernel: str | None = None,
        timeout_s: float | None = None,
        inputs: list[str] | None = None,
        table_rows: int | None = None,
        inline_bytes: int | None = None,
        idempotency_key: str | None = None,
        restore_on_failure: bool | None = None,
        parameters: Parameters | None = None,
        result_variable: str | None = None,
    ) -> Execution:
        """Runs `code` as a new cell, and waits for it. The last two arguments are for SQL."""
        execution = (self._route / "execute").post_once(
            idempotency_key,
            code=code,
            kernel=kernel,
            timeout_s=timeout_s,
            inputs=inputs,
            table_rows=table_rows,
            restore_on_failure=restore_on_failure,
            parameters=encode_parameters(parameters),
            result_variable=result_variable,
            inline_bytes=inline_bytes,
        )
        return Execution.from_json(execution)

    def start(
        self,
        code: str,
        *,
        kernel: str | None = None,
        timeout_s: float | None = None,
        inputs: list[str] | None = None,
        table_rows: int | None = None,
        inline_bytes: int | None = None,
        idempotency_key: str | None = None,
        restore_on_failure: bool | None = None,
        parameters: Parameters | None = None,
        result_variable: str | None = None,
    ) -> Job:
        """As `execute`, without waiting."""
        execution = (self._route / "execute").post_once(
            idempotency_key,
            code=code,
            kernel=kernel,
            timeout_s=timeout_s,
            inputs=inputs,
            table_rows=table_rows,
            restore_on_failure=restore_on_failure,
            parameters=encode_parameters(parameters),
            result_variable=result_variable,
            mode="detach",
        )
        return self.job(execution["id"], inline_bytes=inline_bytes)

    def job(self, execution_id: str, *, inline_bytes: int | None = None) -> Job:
        return Job(self._route, execution_id, inline_bytes)

    def executions(self, *, inline_bytes: int | None = None) -> Iterator[Execution]:
        """Oldest first, fetched a page at a time."""
        route = (self._route / "executions").where(inline_bytes=inline_bytes)
        return map(Execution.from_json, route.pages("executions"))

    def variables(self, *, kernel: str | None = None) -> dict[str, Variable]:
        """The first 1,000, by name."""
        listing = (self._route / "variables").where(kernel=kernel).get()
        return {item["name"]: Variable.from_json(item) for item in listing["variables"]}

    def complete(
        self, code: str, cursor_pos: int | None = None, *, kernel: str | None = None
    ) -> Completion:
        route = self._route / "complete"
        return Completion.from_json(route.post(code=code, cursor_pos=cursor_pos, kernel=kernel))

    def inspect(
        self,
        code: str,
        cursor_pos: int | None = None,
        *,
        detail_level: int | None = None,
        kernel: str | None = None,
    ) -> Inspection:
        inspection = (self._route / "inspect").post(
            code=code, cursor_pos=cursor_pos, detail_level=detail_level, kernel=kernel
        )
        return Inspection.from_json(inspection)

    def update(self, *, limits: Json | None = None, metadata: Json | None = None) -> SessionInfo:
        """Changes the limits and the keys of metadata that are named. None removes a key."""
        model = self._route.call("PATCH", {"limits": limits, "metadata": metadata})
        self.info = SessionInfo.from_json(model)
        return self.info

    def allow_hosts(self, rules: list[str]) -> None:
        """Replaces the hosts that it may reach, within what its profile permits."""
        (self._route / "network").call("PUT", {"allow": rules})
        self.refresh()

    def interrupt(self, *, kernel: str | None = None) -> None:
        (self._route / "interrupt").post(kernel=kernel)

    def restart(self, *, kernel: str | None = None, replay: bool = False) -> list[Execution]:
        """Keeps the files and the notebook, and loses the variables. Revives a stopped session.

        With `replay`, it then runs what made the variables again, and returns those executions.
        """
        answer = (self._route / "restart").post(kernel=kernel, replay=replay or None)
        if not replay:
            self.info = SessionInfo.from_json(answer)
            return []
        self.refresh()
        return [Execution.from_json(execution) for execution in answer["executions"]]

    def fork(
        self,
        *,
        limits: Json | None = None,
        metadata: Json | None = None,
        variables: bool | None = None,
        timeout_s: float | None = None,
    ) -> "Session":
        """A new session with its variables, files and notebook, less `info.not_carried`."""
        model = (self._route / "fork").post(
            limits=limits, metadata=metadata, variables=variables, timeout_s=timeout_s
        )
        return Session(self._sessions, model)

    def checkpoint(self, name: str, *, timeout_s: float | None = None) -> Checkpoint:
        """Keeps the variables and files, in place of any that had that name."""
        route = self._route / "checkpoints"
        return Checkpoint.from_json(route.post(name=name, timeout_s=timeout_s))

    def checkpoints(self) -> list[Checkpoint]:
        listing = (self._route / "checkpoints").get()
        return [Checkpoint.from_json(each) for each in listing["checkpoints"]]

    def roll_back(self, name: str) -> None:
        self.info = SessionInfo.from_json((self._route / "checkpoints" / name / "rollback").post())

    def delete_checkpoint(self, name: str) -> None:
        (self._route / "checkpoints" / name).delete()

    def snapshot(self, name: str, *, timeout_s: float | None = None) -> Snapshot:
        """Keeps the variables, files and notebook on disk, for `Client.create_session`."""
        return Snapshot.from_json((self._route / "snapshots").post(name=name, timeout_s=timeout_s))

    def pause(self) -> None:
        self.info = SessionInfo.from_json((self._route / "pause").post())

    def resume(self) -> None:
        """Ends a pause, or wakes a stopped session and waits for its variables."""
        self.info = SessionInfo.from_json((self._route / "resume").post())

    def refresh(self) -> SessionInfo:
        self.info = SessionInfo.from_json(self._route.get())
        return self.info

    def stop(self, *, variables: bool | None = None) -> None:
        """Saves its variables and ends its processes. Running code, or `resume`, wakes it."""
        self.info = SessionInfo.from_json((self._route / "stop").post(variables=variables))

    def delete(self) -> None:
        """Ends it, and deletes its notebook and, unless that is named, its workspace."""
        self._route.delete()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(NotFound):
            self.delete()

    def __repr__(self) -> str:
        return f"<Session {self.id}>"
