"""A snapshot outlasts its session and its gateway, and belongs to one token."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from cellblock import Client
from support import Gateway, Http, Scratch, wait_for
from support.dynasty import CUES, Dynasty
from support.v1 import Session

CONFIG = {
    "tokens": [{"name": name, "token": f"the-token-of-{name}"} for name in ("ada", "bob")],
    "max_snapshots": 2,
    "max_snapshots_mb": 3,
    "max_stopped_sessions": 0,
}


@pytest.fixture(scope="module")
def server():
    with Scratch() as scratch, Gateway(scratch, config=CONFIG) as gateway:
        yield gateway


def take(session, name, status=201):
    return session.post("/snapshots", {"name": name}).expect(status).json


def names(http):
    return [each["name"] for each in http.get("/v1/snapshots").expect(200).json["snapshots"]]


def saved_folders(gateway):
    return list((gateway.state_dir / "saved").iterdir())


def test_sessions_start_from_it_after_the_first_has_gone(server):
    client = Client(server.url, "the-token-of-ada")
    settings = {"env": {"A": "old", "B": "old"}, "limits": {"pids": 99}, "metadata": {"a": 1}}
    with client.create_session(**settings) as first:
        first.execute("import os; n = [7]; lost = (x for x in n); open('f', 'w').write('one')")
        snapshot = first.snapshot("lunch")
        first.execute("n.append(8); os.remove('f')")
    assert (snapshot.session_id, snapshot.bytes > 0) == (first.id, True)
    assert snapshot.not_carried == [{"kind": "variable", "name": "lost"}]
    assert (client.snapshots(), list(client.sessions())) == ([snapshot], [])

    with (
        client.create_session(snapshot="lunch") as one,
        client.create_session(snapshot="lunch", env={"B": "new"}) as two,
    ):
        client.delete_snapshot("lunch")
        assert one.info.not_carried == snapshot.not_carried
        assert (one.info.limits["pids"], one.info.metadata) == (99, {"a": 1})
        assert len({first.info.kernel_id, one.info.kernel_id, two.info.kernel_id}) == 3
        assert "lost" in one.execute("n.append(9); open('f', 'w').write('two')").stderr
        code = "print(n, open('f').read(), os.environ['A'], os.environ['B'])"
        assert two.execute(code).stdout == "[7] one old new\n"
        cell, _ = Session(server, two.id).get("/notebook").json["cells"]
        assert "".join(cell["outputs"][0]["data"]["text/plain"]) == "3"
    wait_for(lambda: not saved_folders(server))


def test_names_and_limits_are_each_tokens_own(server):
    ada, bob = (Http(server.url, f"the-token-of-{name}") for name in ("ada", "bob"))
    with Session.create(bob) as session:
        for n, name in enumerate(["a", "b", "a"]):
            session.value(f"n = {n}")
            take(session, name)
        assert "max_snapshots" in take(session, "c", 429)["message"]
        session.value("import os; big = os.urandom(4 << 20)")
        assert "max_snapshots_mb" in take(session, "a", 429)["message"]
        for name in ("", "..", "a/b", "x" * 65):
            take(session, name, 400)
        take(Session(ada, session.id), "a", 404)

    assert (names(bob), names(ada), names(server)) == (["b", "a"], [], [])
    page = bob.get("/v1/snapshots?limit=1").json
    assert bob.get(f"/v1/snapshots?after={page['next']}").json["snapshots"] == [
        bob.get("/v1/snapshots/a").json
    ]
    ada.post("/v1/sessions", {"snapshot": "a"}).expect(404)
    ada.delete("/v1/snapshots/a").expect(404)
    bob.post("/v1/sessions", {"snapshot": "a", "workspace": "w"}).expect(400)
    with Session.create(bob, snapshot="a") as session:
        assert session.value("n") == 2
    for name in "ab":
        bob.delete(f"/v1/snapshots/{name}").expect(204)
    wait_for(lambda: not saved_folders(server))


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_crash_leaves_the_older_snapshot_whole(serve):
    dynasty = Dynasty(serve)
    session = Session.create(dynasty.first)
    session.value("n = 1; open('f', 'w').write('one')")
    session.post("/stop").expect(200)
    take(session, "kept")
    session.value(f"{CUES}\nclass Slow:\n def __reduce__(self): return int, (cue('save') or 0,)")
    session.value("n = 2; slow = Slow()")
    with ThreadPoolExecutor() as pool:
        taking = pool.submit(take, session, "kept")
        dynasty.reach(session, "save")
        dynasty.succeed()
        assert taking.exception()
    dynasty.first.delete(session.path).expect(204)

    with Session.create(dynasty.first, snapshot="kept") as again:
        assert again.value("n, open('f').read()") == (1, "one")
    wait_for(lambda: len(saved_folders(dynasty.first)) == 1)
    dynasty.close()
