"""The store keeps what it acknowledged, forgets what was deleted, and leaves the reserve alone."""

import contextlib
import os
import random
import secrets
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import wait_for
from support.limits import serve_on_small_disk
from support.v1 import Session

MIB = 1 << 20
PRINT = "for n in range(40): print('{tag}', n, 'x' * 5000, flush=True)"


def write_much(gateway, seed, writes):
    """Returns the ids of the cells that were acknowledged and not deleted, and of executions."""
    chance = random.Random(seed)
    session = Session.create(gateway)
    cells, executions = {}, []
    for number in range(writes):
        source = "#" * chance.choice([10, 300, 5000, 200_000])
        cells[session.post("/cells", {"source": source}).expect(201).json["id"]] = len(source)
        if number % 5 == 0:
            doomed = chance.choice(sorted(cells))
            gateway.delete(f"{session.path}/cells/{doomed}").expect(204)
            del cells[doomed]
        if number % 20 == 0:
            executions.append(session.detach(PRINT.format(tag=seed)))
    assert session.finished(executions[-1])["status"] == "ok"
    return session.id, cells, executions


@pytest.mark.parametrize(
    ("rounds", "writes"),
    [(2, 150), pytest.param(12, 800, marks=[pytest.mark.long, pytest.mark.timeout(900)])],
)
def test_heavy_writing_and_crashes_lose_no_acknowledged_row(scratch, serve, rounds, writes):
    state, written = scratch.path / "state", []
    for turn in range(rounds):
        gateway = serve("--state-dir", state)
        with ThreadPoolExecutor(4) as pool:
            jobs = [pool.submit(write_much, gateway, 4 * turn + n, writes) for n in range(4)]
        written += [job.result() for job in jobs]
        gateway.crash()
    serve("--state-dir", state).stop()

    with contextlib.closing(sqlite3.connect(state / "store.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert db.execute("PRAGMA foreign_key_check").fetchall() == []
        stored_cells = set(
            db.execute("SELECT id, length(source) FROM cells WHERE execution ISNULL")
        )
        printed = db.execute(
            "SELECT id, sum(length(content) - length(replace(content, 'xxxx', ''))) FROM executions"
            " JOIN outputs ON execution = key WHERE status = 'ok' GROUP BY key"
        )
        assert dict(printed) == {id: 40 * 5000 for _, _, ids in written for id in ids}
    assert stored_cells == {cell for _, cells, _ in written for cell in cells.items()}


def files_with(text, folder):
    found = subprocess.run(["grep", "-rlaF", text, folder], capture_output=True, text=True)
    return found.stdout.split()


@pytest.mark.parametrize("is_stopped", [False, True])
def test_nothing_of_a_deleted_session_stays_in_the_state_directory(serve, is_stopped):
    gateway = serve()
    marks = {name: secrets.token_hex(8) for name in ("env", "code", "cell", "command", "kept")}
    session, neighbour = Session.create(gateway, env={"KEY": marks["env"]}), Session.create(gateway)
    for size in (1, 40, 900, 20_000):
        session.execute(f"print(' {marks['code']}' * {size})", inputs=[marks["code"]])
        session.post("/cells", {"source": f" {marks['cell']}" * size}).expect(201)
        neighbour.execute(f"print(' {marks['kept']}' * {size})")
    session.execute(f"open('a', 'w').write('{marks['code']}'); display('{marks['code']}'); 1 / 0")
    session.post("/checkpoints", {"name": "before"}).expect(201)
    for _ in range(40):
        command = {"argv": ["cat", "-", marks["command"] * 20], "stdin": marks["command"]}
        session.post("/commands", command).expect(200)
    if is_stopped:
        session.post("/stop").expect(200)
    for name, mark in marks.items():
        assert files_with(mark, gateway.state_dir), name

    gateway.delete(session.path).expect(204)
    kept = marks.pop("kept")
    wait_for(lambda: not any(files_with(mark, gateway.state_dir) for mark in marks.values()))
    assert neighbour.execute("1")["status"] == "ok"
    assert files_with(kept, gateway.state_dir)
    assert not any(files_with(mark, gateway.state_dir) for mark in marks.values())
    assert not any(mark in gateway.log for mark in marks.values())


@pytest.mark.parametrize("user", ["root"])
def test_outputs_stop_at_the_reserve_and_a_delete_brings_service_back(scratch, serve):
    gateway, inside = serve_on_small_disk(scratch, serve, size_mb=64, reserve_mb=24)
    noisy, quiet = Session.create(gateway), Session.create(gateway)
    quiet.value("n = 42")

    def free_mb():
        figures = os.statvfs(inside)
        return figures.f_bavail * figures.f_frsize / MIB

    for _ in range(64):
        reply = noisy.post("/execute", {"code": "print('x' * (1 << 20))"})
        assert free_mb() > 20
        if reply.status != 200:
            break
    assert "reserve" in reply.expect(503).json["message"]
    assert sum(file.stat().st_size for file in inside.glob("state/store.db*")) > 12 * MIB

    gateway.delete(noisy.path).expect(204)
    wait_for(lambda: free_mb() > 60 and gateway.get("/readyz").status == 200)
    assert quiet.value("n") == 42
    assert Session.create(gateway).value("1 + 1") == 2
