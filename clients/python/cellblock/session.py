"""One jail, with its kernels, notebook, files and commands."""

from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import TYPE_CHECKING

from . import _frames
from ._blocking import Blocking, blocking, blocking_as, iterating, run, wrapping
from ._functions import Functions, describe, execute_once, serve_in_background
from ._parameters import Parameters, encode_parameters
from ._route import Route
from .changes import Reviewable
from .commands import AsyncCommands, Commands
from .errors import NotFound
from .files import AsyncFiles, Files
from .job import AsyncJob, Job
from .models import (
    Checkpoint,
    Completion,
    Execution,
    Inspection,
    Json,
    Preview,
    SessionInfo,
    Snapshot,
    Variable,
)
from .notebook import AsyncNotebook, Notebook

if TYPE_CHECKING:
    import pandas
    import pyarrow


class AsyncSession(Reviewable):
    """`info` is as of the last `refresh` or change of state. Leaving a `with` deletes it."""

    def __init__(self, sessions: Route, model: Json) -> None:
        self.info = SessionInfo.from_json(model)
        self.id = self.info.id
        self._sessions = sessions
        self._route = sessions / self.id
        self.notebook = AsyncNotebook(self._route)
        self.files = AsyncFiles(self._route / "files", self._route)
        self.commands = AsyncCommands(self._route / "commands")

    async def execute(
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
        functions: Functions | None = None,
        call_timeout_s: float | None = None,
    ) -> Execution:
        """Runs `code` as a new cell, and waits for it.

        `parameters` and `result_variable` are for SQL. The cell can call `functions` by their keys.
        """
        body = {
            "code": code,
            "kernel": kernel,
            "timeout_s": timeout_s,
            "inputs": inputs,
            "table_rows": table_rows,
            "restore_on_failure": restore_on_failure,
            "parameters": encode_parameters(parameters),
            "result_variable": result_variable,
            "call_timeout_s": call_timeout_s,
            "inline_bytes": inline_bytes,
        }
        execution = await execute_once(self._route / "execute", body, idempotency_key, functions)
        return Execution.from_json(execution)

    async def start(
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
        functions: Functions | None = None,
        call_timeout_s: float | None = None,
    ) -> AsyncJob:
        """As `execute`, without waiting. `functions` are served in the background."""
        body = {
            "code": code,
            "kernel": kernel,
            "timeout_s": timeout_s,
            "inputs": inputs,
            "table_rows": table_rows,
            "restore_on_failure": restore_on_failure,
            "parameters": encode_parameters(parameters),
            "result_variable": result_variable,
            "call_timeout_s": call_timeout_s,
            "functions": describe(functions),
            "mode": "detach",
        }
        execution = await (self._route / "execute").post_once(idempotency_key, **body)
        if functions:
            serve_in_background(self._route / "executions" / execution["id"], functions)
        return self.job(execution["id"], inline_bytes=inline_bytes)

    def job(self, execution_id: str, *, inline_bytes: int | None = None) -> AsyncJob:
        return AsyncJob(self._route, execution_id, inline_bytes)

    async def executions(
        self, *, inline_bytes: int | None = None
    ) -> AsyncGenerator[Execution, None]:
        """Oldest first, fetched a page at a time."""
        route = (self._route / "executions").where(inline_bytes=inline_bytes)
        async for execution in route.pages("executions"):
            yield Execution.from_json(execution)

    async def _result_of(
        self, source: Execution | str, kernel: str | None, parameters: Parameters | None
    ) -> AsyncJob:
        if isinstance(source, Execution):
            return self.job(source.id)
        # Without a variable, a query keeps only its first rows.
        variable = "_result" if (kernel or "").lower() == "sql" else None
        return await self.start(
            source, kernel=kernel, parameters=parameters, result_variable=variable
        )

    async def arrow(
        self,
        source: Execution | str,
        *,
        kernel: str | None = None,
        parameters: Parameters | None = None,
    ) -> "pyarrow.Table":
        """The whole table of an execution, or of code, which it runs as a new cell."""
        _frames.require(with_pandas=False)
        return await (await self._result_of(source, kernel, parameters)).arrow()

    async def dataframe(
        self,
        source: Execution | str,
        *,
        kernel: str | None = None,
        parameters: Parameters | None = None,
    ) -> "pandas.DataFrame":
        """As `arrow`, for pandas."""
        _frames.require(with_pandas=True)
        return await (await self._result_of(source, kernel, parameters)).dataframe()

    async def variables(self, *, kernel: str | None = None) -> dict[str, Variable]:
        """The first 1,000, by name."""
        listing = await (self._route / "variables").where(kernel=kernel).get()
        return {item["name"]: Variable.from_json(item) for item in listing["variables"]}

    async def complete(
        self, code: str, cursor_pos: int | None = None, *, kernel: str | None = None
    ) -> Completion:
        route = self._route / "complete"
        return Completion.from_json(
            await route.post(code=code, cursor_pos=cursor_pos, kernel=kernel)
        )

    async def inspect(
        self,
        code: str,
        cursor_pos: int | None = None,
        *,
        detail_level: int | None = None,
        kernel: str | None = None,
    ) -> Inspection:
        inspection = await (self._route / "inspect").post(
            code=code, cursor_pos=cursor_pos, detail_level=detail_level, kernel=kernel
        )
        return Inspection.from_json(inspection)

    async def update(
        self, *, limits: Json | None = None, metadata: Json | None = None
    ) -> SessionInfo:
        """Changes the limits and the keys of metadata that are named. None removes a key."""
        model = await self._route.call("PATCH", {"limits": limits, "metadata": metadata})
        self.info = SessionInfo.from_json(model)
        return self.info

    async def allow_hosts(self, rules: list[str]) -> None:
        """Replaces the hosts that it may reach, within what its profile permits."""
        await (self._route / "network").call("PUT", {"allow": rules})
        await self.refresh()

    async def ports(self) -> list[int]:
        """Those on which its programs listen."""
        return [each["port"] for each in (await (self._route / "ports").get())["ports"]]

    async def preview(
        self, port: int, *, path: str | None = None, expires_s: int | None = None
    ) -> Preview:
        """A link to a server in the jail, which needs no token and grants that port alone."""
        link = await (self._route / "previews").post(port=port, path=path, expires_s=expires_s)
        return Preview.from_json(link)

    async def revoke_previews(self) -> None:
        await (self._route / "previews").delete()

    async def interrupt(self, *, kernel: str | None = None) -> None:
        await (self._route / "interrupt").post(kernel=kernel)

    async def restart(self, *, kernel: str | None = None, replay: bool = False) -> list[Execution]:
        """Keeps the files and the notebook, and loses the variables. Revives a stopped session.

        With `replay`, it then runs what made the variables again, and returns those executions.
        """
        answer = await (self._route / "restart").post(kernel=kernel, replay=replay or None)
        if not replay:
            self.info = SessionInfo.from_json(answer)
            return []
        await self.refresh()
        return [Execution.from_json(execution) for execution in answer["executions"]]

    async def fork(
        self,
        *,
        limits: Json | None = None,
        metadata: Json | None = None,
        variables: bool | None = None,
        timeout_s: float | None = None,
    ) -> "AsyncSession":
        """A new session with its variables, files and notebook, less `info.not_carried`."""
        model = await (self._route / "fork").post(
            limits=limits, metadata=metadata, variables=variables, timeout_s=timeout_s
        )
        return AsyncSession(self._sessions, model)

    async def checkpoint(self, name: str, *, timeout_s: float | None = None) -> Checkpoint:
        """Keeps the variables and files, in place of any that had that name."""
        route = self._route / "checkpoints"
        return Checkpoint.from_json(await route.post(name=name, timeout_s=timeout_s))

    async def checkpoints(self) -> list[Checkpoint]:
        listing = await (self._route / "checkpoints").get()
        return [Checkpoint.from_json(each) for each in listing["checkpoints"]]

    async def roll_back(self, name: str) -> None:
        self.info = SessionInfo.from_json(
            await (self._route / "checkpoints" / name / "rollback").post()
        )

    async def delete_checkpoint(self, name: str) -> None:
        await (self._route / "checkpoints" / name).delete()

    async def snapshot(self, name: str, *, timeout_s: float | None = None) -> Snapshot:
        """Keeps the variables, files and notebook on disk, for `Client.create_session`."""
        return Snapshot.from_json(
            await (self._route / "snapshots").post(name=name, timeout_s=timeout_s)
        )

    async def pause(self) -> None:
        self.info = SessionInfo.from_json(await (self._route / "pause").post())

    async def resume(self) -> None:
        """Ends a pause, or wakes a stopped session and waits for its variables."""
        self.info = SessionInfo.from_json(await (self._route / "resume").post())

    async def refresh(self) -> SessionInfo:
        self.info = SessionInfo.from_json(await self._route.get())
        return self.info

    async def stop(self, *, variables: bool | None = None) -> None:
        """Saves its variables and ends its processes. Running code, or `resume`, wakes it."""
        self.info = SessionInfo.from_json(await (self._route / "stop").post(variables=variables))

    async def delete(self) -> None:
        """Ends it, and deletes its notebook and, unless that is named, its workspace."""
        await self._route.delete()

    async def __aenter__(self) -> "AsyncSession":
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(NotFound):
            await self.delete()

    def __repr__(self) -> str:
        return f"<AsyncSession {self.id}>"


