"""The routes by which a client watches sessions."""

from support import Http, wait_for
from support.v1 import Session

REFUSE = """
import http.client
for host in {hosts}:
    proxy = http.client.HTTPConnection('127.0.0.1', 3128)
    proxy.request('GET', f'http://{{host}}/')
    assert proxy.getresponse().status == 403
"""


def listed(client, query=""):
    return client.get(f"/v1/overview{query}").expect(200).json


def refused(session):
    entries = session.get("/network/refused").expect(200).json["refused"]
    return [(each["host"], each["port"], each["count"]) for each in entries]


def test_a_watcher_sees_its_own_sessions_in_brief(serve):
    gateway = serve(config={"tokens": [{"name": "ada", "token": "adas-token"}]})
    ada = Http(gateway.url, "adas-token")
    parent = Session.create(ada, metadata={"name": "☃" * 300}, limits={"cpus": 0.5})
    fork = parent.fork(variables=False, metadata={"mcp": "agent"})
    admins = Session.create(gateway)

    first, second = listed(ada)["sessions"]
    model = parent.model
    same = ("id", "state", "owner", "kernel", "profile", "workspace", "created_at")
    assert [first[key] for key in same] == [model[key] for key in same]
    assert first["limits"] == {key: model["limits"][key] for key in first["limits"]}
    assert (first["name"], first["limits"]["cpus"]) == ("☃" * 200, 0.5)
    assert first["usage"].keys() == model["usage"].keys()
    assert (second["name"], second["forked_from"]) == ("MCP: agent", parent.id)

    page = listed(gateway, "?limit=2")
    rest = listed(gateway, f"?limit=1&after={page['next']}")
    assert [(each["id"], each["name"]) for each in rest["sessions"]] == [(admins.id, None)]
    assert rest["next"] is None
    gateway.get("/v1/overview?state=asleep").expect(400)

    admins.post("/stop", {"variables": False}).expect(200)
    assert ada.get("/v1/overview/stopped").json == {"count": 0, "stamp": 0}
    before = gateway.get("/v1/overview/stopped").json
    gateway.delete(admins.path).expect(204)
    fork.post("/stop", {"variables": False}).expect(200)
    after = gateway.get("/v1/overview/stopped").json
    assert before["count"] == after["count"] == 1 and before["stamp"] != after["stamp"]
    [stopped] = listed(gateway, "?state=stopped")["sessions"]
    assert (stopped["id"], stopped["state"], stopped["usage"]) == (fork.id, "stopped", None)
    assert [each["id"] for each in listed(gateway, "?state=running")["sessions"]] == [parent.id]


def test_the_timeline_and_the_refusals_outlast_a_stop(gateway):
    with Session.create(gateway) as session:
        hosts = ["a.invalid", "b.invalid:8080", "a.invalid"]
        session.value(REFUSE.format(hosts=hosts))
        expected = [("a.invalid", 80, 2), ("b.invalid", 8080, 1)]
        wait_for(lambda: refused(session) == expected, "the refusals")

        shown = session.execute("_ = display(1, display_id=True)")["id"]
        failed = session.execute("1 / 0")["id"]
        session.post("/stop", {"variables": False}).expect(200)
        assert refused(session) == expected
        entries = session.get("/timeline?limit=2").expect(200).json["executions"]
        assert entries == [
            {"id": failed, "status": "error", "last_event": 1, "named_displays": False},
            {"id": shown, "status": "ok", "last_event": 1, "named_displays": True},
        ]
        assert session.model["state"] == "stopped"


def test_a_session_keeps_its_latest_refusals_and_its_last_disk_use(gateway):
    hosts = [f"host{number}.invalid" for number in range(105)]
    with Session.create(gateway) as session:
        # A proxy reports only so many at a time, and each waking starts a new one.
        for start in range(0, len(hosts), 35):
            batch = hosts[start : start + 35]
            session.value(REFUSE.format(hosts=batch))
            wait_for(lambda: (batch[-1], 80, 1) in refused(session), "the refusals")  # noqa: B023
            session.post("/stop", {"variables": False}).expect(200)
            session.post("/resume").expect(200)
        assert {host for host, _, _ in refused(session)} == set(hosts[5:])

        session.value("import os; _ = open('three', 'wb').write(os.urandom(3 << 20))")
        wait_for(lambda: session.model["usage"]["disk_mb"] >= 3, "the disk to be measured")
        assert session.model["last_disk_mb"] is None
        session.post("/stop", {"variables": False}).expect(200)
        stopped = listed(gateway, "?state=stopped&limit=1000")["sessions"]
        [brief] = [each for each in stopped if each["id"] == session.id]
        assert brief["last_disk_mb"] == session.model["last_disk_mb"] >= 3
