import sqlite3
from contextlib import closing

import pytest

from support import wait_for
from support.v1 import Session


def test_a_session_has_what_it_asked_for(gateway):
    body = {"env": {"COLOUR": "blue"}, "limits": {"memory_mb": 300}, "metadata": {"task": 7}}
    with Session.create(gateway, **body) as session:
        model = session.model
        assert (model["state"], model["metadata"]) == ("idle", {"task": 7})
        assert model["limits"]["memory_mb"] == 300
        assert session.execute("import os; print(os.environ['COLOUR'])")["stdout"] == "blue\n"
    session.get("").expect(404)
    wait_for(lambda: not (gateway.state_dir / "workspaces" / session.id).exists())


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"kernal": "python3"}, "kernal"),
        ({"kernel": "cobol"}, "cobol"),
        ({"profile": "lax"}, "lax"),
        ({"limits": {"memory": 1}}, "memory"),
        ({"profile": "strict", "limits": {"memory_mb": 513}}, "memory_mb"),
        ({"env": {"A": 1}}, "env"),
        ({"workspace": "../up"}, "workspace"),
        ({"metadata": []}, "metadata"),
    ],
)
def test_a_wrong_field_is_named(gateway, body, named):
    assert named in gateway.post("/v1/sessions", body).expect(400).json["message"]


def test_listing_retrying_and_one_call_sessions(serve):
    gateway = serve()
    key = {"Idempotency-Key": "k"}
    first = gateway.post("/v1/sessions", {}, headers=key).expect(201).json["id"]
    assert gateway.post("/v1/sessions", {}, headers=key).expect(201).json["id"] == first

    result = gateway.post("/v1/execute", {"code": "print(6 * 7)"}).expect(200).json
    assert result["stdout"] == "42\n"
    gateway.get(f"/v1/sessions/{result['session_id']}").expect(404)

    body = {"code": "import random; random.random()"}
    key = {"Idempotency-Key": "once"}
    once = gateway.post("/v1/execute", body, headers=key).expect(200).json
    assert gateway.post("/v1/execute", body, headers=key).expect(200).json == once

    page = gateway.get("/v1/sessions?limit=1").json
    rest = gateway.get(f"/v1/sessions?after={page['next']}").json
    assert [each["id"] for each in page["sessions"] + rest["sessions"]] == [
        first,
        once["session_id"],
    ]
    assert rest["next"] is None


def test_an_idle_session_stops_and_can_be_restarted(serve):
    session = Session.create(serve(), limits={"idle_s": 1})
    first = session.execute("x = 1; open('kept', 'w').write('yes')")
    wait_for(lambda: session.model["state"] == "stopped")
    assert "idle_s" in session.model["stop_reason"]
    assert "/resume" in session.post("/interrupt").expect(409).json["message"]
    assert session.execution(first["id"]) == first

    wait_for(lambda: session.post("/restart").status == 200)
    result = session.execute("print(open('kept').read()); x")
    assert (result["stdout"], result["error"]["ename"]) == ("yes\n", "NameError")


def test_a_session_that_cannot_resume_stays_stopped(gateway):
    with Session.create(gateway) as session:
        session.post("/stop").expect(200)
        session.post("/restart", {"kernel": "absent"}).expect(400)
        assert session.model["state"] == "stopped"


def test_a_stopped_session_is_deleted_after_the_retention_time(serve):
    gateway = serve(config={"retention_s": 0.2})
    session = Session.create(gateway, limits={"idle_s": 1})
    session.execute("print(1)")
    wait_for(lambda: session.get("").status == 404)
    wait_for(lambda: not any((gateway.state_dir / "workspaces").iterdir()))
    with closing(sqlite3.connect(f"file:{gateway.state_dir}/store.db?mode=ro", uri=True)) as store:
        count = "SELECT (SELECT count(*) FROM sessions) + (SELECT count(*) FROM outputs)"
        wait_for(lambda: store.execute(count).fetchone() == (0,))


@pytest.mark.parametrize("ending", ["stop", "crash"])
def test_what_was_acknowledged_outlives_the_gateway(serve, ending):
    first = serve()
    session = Session.create(first)
    result = session.execute("print('kept'); open('file', 'w').write('bytes')")
    notebook = session.get("/notebook").json
    getattr(first, ending)()

    session = Session(serve("--state-dir", first.state_dir), session.id)
    assert session.execution(result["id"]) == result
    assert session.get("/notebook").json == notebook
    assert session.get("/files/file").body == b"bytes"


def test_what_a_crash_cut_short_says_so(serve):
    first = serve(config={"linger_s": 0})
    session = Session.create(first)
    running = session.detach("print('so far', flush=True); import time; time.sleep(60)")
    waiting = session.detach("1")
    wait_for(lambda: session.execution(running)["stdout"])
    first.crash()

    session = Session(serve("--state-dir", first.state_dir), session.id)
    cut = session.execution(running)
    assert (cut["status"], cut["state_lost"], cut["stdout"]) == ("died", True, "so far\n")
    assert session.execution(waiting)["status"] == "aborted"


def test_a_store_from_a_later_version_is_refused_untouched(serve, scratch):
    gateway = serve()
    gateway.stop()
    path = gateway.state_dir / "store.db"
    with closing(sqlite3.connect(path)) as store:
        store.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    process = scratch.spawn(
        scratch.cellblock, "serve", "--state-dir", gateway.state_dir, "--listen", "127.0.0.1:0"
    )
    assert process.wait() == 1
    assert "format version 99" in process.log
    assert path.read_bytes() == before


def test_a_jupyter_client_picks_its_workspace_and_profile(gateway):
    env = {"KERNEL_WORKSPACE": "picked", "KERNEL_PROFILE": "strict"}
    with gateway.start_kernel(env=env) as kernel:
        kernel.execute("import os; os.mkdir('sub'); open('sub/a.csv', 'w').write('1,2')").ok()
        session = Session(gateway, kernel.model["cellblock"]["session_id"])
        assert (session.model["workspace"], session.model["profile"]) == ("picked", "strict")
    session.get("").expect(404)
    with gateway.start_kernel(env=env | {"KERNEL_WORKING_DIR": "sub"}) as kernel:
        assert kernel.execute("open('a.csv').read()").result == "'1,2'"


def test_a_named_workspace_counts_towards_the_disk_limit(gateway):
    with Session.create(gateway, workspace="counted") as first:
        first.execute("open('big', 'wb').write(b'x' * 20 * 2**20)")
    with Session.create(gateway, workspace="counted") as second:
        wait_for(lambda: second.model["usage"]["disk_mb"] == 20)
    gateway.delete("/v1/workspaces/counted").expect(204)
