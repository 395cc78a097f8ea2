"""A client for the commands of a /v1 session."""

import time
from contextlib import contextmanager

import websocket

from .host import TIMEOUT_S, wait_for
from .v1 import open_response, read_events


class Commands:
    """A new session, which is deleted when its `with` block ends."""

    def __init__(self, gateway, **settings):
        self.gateway = gateway
        self.session = (
            "/v1/sessions/" + gateway.post("/v1/sessions", settings).expect(201).json["id"]
        )
        self.path = f"{self.session}/commands"

    def post(self, command=None, **body):
        return self.gateway.post(self.path, body | ({"command": command} if command else {}))

    def run(self, command=None, **body):
        return self.post(command, **body).expect(200).json

    def output(self, command=None, **body):
        """The stdout of a command that must succeed."""
        result = self.run(command, **body)
        assert result["exit_code"] == 0, result
        return result["stdout"]

    def start(self, command=None, **body):
        """Returns the path of a command that runs in the background."""
        started = self.post(command, mode="detach", **body).expect(202)
        assert started.headers["Location"] == f"{self.path}/{started.json['id']}"
        return started.headers["Location"]

    def get(self, path):
        return self.gateway.get(path).expect(200).json

    def result(self, path):
        return self.get(f"{path}?wait_s={TIMEOUT_S}")

    def wait_for_output(self, path, text):
        wait_for(lambda: text in self.get(path)["stdout"], f"the output {text!r}")

    def wait_until_none(self, program):
        look = f"! grep -sqx {program} /proc/[0-9]*/comm"
        wait_for(lambda: self.run(look)["exit_code"] == 0, f"every {program} to end")

    @contextmanager
    def events(self, path, body=None, headers=None):
        """The events of a GET or, with `body`, of a POST."""
        method = "POST" if body else "GET"
        with open_response(self.gateway, method, path, body, headers) as response:
            assert response.status == 200, response.read()
            yield (event for event in read_events(response) if event.name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        assert self.gateway.delete(self.session).status in (204, 404)


class Terminal:
    """The WebSocket of the command at `path`."""

    def __init__(self, gateway, path):
        self._unread = b""
        self.socket = websocket.create_connection(
            f"ws://{gateway.host}{path}/terminal",
            socket=gateway.socket(),
            timeout=TIMEOUT_S,
            header=gateway.headers(),
            suppress_origin=True,
        )

    def type(self, text):
        self.socket.send(text)

    def expect(self, text):
        """Reads past `text`."""
        deadline = time.monotonic() + TIMEOUT_S
        while text.encode() not in self._unread:
            assert time.monotonic() < deadline, (text, self._unread)
            opcode, data = self.socket.recv_data(control_frame=True)
            if opcode == websocket.ABNF.OPCODE_PING:
                continue
            assert opcode == websocket.ABNF.OPCODE_BINARY, (data, self._unread)
            self._unread = self._unread[-4096:] + data
        self._unread = self._unread.partition(text.encode())[2]

    def closing(self):
        """Reads up to the close frame, and returns its code and reason."""
        while True:
            opcode, data = self.socket.recv_data()
            if opcode == websocket.ABNF.OPCODE_CLOSE:
                return int.from_bytes(data[:2], "big"), data[2:].decode()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.shutdown()
