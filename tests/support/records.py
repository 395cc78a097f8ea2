"""Large records, clients that stop reading them, and a look into the store."""

import json
import re
import select
import socket
import sqlite3
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from .host import TIMEOUT_S

# Messages are sent as they are, so that IPython's formatting is no part of the time.
DISPLAYS = """
kernel = get_ipython().kernel
for n in range({count}):
    content = {{'data': {{'text/plain': str(n).ljust({size})}}, 'metadata': {{}}}} | {extra}
    kernel.send_response(kernel.iopub_socket, 'display_data', content)
"""
ONE_DISPLAY_ID = {"transient": {"display_id": "one"}}


def notebook_of(sources):
    """The cells are named c0, c1 and so on."""
    blank = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    cells = [blank | {"id": f"c{n}", "source": source} for n, source in enumerate(sources)]
    return {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}


def put_cells(session, sources):
    notebook = notebook_of(sources)
    with unchecked(session.gateway, "PUT", f"{session.path}/notebook", notebook) as reply:
        assert reply.status == 200
        reply.read()


def as_text(body):
    return None if body is None else json.dumps(body)


@contextmanager
def unchecked(gateway, method, path, body=None, headers=None):
    """A response that is not held to the API's description, which is slow for a long one."""
    with closing(gateway.connection()) as connection:
        headers = gateway.headers({"Content-Type": "application/json"} | (headers or {}))
        connection.request(method, gateway.base + path, as_text(body), headers)
        yield connection.getresponse()


def fetch(gateway, method, path, body=None, headers=None):
    with unchecked(gateway, method, path, body, headers) as reply:
        assert reply.status in (200, 202), reply.read()
        return json.load(reply)


@contextmanager
def stalled_readers(gateway, count, method, path, body=None, headers=None):
    """Connections whose answers have begun, and are not read."""
    headers = gateway.headers({"Content-Type": "application/json"} | (headers or {}))
    with ExitStack() as stack:
        connections = [stack.enter_context(closing(gateway.connection())) for _ in range(count)]
        for connection in connections:
            connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
            connection.request(method, gateway.base + path, as_text(body), headers)
            assert select.select([connection.sock], [], [], TIMEOUT_S)[0]
        # Each of these takes a turn of the loop, in which every answer goes on as far as it can.
        for _ in range(100):
            gateway.get("/healthz").expect(200)
        yield connections


def megabytes_of(gateway, field):
    status = Path(f"/proc/{gateway.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024 / 1e6


def ask_store(gateway, sql, *values):
    with closing(sqlite3.connect(gateway.state_dir / "store.db")) as store:
        return store.execute(sql, values).fetchall()
