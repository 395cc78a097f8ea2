"""The next gateway takes over the sessions of one that crashed, or stopped with keep_sessions."""

import ctypes
import json
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from support import wait_for
from support.commands import Commands
from support.dynasty import CUES, Dynasty, Frame
from support.e2b import Sandbox
from support.http import Http
from support.jupyter_server import JupyterServer, gateway_env
from support.kernel import Kernel
from support.limits import start_through
from support.mcp import tool_call
from support.v1 import Session

ACKNOWLEDGE, MESSAGE, HELLO, UNKNOWN = 1, 6, 1, 999
PTRACE_SEIZE = 0x4206


def greet_with(**keys):
    return lambda frame: [frame.with_keys(**keys) if frame.type == HELLO else frame]


@pytest.mark.parametrize(("user", "keep_sessions"), [("root", False), ("ordinary", True)])
def test_cells_go_on_and_are_recorded_once(serve, keep_sessions):
    dynasty = Dynasty(serve, keep_sessions=keep_sessions)
    session = dynasty.session()
    session.value("runs = []")
    running = session.detach(
        "runs.append(1); print('before', flush=True); cue('a')\n"
        "print('during', flush=True); cue('b'); print('after', input())",
        inputs=["all"],
    )
    queued = session.detach("runs.append(2); input()", inputs=["yes"])
    other = dynasty.session()
    failing = other.detach("cue('a'); print('alone'); open('b.reached', 'w'); 1 / 0")
    dynasty.reach(session, "a")
    dynasty.reach(other, "a")
    kernels = session.model["kernels"]

    dynasty.end()
    for each in (session, other):
        dynasty.give(each, "a")
        dynasty.reach(each, "b")
    dynasty.begin()

    assert session.model["kernels"] == kernels
    dynasty.give(session, "b")
    result = session.finished(running)
    assert (result["status"], result["stdout"]) == ("ok", "before\nduring\nafter all\n")
    assert "'yes'" in session.finished(queued)["text"]
    assert session.value("runs") == [1, 2]
    result = other.finished(failing)
    assert (result["status"], result["stdout"]) == ("error", "alone\n")
    assert result["error"]["ename"] == "ZeroDivisionError"
    dynasty.close()


def test_a_retry_replaces_a_session_whose_creation_a_crash_cut_off(serve, scratch):
    scratch.kernelspec("mute", ["/bin/sh", "-c", "sleep 600", "{connection_file}"])
    dynasty = Dynasty(serve)
    key = {"Idempotency-Key": "new"}

    def listed():
        return [each["id"] for each in dynasty.first.get("/v1/sessions").json["sessions"]]

    def create():
        connection = dynasty.first.connection()
        connection.request("POST", "/v1/sessions", '{"kernel": "mute"}', dynasty.first.headers(key))
        return closing(connection)

    with create():
        [lost] = wait_for(listed)
        dynasty.succeed()
    assert listed() == []
    with create():
        [kept] = wait_for(listed)
        with create() as retry:
            assert json.load(retry.getresponse())["id"] == kept != lost
        dynasty.succeed()
    assert listed() == [kept]
    dynasty.first.delete(f"/v1/sessions/{kept}").expect(204)  # or a stop would wait to save it
    dynasty.close()


def test_a_session_outlives_a_crash_before_it_had_a_jail(serve):
    dynasty = Dynasty(serve)
    kernel = dynasty.first.start_kernel()
    [listed] = dynasty.first.get("/v1/sessions").json["sessions"]
    session = Session(dynasty.first, listed["id"])
    assert session.value("1 + 1") == 2

    # As if the gateway had noted the shim, and died before it could tell it to wait.
    dynasty.end()
    dynasty.shim(session).kill()
    wait_for(lambda: not dynasty.shim(session))
    dynasty.rewrite_store(
        "UPDATE sessions SET live = CAST(replace(CAST(live AS TEXT), ?, ?) AS BLOB)",
        '"unused":false',
        '"unused":true',
    )
    dynasty.begin()

    assert session.value("2 + 2") == 4
    assert session.model["kernel_id"] == kernel.id
    dynasty.close()


def test_a_session_for_one_call_outlives_a_crash_only_with_a_key(serve):
    dynasty = Dynasty(serve)
    body = {"code": f"{CUES}\ncue('a'); 6 * 7"}
    key = {"Idempotency-Key": "once"}

    def listed():
        return [each["id"] for each in dynasty.first.get("/v1/sessions").json["sessions"]]

    def crash_during_call(headers):
        with closing(dynasty.first.connection()) as connection:
            headers = dynasty.first.headers(headers)
            connection.request("POST", "/v1/execute", json.dumps(body), headers)
            session = Session(dynasty.first, *wait_for(listed))
            dynasty.reach(session, "a")
            dynasty.succeed()
        return session

    crash_during_call({})
    assert listed() == []
    dynasty.give(crash_during_call(key), "a")
    assert "42" in dynasty.first.post("/v1/execute", body, headers=key).expect(200).json["text"]
    dynasty.close()


