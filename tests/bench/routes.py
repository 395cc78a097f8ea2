"""The three ways of reaching a kernel. All start the same kernelspec."""

import json
import time
import uuid
from contextlib import closing, contextmanager

from jupyter_client import write_connection_file

from .wires import WebSocketWire, ZeroMqWire

KERNEL = "bench"


class Client:
    """Runs cells over either wire."""

    def __init__(self, wire, store_history=False):
        self._wire = wire
        self._options = {"silent": False, "store_history": store_history, "allow_stdin": False}
        self._header = {"session": uuid.uuid4().hex, "username": "bench", "version": "5.3"}

    def send(self, msg_type, content):
        header = self._header | {"msg_id": uuid.uuid4().hex, "msg_type": msg_type}
        self._wire.send([json.dumps(header).encode(), b"{}", b"{}", json.dumps(content).encode()])
        return header["msg_id"]

    def execute(self, code):
        """Returns the cell's value as text, once both its reply and its idle status have come."""
        msg_id = self.send("execute_request", {"code": code} | self._options)
        awaited, value = {"execute_reply", "idle"}, None
        while awaited:
            header, parent, _, content = map(json.loads, self._wire.receive())
            if parent.get("msg_id") == msg_id:
                awaited -= {header["msg_type"], content.get("execution_state")}
                if header["msg_type"] == "execute_result":
                    value = content["data"]["text/plain"]
        return value

    def outputs_of(self, code):
        """The contents of the cell's streams and displays, unparsed."""
        msg_id = self.send("execute_request", {"code": code} | self._options).encode()
        contents = []
        while True:
            header, parent, _, content = self._wire.receive()
            msg_type = json.loads(header)["msg_type"]
            if msg_id in parent and msg_type in ("stream", "display_data"):
                contents.append(content)
            elif msg_id in parent and msg_type == "status" and b"idle" in content:
                return contents


def time_cells(client, count):
    """The milliseconds that each of `count` cells takes."""
    samples = []
    for _ in range(count):
        start = time.perf_counter()
        value = client.execute("1 + 1")
        samples.append((time.perf_counter() - start) * 1000)
        assert value == "2"
    return samples


class Direct:
    """An unjailed kernel, spoken to over ZeroMQ with nothing between."""

    name = "direct"

    def __init__(self, scratch):
        self._scratch = scratch

    @contextmanager
    def kernel(self, env=None, store_history=False):
        path = str(self._scratch.path / f"{uuid.uuid4()}.json")
        _, connection = write_connection_file(path, ip="127.0.0.1", key=uuid.uuid4().hex.encode())
        argv = [word.replace("{connection_file}", path) for word in self._scratch.ipykernel]
        process = self._scratch.spawn(*argv, env=env)
        with closing(ZeroMqWire(connection)) as wire:
            client = Client(wire, store_history)
            client.send("kernel_info_request", {})
            while not wire.iopub_is_live(timeout_ms=1000):
                assert process.popen.poll() is None, process.log
                client.send("kernel_info_request", {})
            yield client
        process.kill()


class Served:
    """A kernel behind a server's REST API and WebSocket.

    `quick_ack` spares a server that leaves Nagle's algorithm on from a 40 ms stall in each cell.
    """

    def __init__(self, name, server, quick_ack=False):
        self._quick_ack = quick_ack
        self.name = name
        self.server = server

    @contextmanager
    def kernel(self, env=None, wire_class=WebSocketWire, store_history=False):
        with (
            self.server.start_kernel(KERNEL, env) as kernel,
            closing(wire_class(self.server, kernel.id, self._quick_ack)) as wire,
        ):
            yield Client(wire, store_history)
