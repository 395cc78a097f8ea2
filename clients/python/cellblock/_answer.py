"""Reading an answer: as bytes, JSON or events, or as the exception that it stands for."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from decimal import Decimal

from . import errors
from ._connections import Connection, Head
from .models import Event, Json

MAX_PROBLEM_BYTES = 64 * 1024
LAST_EVENTS = ("done", "session")

REFUSALS: dict[str, tuple[int, type[errors.APIError]]] = {
    "invalid_request": (400, errors.InvalidRequest),
    "unauthorized": (401, errors.Unauthorized),
    "forbidden": (403, errors.Forbidden),
    "not_found": (404, errors.NotFound),
    "conflict": (409, errors.Conflict),
    "too_large": (413, errors.TooLarge),
    "over_quota": (429, errors.Unavailable),
    "not_supported": (501, errors.APIError),
    "unavailable": (503, errors.Unavailable),
    "node_unavailable": (503, errors.Unavailable),
    "disk_full": (507, errors.DiskFull),
}
CLASSES = dict(REFUSALS.values())


def _whole_number(digits: str) -> int | Decimal:
    try:
        return int(digits)
    except ValueError:  # Python refuses to convert over 4,300 digits
        return Decimal(digits)


def parse(body: bytes) -> Json:
    try:
        value = json.loads(body, parse_int=_whole_number)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise errors.Error(f"the answer is not a cellblock gateway's: {body[:200]!r}")
    return value


def raise_if_problem(value: Json) -> None:
    """An answer that began as a 200 can fail only in its body."""
    if value.keys() == {"message", "reason"}:
        status, kind = REFUSALS.get(value["reason"], (500, errors.APIError))
        raise kind(status, value["reason"], value["message"])


class Answer:
    def __init__(self, head: Head, connection: Connection) -> None:
        self._head = head
        self._connection = connection
        self._unread = bytearray()
        self._received = 0
        self.media_type = head.headers.get("content-type", "").partition(";")[0].strip().lower()
        length = head.headers.get("content-length", "")
        self.length = int(length) if length.isdecimal() else None
        self.has_ended = False

    async def _read(self) -> bytes:
        try:
            chunk = b"" if self.has_ended else await self._connection.read()
        except errors.ConnectionLost:
            if self.length is None or self.length == self._received:
                raise
            chunk = b""
        self._received += len(chunk)
        if not chunk and self.length and (missing := self.length - self._received):
            raise errors.ConnectionLost(f"the gateway's answer ended {missing} bytes early")
        self.has_ended = not chunk
        return chunk

    async def chunks(self) -> AsyncIterator[bytes]:
        while chunk := await self._read():
            yield chunk

    async def whole(self, on_life: Callable[[], None]) -> bytes:
        chunks = []
        while chunk := await self._read():
            if chunk.isspace():  # a keep-alive: the gateway is there, and at work
                on_life()
            chunks.append(chunk)
        return b"".join(chunks)

    async def _line(self) -> bytes:
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched = len(self._unread)
            if not (chunk := await self._read()):
                raise errors.ConnectionLost("the gateway's stream of events ended early")
            self._unread += chunk
        line = bytes(self._unread[:end])
        del self._unread[: end + 1]
        return line.rstrip(b"\r")

    async def event(self) -> Event | None:
        """The next server-sent event, or None for a keep-alive."""
        fields: dict[bytes, bytes] = {}
        while True:
            key, colon, value = (await self._line()).partition(b":")
            if key:
                value = value.removeprefix(b" ")
                fields[key] = fields[key] + b"\n" + value if key in fields else value
            elif colon and not fields:
                return None
            elif fields and not colon:
                break
        data = parse(fields.get(b"data", b""))
        raise_if_problem(data)
        name = fields.get(b"event", b"").decode()
        if name in LAST_EVENTS:
            with suppress(errors.ConnectionLost):
                await self._read()  # the end, after which the connection can be used again
        return Event(name, data, fields.get(b"id", b"").decode() or None)

    async def refusal(self) -> errors.Error:
        status, body = self._head.status, b""
        while len(body) < MAX_PROBLEM_BYTES and (chunk := await self._read()):
            body += chunk
        try:
            problem = parse(body)
            reason, message = problem["reason"], problem["message"]
        except (errors.Error, KeyError):
            # A proxy in front of the gateway wrote it, or the request was a HEAD.
            reason = "unknown"
            message = body[:200].decode(errors="replace").strip() or self._head.reason
            if status in (502, 504):
                return errors.ConnectionLost(f"a proxy lost the gateway: {status} {message}")
        wait = self._head.headers.get("retry-after", "")
        kind = CLASSES.get(status, errors.APIError)
        return kind(status, reason, message, float(wait) if wait.isdecimal() else None)
