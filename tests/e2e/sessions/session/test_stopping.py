"""Only a delete deletes work, and a stop or a delete is answered when its processes have gone."""

import json
import os
import re
from contextlib import ExitStack, suppress

import psutil
import pytest

from cellblock import Client
from support import Gateway, Http, Scratch, wait_for
from support.cli import Cli
from support.v1 import Session

TOKENS = [{"name": name, "token": f"the-token-of-{name}"} for name in ("ada", "bob")]
WRITE = "with open('work.txt', 'w') as file: file.write('kept')"

# Slow to die, for the memory that it must give back, and beyond the kernel's process group.
LITTER = """
import subprocess, sys
code = "import time; held = b'x' * (200 << 20); print(flush=True); time.sleep(600)"
child = subprocess.Popen([sys.executable, "-c", code], stdout=-1, start_new_session=True)
child.stdout.readline()
"""


@pytest.fixture(scope="module")
def server():
    with Scratch() as scratch, Gateway(scratch, config={"tokens": TOKENS}) as gateway:
        yield gateway


def as_token(gateway, name):
    return Http(gateway.url, f"the-token-of-{name}")


def work_of(session):
    return session.get("/files/work.txt").expect(200).body


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def processes_of_sessions(gateway):
    """Not a template or its waiting child, which share the gateway's PID namespace."""
    found = set(gateway.process.family("cellblock-shim"))
    for process in gateway.process.family():
        with suppress(OSError):
            if os.readlink(f"/proc/{process.pid}/ns/pid") != os.readlink("/proc/self/ns/pid"):
                found.add(process)
    return found


def test_a_stop_keeps_files_and_notebook_until_a_delete(server):
    session = Session.create(as_token(server, "ada"))
    session.value(f"n = 7\n{WRITE}")
    Session(as_token(server, "bob"), session.id).post("/stop").expect(404)
    session.post("/stop", {"force": True}).expect(400)

    for body in (None, {}, {"delete_if_empty": True}):
        model = session.post("/stop", body).expect(200).json
        assert (model["state"], model["stop_reason"]) == ("stopped", "a client stopped it")
    assert work_of(session) == b"kept"
    assert "n = 7" in session.get("/notebook").expect(200).body.decode()

    revived = Client(server.url, "the-token-of-ada").session(session.id)
    revived.restart()
    assert session.value("'n' in dir(), open('work.txt').read()") == (False, "kept")
    revived.stop()
    assert revived.info.state == "stopped"
    server.delete(session.path).expect(204)
    wait_for(lambda: not (server.state_dir / "workspaces" / session.id).exists())


def test_a_deleted_kernel_tidies_up_where_that_outlasts_it(server):
    with Session.create(server, workspace="tidied") as session:
        session.value("import atexit; _ = atexit.register(open, 'at exit', 'w')")
    with Session.create(server, workspace="tidied") as session:
        assert session.files.names() == ["at exit"]


@pytest.mark.parametrize(("saves", "status"), [(True, "interrupted"), (False, "aborted")])
def test_a_stop_ends_the_cells_that_it_cuts_short(server, saves, status):
    with Session.create(server) as session:
        running = session.detach("import time; print('on', flush=True); time.sleep(600)")
        queued = session.detach("1")
        wait_for(lambda: session.execution(running)["stdout"])
        session.post("/stop", {"variables": saves}).expect(200)

        cut = session.execution(running)
        assert (cut["status"], cut["state_lost"], cut["stdout"]) == (status, not saves, "on\n")
        assert session.finished(queued)["status"] == "aborted"


@pytest.mark.parametrize(
    ("code", "is_kept"),
    [
        ("os.makedirs('a/b'); os.mkdir('.cache'); open('.cache/c', 'w')", False),
        ("os.makedirs('a/.cache'); open('a/.cache/c', 'w'); os.chmod('a', 0)", True),
        ("os.symlink('nowhere', '.link')", True),
        ("atexit.register(lambda: open('written as it ends', 'w'))", True),
    ],
)
def test_only_a_session_with_no_files_goes_at_once(server, code, is_kept):
    with Session.create(server) as session:
        assert session.execute(f"import atexit, os; {code}")["status"] == "ok"
        session.post("/stop", {"delete_if_empty": True}).expect(200 if is_kept else 204)
        session.get("").expect(200 if is_kept else 404)


@pytest.mark.parametrize("way", ["shut down", "closed", "changed"])
def test_a_jupyter_kernel_leaves_its_files(server, way):
    body = {"path": f"thesis/{way}.ipynb", "type": "notebook", "kernel": {"name": "python3"}}
    binding = server.post("/api/sessions", body).expect(201).json
    path = f"/api/sessions/{binding['id']}"
    with Session(server, binding["kernel"]["cellblock"]["session_id"]) as session:
        session.value(WRITE)
        if way == "changed":
            new = server.patch(path, {"kernel": {"name": "python3"}}).expect(200).json["kernel"]
        server.delete(
            f"/api/kernels/{binding['kernel']['id']}" if way == "shut down" else path
        ).expect(204)

        assert session.model["state"] == "stopped"
        assert session.model["metadata"] == {"name": f"Jupyter: thesis/{way}.ipynb"}
        assert work_of(session) == b"kept"
        if way == "changed":
            Session(server, new["cellblock"]["session_id"]).get("").expect(404)
        elif way == "closed":
            with server.start_kernel(env={"KERNEL_SESSION_ID": session.id}) as kernel:
                assert kernel.execute("open('work.txt').read()").result == "'kept'"


