"""`POST /execute` of `1 + 1`, beside the same cell sent straight to a kernel."""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from support.v1 import Session

from .routes import KERNEL, time_cells

MOVE_HISTORY = (
    "get_ipython().config.HistoryManager.hist_file = {file!r}; get_ipython().init_history()"
)
FILL = """
import os
for n in range({count}):
    os.makedirs(f'files/{{n // 100}}', exist_ok=True)
    with open(f'files/{{n // 100}}/{{n}}.txt', 'w') as file:
        file.write(str(n))
sum(len(names) for _, _, names in os.walk('files'))
"""


class HttpClient:
    """Keeps one connection, and does no more than it must: http.client's parsing is slow."""

    def __init__(self, gateway, path, connection, headers=None):
        headers = gateway.headers({"Host": gateway.host} | (headers or {}))
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self._head = f"POST {path} HTTP/1.1\r\n{lines}".encode()
        self._connection = connection

    def send(self, message):
        body = json.dumps(message).encode()
        self._connection.write(b"%bContent-Length: %d\r\n\r\n%b" % (self._head, len(body), body))
        self._connection.flush()

    def post(self, message):
        self.send(message)
        status = self._connection.readline()
        headers = dict(line.split(b": ", 1) for line in iter(self._connection.readline, b"\r\n"))
        reply = self._connection.read(int(headers.get(b"Content-Length", 0)))
        assert status.startswith(b"HTTP/1.1 20"), reply
        return json.loads(reply) if reply else None

    def execute(self, code):
        return self.post({"code": code})["outputs"][-1]["data"]["text/plain"]


@contextmanager
def open_session(gateway):
    with (
        Session.create(gateway, kernel=KERNEL) as session,
        gateway.socket() as socket,
        socket.makefile("rwb") as connection,
    ):
        yield HttpClient(gateway, f"{session.path}/execute", connection)


@contextmanager
def open_direct(route):
    """Its cells go into IPython's history, which is in memory as a jail's is."""
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as directory,
        route.kernel(env={"IPYTHONDIR": directory}, store_history=True) as client,
    ):
        yield client


@contextmanager
def open_peer(route):
    """jupyter_server has no /execute, so its WebSocket serves. Its history is in memory too."""
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as directory,
        route.kernel(store_history=True) as client,
    ):
        client.execute(MOVE_HISTORY.format(file=f"{directory}/history.sqlite"))
        yield client


def age(clients, cells):
    with ThreadPoolExecutor(len(clients)) as pool:
        list(pool.map(lambda client: time_cells(client, cells), clients))


def fill_workspace(client, files):
    assert client.execute(FILL.format(count=files)) == str(files)
