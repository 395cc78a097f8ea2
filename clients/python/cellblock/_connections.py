"""Connections to one gateway, kept open between requests and shared between threads or tasks."""

import ssl
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import quote, urlsplit

from .errors import ConnectionFailed, ConnectionLost

CHUNK_BYTES = 256 * 1024
MAX_IDLE_CONNECTIONS = 16
MAX_IDLE_S = 30  # well short of the gateway's 75, so that a request never crosses its close

Body = bytes | AsyncIterator[bytes]


class Address:
    def __init__(self, url: str, tls: ssl.SSLContext | None, timeout_s: float) -> None:
        parts = urlsplit(url)
        is_web = parts.scheme in ("http", "https") and parts.hostname
        if not is_web and not (parts.scheme == "unix" and parts.path):
            raise ValueError("the URL must start with http://HOST, https://HOST or unix:PATH")
        if is_web and (parts.query or parts.fragment or "@" in parts.netloc):
            raise ValueError("the URL must have no query or user: pass the token as `token`")
        self.url = url
        self.base = quote(parts.path.rstrip("/"), safe="/%~:@+") if is_web else ""
        self.socket_path = None if is_web else url.partition(":")[2]
        self.host = (is_web and parts.hostname) or "localhost"
        self.port = parts.port or (443 if parts.scheme == "https" else 80)
        self.tls = (tls or ssl.create_default_context()) if parts.scheme == "https" else None
        self.timeout_s = timeout_s

    def unreachable(self, error: BaseException) -> ConnectionFailed:
        cause = str(error) or type(error).__name__
        return ConnectionFailed(f"cannot reach the gateway at {self.url}: {cause}")


def lost(error: BaseException) -> ConnectionLost:
    return ConnectionLost(f"lost the connection to the gateway: {error!r}")


@dataclass(frozen=True)
class Head:
    status: int
    reason: str
    headers: Mapping[str, str]  # by their names in lower case


class Connection(Protocol):
    """Carries one request at a time, and connects whenever it needs to."""

    async def send(self, method: str, target: str, headers: Mapping[str, str], body: Body) -> Head:
        """Raises ConnectionFailed or ConnectionLost, or whatever `body` raises."""

    async def read(self) -> bytes:
        """More of the answer's body, or b"" at its end."""

    async def close(self) -> None: ...


class Pool:
    """A connection is used again only in the `place` that made it: a process, or an event loop."""

    def __init__(self, connect: Callable[[], Connection], place: Callable[[], object]) -> None:
        self._connect = connect
        self._place = place
        self._idle: deque[tuple[Connection, object, float]] = deque()

    def _pop(self) -> tuple[Connection, float] | None:
        while True:
            try:
                connection, place, since = self._idle.pop()
            except IndexError:
                return None
            if place == self._place():
                return connection, since

    async def take(self) -> Connection:
        while entry := self._pop():
            connection, since = entry
            if time.monotonic() - since < MAX_IDLE_S:
                return connection
            await connection.close()
        return self._connect()

    async def give_back(self, connection: Connection) -> None:
        if len(self._idle) < MAX_IDLE_CONNECTIONS:
            self._idle.append((connection, self._place(), time.monotonic()))
        else:
            await connection.close()

    async def close(self) -> None:
        while entry := self._pop():
            await entry[0].close()
