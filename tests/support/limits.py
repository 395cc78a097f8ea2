"""What the tests of limits share: a session with chosen limits, and the host's cgroups."""

import os
import re
import shlex
from pathlib import Path

import pytest

from .host import wait_for

START_THREADS = """
import threading
done, threads = threading.Event(), []
try:
    while len(threads) < 60:
        thread = threading.Thread(target=done.wait)
        thread.start()
        threads.append(thread)
except RuntimeError:
    pass
len(threads)
"""


def start_through(scratch, script):
    """Makes `scratch` start cellblock through a shell script, which gets the command as "$@"."""
    wrapper = scratch.write(
        "wrapper/cellblock", f'#!/bin/sh\nset -- {scratch.cellblock} "$@"\n{script}\n'
    )
    wrapper.chmod(0o755)
    scratch.cellblock = wrapper


def on_altered_host(scratch, alterations, through=""):
    """Makes `scratch` start cellblock in a mount namespace of its own, after `alterations`."""
    script = shlex.quote(f'{alterations} && exec {through} "$@"')
    start_through(scratch, f'exec unshare --mount --propagation private sh -c {script} sh "$@"')


def findings(scratch, *flags, **options):
    """The report of `cellblock doctor`, and whether it gives each protection as on or off."""
    report = scratch.run(scratch.cellblock, "doctor", *flags, **options).stdout
    return report, dict(re.findall(r"^(\S.*?)  +(on|off) ", report, re.MULTILINE))


def limited(serve, limits, *, cgroups=True, **config):
    """A gateway whose default profile has `limits`, and whose profile "roomy" has the usual."""
    profiles = {"default": {"limits": limits}, "roomy": {}}
    return serve(config={"cgroups": cgroups, "profiles": profiles} | config)


def roomy_kernel(gateway):
    return gateway.start_kernel(env={"KERNEL_PROFILE": "roomy"})


def own(kernel, key):
    return kernel.model["cellblock"][key]


def death(kernel):
    return wait_for(lambda: own(kernel, "last_death"), "the kernel to die")


def cgroups_of(pid):
    """The directories of the cgroups that cellblock made and `pid` is in."""
    places = []
    for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if "/cellblock-" in path:
            places.append(Path("/sys/fs/cgroup", controllers, path.lstrip("/")))
    return places


def member(gateway, name):
    """The one process of this name that the gateway has started."""
    [process] = gateway.process.family(name)
    return process


def require_cgroups(gateway):
    """Skips where a test's gateway gets no cgroup: on v2, it shares one with pytest."""
    if "limit memory_mb" in gateway.log:
        is_v1_root = os.geteuid() == 0 and os.access("/sys/fs/cgroup/memory", os.W_OK)
        assert not is_v1_root, gateway.log
        pytest.skip("needs root and cgroup v1; `make test-cgroup2` covers v2")


def serve_on_small_disk(scratch, serve, size_mb, reserve_mb):
    """A gateway whose state lies on a tmpfs in its own mount namespace, and the way to that."""
    disk = scratch.path / "disk"
    disk.mkdir()
    on_altered_host(scratch, f"mount -t tmpfs -o size={size_mb}m disk {disk}")
    gateway = serve("--state-dir", disk / "state", config={"disk_reserve_mb": reserve_mb})
    return gateway, Path(f"/proc/{gateway.process.pid}/root{disk}")
