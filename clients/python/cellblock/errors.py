"""What the client raises. Code that fails is a result, until `check()` is called on it."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .models import Command, Execution


class Error(Exception):
    """The base of them all."""


class ConnectionFailed(Error, ConnectionError):
    """The gateway could not be reached, so the request was not sent."""


class ConnectionLost(ConnectionFailed):
    """No whole answer came, so the request may or may not have been carried out."""


class APIError(Error):
    """The gateway's refusal. `reason` is a stable word, and `message` names the cause."""

    def __init__(
        self, status: int, reason: str, message: str, retry_after_s: float | None = None
    ) -> None:
        super().__init__(status, reason, message, retry_after_s)
        self.status = status
        self.reason = reason
        self.message = message
        self.retry_after_s = retry_after_s

    def __str__(self) -> str:
        return f"{self.message} ({self.status} {self.reason})"


class InvalidRequest(APIError):
    """A field or a file is wrong."""


class Unauthorized(APIError):
    """The token is missing or unknown."""


class Forbidden(APIError):
    """The token or the profile does not allow it."""


class NotFound(APIError):
    """It does not exist, or belongs to another token."""


class Conflict(APIError):
    """Its state rules the request out: a stopped session, a name that is taken."""


class TooLarge(APIError):
    """The request is over a limit."""


class Unavailable(APIError):
    """A cap has been reached, or the kernel is busy. Try again after `retry_after_s`."""


class DiskFull(APIError):
    """The workspace or the disk has no room."""


class ExecutionFailed(Error):
    def __init__(self, execution: Execution) -> None:
        super().__init__(execution)
        self.execution = execution

    def __str__(self) -> str:
        status, error = self.execution.status, self.execution.error
        advice = f". {self.execution.limit.advice}" if self.execution.limit else ""
        return f"{status}: {error.ename}: {error.evalue}{advice}" if error else status


class CommandFailed(Error):
    def __init__(self, command: Command) -> None:
        super().__init__(command)
        self.command = command

    def __str__(self) -> str:
        command = self.command
        cause = command.error or command.signal or f"exit code {command.exit_code}"
        return f"{command.status}: {cause}\n{command.stderr[-2000:]}".rstrip()