def test_a_retry_does_not_run_a_command_that_ended_before_a_crash(serve):
    dynasty = Dynasty(serve)
    session = dynasty.session()

    def run(key):
        body = {"command": f"echo {key} | tee -a runs; exit 7"}
        return session.post("/commands", body, headers={"Idempotency-Key": key}).expect(200).json

    first = run("kept")
    dynasty.first.delete(f"{session.path}/commands/{run('deleted')['id']}").expect(204)
    for _ in range(2):
        dynasty.succeed()
        assert run("kept") == first
    run("deleted")
    assert session.files.read("runs") == b"kept\ndeleted\ndeleted\n"
    dynasty.close()


def test_a_flood_is_recorded_once_and_in_order_across_many_crashes(serve):
    dynasty = Dynasty(serve)
    session = dynasty.session()
    flood = session.detach(
        "n = 0\nwhile not os.path.exists('enough'):\n"
        "    print(n, flush=True); n += 1; time.sleep(0.002)"
    )
    for _ in range(4):
        seen = len(session.execution(flood)["stdout"])
        wait_for(lambda seen=seen: len(session.execution(flood)["stdout"]) > seen)
        dynasty.succeed()
    dynasty.give(session, "enough")

    assert session.finished(flood)["stdout"].split() == list(map(str, range(session.value("n"))))
    dynasty.close()


def test_a_replay_repeats_nothing_and_what_never_arrived_is_sent_again(serve):
    dynasty = Dynasty(serve)
    session = dynasty.session()
    session.value("runs = []")
    late = "import threading; threading.Thread(target=lambda: (cue('a'), print('late'))).start()"

    def lose(frame):
        """Leaves the whole journal to be replayed, this gateway's report included."""
        if frame.type == ACKNOWLEDGE:
            return [frame.with_keys(through=0)]
        return [] if frame.type == MESSAGE and b"unsent" in frame.body else [frame]

    dynasty.end()
    with dynasty.intercepting(session, requests=lose):
        dynasty.begin()
        done = session.execute(f"runs.append('sent'); print('early'); {late}")["id"]
        dynasty.give(session, "a")
        wait_for(lambda: session.execution(done)["stdout"] == "early\nlate\n")
        unsent = session.detach("runs.append('unsent')")
        dynasty.end()
    dynasty.begin()

    assert session.finished(unsent)["status"] == "ok"
    assert session.execution(done)["stdout"] == "early\nlate\n"
    assert session.value("runs") == ["sent", "unsent"]
    dynasty.close()


@pytest.mark.parametrize("user", ["root"])
def test_a_result_that_waited_for_room_outlives_a_crash(serve, scratch):
    disk = scratch.write("disk/.keep").parent
    mount = f"mount -t tmpfs -o size=32m disk {disk} && echo mounted && exec sleep infinity"
    holder = scratch.spawn("unshare", "--mount", "--propagation", "private", "sh", "-c", mount)
    holder.wait_until(lambda: holder.stdout, "the small disk")
    start_through(scratch, f'exec nsenter --mount=/proc/{holder.pid}/ns/mnt "$@"')
    inside = Path(f"/proc/{holder.pid}/root{disk}")
    config = {"state_dir": str(disk / "state"), "disk_reserve_mb": 0}
    first = serve(config=config)
    session = Session.create(first)
    session.value(CUES)
    running = session.detach("cue('a'); print('x' * 3_000_000)")
    workspace = inside / "state/workspaces" / session.id
    wait_for((workspace / "a.reached").exists)

    with pytest.raises(OSError, match="No space"):
        (inside / "filler").write_bytes(bytes(32 << 20))
    (workspace / "a").touch()
    wait_for(lambda: b'executions_total{status="ok"} 2' in first.get("/metrics").body)
    time.sleep(0.3)  # an acknowledgement would have gone out by now
    assert session.execution(running)["stdout"] == ""
    first.crash()
    (inside / "filler").unlink()

    result = Session(serve(config=config), session.id).finished(running)
    assert (result["status"], result["stdout"]) == ("ok", "x" * 3_000_000 + "\n")


