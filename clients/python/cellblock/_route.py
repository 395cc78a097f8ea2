"""Requests to a path of the API, and when they may be sent again."""

import json
import time
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from http.client import HTTPConnection
from typing import Any
from urllib.parse import quote, urlencode

from ._answer import Answer, network_errors, parse, raise_if_problem
from ._connections import Pool
from .errors import ConnectionFailed, ConnectionLost
from .models import Event, Json

Body = bytes | Iterable[bytes]

LONGEST_WAIT_S = 3600


def given(values: Mapping[str, Any]) -> Json:
    """None leaves a choice to the gateway."""
    return {key: value for key, value in values.items() if value is not None}


class Patience:
    """Paces the attempts to get a lost connection back."""

    def __init__(self, reconnect_s: float) -> None:
        self._reconnect_s = reconnect_s
        self._lost_at: float | None = None
        self._was_sent = False

    def renew(self) -> None:
        self._lost_at = None

    def pause_or_raise(self, error: ConnectionFailed) -> None:
        self._was_sent |= isinstance(error, ConnectionLost)
        if not self._was_sent:  # a wrong address should fail at once
            raise error
        if self._lost_at is None:
            self._lost_at = time.monotonic()
        waited_s = time.monotonic() - self._lost_at
        if waited_s >= self._reconnect_s:
            raise ConnectionLost(f"{error}; gave up after {waited_s:.0f} s") from error
        time.sleep(min(0.05 + waited_s / 2, 2))


def _send(connection: HTTPConnection, pieces: Iterable[bytes]) -> bool:
    """False if the gateway stopped listening, as it does when it has refused the request."""
    for piece in pieces:
        try:
            connection.send(piece)
        except OSError:
            return False
    return True


def _chunked(pieces: Iterable[bytes]) -> Iterator[bytes]:
    yield from (b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces if piece)
    yield b"0\r\n\r\n"


@dataclass(frozen=True, repr=False)
class Route:
    """`route / name` is the route beneath. A name stays one segment, whatever is in it."""

    pool: Pool
    headers: Mapping[str, str]
    reconnect_s: float
    path: str
    query: str = ""

    def __truediv__(self, name: str) -> "Route":
        if name in ("", ".", ".."):
            raise ValueError(f"{name!r} cannot be a name or an id")
        return replace(self, path=f"{self.path}/{quote(name, safe='', errors='surrogateescape')}")

    def where(self, **query: str | float | None) -> "Route":
        """Adds to the query."""
        words = {k: str(v).lower() if isinstance(v, bool) else v for k, v in given(query).items()}
        return replace(self, query="&".join(filter(None, [self.query, urlencode(words)])))

    @contextmanager
    def open(
        self, method: str, body: Body = b"", headers: Mapping[str, str] | None = None
    ) -> Iterator[Answer]:
        """Sends one request, once, and raises unless the answer is a success."""
        headers = {**self.headers, **(headers or {})}
        if isinstance(body, bytes):
            headers["Content-Length"] = str(len(body))
            body = [body] if body else []
        elif "Content-Length" not in headers:
            headers["Transfer-Encoding"] = "chunked"
            body = _chunked(body)

        connection, response, is_reusable = self.pool.take(), None, False
        try:
            target = f"{self.path}?{self.query}" if self.query else self.path
            with network_errors():
                connection.request(method, target, None, headers)
            is_sent = _send(connection, body)
            with network_errors():
                response = connection.getresponse()
            if response.status >= 300:
                raise Answer(response).refusal()
            yield Answer(response)
            is_reusable = is_sent and response.isclosed()
        finally:
            if response:
                response.close()
            if not is_reusable:
                connection.close()
            self.pool.give_back(connection)

    def fetch(
        self, method: str = "GET", body: Body = b"", headers: Mapping[str, str] | None = None
    ) -> bytes:
        """The whole answer. A request that is safe to repeat outlasts a lost connection."""
        may_repeat = method == "GET" or "Idempotency-Key" in (headers or {})
        patience = Patience(self.reconnect_s)
        while True:
            chunks: list[bytes] = []
            try:
                with self.open(method, body, headers) as answer:
                    for chunk in answer.chunks():
                        if chunk.isspace():  # a keep-alive: the gateway is there, and at work
                            patience.renew()
                        chunks.append(chunk)
                return b"".join(chunks)
            except ConnectionFailed as error:
                if not may_repeat:
                    raise
                patience.pause_or_raise(error)

    def call(self, method: str, body: Json | None = None, key: str | None = None) -> Json:
        """JSON both ways. `key` is an Idempotency-Key."""
        headers = given({"Content-Type": "application/json", "Idempotency-Key": key})
        text = b"" if body is None else json.dumps(given(body), allow_nan=False).encode()
        value = parse(self.fetch(method, text, headers) or b"{}")
        raise_if_problem(value)
        return value

    def build(self, body: Json, key: str | None, on_progress: Callable[[str], object]) -> Json:
        """As `call`, for a request whose environment may have to be built first."""
        accepted = "text/event-stream, application/json"
        headers = {"Content-Type": "application/json", "Idempotency-Key": key, "Accept": accepted}
        text = json.dumps(given(body), allow_nan=False).encode()
        patience = Patience(self.reconnect_s)
        while True:
            try:
                with self.open("POST", text, given(headers)) as answer:
                    return answer.result(on_progress, patience.renew)
            except ConnectionFailed as error:
                if key is None:
                    raise
                patience.pause_or_raise(error)

    def get(self) -> Json:
        return self.call("GET")

    def post(self, **body: Any) -> Json:
        return self.call("POST", body)

    def post_once(self, key: str | None = None, **body: Any) -> Json:
        """For routes that take an Idempotency-Key: it is carried out once, however often sent."""
        return self.call("POST", body, str(uuid.uuid4()) if key is None else key)

    def delete(self) -> None:
        self.call("DELETE")

    def pages(self, key: str) -> Iterator[Json]:
        page = self.get()
        yield from page[key]
        while page["next"] is not None:
            page = self.where(after=page["next"]).get()
            yield from page[key]

    def wait(self, wait_s: float | None) -> Json:
        """An execution or a command, once it has finished or `wait_s` has passed."""
        deadline = time.monotonic() + (float("inf") if wait_s is None else wait_s)
        while True:
            left_s = max(deadline - time.monotonic(), 0)
            value = self.where(wait_s=round(min(left_s, LONGEST_WAIT_S), 3)).get()
            if value["status"] not in ("queued", "running") or left_s <= LONGEST_WAIT_S:
                return value

    def events(self, after: str | None) -> Generator[Event, None, None]:
        """Follows a stream to its `done`, going on from the last event if it breaks."""
        patience = Patience(self.reconnect_s)
        while True:
            try:
                with self.where(after=after).open("GET") as answer:
                    for event in answer.events():
                        if event and event.name == "accepted":  # each connection starts with one
                            continue
                        patience.renew()
                        if event:
                            after = event.id or after
                            yield event
                            if event.name == "done":
                                return
                raise ConnectionLost("the gateway's stream of events ended early")
            except ConnectionFailed as error:
                patience.pause_or_raise(error)
