"""Programs in a session's jail."""

from collections.abc import AsyncGenerator, Mapping, Sequence

from ._blocking import Blocking, blocking, blocking_as, iterating, wrapping
from ._route import Data, Route, as_body
from .models import Command, Event, Json


def _program(command: str | Sequence[str], env: Mapping[str, str] | None) -> Json:
    program: Json = {"command": command} if isinstance(command, str) else {"argv": list(command)}
    return program | {"env": dict(env) if env else None}


class AsyncProcess:
    """A command that runs without a caller waiting for it."""

    def __init__(self, commands: Route, id: str) -> None:
        self._route = commands / id
        self.id = id

    async def wait(self, wait_s: float | None = None) -> Command:
        """The command once it has ended, or as it is after `wait_s`."""
        return Command.from_json(await self._route.wait(wait_s))

    def events(self, after: str | None = None) -> AsyncGenerator[Event, None]:
        """`stdout`, `stderr` and `gap` as they happen, and then `done`."""
        return (self._route / "events").events(after)

    async def write(self, data: Data = b"", *, close: bool = False) -> None:
        """Passes `data` to its input, and with `close` then ends that."""
        await (self._route / "stdin").where(close=close).fetch("POST", as_body(data))

    async def signal(self, signal: str | int = "SIGTERM") -> None:
        await (self._route / "signal").post(signal=signal)

    async def resize(self, rows: int, columns: int) -> None:
        await (self._route / "resize").post(rows=rows, columns=columns)

    async def delete(self) -> None:
        """Kills it, and forgets it and its output."""
        await self._route.delete()

    def __repr__(self) -> str:
        return f"<AsyncProcess {self.id}>"


class Process(Blocking[AsyncProcess]):
    __doc__ = AsyncProcess.__doc__

    def __init__(self, inner: AsyncProcess) -> None:
        super().__init__(inner)
        self.id = inner.id

    events = iterating(AsyncProcess.events)
    wait = blocking(AsyncProcess.wait)
    write = blocking(AsyncProcess.write)
    signal = blocking(AsyncProcess.signal)
    resize = blocking(AsyncProcess.resize)
    delete = blocking(AsyncProcess.delete)


class AsyncCommands:
    """A string is a command for bash. A list is a program and its arguments, with no shell."""

    def __init__(self, route: Route) -> None:
        self._route = route

    async def run(
        self,
        command: str | Sequence[str],
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | None = None,
        timeout_s: float | None = None,
    ) -> Command:
        """Runs it to its end."""
        return Command.from_json(
            await self._route.post(
                **_program(command, env), cwd=cwd, stdin=stdin, timeout_s=timeout_s
            )
        )

    async def start(
        self,
        command: str | Sequence[str],
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | None = None,
        timeout_s: float | None = None,
        open_stdin: bool | None = None,
        terminal: tuple[int, int] | None = None,
    ) -> AsyncProcess:
        """Starts it in the background. `terminal` is rows and columns."""
        started = await self._route.post(
            **_program(command, env),
            cwd=cwd,
            stdin=stdin,
            timeout_s=timeout_s,
            open_stdin=open_stdin,
            terminal=terminal and {"rows": terminal[0], "columns": terminal[1]},
            mode="detach",
        )
        return self.process(started["id"])

    def process(self, id: str) -> AsyncProcess:
        return AsyncProcess(self._route, id)

    async def list(self) -> list[Command]:
        """Oldest first, without `stdout` and `stderr`."""
        return [Command.from_json(command) async for command in self._route.pages("commands")]


class Commands(Blocking[AsyncCommands]):
    __doc__ = AsyncCommands.__doc__

    run = blocking(AsyncCommands.run)
    start = blocking_as(AsyncCommands.start, Process)
    process = wrapping(AsyncCommands.process, Process)
    list = blocking(AsyncCommands.list)
