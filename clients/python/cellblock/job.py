"""An execution that runs without a caller waiting for it."""

from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING

from . import _frames
from ._blocking import Blocking, blocking, iterating
from ._route import Route
from .models import Event, Execution

if TYPE_CHECKING:
    import pandas
    import pyarrow


class AsyncJob:
    """Its `id` is the execution's. Any client can pick it up with `Session.job`."""

    def __init__(self, session: Route, id: str, inline_bytes: int | None = None) -> None:
        self._route = (session / "executions" / id).where(inline_bytes=inline_bytes)
        self.id = id

    async def wait(self, wait_s: float | None = None) -> Execution:
        """The execution once it has finished, or as it is after `wait_s`."""
        return Execution.from_json(await self._route.wait(wait_s))

    def events(self, after: str | None = None) -> AsyncGenerator[Event, None]:
        """`output`, `update_display` and `clear_output` as they happen, and then `done`."""
        return (self._route / "events").events(after)

    async def output(self, index: int, media_type: str | None = None) -> bytes:
        """One item of `outputs[index]` as a file, such as one that `inline_bytes` left out."""
        return await (self._route / "outputs" / str(index)).where(type=media_type).fetch()

    async def arrow(self) -> "pyarrow.Table":
        """Waits for it, and fetches the whole of its table."""
        _frames.require(with_pandas=False)
        (await self.wait()).check()
        # Once only: a kernel that fails midway would most likely do so again.
        async with (self._route / "table").open("GET") as answer:
            stream = b"".join([chunk async for chunk in answer.chunks()])
        return await self._route.runtime.offload(_frames.to_arrow, stream)

    async def dataframe(self) -> "pandas.DataFrame":
        """As `arrow`, for pandas."""
        _frames.require(with_pandas=True)
        return await self._route.runtime.offload(_frames.to_pandas, await self.arrow())

    async def cancel(self) -> None:
        """Interrupts it, or takes it off the queue."""
        await (self._route / "cancel").call("POST")

    def __repr__(self) -> str:
        return f"<AsyncJob {self.id}>"


class Job(Blocking[AsyncJob]):
    __doc__ = AsyncJob.__doc__

    def __init__(self, inner: AsyncJob) -> None:
        super().__init__(inner)
        self.id = inner.id

    wait = blocking(AsyncJob.wait)
    events = iterating(AsyncJob.events)
    output = blocking(AsyncJob.output)
    arrow = blocking(AsyncJob.arrow)
    dataframe = blocking(AsyncJob.dataframe)
    cancel = blocking(AsyncJob.cancel)
