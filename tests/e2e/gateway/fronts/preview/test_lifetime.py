"""Previews through a session's pauses, sleeps and forks, a gateway's crash, and a cluster."""

from contextlib import closing

import pytest
import websocket

from support import wait_for
from support.cluster import Cluster
from support.e2b import Sandbox
from support.http import Http
from support.previews import Visitor, start_app
from support.v1 import Session

GUEST = {"tokens": [{"name": "guest", "token": "guest-token"}]}


@pytest.mark.parametrize("user", ["ordinary"])
def test_a_link_outlasts_a_crash_a_pause_and_a_sleep_but_not_its_token(serve, scratch):
    flags = "--state-dir", scratch.path / "state"
    options = {"config": GUEST, "env": {"CELLBLOCK_TOKEN": "admin-token"}}
    first = serve(*flags, **options)
    session = Session.create(Http(first.url, "guest-token"))
    session.value(start_app(8000))
    visit = Visitor.by_link(session, 8000)
    with closing(visit.socket()):
        first.crash()

    gateway = serve(*flags, **options)
    session = Session(Http(gateway.url, "guest-token"), session.id)
    visit = visit.but(gateway=gateway)
    visit().expect(200)
    assert {"port": 8000} in session.get("/ports").json["ports"]
    session.post("/pause").expect(200)
    assert "paused" in visit().expect(409).json["message"]
    session.post("/resume").expect(200)

    with closing(visit.socket()) as socket:
        session.post("/stop").expect(200)
        with pytest.raises(websocket.WebSocketConnectionClosedException):
            socket.recv()
    visit().expect(409)
    asleep = Visitor.by_link(session, 8000)
    assert session.get("/ports").json == {"ports": []}
    assert session.model["state"] == "stopped"
    session.value(start_app(8000))
    asleep().expect(200)

    with closing(visit.socket()) as socket:
        gateway.reload({"tokens": [{"name": "guest", "token": "another-token"}]})
        with pytest.raises(websocket.WebSocketConnectionClosedException):
            socket.recv()
    visit().expect(401)


def test_a_visit_is_activity_and_a_fork_has_ports_of_its_own(app):
    visit = Visitor.by_link(app, 8000)
    with Session.create(app.gateway) as session:
        watched = Visitor.by_link(session, 8000)
        watched().expect(502)
        with session.fork() as fork:
            host = watched.headers["Host"].replace(session.id, fork.id)
            watched.but({"Host": host})().expect(401)
            fork.value(start_app(8000))
            Visitor.by_link(fork, 8000)().expect(200)
            assert session.get("/ports").json == {"ports": []}

    before = app.model["last_activity_at"]
    visit().expect(200)
    assert app.model["last_activity_at"] > before


@pytest.mark.long
def test_an_open_preview_keeps_its_session_awake(app):
    with Session.create(app.gateway) as session:
        session.value(start_app(8000))
        with closing(Visitor.by_link(session, 8000).socket()):
            app.gateway.patch(session.path, {"limits": {"idle_s": 1}}).expect(200)
            with Session.create(app.gateway, limits={"idle_s": 3}) as control:
                wait_for(lambda: control.model["state"] == "stopped")
            assert session.model["state"] == "idle"
        wait_for(lambda: session.model["state"] == "stopped")


def test_any_node_serves_another_s_previews_and_a_link_follows_a_move(scratch):
    with Cluster(scratch, "ab") as cluster:
        session = Session(cluster["a"], Session.create(cluster.alone("b")).id)
        session.value(start_app(8000))
        link = Visitor.by_link(session, 8000)
        assert link.headers["Host"].endswith(f".localhost:{cluster['a'].port}")
        for visit in (link, Visitor.by_path(session, 8000)):
            seen = visit("/a%2Fb?raw&a=+", "POST", iter([b"a"])).json
            assert seen["target"] == "/a%2Fb?raw&a=+"
            assert "Cellblock-Hop" not in dict(seen["headers"])
            with closing(visit.socket()) as socket:
                socket.send("there")
                assert socket.recv() == "there"
        raw = b"HTTP/1.0 200 OK\r\nAccess-Control-Allow-Origin: *\r\n\r\nbody"
        reply = link("/raw", "POST", raw, {"Origin": "https://a.invalid"})
        assert (reply.headers["Access-Control-Allow-Origin"], reply.body) == ("*", b"body")
        link.but(query="")().expect(401)

        with Sandbox.create(cluster["a"]) as sandbox:
            visit = Visitor(cluster["b"], {"Host": f"8000-{sandbox.id}.localhost"})
            visit().expect(401)
            visit(headers={"E2B-Traffic-Access-Token": sandbox.access_token}).expect(502)
            model = sandbox.control.post(f"/sandboxes/{sandbox.id}/connect", {}).expect(200).json
            for node in "ab":
                Visitor(cluster[node], {"Host": f"8000-{sandbox.id}.{model['domain']}"})().expect(
                    502
                )

        cluster["b"].request("PUT", "/v1/drain", {"move": True}).expect(200)
        wait_for(lambda: cluster["b"].get("/v1/drain").json["move"]["finished"])
        session.value(start_app(8000))
        assert cluster.alone("a").get(session.path).status == 200
        link.but(gateway=cluster["b"])().expect(200)
