"""Nodes that are full, draining, lost, back again, or no nodes at all."""

import json
import re
import socket
from collections import Counter
from contextlib import ExitStack, closing

import pytest
import websocket

from support import Gateway, Kernel, wait_for
from support.cluster import Cluster, answering, nodes_seen_by, tag_of
from support.loopback import ADDRESS, Origin
from support.mcp import tool_call
from support.openapi import operations
from support.v1 import Session, open_response

PATIENT = {"peer_timeout_s": 600}  # a busy machine makes no node late


def test_sessions_spread_and_avoid_full_and_draining_nodes(scratch):
    with Cluster(scratch, "abc", PATIENT | {"max_sessions": 2}) as cluster:

        def create():
            return cluster.owner(Session.create(cluster["a"]).id)

        assert sorted(create() for _ in range(3)) == ["a", "b", "c"]
        cluster["a"].request("PUT", "/v1/drain").expect(200)
        assert Counter(create() for _ in range(2)) == {"b": 1, "c": 1}
        assert cluster["b"].post("/v1/sessions").expect(503).json["reason"] == "unavailable"

        sessions = cluster["c"].get("/v1/sessions").json["sessions"]
        freed = next(each["id"] for each in sessions if cluster.owner(each["id"]) == "c")
        cluster["b"].delete(f"/v1/sessions/{freed}").expect(204)
        assert create() == "c"


def test_placement_counts_what_just_started_and_ended(scratch):
    with Cluster(scratch, "ab", PATIENT) as cluster:
        for _ in range(3):
            with Session.create(cluster.alone("a")):
                with Session.create(cluster["a"]) as session:
                    assert cluster.owner(session.id) == "b"
                with Session.create(cluster.alone("b")), Session.create(cluster.alone("b")):
                    assert nodes_seen_by(cluster["a"])["b"]["sessions"] == 2
                with Session.create(cluster["a"]) as session:
                    assert cluster.owner(session.id) == "b"


def test_sessions_that_start_at_once_spread(scratch):
    with Cluster(scratch, "ab", PATIENT) as cluster, ExitStack() as stack:
        entry = cluster["a"]
        connections = [stack.enter_context(closing(entry.connection())) for _ in range(4)]
        with entry.suspended():
            for connection in connections:
                connection.request("POST", "/v1/sessions", "{}", entry.headers())
        made = [json.load(connection.getresponse())["id"] for connection in connections]
        assert Counter(map(cluster.owner, made)) == {"a": 2, "b": 2}


def test_a_new_session_passes_over_a_node_that_has_just_hung(scratch):
    with Cluster(scratch, "ab", {"peer_timeout_s": 20}) as cluster:
        Session.create(cluster.alone("a"))
        assert nodes_seen_by(cluster["a"])["a"]["sessions"] == 1
        with cluster["b"].suspended():
            assert cluster.owner(Session.create(cluster["a"]).id) == "a"
            assert "does not answer" not in cluster["a"].log, "it was not waited out"


def test_a_lost_node_costs_only_its_own_sessions(scratch):
    with Cluster(scratch, "ab", {"keepalive_s": 0.05, "peer_grace_s": 0}) as cluster:
        entry = cluster["a"]
        lost = Session(entry, Session.create(cluster.alone("b")).id)
        channels = Kernel(entry, lost.model["kernel_id"]).connect()
        cluster.alone("b").request("PUT", "/v1/workspaces/away").expect(201)

        cell = {"code": "import time; time.sleep(600)"}
        with open_response(entry, "POST", f"{lost.path}/execute", cell) as waiting:
            cluster["b"].crash()
            problem = json.loads(waiting.read())
        assert problem["reason"] == "node_unavailable" and "node b" in problem["message"]
        with pytest.raises((ConnectionError, websocket.WebSocketException)):
            channels.execute("1")

        # An engine takes a dead node off the list, and it is still expected back.
        cluster.publish([entry.host])
        wait_for(lambda: not nodes_seen_by(entry)["b"]["listed"])
        refusal = lost.get("").expect(503)
        assert "node b" in refusal.json["message"] and refusal.headers["Retry-After"]
        call = tool_call("run_code", code="1", session=lost.id)
        assert "node b" in entry.post("/mcp", call).expect(200).json["error"]["message"]
        entry.request("PUT", "/v1/workspaces/away").expect(503)

        kept = entry.post("/v1/sessions", {}).expect(201).json
        page = entry.get("/v1/sessions").expect(200).json
        assert [each["id"] for each in page["sessions"]] == [kept["id"]]
        assert page["silent_nodes"] == ["b"]
        assert entry.get("/api/kernels").expect(200).headers["Cellblock-Silent-Nodes"] == "b"
        env = {"CELLBLOCK_URL": entry.url, "CELLBLOCK_TOKEN": entry.token}
        assert "node b did not answer" in scratch.run(scratch.cellblock, "ps", env=env).log

        # Half of a cluster takes only the keys that the other half would not.
        keys = ({"Idempotency-Key": str(number)} for number in range(12))
        bad = {"kernel": 1}
        assert {entry.post("/v1/sessions", bad, headers=key).status for key in keys} == {400, 503}

        cluster.start("b")
        assert lost.model["id"] == lost.id
        assert entry.get("/v1/sessions").json["silent_nodes"] == []
        entry.get("/v1/workspaces/away").expect(200)


