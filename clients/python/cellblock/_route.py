"""Requests to a path of the API, and when they may be sent again."""

import json
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote, urlencode

from ._answer import LAST_EVENTS, Answer, parse, raise_if_problem
from ._connections import Body, Pool
from ._runtime import Runtime
from .errors import ConnectionFailed, ConnectionLost
from .models import Event, Json

Data = str | bytes | Iterable[bytes] | AsyncIterable[bytes]

LONGEST_WAIT_S = 3600


def given(values: Mapping[str, Any]) -> Json:
    """None leaves a choice to the gateway."""
    return {key: value for key, value in values.items() if value is not None}


def key_or_new(key: str | None) -> str:
    return str(uuid.uuid4()) if key is None else key


def as_body(data: Data) -> Body:
    async def pieces(source: Iterable[bytes]) -> AsyncIterator[bytes]:
        for piece in source:
            yield piece

    if isinstance(data, str):
        return data.encode()
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    return aiter(data) if isinstance(data, AsyncIterable) else pieces(data)


def _json_request(body: Json | None, key: str | None) -> tuple[bytes, Json]:
    headers = given({"Content-Type": "application/json", "Idempotency-Key": key})
    return b"" if body is None else json.dumps(given(body), allow_nan=False).encode(), headers


def _result(body: bytes) -> Json:
    raise_if_problem(value := parse(body or b"{}"))
    return value


class Patience:
    """Paces the attempts to get a lost connection back."""

    def __init__(self, route: "Route") -> None:
        self._route = route
        self._lost_at: float | None = None
        self._was_sent = False

    def renew(self) -> None:
        self._lost_at = None

    async def pause_or_raise(self, error: ConnectionFailed) -> None:
        self._was_sent |= isinstance(error, ConnectionLost)
        if not self._was_sent:  # a wrong address should fail at once
            raise error
        if self._lost_at is None:
            self._lost_at = time.monotonic()
        waited_s = time.monotonic() - self._lost_at
        if waited_s >= self._route.reconnect_s:
            raise ConnectionLost(f"{error}; gave up after {waited_s:.0f} s") from error
        await self._route.runtime.sleep(min(0.05 + waited_s / 2, 2))


@dataclass(frozen=True, repr=False)
class Route:
    """`route / name` is the route beneath. A name stays one segment, whatever is in it."""

    runtime: Runtime
    pool: Pool
    headers: Mapping[str, str]
    reconnect_s: float
    top: str  # the path of /v1
    path: str = ""
    query: str = ""

    def __truediv__(self, name: str) -> "Route":
        if name in ("", ".", ".."):
            raise ValueError(f"{name!r} cannot be a name or an id")
        return replace(self, path=f"{self.path}/{quote(name, safe='', errors='surrogateescape')}")

    def root(self) -> "Route":
        return replace(self, path="", query="")

    def where(self, **query: str | float | None) -> "Route":
        """Adds to the query."""
        words = {k: str(v).lower() if isinstance(v, bool) else v for k, v in given(query).items()}
        return replace(self, query="&".join(filter(None, [self.query, urlencode(words)])))

    @asynccontextmanager
    async def open(
        self, method: str, body: Body = b"", headers: Mapping[str, str] | None = None
    ) -> AsyncIterator[Answer]:
        """Sends one request, once, and raises unless the answer is a success."""
        headers = {**self.headers, **(headers or {})}
        if isinstance(body, bytes):
            headers["Content-Length"] = str(len(body))
        elif "Content-Length" not in headers:
            headers["Transfer-Encoding"] = "chunked"
        target = self.top + self.path + (f"?{self.query}" if self.query else "")

        connection, is_reusable = await self.pool.take(), False
        try:
            head = await connection.send(method, target, headers, body)
            answer = Answer(head, connection)
            if head.status >= 300:
                raise await answer.refusal()
            yield answer
            is_reusable = answer.has_ended
        finally:
            await (self.pool.give_back(connection) if is_reusable else connection.close())

    async def fetch(
        self,
        method: str = "GET",
        body: Body = b"",
        headers: Mapping[str, str] | None = None,
        *,
        may_repeat: bool = False,
    ) -> bytes:
        """The whole answer. A request that is safe to repeat outlasts a lost connection."""
        may_repeat |= method == "GET" or "Idempotency-Key" in (headers or {})
        patience = Patience(self)
        while True:
            try:
                async with self.open(method, body, headers) as answer:
                    return await answer.whole(patience.renew)
            except ConnectionFailed as error:
                if not may_repeat:
                    raise
                await patience.pause_or_raise(error)

    async def call(self, method: str, body: Json | None = None, key: str | None = None) -> Json:
        """JSON both ways. `key` is an Idempotency-Key."""
        return _result(await self.fetch(method, *_json_request(body, key)))

    async def get(self) -> Json:
        return await self.call("GET")

    async def post(self, **body: Any) -> Json:
        return await self.call("POST", body)

    async def post_once(self, key: str | None = None, **body: Any) -> Json:
        """For routes that take an Idempotency-Key: it is carried out once, however often sent."""
        return await self.call("POST", body, key_or_new(key))

    async def delete(self) -> None:
        await self.call("DELETE")

    async def pages(self, key: str) -> AsyncIterator[Json]:
        route = self
        while True:
            page = await route.get()
            for item in page[key]:
                yield item
            if page["next"] is None:
                return
            route = self.where(after=page["next"])

    async def wait(self, wait_s: float | None) -> Json:
        """An execution or a command, once it has finished or `wait_s` has passed."""
        deadline = time.monotonic() + (float("inf") if wait_s is None else wait_s)
        while True:
            left_s = max(deadline - time.monotonic(), 0)
            value = await self.where(wait_s=round(min(left_s, LONGEST_WAIT_S), 3)).get()
            if value["status"] not in ("queued", "running") or left_s <= LONGEST_WAIT_S:
                return value

    def events(self, after: str | None) -> AsyncGenerator[Event, None]:
        """Follows a stream to its `done`, going on from the last event if it breaks."""
        return self._follow("GET", b"", {}, after)

    def post_for_events(self, body: Json, key: str | None) -> AsyncGenerator[Event, None]:
        """The last event holds the result. With a key, a stream that breaks begins again."""
        text, headers = _json_request(body, key)
        headers["Accept"] = "text/event-stream, application/json"
        return self._follow("POST", text, headers, None)

    async def _follow(
        self, method: str, body: bytes, headers: Json, after: str | None
    ) -> AsyncGenerator[Event, None]:
        patience = Patience(self)
        while True:
            try:
                route = self.where(after=after) if method == "GET" else self
                async with route.open(method, body, headers) as answer:
                    if answer.media_type != "text/event-stream":  # there was nothing to wait for
                        last = Event("done", _result(await answer.whole(patience.renew)), None)
                        break
                    while not (event := await answer.event()) or event.name not in LAST_EVENTS:
                        if event and event.name == "accepted":  # each connection starts with one
                            continue
                        patience.renew()
                        if event:
                            after = event.id or after
                            yield event
                    last = event
                    break
            except ConnectionFailed as error:
                if method != "GET" and "Idempotency-Key" not in headers:
                    raise
                await patience.pause_or_raise(error)
        yield last
