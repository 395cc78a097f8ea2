"""E2B's protocols by hand, for what its JavaScript SDK does not or would not send."""

import json
import struct

from .http import Http

STREAM = "application/connect+json"


def frame(message, flags=0):
    data = message if isinstance(message, bytes) else json.dumps(message).encode()
    return struct.pack(">BI", flags, len(data)) + data


def read_frame(file):
    """The flags and the message."""
    flags, length = struct.unpack(">BI", file.read(5))
    return flags, json.loads(file.read(length))


class Client(Http):
    """Sends `credentials` in place of the gateway's own header."""

    def __init__(self, gateway, credentials):
        super().__init__(gateway.url)
        self.credentials = credentials

    def headers(self, overrides=None):
        return super().headers(self.credentials | (overrides or {}))


def control(gateway, key=None):
    return Client(gateway, {"X-API-Key": key or gateway.token})


class Sandbox(Client):
    def __init__(self, gateway, model, key=None):
        self.id = model["sandboxID"]
        self.access_token = model["envdAccessToken"]
        self.control = control(gateway, key)
        super().__init__(gateway, {"E2b-Sandbox-Id": self.id, "X-Access-Token": self.access_token})

    @classmethod
    def create(cls, gateway, key=None, **body):
        return cls(gateway, control(gateway, key).post("/v2/sandboxes", body).expect(201).json, key)

    def execute(self, code, **body):
        text = self.post("/execute", {"code": code} | body).expect(200).body.decode("ascii")
        return [json.loads(line) for line in text.splitlines()]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        assert self.control.delete(f"/sandboxes/{self.id}").status in (204, 404)
