"""A call of a host function, beside an empty cell on the same kernel."""

import json
import statistics
import time

from support.v1 import Session

from .execute import HttpClient
from .routes import KERNEL
from .rows import Row, elapsed_ms

PER_TURN = 20
CALLS = f"""
import time
times = []
for n in range({PER_TURN} + 1):
    start = time.perf_counter()
    assert f(n) == n
    times.append((time.perf_counter() - start) * 1000)
print(times[1:])
"""


def time_empty_cells(client):
    samples = []
    for _ in range(PER_TURN):
        start = time.perf_counter()
        client.post({"code": "pass"})
        samples.append(elapsed_ms(start))
    return samples


def time_calls(session, connection):
    """As the cell sees them. Its first call also starts a thread, and is left out."""
    body = {"code": CALLS, "functions": {"f": {}}, "mode": "stream"}
    with session.gateway.socket() as socket, socket.makefile("rwb") as stream:
        HttpClient(session.gateway, f"{session.path}/execute", stream).send(body)
        for line in stream:  # no event is cut between chunks
            if line == b"event: call\n":
                call = json.loads(stream.readline().removeprefix(b"data:"))
                HttpClient(session.gateway, call["url"], connection).post(
                    {"result": call["args"][0]}
                )
            elif line == b"event: done\n":
                return json.loads(json.loads(stream.readline().removeprefix(b"data:"))["stdout"])
    raise AssertionError("the stream ended early")


def host_call(routes, scale):
    gateway = next(route.server for route in routes if route.name == "cellblock")
    cells, calls = [], []
    with (
        Session.create(gateway, kernel=KERNEL) as session,
        gateway.socket() as socket,
        socket.makefile("rwb") as connection,
    ):
        client = HttpClient(gateway, f"{session.path}/execute", connection)
        time_empty_cells(client)
        for _ in range(scale(30)):
            cells += time_empty_cells(client)
            calls += time_calls(session, connection)
    call, cell = statistics.median(calls), statistics.median(cells)
    yield Row("Call of a host function, median (ms)", {"cellblock": call})
    yield Row("The same, times an empty cell", {"cellblock": call / cell}, max_value=2)
