"""What is left after a reboot or a kernel's death, and getting the variables back."""

from cellblock import Client
from support import wait_for
from support.v1 import Session


def outcomes(reply):
    return [(each["status"], each["stdout"]) for each in reply.expect(200).json["executions"]]


def test_after_a_reboot_the_successful_cells_can_be_replayed(scratch, serve):
    state = scratch.path / "state"
    gateway = serve("--state-dir", state)
    session = Session.create(gateway)
    first = session.execute("total = 40; open('a.txt', 'w').write('kept'); print('first')")
    session.execute("total = 0 / 0")
    session.execute("total += 2; print(total)")
    edited = session.execute("print('as it ran')")["cell_id"]
    gateway.patch(f"{session.path}/cells/{edited}", {"source": "total = None"}).expect(200)
    running, queued = session.detach("import time; time.sleep(600)"), session.detach("total = 1")
    wait_for(lambda: session.execution(running)["status"] == "running")
    gateway.crash()
    gateway.process.kill()

    session = Session(serve("--state-dir", state), session.id)
    wait_for(lambda: session.model["state"] == "stopped")
    assert (
        "variables are gone" in session.post("/execute", {"code": "1"}).expect(409).json["message"]
    )
    assert session.execution(first["id"]) == first
    assert [session.execution(id)["status"] for id in (running, queued)] == ["died", "aborted"]
    assert session.get("/files/a.txt").body == b"kept"

    session.post("/restart", {"replay": "yes"}).expect(400)
    replayed = session.post("/restart", {"replay": True})
    assert outcomes(replayed) == [("ok", "first\n"), ("ok", "42\n")]
    assert len(session.get("/notebook").json["cells"]) == 6
    assert session.execute("print(total)")["stdout"] == "42\n"


def test_a_replay_that_fails_stops_there_and_can_be_tried_again(gateway):
    with Client(gateway.url, gateway.token) as client, client.create_session() as session:
        assert session.restart(replay=True) == []
        session.files.write("n.txt", b"21")
        session.execute("n = int(open('n.txt').read())")
        session.execute("n *= 2")
        assert session.execute("import os; os._exit(1)").status == "died"

        session.files.delete("n.txt")
        assert [each.status for each in session.restart(replay=True)] == ["error", "aborted"]
        session.files.write("n.txt", b"21")
        assert [each.status for each in session.restart(replay=True)] == ["ok", "ok"]
        assert session.execute("print(n)").stdout == "42\n"


def test_a_replay_of_one_kernel_leaves_the_other_s_cells_alone(scratch, serve):
    scratch.kernelspec("other")
    session = Session.create(serve())
    session.execute("seen = ['first']; print('first')")
    session.execute("print('other')", kernel="other")
    assert outcomes(session.post("/restart", {"kernel": "other", "replay": True})) == [
        ("ok", "other\n")
    ]
    assert session.execute("print(seen)")["stdout"] == "['first']\n"


def test_a_restart_waits_for_a_session_that_is_still_stopping(serve):
    session = Session.create(serve(), limits={"idle_s": 1})
    session.value("import atexit, time; _ = atexit.register(time.sleep, 1)")
    wait_for(lambda: session.model["state"] == "stopped")
    assert session.post("/restart").expect(200).json["state"] != "stopped"
