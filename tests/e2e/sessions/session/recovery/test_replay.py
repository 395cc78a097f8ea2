"""What is left after a reboot or a kernel's death, and getting the variables back."""

import random

import pytest

from cellblock import Client
from support import Kernel, wait_for
from support.v1 import Session


def outcomes(reply):
    return [(each["status"], each["stdout"]) for each in reply.expect(200).json["executions"]]


def replay(session):
    replayed = session.post("/restart", {"replay": True}).expect(200).json["executions"]
    assert {each["status"] for each in replayed} <= {"ok"}, replayed
    return replayed


@pytest.fixture
def session(gateway):
    with Session.create(gateway) as session:
        yield session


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
    assert outcomes(replayed) == [("ok", "first\n"), ("ok", "42\n"), ("ok", "as it ran\n")]
    assert len(session.get("/notebook").json["cells"]) == 6
    assert session.get(f"/cells/{edited}").json["source"] == "total = None"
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


def test_a_replay_leaves_out_what_was_undone(session):
    session.value("x = 1")
    session.post("/checkpoints", {"name": "one"}).expect(201)
    session.value("x += 100")
    session.roll_back("one")
    assert session.execute("x += 1000\n1 / 0", restore_on_failure=True)["restored"]
    assert [each["code"] for each in replay(session)] == ["x = 1"]

    session.post("/restart").expect(200)
    assert [each["code"] for each in replay(session)] == ["x = 1"]
    session.post("/restart").expect(200)
    session.value("y = 2")
    assert [each["code"] for each in replay(session)] == ["y = 2"]


@pytest.mark.parametrize("seed", [1, 2])
def test_a_replay_rebuilds_the_state_after_any_history(gateway, seed):
    chance = random.Random(seed)
    add = "globals().setdefault('seen', []).append({})"
    sessions, names, cells = [Session.create(gateway)], [], []
    kinds = ["run"] * 8 + ["rerun", "fail", "undo", "checkpoint", "roll back"] * 3
    kinds += ["restart", "replay", "fork"]
    for n, kind in enumerate(chance.sample(kinds, len(kinds))):
        session = sessions[-1]
        if kind == "run":
            cells.append(session.execute(add.format(n))["cell_id"])
        elif kind == "rerun" and cells:
            session.post(f"/cells/{chance.choice(cells)}/run").expect(200)
        elif kind in ("fail", "undo"):
            code = f"{add.format(n)}\n1 / 0\n{add.format(-1)}"
            session.execute(code, restore_on_failure=kind == "undo")
        elif kind == "checkpoint":
            names.append(session.post("/checkpoints", {"name": f"n{n}"}).expect(201).json["name"])
        elif kind == "roll back" and names:
            session.roll_back(chance.choice(names))
        elif kind in ("restart", "replay"):
            session.post("/restart", {"replay": kind == "replay"}).expect(200)
        elif kind == "fork":
            sessions.append(session.fork())
            names.clear()
    for session in sessions:
        with session:
            state = session.value("globals().get('seen')")
            replay(session)
            assert session.value("globals().get('seen')") == state


def test_a_replay_gives_each_cell_its_inputs(session):
    session.value("a = input(); b = input()", inputs=["one", "two"])
    session.value("c = input()", inputs=["three"])
    with Kernel(session.gateway, session.model["kernel_id"]).channels as channels:
        cell = channels.submit("d = input()", allow_stdin=True)
        prompt = channels.receive("input_request")
        channels.send("input_reply", {"value": "four"}, channel="stdin", parent=prompt)
        channels.collect(cell)
    replay(session)
    assert session.value("a, b, c, d") == ("one", "two", "three", "four")


def test_a_cell_that_failed_is_replayed_only_as_far_as_it_came(session):
    session.value("seen = []")
    for code in (
        "seen.append(1)\nopen('later')\nseen.append('never')",
        "seen.append(2); open('later')",
        "\n\nseen.append(3)\ntry:\n    {}[0]\nexcept KeyError:\n    open('later')\nseen.clear()",
        "seen.append('never') + (",
    ):
        assert session.execute(code)["status"] == "error"
    session.files.put("later", b"").expect(201)
    deleted = session.execute("seen.append('deleted')")["cell_id"]
    session.gateway.delete(f"{session.path}/cells/{deleted}").expect(204)
    notices = [each["stderr"].partition(" did not finish")[0] for each in replay(session)]
    assert notices == ["", *(f"cellblock: the statement at line {n}" for n in (2, 1, 2))]
    assert session.value("seen") == [1, 2, 3]
    assert session.get("/cells").json["cells"][1]["outputs"][0]["ename"] == "FileNotFoundError"
