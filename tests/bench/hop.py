"""What a cell costs more when it enters a cluster at a node that does not own its session."""

import statistics
from contextlib import ExitStack, closing

from support.cluster import Cluster
from support.v1 import Session

from .execute import HttpClient
from .routes import KERNEL, Client, time_cells
from .rows import Row, summary, turns
from .wires import WebSocketWire

CELLS_PER_TURN = 20


def open_websocket(stack, node, model):
    return Client(stack.enter_context(closing(WebSocketWire(node, model["kernel_id"], False))))


def open_http(stack, node, model):
    connection = stack.enter_context(stack.enter_context(node.socket()).makefile("rwb"))
    return HttpClient(node, f"/v1/sessions/{model['id']}/execute", connection)


def hop(routes, scale):
    """One kernel serves both ways. Each turn connects anew, so no idle client is sent output."""
    scratch = next(route.server.scratch for route in routes if route.name == "cellblock")
    with (
        Cluster(scratch, ["owner", "entry"]) as cluster,
        Session.create(cluster.alone("owner"), kernel=KERNEL) as session,
    ):
        model = session.model
        for title, opener in [("WebSocket", open_websocket), ("/execute", open_http)]:
            samples = {name: [] for name in cluster.nodes}
            for name, node in turns(list(cluster.nodes.items()), scale(60)):
                with ExitStack() as stack:
                    client = opener(stack, node, model)
                    client.execute("1 + 1")
                    samples[name] += time_cells(client, CELLS_PER_TURN)
            median = summary(samples, statistics.median)
            added = {"cellblock": median["entry"] - median["owner"]}
            yield Row(f"{title} at the owner, median (ms)", {"cellblock": median["owner"]})
            yield Row("Added by another node's hop (ms)", added, max_value=1)
