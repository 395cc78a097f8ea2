"""A full disk, a damaged store, and no descriptors left."""

import contextlib
import errno
import resource
import shutil
import sqlite3

import psutil
import pytest

from support import wait_for
from support.limits import serve_on_small_disk
from support.mcp import agent_over_http
from support.v1 import Session

# It prints until the store's log, which is reused, has no room either.
PRINT_WHEN_TOLD = """
import os, time
while not os.path.exists('go'):
    time.sleep(0.01)
print('x' * 3_000_000)
"""


def fill(file):
    with open(file, "ab", buffering=0) as filler, pytest.raises(OSError, match="No space") as full:
        while True:
            filler.write(bytes(1 << 16))
    assert full.value.errno == errno.ENOSPC


@pytest.fixture
def small_disk(scratch, serve):
    return serve_on_small_disk(scratch, serve, size_mb=32, reserve_mb=0)


def refusal(attempt):
    """Repeats a write until what room the store had in its files is used up."""
    return wait_for(lambda: (reply := attempt()).status >= 400 and reply)


@pytest.mark.parametrize("user", ["root"])
def test_a_full_disk_loses_nothing_that_was_accepted(small_disk):
    gateway, disk = small_disk
    session, spare = Session.create(gateway), Session.create(gateway)
    before = session.execute("kept = 42; print('before')")
    gateway.request("PUT", f"{session.path}/files/a.txt", body=b"old").expect(201)
    spare.execute("open('big', 'wb').write(bytes(12 << 20))")
    running, queued = session.detach(PRINT_WHEN_TOLD), session.detach("print(kept)")
    wait_for(lambda: session.execution(running)["status"] == "running")

    fill(disk / "filler")
    (disk / "state/workspaces" / session.id / "go").touch()
    wait_for(lambda: b'executions_total{status="ok"} 4' in gateway.get("/metrics").body)

    for reply in (
        session.post("/execute", {"code": "kept = 0"}),
        gateway.post("/v1/sessions", {}),
        gateway.get("/readyz"),
        refusal(lambda: session.post("/cells", {"source": "#" * 500_000})),
    ):
        assert "the disk is full" in reply.expect(503).json["message"]
    gateway.request("PUT", f"{session.path}/files/a.txt", body=bytes(1 << 20)).expect(507)
    assert session.get("/files/a.txt").body == b"old"
    assert session.execution(before["id"]) == before
    gateway.get("/healthz").expect(200)

    fill(disk / "filler")
    gateway.delete(spare.path).expect(204)
    wait_for(lambda: gateway.get("/readyz").status == 200)
    result = session.execution(running)
    assert (result["status"], result["truncated"]) == ("ok", False)
    assert result["stdout"] == "x" * 3_000_000 + "\n"
    assert session.execution(queued)["stdout"] == "42\n"
    assert session.execute("print(kept)")["stdout"] == "42\n"


@pytest.mark.parametrize("user", ["root"])
def test_an_agent_hears_that_a_result_only_waits_for_room(small_disk):
    gateway, _ = small_disk
    code = "import os; os.system('cat /dev/zero > filler'); print('x' * 3_000_000)"
    with agent_over_http(gateway) as agent:
        assert "once there is room" in agent.fails("run_code", code=code)


def spoil_table(store, table):
    with contextlib.closing(sqlite3.connect(store)) as db:
        [[page]] = db.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", [table])
        [[size]] = db.execute("PRAGMA page_size")
    with open(store, "r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


def test_a_damaged_store_is_named_and_can_be_restored_or_left_behind(scratch, serve):
    state, backup = scratch.path / "state", scratch.path / "backup.db"
    store = state / "store.db"
    with serve("--state-dir", state) as gateway:
        session = Session.create(gateway)
        done = session.execute("print(open('a.txt', 'w').write('kept'))")
        with (
            contextlib.closing(sqlite3.connect(store)) as source,
            contextlib.closing(sqlite3.connect(backup)) as copy,
        ):
            source.backup(copy)
    execution = f"{session.path}/executions/{done['id']}"

    spoil_table(store, "outputs")
    with serve("--state-dir", state) as gateway:
        assert "the store is damaged" in gateway.get(execution).expect(500).json["message"]
        assert "the store is damaged" in gateway.get("/readyz").expect(503).json["message"]
        assert "the store is damaged" in gateway.post("/v1/sessions", {}).json["message"]
        assert gateway.get(f"{session.path}/files/a.txt").body == b"kept"

    spoiled = bytes(100) + store.read_bytes()[100:]
    store.write_bytes(spoiled)
    flags = ["--state-dir", state, "--listen", "127.0.0.1:0"]
    assert (
        f"{store}: the store is damaged"
        in scratch.run(scratch.cellblock, "serve", *flags, status=1).log
    )
    assert store.read_bytes() == spoiled

    store.unlink()
    with serve("--state-dir", state) as gateway:
        gateway.get(session.path).expect(404)
        gateway.get("/readyz").expect(200)

    shutil.copy(backup, store)
    with serve("--state-dir", state) as gateway:
        assert gateway.get(execution).json == done
        assert gateway.get(f"{session.path}/files/a.txt").body == b"kept"


def test_with_no_descriptors_left_clients_are_told_and_cells_go_on(serve):
    gateway = serve()
    session = Session.create(gateway)
    running = session.detach(PRINT_WHEN_TOLD)
    process = psutil.Process(gateway.process.pid)
    usual = process.rlimit(resource.RLIMIT_NOFILE)
    process.rlimit(resource.RLIMIT_NOFILE, (process.num_fds() + 20, usual[1]))

    for reply in (gateway.post("/v1/sessions", {}), gateway.get("/readyz")):
        assert "file descriptors" in reply.expect(503).json["message"]

    with contextlib.ExitStack() as crowd:
        earlier = crowd.enter_context(contextlib.closing(gateway.connection()))
        for _ in range(100):
            connection = crowd.enter_context(contextlib.closing(gateway.connection()))
            connection.request("GET", "/healthz")
            response = connection.getresponse()
            body = response.read()
            if response.status != 200:
                break
        assert response.status == 503
        assert b"no file descriptors left" in body

        (gateway.state_dir / "workspaces" / session.id / "go").touch()
        earlier.request(
            "GET", f"{session.path}/executions/{running}?wait_s=60", headers=gateway.headers()
        )
        assert b'"status":"ok"' in earlier.getresponse().read()

    wait_for(lambda: gateway.get("/healthz").status == 200)
    process.rlimit(resource.RLIMIT_NOFILE, usual)
    assert Session.create(gateway).execute("1 + 1")["status"] == "ok"