def test_a_sandbox_whose_time_runs_out_leaves_its_files(server):
    key = {"X-API-Key": server.token}
    sandbox = server.post("/sandboxes", {}, headers=key).expect(201).json["sandboxID"]
    with Session(server, sandbox) as session:
        session.value(WRITE)
        server.post(f"/sandboxes/{sandbox}/timeout", {"timeout": 0}, headers=key).expect(204)
        wait_for(lambda: server.get(f"/sandboxes/{sandbox}", headers=key).status == 404)

        assert session.model["stop_reason"] == "its time as a sandbox ran out"
        assert work_of(session) == b"kept"


@pytest.mark.parametrize("front", ["delete", "stop", "jupyter", "e2b", "mcp", "parent"])
def test_an_end_is_answered_when_every_process_has_gone(server, front):
    others = processes_of_sessions(server)
    key = {"X-API-Key": server.token}
    with ExitStack() as stack:
        if front == "jupyter":
            kernel = server.start_kernel()
            id = kernel.model["cellblock"]["session_id"]
        elif front == "e2b":
            id = server.post("/sandboxes", {}, headers=key).expect(201).json["sandboxID"]
        else:
            id = Session.create(server).id
        session = stack.enter_context(Session(server, id))
        if front == "parent":
            before = processes_of_sessions(server)
            fork = stack.enter_context(session.fork())
            others |= processes_of_sessions(server) - before
            others |= set(server.process.family("cellblock-init"))
        session.value(LITTER)
        own = processes_of_sessions(server) - others
        assert len(own) >= 3

        if front == "stop":
            session.post("/stop").expect(200)
        elif front == "mcp":
            params = {"name": "close_session", "arguments": {"session": id}}
            call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            assert not server.post("/mcp", call).json["result"]["isError"]
        elif front == "e2b":
            server.delete(f"/sandboxes/{id}", headers=key).expect(204)
        else:
            server.delete(kernel.path if front == "jupyter" else session.path).expect(204)

        assert [each for each in own if is_alive(each)] == []
        if front == "parent":
            assert fork.value("6 * 7") == 42


def test_deleting_a_stopped_parent_spares_its_fork(server):
    parent = Session.create(server)
    parent.value("n = 7")
    with parent.fork() as fork:
        parent.post("/stop").expect(200)
        server.delete(parent.path).expect(204)
        wait_for(lambda: not (server.state_dir / "workspaces" / parent.id).exists())
        assert fork.value("n") == 7


def test_an_interrupt_starts_no_kernel(scratch, serve):
    scratch.kernelspec("other", ["/bin/sleep", "600"])
    session = Session.create(serve())
    session.post("/interrupt", {"kernel": "other"}).expect(204)
    session.post("/interrupt", {"kernel": "nonesuch"}).expect(400)
    assert [kernel["name"] for kernel in session.model["kernels"]] == ["python3"]

    session.post("/stop").expect(200)
    session.post("/interrupt").expect(409)
    params = {"name": "interrupt", "arguments": {"session": session.id}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    session.gateway.post("/mcp", call).expect(200)
    assert session.model["state"] == "stopped"


def test_an_interrupt_right_behind_a_cell_ends_it_and_costs_no_variable(server):
    with Session.create(server) as session:
        session.value("import time; n = 7")
        code = "\n".join(["n"] * 500 + ["while True: time.sleep(0.01)"])
        for _ in range(5):
            id = session.detach(code)
            session.post("/interrupt").expect(204)
            assert session.finished(id)["status"] == "interrupted"
        assert session.value("n") == 7


@pytest.mark.parametrize("limit", [{"max_stopped_sessions": 1}, {"max_stopped_mb": 3}])
def test_a_token_pushes_out_only_its_own(serve, limit):
    gateway = serve(config={"tokens": TOKENS} | limit)
    stopped = []
    for name in ("ada", "bob", "bob"):
        session = Session.create(as_token(gateway, name))
        gateway.request("PUT", f"{session.path}/files/f", body=bytes(2 << 20)).expect(201)
        session.post("/stop").expect(200)
        stopped.append(session)

    wait_for(lambda: stopped[1].get("").status == 404)
    assert [each.get("").status for each in stopped] == [200, 404, 200]


def test_a_command_with_no_server_leaves_its_files_for_retention_s(scratch):
    cli = Cli(scratch)
    local = scratch.home / ".local/state/cellblock/local"
    brief = scratch.write("brief.json", json.dumps({"retention_s": 2}))

    def kept_by(*flags):
        log = cli("exec", *flags, "-e", "KEY=a-secret", "-c", WRITE).log
        return local / re.search(r"stay in \S+/local/(\S+) until", log)[1] / "work.txt"

    lasting, passing = kept_by(), kept_by("--config", brief)
    assert (lasting.read_text(), passing.read_text()) == ("kept", "kept")
    assert {path.read_bytes() for path in local.rglob("*") if path.is_file()} == {b"", b"kept"}

    wait_for(lambda: cli("exec", "-c", "1").log == "" and not passing.exists())
    assert list(local.iterdir()) == [lasting.parents[2]]
