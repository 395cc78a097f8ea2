"""The installed units under a real systemd, in namespaces of its own in boot.py's machine."""

import json
import os
import re
import tempfile
from pathlib import Path

import psutil
import pytest

from support import BUILD, ROOT, Scratch, wait_for
from support.gateway import READY
from support.http import Http
from support.v1 import Session

TOP = Path("/sys/fs/cgroup")
SESSIONS = "/system.slice/cellblock-sessions.service"

BOOT = """
set -e
echo 0 > $0/cgroup.procs
exec unshare --cgroup sh -ec '
    umount /sys/fs/cgroup
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    mount -t tmpfs run /run
    mount -t tmpfs state /var/lib
    exec /lib/systemd/systemd --system --unit=basic.target --log-target=console'
"""


class Systemd:
    """It knows no units but cellblock's, and the empty targets that they imply."""

    def __init__(self, scratch):
        self.scratch = scratch
        self.prefix = scratch.path / "prefix"
        self.output = scratch.write("output")
        make = ["make", "-s", "-C", ROOT, f"BUILD={BUILD}", f"PREFIX={self.prefix}"]
        scratch.run(*make, "-o", "all", "-o", BUILD / "cellblock.1", "install")

        units = self.prefix / "lib/systemd/system"
        for name in ("sysinit", "basic"):
            (units / f"{name}.target").write_text("[Unit]\nDefaultDependencies=no\n")
        scratch.write(
            units / "service.d/test.conf",
            f"[Service]\nStandardOutput=append:{self.output}\nTimeoutSec=600\n"
            f"Environment=JUPYTER_PATH={scratch.jupyter_path}\n",
        )
        config = self.prefix / "etc/cellblock/config.json"
        own = {"listen": "127.0.0.1:0", "token": "secret", "start_timeout_s": 600}
        config.write_text(json.dumps(json.loads(config.read_text()) | own))
        scratch.kernelspec("python3")

        for path in ("/run", "/var/lib"):
            os.makedirs(path, exist_ok=True)
        (TOP / "cgroup.subtree_control").write_text("+cpu +memory +pids")
        self.cgroup = Path(tempfile.mkdtemp(dir=TOP))
        env = {"container": "test", "SYSTEMD_UNIT_PATH": units, "SYSTEMD_GENERATOR_PATH": "/none"}
        unshare = ["unshare", "--mount", "--pid", "--fork", "--mount-proc"]
        outer = scratch.spawn(*unshare, "sh", "-c", BOOT, self.cgroup, env=env)
        [init] = outer.wait_until(psutil.Process(outer.pid).children, "systemd")
        self.enter = ["nsenter", "--all", f"--target={init.pid}"]
        outer.wait_until(Path(f"/proc/{init.pid}/root/run/systemd/private").exists, "its socket")
        self.starts = 0

    def control(self, *words):
        return self.scratch.run(*self.enter, "systemctl", *words).stdout

    def next_gateway(self):
        self.starts += 1

        def urls():
            lines = self.output.read_text().splitlines(keepends=True)
            return [ready[1] for ready in map(READY.match, lines) if ready][self.starts - 1 :]

        return Http(wait_for(urls, "the gateway")[0], "secret")

    def is_populated(self, cgroup):
        events = Path(f"{self.cgroup}{cgroup}/cgroup.events")
        return events.exists() and "populated 1" in events.read_text()


@pytest.fixture
def systemd():
    assert Path("/quota/xfs").is_mount(), "run this through `make test-cgroup2`"
    with Scratch("root") as scratch:
        yield Systemd(scratch)
        print((scratch.path / "output").read_text())


def test_sessions_and_their_limits_outlive_a_restart_and_a_crash(systemd):
    systemd.control("start", "cellblock")
    first = Session.create(systemd.next_gateway(), limits={"memory_mb": 300})
    first.execute("x = 42")
    [limit] = Path(f"{systemd.cgroup}{SESSIONS}").glob(f"*/{first.id}/jail/memory.max")

    for words in (["restart"], ["kill", "--signal=SIGKILL", "--kill-who=main"]):
        systemd.control(*words, "cellblock")
        gateway = systemd.next_gateway()
        kept = Session(gateway, first.id)
        assert kept.execute("print(x)")["stdout"] == "42\n"
        assert int(limit.read_text()) == 300 << 20
        assert not re.search(r"limit (memory_mb|cpus|pids)", systemd.output.read_text())

    assert Session.create(gateway).execute("print(1)")["stdout"] == "1\n"
    systemd.control("stop", "cellblock-sessions")
    assert not systemd.is_populated("/system.slice")
    assert systemd.control("--failed", "--no-legend") == ""
