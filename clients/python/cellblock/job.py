"""An execution that runs without a caller waiting for it."""

from collections.abc import Generator

from ._route import Route
from .models import Event, Execution


class Job:
    """Its `id` is the execution's. Any client can pick it up with `Session.job`."""

    def __init__(self, session: Route, id: str, inline_bytes: int | None = None) -> None:
        self._route = (session / "executions" / id).where(inline_bytes=inline_bytes)
        self.id = id

    def wait(self, wait_s: float | None = None) -> Execution:
        """The execution once it has finished, or as it is after `wait_s`."""
        return Execution.from_json(self._route.wait(wait_s))

    def events(self, after: str | None = None) -> Generator[Event, None, None]:
        """`output`, `update_display` and `clear_output` as they happen, and then `done`."""
        return (self._route / "events").events(after)

    def output(self, index: int, media_type: str | None = None) -> bytes:
        """One item of `outputs[index]` as a file, such as one that `inline_bytes` left out."""
        return (self._route / "outputs" / str(index)).where(type=media_type).fetch()

    def cancel(self) -> None:
        """Interrupts it, or takes it off the queue."""
        (self._route / "cancel").call("POST")

    def __repr__(self) -> str:
        return f"<Job {self.id}>"
