"""Connections to one gateway, kept open between requests and shared between threads."""

import os
import selectors
import socket
import ssl
import time
import weakref
from collections import deque
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import quote, urlsplit

from .errors import ConnectionFailed

MAX_IDLE_CONNECTIONS = 16
MAX_IDLE_S = 30  # well short of the gateway's 75, so that a request never crosses its close

Idle = deque[tuple[HTTPConnection, float]]


class UnixConnection(HTTPConnection):
    def __init__(self, path: str, timeout_s: float) -> None:
        super().__init__("localhost", timeout=timeout_s)
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(self._path)


def _has_been_closed(connection: HTTPConnection) -> bool:
    """Between requests, the only thing to read is the end."""
    with getattr(selectors, "PollSelector", selectors.SelectSelector)() as selector:
        selector.register(connection.sock, selectors.EVENT_READ)
        return bool(selector.select(0))


def _pop(idle: Idle) -> tuple[HTTPConnection, float] | None:
    try:
        return idle.pop()
    except IndexError:
        return None


def _close_all(idle: Idle) -> None:
    while entry := _pop(idle):
        entry[0].close()


class Pool:
    def __init__(self, url: str, tls: ssl.SSLContext | None, timeout_s: float) -> None:
        parts = urlsplit(url)
        is_web = parts.scheme in ("http", "https") and parts.hostname
        if not is_web and not (parts.scheme == "unix" and parts.path):
            raise ValueError("the URL must start with http://HOST, https://HOST or unix:PATH")
        if is_web and (parts.query or parts.fragment or "@" in parts.netloc):
            raise ValueError("the URL must have no query or user: pass the token as `token`")
        self.url = url
        self.base = quote(parts.path.rstrip("/"), safe="/%~:@+") if is_web else ""
        self._scheme = parts.scheme
        self._host = parts.hostname or url.partition(":")[2]
        self._port = parts.port or (443 if parts.scheme == "https" else 80)
        self._tls = tls or (ssl.create_default_context() if parts.scheme == "https" else None)
        self._timeout_s = timeout_s
        self._idle: Idle = deque()
        self._pid = os.getpid()
        weakref.finalize(self, _close_all, self._idle)

    def take(self) -> HTTPConnection:
        if self._pid != os.getpid():  # after a fork, the parent still uses them
            self.close()
            self._pid = os.getpid()
        while entry := _pop(self._idle):
            connection, since = entry
            if time.monotonic() - since < MAX_IDLE_S and not _has_been_closed(connection):
                return connection
            connection.close()

        connection = self._new()
        try:
            connection.connect()
        except OSError as error:
            connection.close()
            raise ConnectionFailed(f"cannot reach the gateway at {self.url}: {error}") from error
        return connection

    def _new(self) -> HTTPConnection:
        if self._scheme == "unix":
            return UnixConnection(self._host, self._timeout_s)
        if self._scheme == "http":
            return HTTPConnection(self._host, self._port, self._timeout_s)
        return HTTPSConnection(self._host, self._port, timeout=self._timeout_s, context=self._tls)

    def give_back(self, connection: HTTPConnection) -> None:
        if connection.sock is None or len(self._idle) >= MAX_IDLE_CONNECTIONS:
            connection.close()
        else:
            self._idle.append((connection, time.monotonic()))

    def close(self) -> None:
        _close_all(self._idle)
