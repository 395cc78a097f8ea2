"""E2B's `runCode` and `POST /execute`, each on kernels of its own."""

import json
from contextlib import contextmanager

from support.e2b import Sandbox

from .routes import KERNEL


class E2bClient:
    """Keeps one connection, and is as lean as the client of /v1."""

    def __init__(self, sandbox, connection):
        headers = sandbox.headers({"Host": sandbox.host})
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self._head = f"POST /execute HTTP/1.1\r\n{lines}".encode()
        self._connection = connection

    def execute(self, code):
        body = json.dumps({"code": code, "language": KERNEL}).encode()
        self._connection.write(b"%bContent-Length: %d\r\n\r\n%b" % (self._head, len(body), body))
        self._connection.flush()
        status, *_ = iter(self._connection.readline, b"\r\n")
        assert status.startswith(b"HTTP/1.1 200"), status
        reply = b""
        while size := int(self._connection.readline(), 16):
            reply += self._connection.read(size + 2)[:-2]
        self._connection.readline()
        lines = [json.loads(line) for line in reply.splitlines()]
        return next(line["text"] for line in lines if line["type"] == "result")


@contextmanager
def open_sandbox(gateway):
    with (
        Sandbox.create(gateway) as sandbox,
        gateway.socket() as socket,
        socket.makefile("rwb") as connection,
    ):
        yield E2bClient(sandbox, connection)
