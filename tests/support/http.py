"""A plain HTTP client that follows no redirects and hides no status."""

import http.client
import json as jsonlib
import socket
import ssl
from contextlib import closing
from dataclasses import dataclass
from email.message import Message
from urllib.parse import urlsplit

from .host import TIMEOUT_S
from .openapi import Exchange


@dataclass
class Response:
    status: int
    headers: Message
    body: bytes

    @property
    def json(self):
        return jsonlib.loads(self.body)

    def expect(self, status):
        assert self.status == status, f"expected {status}, got {self.status}: {self.body[:1000]}"
        return self


class Connection(http.client.HTTPConnection):
    """Gives a reply from /v1 an `exchange`, which has checked its head and can check the rest."""

    def __init__(self, server, timeout):
        super().__init__(server.host)
        self.sock = server.socket(timeout)
        self._base = server.base

    def putrequest(self, method, url, *args, **options):
        self._asked = method, url.removeprefix(self._base)
        super().putrequest(method, url, *args, **options)

    def getresponse(self):
        response = super().getresponse()
        method, target = self._asked
        response.exchange = None
        if target.startswith("/v1/") and method != "OPTIONS":
            response.exchange = Exchange(method, target, response.status, response.headers)
        return response


class Http:
    """Talks to `url`: http://HOST:PORT[/BASE], https://... (trusting `ca_file`) or unix:PATH."""

    def __init__(self, url, token=None, ca_file=None, base=None):
        self.url = url
        self.token = token
        self._ca_file = ca_file
        self._parts = urlsplit(url)
        is_unix = self._parts.scheme == "unix"
        self.host = "localhost" if is_unix else self._parts.netloc
        self.port = self._parts.port
        self.base = ((base or "") if is_unix else self._parts.path).rstrip("/")

    def socket(self, timeout=TIMEOUT_S):
        """A new connection, with TLS already set up if the URL asks for it."""
        if self._parts.scheme == "unix":
            connection = socket.socket(socket.AF_UNIX)
            connection.settimeout(timeout)
            connection.connect(self._parts.path)
            return connection
        connection = socket.create_connection((self._parts.hostname, self.port), timeout)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._parts.scheme == "https":
            context = ssl.create_default_context(cafile=self._ca_file)
            return context.wrap_socket(connection, server_hostname=self._parts.hostname)
        return connection

    def connection(self, timeout=TIMEOUT_S):
        return Connection(self, timeout)

    def headers(self, overrides=None):
        """The token's header plus `overrides`, in which a value of None removes a header."""
        token = {"Authorization": f"token {self.token}"} if self.token else {}
        merged = token | (overrides or {})
        return {name: value for name, value in merged.items() if value is not None}

    def request(self, method, path, json=None, *, body=None, headers=None, timeout=TIMEOUT_S):
        """Sends one request for `path`, which is relative to the base URL."""
        if json is not None:
            body = jsonlib.dumps(json)
            headers = {"Content-Type": "application/json"} | (headers or {})
        with closing(self.connection(timeout)) as connection:
            connection.request(method, self.base + path, body, self.headers(headers))
            response = connection.getresponse()
            content = response.read()
        if response.exchange:
            response.exchange.check_body(content)
            if json is not None:
                response.exchange.check_request(jsonlib.loads(body))
        return Response(response.status, response.headers, content)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, json=None, **options):
        return self.request("POST", path, json, **options)

    def patch(self, path, json=None, **options):
        return self.request("PATCH", path, json, **options)

    def delete(self, path, **options):
        return self.request("DELETE", path, **options)
