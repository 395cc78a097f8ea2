"""Limits on cgroup v2 and on project quotas. boot.py runs these as root, in a machine of their own.

Emulation is slow, so each test starts few kernels and asks much of them.
"""

import os
import re
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from support import Gateway, Scratch, wait_for
from support.limits import (
    START_THREADS,
    cgroups_of,
    death,
    findings,
    limited,
    member,
    own,
    roomy_kernel,
    start_through,
)

TOP = Path("/sys/fs/cgroup")
CONTROLLERS = "+cpu +memory +pids"
SLOW = {"start_timeout_s": 600}
each_user = pytest.mark.parametrize("user", ["root", "ordinary"])


@pytest.fixture
def scratch(user):
    assert Path("/quota/xfs").is_mount(), "run this through `make test-cgroup2`"
    (TOP / "cgroup.subtree_control").write_text(CONTROLLERS)
    with Scratch(user) as scratch:
        yield scratch


@pytest.fixture
def serve(scratch):
    with ExitStack() as gateways:
        yield lambda **options: gateways.enter_context(Gateway(scratch, **options))


@pytest.fixture
def unit(scratch):
    """A delegated cgroup, such as systemd makes, in which `scratch` starts cellblock."""
    outer = Path(tempfile.mkdtemp(dir=TOP))
    (outer / "cgroup.subtree_control").write_text(CONTROLLERS)
    for name in ("tests", "unit"):
        (outer / name).mkdir()
    subprocess.run(["chown", "-R", str(scratch.uid), outer], check=True)
    (outer / "tests/cgroup.procs").write_text("0")
    start_through(scratch, f'echo 0 > {outer}/unit/cgroup.procs && exec "$@"')
    return outer / "unit"


def children(group):
    return [path for path in group.iterdir() if path.is_dir()]


def throttled(group):
    return int(re.search(r"nr_throttled (\d+)", (group / "cpu.stat").read_text())[1])


@each_user
def test_limits_in_a_delegated_group(unit, serve):
    gateway = limited(serve, {"memory_mb": 200, "pids": 30, "cpus": 0.75}, **SLOW)
    [home] = children(unit)
    assert cgroups_of(gateway.process.pid) == [home / "gateway"]

    kernel = gateway.start_kernel()
    kernel.execute("1").ok()
    [jail] = cgroups_of(member(gateway, "cellblock-init").pid)
    assert jail.parents[1] == home
    assert [own(kernel, "enforcement")[key] for key in ("memory_mb", "cpus", "pids")] == [
        "hard"
    ] * 3

    spin = """
import time
wall, cpu = time.monotonic(), time.process_time()
while time.process_time() - cpu < 3:
    pass
3 / (time.monotonic() - wall)
"""
    assert float(kernel.execute(spin).result) < 0.8
    assert (jail / "cpu.max").read_text() == "75000 100000\n"
    assert throttled(jail) > 0
    assert own(kernel, "usage")["cpu_s"] > 2
    kernel.execute("for _ in range(20): display('x' * 100000)").ok()
    wait_for(lambda: cgroups_of(member(gateway, "cellblock-shim").pid) == [jail.parent / "shim"])

    assert 5 < int(kernel.execute(START_THREADS + "done.set(); len(threads)").result) < 30

    # The guest has swap enough for this.
    hold = "held = b'x' * (260 << 20)"
    assert "200 MiB (memory_mb)" in kernel.execute(hold).reply.content["evalue"]
    assert death(kernel)["reason"] == "memory"
    assert kernel.execute("1 + 1").result == "2"
    kernel.close()
    wait_for(lambda: not jail.parent.exists())

    control = roomy_kernel(gateway)
    control.execute(hold).ok()
    assert control.execute(START_THREADS).result == "60"
    wait_for(lambda: own(control, "usage")["memory_mb"] > 260)

    gateway.stop()
    assert children(unit) == []
    assert (unit / "cgroup.subtree_control").read_text().strip() == ""


@each_user
def test_doctor_in_a_delegated_group_and_in_a_shared_one(unit, scratch):
    report, states = findings(scratch)
    assert "2048 MiB, by cgroup v2" in report
    assert [name for name, state in states.items() if state == "off"] == ["disk limit"]

    stranger = scratch.spawn("sleep", "3600")
    (unit / "cgroup.procs").write_text(str(stranger.pid))
    report, states = findings(scratch)
    assert (states["memory limit"], states["CPU limit"]) == ("off", "off")
    assert f"other processes share {unit}" in report
    assert re.search(r"systemd-run (--user )?--scope -p Delegate=yes \S+ serve", report)
    assert (unit / "cgroup.procs").read_text().split() == [str(stranger.pid)]
    assert children(unit) == []


@pytest.mark.parametrize("user", ["root"])
def test_gateways_share_the_root_and_sweep_after_a_crash(scratch, serve):
    (TOP / "cgroup.procs").write_text("0")
    living, doomed = serve(), serve()
    assert cgroups_of(living.process.pid) == []
    assert len(list(TOP.glob("cellblock-*"))) == 2

    doomed.crash()
    assert findings(scratch)[1]["memory limit"] == "on"
    assert len(list(TOP.glob("cellblock-*"))) == 1


@pytest.mark.parametrize("user", ["root"])
@pytest.mark.parametrize("disk", ["ext4", "xfs"])
def test_a_project_quota(scratch, serve, disk):
    state = f"/quota/{disk}/state"
    gateway = limited(serve, {"disk_mb": 8}, state_dir=state, **SLOW)
    kernel = gateway.start_kernel()
    write = "os.makedirs('d', exist_ok=True); open('d/{}', 'wb').write(bytes(6 << 20))"

    assert own(kernel, "enforcement")["disk_mb"] == "hard"
    kernel.execute("import os\n" + write.format("a")).ok()
    wait_for(lambda: own(kernel, "usage")["disk_mb"] == 6)
    full = "quota exceeded|No space left"
    assert re.search(full, kernel.execute(write.format("b")).reply.content["evalue"])
    assert "Invalid argument" in kernel.execute("!chattr -p 0 d; chattr -P d").stdout

    kernel.execute("os.remove('d/a'); os.remove('d/b')").ok()
    wait_for(lambda: own(kernel, "usage")["disk_mb"] == 0)
    kernel.execute(write.format("b")).ok()
    many = "for i in range(3000): open(str(i), 'w').close()"
    assert re.search(full, kernel.execute(many).reply.content["evalue"])
    assert own(kernel, "last_death") is None

    config = scratch.write("doctor.json", f'{{"state_dir": "{state}"}}')
    assert "5120 MiB, by a project quota" in findings(scratch, "--config", config)[0]
    kernel.close()
    wait_for(lambda: not os.listdir(f"{state}/workspaces"))