def test_deadlines_deaths_and_failed_runs_take_their_course(serve):
    dynasty = Dynasty(serve)
    slow, dying, batch, orphan = (dynasty.session() for _ in range(4))
    cells = [new_code_cell("cue('a'); open('b.reached', 'w'); 1 / 0"), new_code_cell("'unreached'")]
    file = json.dumps(new_notebook() | {"cells": cells})
    dynasty.first.request("PUT", f"{batch.path}/notebook", body=file).expect(200)
    run = batch.post("/notebook/run", {"mode": "detach"}).expect(202).json["executions"]
    fatal = dying.detach("cue('a'); open('b.reached', 'w'); os._exit(3)")
    behind = dying.detach("'cue' in dir()")
    stranded = orphan.detach("cue('a')")
    overdue = slow.detach("try: cue('a')\nfinally: open('b.reached', 'w')", timeout_s=1)
    for session in (slow, dying, batch, orphan):
        dynasty.reach(session, "a")

    dynasty.end()
    dynasty.give(dying, "a")
    dynasty.give(batch, "a")
    for session in (slow, dying, batch):
        dynasty.reach(session, "b")
    dynasty.begin()

    assert slow.finished(overdue)["status"] == "timeout"
    assert slow.value("'cue' in dir()")
    assert dying.finished(fatal)["status"] == "died"
    assert "False" in dying.finished(behind)["text"]
    assert "code 3" in dying.model["kernels"][0]["last_death"]["message"]
    assert [batch.finished(each["id"])["status"] for each in run] == ["error", "aborted"]
    assert orphan.model["state"] == "busy"
    dynasty.shim(orphan).kill()
    assert orphan.finished(stranded)["status"] == "died"
    assert orphan.value("1 + 1") == 2
    dynasty.close()


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_jail_that_ended_in_the_gap_is_not_taken_for_a_hidden_one(serve):
    dynasty = Dynasty(serve)
    session = dynasty.session()
    enforcement = session.model["enforcement"]
    (init,) = dynasty.members("cellblock-init")

    dynasty.end()
    # Whoever inherits init cannot reap it until its tracer has.
    assert ctypes.CDLL(None).ptrace(PTRACE_SEIZE, init.pid, None, None) == 0
    try:
        init.kill()
        wait_for(lambda: init.status() == psutil.STATUS_ZOMBIE)
        dynasty.begin()
    finally:
        os.waitpid(init.pid, 0)

    assert "CAP_SYS_PTRACE" not in dynasty.gateway.log
    assert session.model["enforcement"] == enforcement
    wait_for(lambda: session.model["kernels"][0]["last_death"])
    assert session.value("1 + 1") == 2
    dynasty.close()


def test_each_session_is_adopted_or_reaped(serve):
    alice = {"name": "alice", "token": "a" * 32, "max_sessions": 1}
    dynasty = Dynasty(serve, profiles={"old": {}, "default": {"pool": 1}}, tokens=[alice])
    as_alice = Http(dynasty.first.url, alice["token"])
    kept = Session.create(as_alice)
    kept.value("x = 1")
    homeless = dynasty.session(profile="old")
    deleted, foreign = dynasty.session(), dynasty.session()
    half_made = deleted.fork()
    cut_short = foreign.detach("cue('a')")
    wait_for(lambda: foreign.execution(cut_short)["status"] == "running")

    dynasty.end()
    dynasty.rewrite_store("UPDATE sessions SET deleted = 1 WHERE id = ?", deleted.id)
    dynasty.rewrite_store(
        "UPDATE sessions SET live = CAST(replace(CAST(live AS TEXT), ?, ?) AS BLOB) WHERE id = ?",
        '"provisional":false',
        '"provisional":true',
        half_made.id,
    )
    with dynasty.intercepting(foreign, events=greet_with(version=2)):
        dynasty.begin(profiles={})

    assert [each["id"] for each in dynasty.first.get("/api/kernels").json] == [
        kept.model["kernel_id"]
    ]
    assert kept.value("x") == 1
    assert "max_sessions" in as_alice.post("/v1/sessions", {}).expect(429).json["message"]
    assert '"old"' in homeless.model["stop_reason"]
    assert "another version" in foreign.model["stop_reason"]
    assert foreign.execution(cut_short)["status"] == "died"
    for session in (deleted, half_made):
        session.get("").expect(404)
        wait_for(lambda session=session: not dynasty.workspace(session).exists())
    helpers = ["cellblock-init", "cellblock-shim"]
    wait_for(lambda: sorted(e.name() for e in dynasty.members() if e.name() in helpers) == helpers)
    dynasty.close()


