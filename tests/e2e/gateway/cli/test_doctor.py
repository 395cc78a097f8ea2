"""`cellblock doctor`, on this host and on awkward ones made of mount namespaces."""

import re
import subprocess

import pytest

from support import BUILD, ROOT
from support.limits import findings, on_altered_host, own

ISOLATION = [
    "jail",
    *(f"{kind} namespace" for kind in ("user", "mount", "PID", "network", "IPC", "UTS", "cgroup")),
    "read-only root",
    "no network",
    "no capabilities",
    "no_new_privs",
    "seccomp",
    "unprivileged host uid",
]
LIMITS = {
    "memory limit": "memory_mb",
    "CPU limit": "cpus",
    "PID limit": "pids",
    "disk limit": "disk_mb",
}
as_root = pytest.mark.parametrize("user", ["root"])


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_it_finds_what_a_session_declares_and_needs_no_python(scratch, serve):
    _, states = findings(scratch, env={"PATH": "/usr/bin", "TMPDIR": scratch.home})
    declared = own(serve().start_kernel(), "enforcement")

    assert states == dict.fromkeys(ISOLATION, "on") | {
        name: "on" if declared[key] == "hard" else "off" for name, key in LIMITS.items()
    }
    assert not list(scratch.home.glob("cellblock-*"))
    assert not list(scratch.home.glob(".local/state/cellblock/local/*"))


def test_it_reads_the_config(scratch):
    config = scratch.write("c.json", '{"cgroups": false}')

    report, states = findings(scratch, "--config", config, "--profile", "strict")

    assert states["memory limit"] == "off"
    assert "100 tasks, by an rlimit" in report
    assert 'Remove "cgroups": false' in report


@as_root
def test_without_a_writable_cgroup_the_limits_are_declared_and_the_fix_named(scratch, serve):
    seal = "findmnt -lnt cgroup,cgroup2 -o TARGET | xargs -n1 mount -o remount,bind,ro"
    on_altered_host(scratch, seal)

    report, states = findings(scratch)

    assert (states["memory limit"], states["CPU limit"], states["jail"]) == ("off", "off", "on")
    assert "Read-only file system" in report
    assert re.search(r"systemd-run --scope -p Delegate=yes /\S+/cellblock serve\n", report)
    assert "--security-opt writable-cgroups=true" in report
    gateway = serve()
    assert "limit memory_mb: soft" in gateway.log
    assert own(gateway.start_kernel(), "enforcement")["memory_mb"] == "soft"


@as_root
def test_a_container_that_masks_proc_is_told_its_flags(scratch):
    container = "mount -t tmpfs run /run && touch /run/.containerenv"
    on_altered_host(scratch, f"{container} && mount --bind -o ro /proc/sys /proc/sys")

    report, states = findings(scratch, status=1)

    assert states == {"jail": "off"}
    assert "--security-opt systempaths=unconfined" in report


@as_root
def test_apparmors_restriction_is_named_with_the_profile_that_lifts_it(scratch):
    """The setting is a stand-in: it is the chroot that makes Linux refuse a user namespace."""
    root = scratch.path / "root"
    shown = f"/usr /bin /lib /lib64 /dev /proc {scratch.path}/home {BUILD}"
    on_altered_host(
        scratch,
        f"mkdir -p {root}/tmp && for place in {shown}; do [ ! -e $place ] || "
        f"(mkdir -p {root}$place && mount --rbind $place {root}$place); done && "
        f"mount -t tmpfs kernel {root}/proc/sys/kernel && "
        f"echo 1 > {root}/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
        through=f"setpriv --bounding-set=-sys_admin unshare --root={root}",
    )

    report, _ = findings(scratch, status=1)

    assert "AppArmor restricts user namespaces" in report
    command = re.search(r"(sed .*) \|\n", report)[1]
    profile = subprocess.check_output(command, shell=True, cwd=ROOT, text=True)
    assert f'@{{helpers}} = "{BUILD}/libexec"\n' in profile
