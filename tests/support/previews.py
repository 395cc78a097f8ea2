"""Calls the servers in a jail, whose answers docs/openapi.yaml cannot describe."""

import http.client
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import websocket

from .host import ROOT, TIMEOUT_S
from .http import Response

APP = ROOT / "tests/e2e/gateway/fronts/preview/app.py"


def start_app(*ports):
    """Code that serves app.py on those ports."""
    return APP.read_text() + "".join(f"\nlisten({port})" for port in ports)


class Visitor:
    """Connects to the gateway whatever the Host, so no name is looked up."""

    def __init__(self, gateway, headers, prefix="", query=""):
        self.gateway = gateway
        self.headers = {"Host": gateway.host} | headers
        self.prefix = prefix
        self.query = query

    @classmethod
    def by_path(cls, session, port):
        gateway = session.gateway
        return cls(gateway, gateway.headers(), f"{gateway.base}{session.path}/ports/{port}")

    @classmethod
    def by_link(cls, session, port, **options):
        link = session.post("/previews", {"port": port} | options).expect(201).json
        url = urlsplit(link["url"])
        return cls(session.gateway, {"Host": url.netloc}, query=url.query)

    def but(self, headers=None, **changes):
        own = {"gateway": self.gateway, "prefix": self.prefix, "query": self.query}
        return Visitor(headers=self.headers | (headers or {}), **own | changes)

    def _target(self, path):
        return self.prefix + path + (self.query and "?&"["?" in path] + self.query)

    def _headers(self, more):
        return {name: value for name, value in (self.headers | (more or {})).items() if value}

    def connect(self):
        connection = http.client.HTTPConnection(self.gateway.host)
        connection.sock = self.gateway.socket()
        return connection

    def send(self, connection, path, method="GET", body=None, headers=None):
        connection.request(method, self._target(path), body, self._headers(headers))

    @contextmanager
    def open(self, *args, **options):
        with closing(self.connect()) as connection:
            self.send(connection, *args, **options)
            with connection.getresponse() as response:
                yield response

    def __call__(self, path="/", *args, **options):
        with self.open(path, *args, **options) as response:
            return Response(response.status, response.headers, response.read())

    def socket(self, **options):
        """The app's WebSocket, past its greeting."""
        headers = self._headers(None)
        socket = websocket.create_connection(
            f"ws://{headers.pop('Host')}{self._target('/socket')}",
            socket=self.gateway.socket(),
            header=headers,
            timeout=TIMEOUT_S,
            **options,
        )
        assert socket.recv() == "hello"
        return socket
