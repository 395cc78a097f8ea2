"""Reading an answer: as bytes, JSON or events, or as the exception that it stands for."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from http.client import HTTPException, HTTPResponse

from . import errors
from .models import Event, Json

CHUNK_BYTES = 256 * 1024
MAX_PROBLEM_BYTES = 64 * 1024

REFUSALS: dict[str, tuple[int, type[errors.APIError]]] = {
    "invalid_request": (400, errors.InvalidRequest),
    "unauthorized": (401, errors.Unauthorized),
    "forbidden": (403, errors.Forbidden),
    "not_found": (404, errors.NotFound),
    "conflict": (409, errors.Conflict),
    "too_large": (413, errors.TooLarge),
    "over_quota": (429, errors.Unavailable),
    "unavailable": (503, errors.Unavailable),
    "disk_full": (507, errors.DiskFull),
}
CLASSES = dict(REFUSALS.values())


@contextmanager
def network_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, HTTPException) as error:
        raise errors.ConnectionLost(f"lost the connection to the gateway: {error!r}") from error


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
    def __init__(self, response: HTTPResponse) -> None:
        self._response = response
        self.status = response.status
        self.headers = response.headers

    def chunks(self) -> Iterator[bytes]:
        while True:
            with network_errors():
                chunk = self._response.read1(CHUNK_BYTES)
            if not chunk:
                break
            yield chunk
        if missing := self._response.length:
            raise errors.ConnectionLost(f"the gateway's answer ended {missing} bytes early")
        with network_errors():
            self._response.read()  # marks it as read, so that the connection can be used again

    def events(self) -> Iterator[Event | None]:
        """Server-sent events, with None for a keep-alive. One that is cut short is left out."""
        fields: dict[bytes, bytes] = {}
        while True:
            with network_errors():
                line = self._response.readline()
            if not line.endswith(b"\n"):
                return
            key, colon, value = line.rstrip(b"\r\n").partition(b":")
            if key:
                value = value.removeprefix(b" ")
                fields[key] = fields[key] + b"\n" + value if key in fields else value
            elif colon:
                yield None
            elif fields:
                data = parse(fields.get(b"data", b""))
                raise_if_problem(data)
                cursor = fields.get(b"id", b"").decode() or None
                yield Event(fields.get(b"event", b"").decode(), data, cursor)
                fields = {}

    def result(self, on_progress: Callable[[str], object], on_life: Callable[[], None]) -> Json:
        """A session or an execution, from JSON or from events that may begin with a build's."""
        if self.headers.get_content_type() != "text/event-stream":
            chunks = []
            for chunk in self.chunks():
                if chunk.isspace():
                    on_life()
                chunks.append(chunk)
            raise_if_problem(model := parse(b"".join(chunks)))
            return model
        for event in self.events():
            on_life()
            if event and event.name == "progress":
                on_progress(event.data["text"])
            elif event and event.name in ("session", "done"):
                return event.data
        raise errors.ConnectionLost("the gateway's stream of events ended early")

    def refusal(self) -> errors.Error:
        with network_errors():
            body = self._response.read(MAX_PROBLEM_BYTES)
        try:
            problem = parse(body)
            reason, message = problem["reason"], problem["message"]
        except (errors.Error, KeyError):
            # A proxy in front of the gateway wrote it, or the request was a HEAD.
            reason = "unknown"
            message = body[:200].decode(errors="replace").strip() or self._response.reason
            if self.status in (502, 504):
                return errors.ConnectionLost(f"a proxy lost the gateway: {self.status} {message}")
        wait = self.headers.get("Retry-After", "")
        kind = CLASSES.get(self.status, errors.APIError)
        return kind(self.status, reason, message, float(wait) if wait.isdecimal() else None)
