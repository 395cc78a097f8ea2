"""A connection that blocks, on the standard library's http.client."""

import selectors
import socket
import weakref
from collections.abc import Mapping
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection

from ._connections import CHUNK_BYTES, Address, Body, Head, lost


class _UnixConnection(HTTPConnection):
    def __init__(self, path: str, timeout_s: float) -> None:
        super().__init__("localhost", timeout=timeout_s)
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(self._path)


def _new(to: Address) -> HTTPConnection:
    if to.socket_path:
        return _UnixConnection(to.socket_path, to.timeout_s)
    if to.tls:
        return HTTPSConnection(to.host, to.port, timeout=to.timeout_s, context=to.tls)
    return HTTPConnection(to.host, to.port, to.timeout_s)


def _has_been_closed(sock: socket.socket) -> bool:
    """Between requests, the only thing to read is the end."""
    with getattr(selectors, "PollSelector", selectors.SelectSelector)() as selector:
        selector.register(sock, selectors.EVENT_READ)
        return bool(selector.select(0))


class BlockingConnection:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._http = _new(address)
        self._response: HTTPResponse | None = None
        self._is_heard = True
        weakref.finalize(self, self._http.close)

    def _connect(self) -> None:
        if self._http.sock and self._is_heard and not _has_been_closed(self._http.sock):
            return
        self._http.close()
        self._is_heard = True
        try:
            self._http.connect()
        except OSError as error:
            raise self._address.unreachable(error) from error

    def _write(self, data: bytes) -> bool:
        """False if the gateway stopped listening, as it does when it has refused the request."""
        try:
            self._http.send(data)
        except OSError:
            self._is_heard = False
        return self._is_heard

    async def _write_body(self, body: Body, is_chunked: bool) -> None:
        if isinstance(body, bytes):
            if body:
                self._write(body)
            return
        async for piece in body:
            framed = b"%x\r\n%b\r\n" % (len(piece), piece) if is_chunked else piece
            if piece and not self._write(framed):
                return
        if is_chunked:
            self._write(b"0\r\n\r\n")

    async def send(self, method: str, target: str, headers: Mapping[str, str], body: Body) -> Head:
        self._connect()
        try:
            self._http.request(method, target, None, headers)
        except (OSError, HTTPException) as error:
            raise lost(error) from error
        await self._write_body(body, "Transfer-Encoding" in headers)
        try:
            self._response = response = self._http.getresponse()
        except (OSError, HTTPException) as error:
            raise lost(error) from error
        fields = {name.lower(): value for name, value in response.getheaders()}
        return Head(response.status, response.reason, fields)

    async def read(self) -> bytes:
        assert self._response
        try:
            chunk = self._response.read1(CHUNK_BYTES)
        except (OSError, HTTPException) as error:
            raise lost(error) from error
        if not chunk:
            self._response.close()  # or the connection would take no other request
        return chunk

    async def close(self) -> None:
        if self._response:
            self._response.close()
        self._http.close()
