"""Retention, failed starts, and the lock on the state directory."""

import contextlib
import fcntl
import json
import socket
from pathlib import Path

import psutil
import pytest

from support import wait_for
from support.gateway import READY
from support.limits import cgroups_of
from support.v1 import Session

COLD = {"warm": False}


def stop_with_file(gateway, size, **body):
    session = Session.create(gateway, limits={"idle_s": 0.2}, **body)
    wait_for(lambda: session.model["state"] == "stopped")
    gateway.request("PUT", f"{session.path}/files/f", body=bytes(size)).expect(201)
    return session.id


def test_the_first_to_stop_go_first_past_a_number_or_a_size(scratch, serve):
    state = scratch.path / "state"

    def kept(gateway):
        listed = [each["id"] for each in gateway.get("/v1/sessions").json["sessions"]]
        return listed, {id for id in ids if (state / "workspaces" / id).exists()}

    with serve("--state-dir", state, config={"max_stopped_sessions": 3}) as gateway:
        ids = [stop_with_file(gateway, size) for size in (1, 2 << 20, 2 << 20)]
        named = stop_with_file(gateway, 5 << 20, workspace="named")
        wait_for(lambda: kept(gateway) == ([*ids[1:], named], set(ids[1:])))
        assert f"[{ids[0]}] deleting: too many sessions" in gateway.log

    with serve("--state-dir", state, config={"max_stopped_mb": 3}) as gateway:
        wait_for(lambda: kept(gateway) == ([ids[2], named], {ids[2]}))
        assert "max_stopped_mb" in gateway.log

    with serve("--state-dir", state, config={"max_stopped_sessions": 0}) as gateway:
        wait_for(lambda: kept(gateway) == ([], set()))
        assert len(gateway.get("/v1/workspaces/named/files/f").body) == 5 << 20


def holdings(gateway, cgroups):
    process = psutil.Process(gateway.process.pid)
    state = gateway.state_dir
    return {
        "processes": {each.pid for each in [*gateway.process.family(), *process.children()]},
        "mounts": [
            line
            for line in Path(f"/proc/{process.pid}/mounts").read_text().splitlines()
            if str(gateway.scratch.path) in line
        ],
        "cgroups": {path for parent in cgroups for path in parent.iterdir() if path.is_dir()},
        "files": {path for path in state.rglob("*") if not path.name.startswith("store.db")},
        "descriptors": process.num_fds()
        - sum("store.db" in file.path for file in process.open_files()),
        "sessions": gateway.get("/v1/sessions").json["sessions"],
    }


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_failed_starts_leave_nothing_behind(scratch, serve):
    shared = scratch.write("shared/file").parent
    scratch.kernelspec("exits", ["/bin/sh", "-c", "sleep 600 & exit 3", "{connection_file}"])
    scratch.kernelspec("missing", ["/usr/bin/no-such-program", "{connection_file}"])
    scratch.kernelspec("silent", ["/bin/sh", "-c", "sleep 600", "{connection_file}"])
    profiles = {"default": COLD, "unmountable": COLD | {"mounts": [f"{shared}:/shared"]}}
    gateway = serve(config={"profiles": profiles, "start_timeout_s": 1})
    (shared / "file").unlink()
    shared.rmdir()

    def abandon_a_start():
        with contextlib.closing(gateway.connection()) as connection:
            connection.request(
                "POST", "/v1/sessions", json.dumps({"kernel": "silent"}), gateway.headers()
            )
            sleeper = wait_for(lambda: gateway.process.family("sleep"))[0]
            return cgroups_of(sleeper.pid)

    wait_for(lambda: not psutil.Process(gateway.process.pid).children())
    before = holdings(gateway, [])
    cgroups = {
        next(path for path in place.parents if path.name.startswith("cellblock-"))
        for place in abandon_a_start()
    }

    failures = [
        ("/v1/sessions", {"kernel": "exits"}),
        ("/v1/sessions", {"kernel": "missing"}),
        ("/v1/sessions", {"kernel": "silent"}),
        ("/v1/sessions", {"kernel": "unknown"}),
        ("/v1/sessions", {"profile": "unmountable"}),
        ("/v1/sessions", {"network": {"allow": ["not a host"]}}),
        ("/api/kernels", {"name": "exits"}),
        ("/api/sessions", {"path": "a.ipynb", "type": "notebook", "kernel": {"name": "exits"}}),
    ]
    for path, body in failures:
        assert gateway.post(path, body).status >= 400, body
    gateway.post("/v1/execute", {"kernel": "exits", "code": "1"})

    with contextlib.suppress(TimeoutError):
        wait_for(lambda: holdings(gateway, cgroups) == before, timeout=30)
    assert holdings(gateway, cgroups) == before


def test_two_gateways_cannot_share_a_state_directory(scratch, serve):
    first = serve()
    session = Session.create(first)
    session.execute("x = 42")
    alias = scratch.path / "alias"
    alias.symlink_to(first.state_dir)
    flags = ["--state-dir", alias, "--listen", "127.0.0.1:0"]
    assert (
        "another cellblock is using it"
        in scratch.run(scratch.cellblock, "serve", *flags, status=1).log
    )
    assert session.execute("print(x)")["stdout"] == "42\n"


def test_a_gateway_waits_for_what_its_killed_predecessor_still_holds(scratch):
    """The test plays a child caught between fork and exec, with the lock and the listener."""
    lock_file = scratch.write("state/lock")
    with lock_file.open() as lock, socket.create_server(("127.0.0.1", 0)) as listener:
        fcntl.flock(lock, fcntl.LOCK_EX)
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        flags = ["--state-dir", lock_file.parent, "--listen", address]
        process = scratch.spawn(scratch.cellblock, "serve", *flags)
        process.wait_until(lambda: f"release {lock_file}" in process.log, "the wait")
    assert address in process.wait_until(lambda: READY.match(process.stdout), "the gateway")[1]
    process.stop()