def test_versions_ignore_what_they_do_not_know_of_each_other(serve):
    dynasty = Dynasty(serve)
    session = dynasty.session()

    def from_newer_gateway(frame):
        if frame.type == ACKNOWLEDGE:
            return [frame.with_keys(novelty=True)]
        frame.number *= 2
        return [Frame(UNKNOWN, target=1, number=frame.number - 1, body=b"?"), frame]

    from_newer_shim = greet_with(novelty=True)

    dynasty.end()
    with dynasty.intercepting(session, requests=from_newer_gateway, events=from_newer_shim):
        dynasty.begin()
        assert session.value("'cue' in dir()")
        dynasty.close()


def test_a_session_waits_for_linger_s_and_no_longer(serve):
    dynasty = Dynasty(serve, linger_s=0.2)
    session = dynasty.session()
    dynasty.end()
    wait_for(lambda: not dynasty.members(), "the session to end by itself")

    dynasty.begin()
    assert session.model["state"] == "stopped"
    session.post("/restart").expect(200)
    assert session.value("1 + 1") == 2
    dynasty.close()


def test_a_start_that_fails_costs_no_session(serve, scratch):
    dynasty = Dynasty(serve)
    session = dynasty.session()
    dynasty.end()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        flags = ("--state-dir", dynasty.state_dir, "--listen", address)
        assert scratch.spawn(scratch.cellblock, "serve", *flags).wait() == 1

    dynasty.begin()
    assert session.value("'cue' in dir()")
    dynasty.close()


@pytest.mark.parametrize(("user", "keep_sessions"), [("root", True), ("ordinary", False)])
def test_forks_checkpoints_and_pauses_survive(serve, keep_sessions):
    dynasty = Dynasty(serve, keep_sessions=keep_sessions)
    parent = dynasty.session()
    parent.value("x = 1; open('f', 'w').write('one')")
    fork = parent.fork()
    fork.post("/checkpoints", {"name": "one"}).expect(201)
    fork.value("x = 2; open('f', 'w').write('two')")
    paused, halted = fork.fork(), fork.fork()
    paused.post("/pause").expect(200)
    dynasty.first.delete(parent.path).expect(204)
    checkpoints = fork.get("/checkpoints").json
    halted.detach("import signal; os.kill(os.getpid(), signal.SIGSTOP)")

    def count_stopped():
        return sum(each.status() == psutil.STATUS_STOPPED for each in dynasty.members())

    wait_for(lambda: count_stopped() == 2)
    dynasty.succeed()
    dynasty.succeed()

    assert halted.value("x") == 2
    assert (paused.model["state"], count_stopped()) == ("paused", 1)
    paused.post("/resume").expect(200)
    assert paused.value("x") == 2
    assert fork.get("/checkpoints").json == checkpoints
    fork.roll_back("one")
    assert fork.fork().value("x, open('f').read()") == (1, "one")
    paused.post("/restart").expect(200)
    assert paused.value("'x' in dir()") is False
    dynasty.close()


@pytest.mark.parametrize("is_sown_in_the_gap", [True, False])
@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/fork", {}),
        ("/checkpoints", {"name": "one"}),
        ("/execute", {"code": "1", "restore_on_failure": True}),
    ],
)
def test_a_crash_in_mid_copy_leaves_no_seed(serve, path, body, is_sown_in_the_gap):
    dynasty = Dynasty(serve)
    session = dynasty.session()
    session.value(
        "os.register_at_fork(before=lambda: cue('a'), "
        "after_in_parent=lambda: open('b.reached', 'w').close())"
    )
    count = "sum(each.isdigit() for each in os.listdir('/proc'))"
    before = session.value(count)

    with ThreadPoolExecutor() as pool:
        request = pool.submit(session.post, path, body)
        dynasty.reach(session, "a")
        dynasty.end()
        assert isinstance(request.exception(), ConnectionError)
    if is_sown_in_the_gap:
        dynasty.give(session, "a")
        dynasty.reach(session, "b")
    dynasty.begin()
    dynasty.give(session, "a")

    wait_for(lambda: session.value(count) == before, "the seed to end")
    assert session.get("/checkpoints").json == {"checkpoints": []}
    dynasty.close()


def test_the_reason_for_a_cold_start_survives(serve):
    dynasty = Dynasty(serve, profiles={"default": {"warm": False}})
    session = dynasty.session()
    dynasty.succeed()
    assert session.model["kernels"][0]["cold_reason"] == "the profile turns warm starts off"
    dynasty.close()