def test_every_route_of_a_session_or_workspace_goes_to_its_node(scratch):
    """A route with no placement would be answered by the node that it reached."""
    by_id = [
        *(each for each in operations() if re.match("/v1/(sessions|workspaces)/{", each[1])),
        *((method, "/api/sessions/{id}") for method in ("GET", "PATCH", "DELETE")),
        *((method, "/api/kernels/{id}") for method in ("GET", "DELETE")),
        *(("POST", "/api/kernels/{id}/" + verb) for verb in ("interrupt", "restart")),
        ("GET", "/api/kernels/{id}/channels"),
        *((method, "/sandboxes/{id}") for method in ("GET", "DELETE")),
        *(("POST", "/sandboxes/{id}/" + verb) for verb in ("timeout", "pause", "connect", "fork")),
        ("POST", "/v2/sandboxes/{id}/connect"),
        ("GET", "/sandboxes/{id}/metrics"),
        ("PUT", "/sandboxes/{id}/network"),
    ]
    with Cluster(scratch, "ab", {"peer_grace_s": 0}) as cluster:
        cluster["b"].crash()
        for method, template in by_id:
            path = re.sub(r"{\w+}", f"{tag_of('b')}-0000-4000-8000-000000000000", template)
            reply = cluster["a"].request(method, path, headers={"X-API-Key": cluster.token})
            assert reply.json["reason"] == "node_unavailable", f"{method} {template}"


def test_a_request_waits_for_a_node_that_restarts(scratch):
    with Cluster(scratch, "ab", {"peer_grace_s": 600}) as cluster:
        cluster["b"].stop()
        path = f"/v1/sessions/{tag_of('b')}-0000-4000-8000-000000000000"
        with closing(cluster["a"].connection()) as connection:
            connection.request("GET", path, headers=cluster["a"].headers())
            wait_for(lambda: answering(cluster["a"]) == {"a"})
            cluster.start("b")
            assert "no session" in json.load(connection.getresponse())["message"]


def test_a_node_that_hangs_is_given_up_and_then_forgotten(scratch):
    with Cluster(scratch, "b") as cluster:
        entry = cluster.start("a", peer_timeout_s=0.5, peer_forget_s=0)
        cluster.settle()
        path = f"/v1/sessions/{tag_of('b')}-0000-4000-8000-000000000000"
        with cluster["b"].suspended():
            assert "peer_timeout_s" in entry.get(path).expect(503).json["message"]
            wait_for(lambda: entry.get("/v1/sessions").json["silent_nodes"] == ["b"])
            cluster.publish([])
            wait_for(lambda: entry.get(path).status == 404)


def test_a_listed_stranger_is_sent_no_client_s_request(scratch):
    with Cluster(scratch, "a") as cluster, Origin() as origin:
        entry = cluster["a"]
        flags = ["--node", "other", "--peers", f"file:{scratch.write('none')}"]
        other = cluster.enter_context(Gateway(scratch, *flags))
        strangers = [other.host, f"{ADDRESS}:{origin.port}"]
        cluster.publish(strangers)
        assert answering(entry) == {"a"}
        assert "token" in nodes_seen_by(entry)[other.host]["trouble"]
        assert entry.get("/v1/sessions").json["silent_nodes"] == strangers
        entry.get(f"/v1/sessions/{tag_of('other')}-0000-4000-8000-000000000000").expect(503)
        assert {path.partition("?")[0] for path in origin.requests} == {"/cluster/node"}

        cluster.publish(["# a comment", "", "nonsense"])
        wait_for(lambda: "stays as it was" in entry.log and "line 3" in entry.log)
        assert other.host in nodes_seen_by(entry)


def test_nodes_are_found_by_name(serve):
    """The name is in /etc/hosts, so no name server is asked."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags, env = ["--peers", f"dns:localhost:{port}"], {"CELLBLOCK_TOKEN": "shared"}
    serve("--node", "listed", "--listen", f"127.0.0.1:{port}", *flags, env=env)
    assert answering(serve("--node", "other", *flags, env=env)) == {"listed", "other"}


def test_a_gateway_that_stands_alone_knows_nothing_of_this(gateway):
    gateway.get("/cluster/nodes").expect(404)
    page = gateway.get("/v1/sessions", headers={"Cellblock-Hop": "0"}).expect(200).json
    assert "silent_nodes" not in page


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"node": "a b"}, '"node" must be'),
        ({"peers": "file:/nodes"}, '"peers" needs "node"'),
        ({"node": "a", "peers": "file:nodes"}, "file:/PATH or dns:NAME:PORT"),
        ({"node": "a", "peers": "dns:localhost"}, "port"),
        ({"node": "a", "peers": "file:/nodes", "tls": {"cert": "c", "key": "k"}}, "end TLS"),
    ],
)
def test_bad_settings_name_their_cause(scratch, config, cause):
    file = scratch.write("config.json", json.dumps(config))
    assert cause in scratch.run(scratch.cellblock, "serve", "--config", file, status=1).log
