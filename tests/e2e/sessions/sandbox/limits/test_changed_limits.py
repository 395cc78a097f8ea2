"""Changing a session's limits, what a token may ask for, and what a death by a limit advises."""

import os

import pytest

from cellblock import Client, ExecutionFailed
from support.e2b import Sandbox
from support.limits import START_THREADS, require_cgroups
from support.mcp import agent_over_http, agent_over_stdio
from support.v1 import Session

SMALL = {"memory_mb": 200, "cpus": 1, "pids": 40, "disk_mb": 8}
LARGE = {"memory_mb": 600, "cpus": 2, "pids": 200, "disk_mb": 64}

# The sleep is never finished: it gives a watchdog time.
TOO_MUCH = "import time; held = b'x' * (260 << 20); time.sleep(60)"

SEEN = """
import os, resource
(int(open('/proc/meminfo').read().split()[1]) >> 10,
 open('/sys/fs/cgroup/cpu.max').read().split()[0],
 os.statvfs('/tmp').f_blocks * os.statvfs('/tmp').f_frsize >> 20)
"""


def patch(session, status=200, **body):
    return session.gateway.patch(session.path, body).expect(status).json


def threads(session):
    count = session.value(START_THREADS)
    session.value("done.set(); [each.join() for each in threads]; None")
    return count


def shell(session, text):
    return session.post("/commands", {"command": text}).expect(200).json


