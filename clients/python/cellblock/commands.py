"""Programs in a session's jail."""

from collections.abc import Generator, Iterable, Mapping, Sequence

from ._route import Route
from .models import Command, Event, Json


def _program(command: str | Sequence[str], env: Mapping[str, str] | None) -> Json:
    program: Json = {"command": command} if isinstance(command, str) else {"argv": list(command)}
    return program | {"env": dict(env) if env else None}


class Process:
    """A command that runs without a caller waiting for it."""

    def __init__(self, commands: Route, id: str) -> None:
        self._route = commands / id
        self.id = id

    def wait(self, wait_s: float | None = None) -> Command:
        """The command once it has ended, or as it is after `wait_s`."""
        return Command.from_json(self._route.wait(wait_s))

    def events(self, after: str | None = None) -> Generator[Event, None, None]:
        """`stdout`, `stderr` and `gap` as they happen, and then `done`."""
        return (self._route / "events").events(after)

    def write(self, data: str | bytes | Iterable[bytes] = b"", *, close: bool = False) -> None:
        """Passes `data` to its input, and with `close` then ends that."""
        body = data.encode() if isinstance(data, str) else data
        (self._route / "stdin").where(close=close).fetch("POST", body)

    def signal(self, signal: str | int = "SIGTERM") -> None:
        (self._route / "signal").post(signal=signal)

    def resize(self, rows: int, columns: int) -> None:
        (self._route / "resize").post(rows=rows, columns=columns)

    def delete(self) -> None:
        """Kills it, and forgets it and its output."""
        self._route.delete()

    def __repr__(self) -> str:
        return f"<Process {self.id}>"


class Commands:
    """A string is a command for bash. A list is a program and its arguments, with no shell."""

    def __init__(self, route: Route) -> None:
        self._route = route

    def run(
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
            self._route.post(**_program(command, env), cwd=cwd, stdin=stdin, timeout_s=timeout_s)
        )

    def start(
        self,
        command: str | Sequence[str],
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | None = None,
        timeout_s: float | None = None,
        open_stdin: bool | None = None,
        terminal: tuple[int, int] | None = None,
    ) -> Process:
        """Starts it in the background. `terminal` is rows and columns."""
        started = self._route.post(
            **_program(command, env),
            cwd=cwd,
            stdin=stdin,
            timeout_s=timeout_s,
            open_stdin=open_stdin,
            terminal=terminal and {"rows": terminal[0], "columns": terminal[1]},
            mode="detach",
        )
        return self.process(started["id"])

    def process(self, id: str) -> Process:
        return Process(self._route, id)

    def list(self) -> list[Command]:
        """Oldest first, without `stdout` and `stderr`."""
        return [Command.from_json(command) for command in self._route.pages("commands")]