def _session(inner: AsyncSession) -> "Session":
    return Session(inner)


class Session(Blocking[AsyncSession]):
    __doc__ = AsyncSession.__doc__

    def __init__(self, inner: AsyncSession) -> None:
        super().__init__(inner)
        self.id = inner.id
        self.notebook = Notebook(inner.notebook)
        self.files = Files(inner.files)
        self.commands = Commands(inner.commands)

    @property
    def info(self) -> SessionInfo:
        return self._inner.info

    start = blocking_as(AsyncSession.start, Job)
    job = wrapping(AsyncSession.job, Job)
    fork = blocking_as(AsyncSession.fork, _session)
    executions = iterating(AsyncSession.executions)
    execute = blocking(AsyncSession.execute)
    arrow = blocking(AsyncSession.arrow)
    dataframe = blocking(AsyncSession.dataframe)
    variables = blocking(AsyncSession.variables)
    complete = blocking(AsyncSession.complete)
    inspect = blocking(AsyncSession.inspect)
    update = blocking(AsyncSession.update)
    allow_hosts = blocking(AsyncSession.allow_hosts)
    ports = blocking(AsyncSession.ports)
    preview = blocking(AsyncSession.preview)
    revoke_previews = blocking(AsyncSession.revoke_previews)
    interrupt = blocking(AsyncSession.interrupt)
    restart = blocking(AsyncSession.restart)
    checkpoint = blocking(AsyncSession.checkpoint)
    checkpoints = blocking(AsyncSession.checkpoints)
    roll_back = blocking(AsyncSession.roll_back)
    delete_checkpoint = blocking(AsyncSession.delete_checkpoint)
    snapshot = blocking(AsyncSession.snapshot)
    pause = blocking(AsyncSession.pause)
    resume = blocking(AsyncSession.resume)
    refresh = blocking(AsyncSession.refresh)
    stop = blocking(AsyncSession.stop)
    delete = blocking(AsyncSession.delete)
    changes = blocking(AsyncSession.changes)
    diff = blocking(AsyncSession.diff)
    apply = blocking(AsyncSession.apply)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        run(self._inner.__aexit__())