def test_commands_run_on(serve):
    dynasty = Dynasty(serve, keep_sessions=True)
    commands = Commands(dynasty.first)
    session = Session(dynasty.first, commands.session.rpartition("/")[2])
    reader = commands.start("echo before; read line; echo $line; sleep 600", open_stdin=True)
    brief = commands.start(
        "touch a.reached; until [ -e a ]; do sleep 0.01; done; echo alone; touch b.reached; exit 7"
    )
    commands.wait_for_output(reader, "before")
    dynasty.reach(session, "a")

    dynasty.end()
    dynasty.give(session, "a")
    dynasty.reach(session, "b")
    dynasty.begin()

    result = commands.result(brief)
    assert (result["exit_code"], result["stdout"]) == (7, "alone\n")
    listed = commands.get(commands.path)["commands"]
    assert [each["status"] for each in listed] == ["running", "exited"]
    dynasty.first.request("POST", f"{reader}/stdin", body=b"after\n").expect(204)
    commands.wait_for_output(reader, "before\nafter\n")
    assert not commands.get(reader)["truncated"]
    assert commands.output("echo new") == "new\n"
    dynasty.first.post(f"{reader}/signal", {"signal": "SIGKILL"}).expect(204)
    assert commands.result(reader)["status"] == "killed"
    dynasty.close()


def test_a_command_that_ends_as_the_gateway_does_keeps_its_output(serve):
    dynasty = Dynasty(serve)
    commands = Commands(dynasty.first)
    session = Session(dynasty.first, commands.session.rpartition("/")[2])
    # The pause lets the gateway acknowledge the output, so that the shim drops it.
    command = commands.start(
        "echo before; sleep 1; touch a.reached; until [ -e a ]; do sleep 0.01; done"
    )
    dynasty.reach(session, "a")
    dynasty.first.process.popen.send_signal(signal.SIGSTOP)
    dynasty.give(session, "a")
    wait_for(lambda: not dynasty.members("bash"), "the command to end")
    dynasty.succeed()

    result = commands.result(command)
    assert (result["stdout"], result["exit_code"], result["truncated"]) == ("before\n", 0, False)
    dynasty.close()


def test_jupyter_server_reconnects_by_itself_and_gets_its_reply(serve, scratch):
    dynasty = Dynasty(serve, keep_sessions=True)
    with JupyterServer(scratch, env=gateway_env(dynasty.first)) as front:
        kernel = front.open_notebook("a.ipynb")
        model = Kernel(dynasty.first, kernel.id).model
        session = Session(dynasty.first, model["cellblock"]["session_id"])
        kernel.execute(CUES).ok()
        cell = kernel.channels.submit("cue('a'); print('during'); open('b.reached', 'w'); 6 * 7")
        dynasty.reach(session, "a")

        dynasty.end()
        dynasty.give(session, "a")
        dynasty.reach(session, "b")
        dynasty.begin()

        answer = kernel.channels.collect(cell).ok()
        assert (answer.stdout, answer.result) == ("during\n", "42")
        assert kernel.execute("'cue' in dir()").result == "True"
        kernel.close()
    assert session.model["state"] == "stopped"
    dynasty.first.delete(session.path).expect(204)
    dynasty.close()


def test_every_front_still_knows_its_own(serve):
    dynasty = Dynasty(serve)
    gateway = dynasty.first
    session = dynasty.session()
    joined = gateway.start_kernel(env={"KERNEL_SESSION_ID": session.id})
    body = {"path": "a.ipynb", "type": "notebook", "kernel": {"id": joined.id}}
    binding = gateway.post("/api/sessions", body).expect(201).json["id"]
    sandbox = Sandbox.create(gateway)
    context = sandbox.post("/contexts", {"language": "python", "cwd": "/tmp"}).expect(200).json
    sandbox.execute("x = 'in e2b'", context_id=context["id"])
    contexts = sandbox.get("/contexts").json
    gateway.post("/mcp?name=a", tool_call("run_code", code="x = 'in ' + 'mcp'")).expect(200)

    dynasty.succeed()

    [found] = gateway.get("/api/sessions").json
    assert (found["id"], found["path"], found["kernel"]["id"]) == (binding, "a.ipynb", joined.id)
    assert joined.execute("'cue' in dir()").result == "True"
    joined.close()
    assert session.value("'cue' in dir()")
    assert sandbox.get("/contexts").json == contexts
    assert "in e2b" in str(sandbox.execute("x", context_id=context["id"]))
    assert (
        b"in mcp" in gateway.post("/mcp?name=a", tool_call("run_code", code="x")).expect(200).body
    )
    dynasty.close()
