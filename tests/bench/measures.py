"""Each measure takes the routes and a scale for its sample counts, and yields rows."""

import statistics
import time
from contextlib import ExitStack

import psutil

from .connections import connections
from .e2b_call import open_sandbox
from .execute import age, fill_workspace, open_direct, open_peer, open_session
from .file_load import file_load
from .hop import hop
from .host_call import host_call
from .isolation import isolation
from .mcp_call import open_both_fronts
from .neighbour import sample_alone_and_beside
from .packages import packages
from .records import growth, long_queue, shared_record, stalled_replies
from .relay import prints, relaying
from .routes import Served, time_cells
from .rows import Row, p99, summary, turns
from .saved import saved_state
from .sleep import sleepers, wake
from .stalled import STALLED_CLIENTS, stall
from .start_queue import start_queue
from .starts import churn, crowd, fork, session_memory, start
from .transfer import move_file
from .workspaces import large_workspaces

KERNELS_PER_ROUTE = 3
CELLS_PER_TURN = 20


def servers(routes):
    return {route.name: route.server.process for route in routes if isinstance(route, Served)}


def round_trip(routes, scale):
    samples = {route.name: [] for route in routes}
    with ExitStack() as stack:
        count = min(KERNELS_PER_ROUTE, scale(KERNELS_PER_ROUTE))
        kernels = [(r.name, stack.enter_context(r.kernel())) for r in routes * count]
        for _, client in turns(kernels, CELLS_PER_TURN):
            client.execute("1 + 1")

        for name, client in turns(kernels, scale(20)):
            samples[name] += time_cells(client, CELLS_PER_TURN)

    medians = summary(samples, statistics.median)
    yield Row("Cell round trip, median (ms)", medians, min_gain_on_peer=3)
    yield Row("Cell round trip, p99 (ms)", summary(samples, p99))


def compare_execute(title, clients, rounds):
    samples = {name: [] for name, _ in clients}
    for name, client in turns(clients, rounds):
        samples[name] += time_cells(client, CELLS_PER_TURN)
    return Row(title, summary(samples, statistics.median), min_gain_on_peer=3)


def execute(routes, scale):
    by_name = {route.name: route for route in routes}
    with ExitStack() as stack:
        clients = []
        for _ in range(min(KERNELS_PER_ROUTE, scale(KERNELS_PER_ROUTE))):
            clients += [
                ("direct", stack.enter_context(open_direct(by_name["direct"]))),
                ("cellblock", stack.enter_context(open_session(by_name["cellblock"].server))),
                ("jupyter_server", stack.enter_context(open_peer(by_name["jupyter_server"]))),
            ]
        yield compare_execute("/execute, first cells (ms)", clients, scale(10))

        files = scale(10_000)
        for name, client in clients:
            if name == "cellblock":
                fill_workspace(client, files)
        yield compare_execute(f"/execute, {files:,} files (ms)", clients, scale(10))

        cells = scale(10_000)
        age([client for _, client in clients[:3]], cells)
        yield compare_execute(f"/execute, after {cells:,} cells (ms)", clients[:3], scale(30))


def mcp(routes, scale):
    gateway = next(route.server for route in routes if route.name == "cellblock")
    with open_both_fronts(gateway) as clients:
        samples = {name: [] for name in clients}
        time_cells(clients["mcp"], CELLS_PER_TURN)
        for name, client in turns(list(clients.items()), scale(60)):
            samples[name] += time_cells(client, CELLS_PER_TURN)
    median = summary(samples, statistics.median)
    yield Row("MCP run_code, median (ms)", {"cellblock": median["mcp"]})
    yield Row(
        "MCP run_code, times /v1", {"cellblock": median["mcp"] / median["v1"]}, max_value=1.25
    )


def e2b(routes, scale):
    """A sandbox's kernel also formats results for E2B, so /v1 does not share it."""
    gateway = next(route.server for route in routes if route.name == "cellblock")
    fronts = [("e2b", open_sandbox), ("v1", open_session)]
    samples = {name: [] for name, _ in fronts}
    with ExitStack() as stack:
        count = min(KERNELS_PER_ROUTE, scale(KERNELS_PER_ROUTE))
        clients = [(name, stack.enter_context(opener(gateway))) for name, opener in fronts * count]
        for _, client in clients:
            time_cells(client, CELLS_PER_TURN)
        for name, client in turns(clients, scale(20)):
            samples[name] += time_cells(client, CELLS_PER_TURN)
    median = summary(samples, statistics.median)
    yield Row("E2B runCode, median (ms)", {"cellblock": median["e2b"]})
    yield Row("E2B runCode, times /v1", {"cellblock": median["e2b"] / median["v1"]}, max_value=1.25)


def neighbour(routes, scale):
    [route] = [route for route in routes if route.name == "cellblock"]
    alone, beside = sample_alone_and_beside(route, scale)
    median = statistics.median
    yield Row("Beside a noisy session, median (ms)", {route.name: median(beside)})
    yield Row("The same, times alone", {route.name: median(beside) / median(alone)}, max_value=3)
    yield Row("The same at p99, times alone", {route.name: p99(beside) / p99(alone)})


def transfer(routes, scale):
    gateway = next(route.server for route in routes if route.name == "cellblock")
    moved = move_file(gateway, scale(2000))
    yield Row("Upload of a large file (MB/s)", {"cellblock": moved.upload_mb_s})
    yield Row("Download of it (MB/s)", {"cellblock": moved.download_mb_s})
    yield Row("Memory that both added (MB)", {"cellblock": moved.added_mb}, max_value=20)


def stalled(routes, scale):
    gateway = next(route.server for route in routes if route.name == "cellblock")
    for name, client in STALLED_CLIENTS.items():
        added = stall(gateway.scratch, client, scale(300))
        yield Row(f"Memory for a stalled {name} (MB)", {"cellblock": added}, max_value=50)


def memory(routes, _):
    """Comes late, so that the servers are measured after work, not fresh."""
    time.sleep(3)
    resident = {
        name: psutil.Process(process.pid).memory_info().rss / 1e6
        for name, process in servers(routes).items()
    }
    yield Row("Idle server, resident (MB)", resident, max_value=15)


LOAD_MEASURES = {
    "stalled-replies": stalled_replies,
    "growth": growth,
    "long-queue": long_queue,
    "shared-record": shared_record,
    "start-queue": start_queue,
    "connections": connections,
    "file-load": file_load,
}
MEASURES = {
    "isolation": isolation,
    "round-trip": round_trip,
    "execute": execute,
    "mcp": mcp,
    "e2b": e2b,
    "host-call": host_call,
    "hop": hop,
    "start": start,
    "packages": packages,
    "churn": churn,
    "session-memory": session_memory,
    "fork": fork,
    "large-workspaces": large_workspaces,
    "saved-state": saved_state,
    "wake": wake,
    "sleepers": sleepers,
    "relay": relaying,
    "prints": prints,
    "neighbour": neighbour,
    **LOAD_MEASURES,
    "transfer": transfer,
    "stalled": stalled,
    "memory": memory,
    "crowd": crowd,
}
