"""Clients for the WebSockets of Jupyter's terminals and events, on a gateway or jupyter_server."""

import json

import websocket

from .host import TIMEOUT_S


class JsonSocket:
    def __init__(self, http, path):
        self.socket = websocket.create_connection(
            f"ws://{http.host}{http.base}{path}",
            socket=http.socket(),
            timeout=TIMEOUT_S,
            header=http.headers(),
            suppress_origin=True,
        )

    def send(self, *message):
        self.socket.send(json.dumps(message))

    def receive(self):
        """None once it is closed."""
        text = self.socket.recv()
        return json.loads(text) if text else None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.shutdown()


class JupyterTerminal(JsonSocket):
    def __init__(self, http, name, query=""):
        super().__init__(http, f"/terminals/websocket/{name}{query}")
        self._unread = ""
        assert self.receive() == ["setup", {}]

    def expect(self, text):
        """Reads past `text`, and returns what came before it."""
        while text not in self._unread:
            message = self.receive()
            assert message and message[0] == "stdout", (message, self._unread)
            self._unread += message[1]
        before, _, self._unread = self._unread.partition(text)
        return before

    def output(self, command):
        self.send("stdin", f'echo "<$((6*7))>$({command})</$((6*7))>"\r')
        self.expect("<42>")
        return self.expect("</42>")

    def last_message(self):
        return list(iter(self.receive, None))[-1]