def assert_has(session, limits):
    memory_mb = limits["memory_mb"]
    assert session.model["limits"].items() >= limits.items()
    assert session.value(SEEN) == (memory_mb, f"{limits['cpus']}00000", memory_mb // 2)
    assert (threads(session) == 60) == (limits is LARGE)


@pytest.mark.parametrize(
    ("user", "cgroups"),
    [("root", True), ("ordinary", False), pytest.param("root", False, marks=pytest.mark.long)],
)
def test_limits_change_for_every_process_and_last(serve, cgroups):
    config = {"cgroups": cgroups, "state_dir": "state", "token": "t" * 32}
    gateway = serve(config=config)
    if cgroups:
        require_cgroups(gateway)
    session = Session.create(gateway, limits=SMALL, metadata={"a": 1, "b": 2})
    session.value("kept = 42")
    assert_has(session, SMALL)
    if not cgroups:
        lift = "resource.setrlimit(resource.RLIMIT_NPROC, (100, 100))"
        assert session.execute(lift)["status"] == "error"

    session.post("/pause").expect(200)
    model = patch(session, limits=LARGE, metadata={"a": None, "c": [3]})
    assert (model["state"], model["metadata"]) == ("paused", {"b": 2, "c": [3]})
    session.post("/resume").expect(200)
    assert_has(session, LARGE)
    with session.fork(limits=SMALL) as fork:
        assert_has(fork, SMALL)
        patch(fork, limits=LARGE)
        assert_has(fork, LARGE)
    session.value("held = b'x' * (260 << 20); open('own', 'wb').write(held[: 12 << 20]); None")
    assert shell(session, "head -c 12M /dev/zero > later")["exit_code"] == 0

    for name, low in {"memory_mb": 200, "disk_mb": 16, "pids": 8}.items():
        session.value(
            "import subprocess; idle = [subprocess.Popen(['sleep', '99']) for _ in 'abc']"
        )
        refusal = patch(session, 409, limits={name: low, "cpus": 1}, metadata={"d": 4})
        assert f'"{name}" cannot be lowered' in refusal["message"]

    gateway.crash()
    session = Session(serve(config=config), session.id)
    assert session.model["metadata"] == {"b": 2, "c": [3]}
    assert_has(session, LARGE)
    assert session.value("kept, len(held) >> 20") == (42, 260)
    session.value("del held; os.remove('own'); os.remove('later')")
    patch(session, limits=SMALL | {"output_bytes": 10})
    assert session.execute("print('x' * 100)")["truncated"]
    assert_has(session, SMALL)
    assert shell(session, "head -c 12M /dev/zero > /tmp/large")["exit_code"] != 0
    death = session.execute(TOO_MUCH)
    assert "200 MiB" in death["error"]["evalue"]
    assert f'PATCH {session.path} with {{"limits": {{"memory_mb": N}}}}' in death["limit"]["advice"]

    assert "stopped" in patch(session, 409, limits={"message_bytes": 2**20})["message"]
    session.post("/stop", {"variables": False}).expect(200)
    assert patch(session, limits=LARGE | {"message_bytes": 2**20})["state"] == "stopped"
    session.post("/restart").expect(200)
    assert_has(session, LARGE)


def test_a_token_sees_its_profiles_and_stays_within_them(serve, scratch):
    folder = scratch.write("private-folder/file").parent
    small = {
        "limits": {"memory_mb": 200},
        "ceilings": {"memory_mb": 900},
        "mounts": [f"{folder}:/data:ro"],
        "env": {"KEY": "private-value"},
        "images": [f"oci:{folder}/*", "docker.io/library/*"],
        "network": {"may_allow": ["*.example.org"]},
    }
    own = {"token": "t" * 32, "profiles": ["small"], "max_memory_mb": 500}
    config = {"profiles": {"small": small}, "tokens": [{"name": "ada"} | own]}
    gateway = serve("--limit", "pids=300", "--allow-host", "a.example.org", config=config)

    with Client(gateway.url, gateway.token) as client:
        default, strict, other = client.profiles()
    assert (default.limits["pids"], default.ceilings["pids"]) == (300, 300)
    assert default.network["allow"] == default.network["may_allow"] != []
    assert (strict.limits["pids"], strict.network["may_allow"]) == (100, [])
    assert other.ceilings["pids"] > 256
    assert other.ceilings["cpus"] == max(2, os.sysconf("SC_NPROCESSORS_ONLN"))
    disk = os.statvfs(scratch.path)
    assert other.ceilings["disk_mb"] == max(5120, disk.f_blocks * disk.f_frsize >> 20)

    as_ada = {"Authorization": f"Bearer {own['token']}"}
    reply = gateway.get("/v1/profiles", headers=as_ada).expect(200)
    assert b"private" not in reply.body
    (profile,) = reply.json["profiles"]
    assert (reply.json["default"], reply.json["max_memory_mb"]) == ("small", 500)
    assert profile["images"]["may_ask"] == ["docker.io/library/*"]
    assert "python3" in profile["kernels"]

    path = "/v1/sessions/" + gateway.post("/v1/sessions", {}, headers=as_ada).json["id"]
    for body, status in [
        ({"limits": {"memory_mb": 901}}, 400),
        ({"limits": {"memory_mb": 501}}, 429),
        ({"limits": {"colour": 1}}, 400),
        ({"metadata": {"long": "x" * 70000}}, 400),
        ({"profile": "default"}, 400),
        ({"limits": {"memory_mb": 500}}, 200),
    ]:
        gateway.patch(path, body, headers=as_ada).expect(status)
    with Session.create(gateway) as admins:
        gateway.patch(admins.path, {"metadata": {}}, headers=as_ada).expect(404)


def test_each_front_says_how_to_raise_a_limit_in_its_own_words(gateway):
    small = {"memory_mb": 200}
    with Client(gateway.url, gateway.token) as client, client.create_session(limits=small) as own:
        with pytest.raises(ExecutionFailed, match=r'gone.*kept.*update\(limits={"memory_mb": N}\)'):
            own.execute(TOO_MUCH).check()
        with agent_over_http(gateway) as agent:
            told = agent.fails("run_code", code=TOO_MUCH, session=own.id)
            assert "variables are gone; the files are kept" in told
            assert "call set_limits with a larger memory_mb" in told
            assert "memory_mb: 300, at most" in agent.ok(
                "set_limits", memory_mb=300, session=own.id
            )
        assert own.update(metadata={"k": "v"}).limits["memory_mb"] == 300

    with gateway.start_kernel(env={"KERNEL_LIMITS": "memory_mb=200"}) as kernel:
        told = kernel.execute(TOO_MUCH).stderr
        assert "variables are gone; the files are kept" in told
        assert "KERNEL_LIMITS=memory_mb=N" in told

    with Sandbox.create(gateway) as sandbox:
        patch(Session(gateway, sandbox.id), limits=small)
        assert "pass Sandbox.create a template" in str(sandbox.execute(TOO_MUCH))


@pytest.mark.long
def test_so_do_the_commands(scratch):
    flags = ("--limit", "memory_mb=200")
    ran = scratch.run(scratch.cellblock, "exec", *flags, "--code", TOO_MUCH, status=123)
    assert "files are kept. Raise the limit with --limit memory_mb=N" in ran.log
    with agent_over_stdio(scratch, *flags) as agent:
        assert "operator can allow more, with --limit" in agent.fails("run_code", code=TOO_MUCH)
        assert "above the ceiling" in agent.fails("set_limits", memory_mb=300)
