"""The package's profile, loaded by its own scripts into a kernel that mediates user namespaces.

Only Ubuntu's kernels restrict programs that have no profile. RESTRICTED stands in for that: it
allows all but `userns`, and passes to each program that has no profile of its own.
"""

import json
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from container.rig import CONFIG, DEB, TOKEN, Server, attempt, run, wait_for

RESTRICTED = """
abi <abi/4.0>,
profile restricted flags=(attach_disconnected, mediate_deleted) {
  capability, network, unix, signal, ptrace, mount, umount, pivot_root,
  /{,**} rwlkm,
  /** pix,
}
"""
USER = 1000
AS_USER = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
AS_USER += ["aa-exec", "--profile=restricted", "--", "env", "HOME=/var/tmp/home"]
PROFILE = Path("/etc/apparmor.d/cellblock")


def loaded():
    return Path("/sys/kernel/security/apparmor/profiles").read_text().splitlines()


@pytest.fixture(scope="module")
def installed():
    subprocess.run(["apparmor_parser", "--replace"], input=RESTRICTED, text=True, check=True)
    run("rm", "-rf", "/var/tmp/home")
    run("install", "-d", f"--owner={USER}", f"--group={USER}", "/var/tmp/home")
    run("dpkg", "--install", DEB)
    assert {"restricted (enforce)", "cellblock (unconfined)"} <= set(loaded())
    yield
    run("dpkg", "--purge", "cellblock")
    assert "cellblock (unconfined)" not in loaded()


def test_a_jail_needs_the_profile(installed):
    run("apparmor_parser", "--remove", PROFILE)
    status, report = attempt(*AS_USER, "cellblock", "doctor")
    run("apparmor_parser", "--replace", PROFILE)
    assert status == 1
    assert "create a user namespace: Permission denied" in report
    run(*AS_USER, "cellblock", "doctor")
    assert "Permission denied" in attempt(*AS_USER, "unshare", "--user", "true")[1]


def test_every_helper_works_under_it(installed):
    Path("/tmp/config.json").write_text(json.dumps(CONFIG))
    Path("/tmp/nodes").write_text("127.0.0.1:9888\n127.0.0.1:9889\n")
    with ExitStack() as gateways:

        def serve(port):
            flags = [f"--listen=127.0.0.1:{port}", f"--node={port}", "--peers=file:/tmp/nodes"]
            flags += ["--config=/tmp/config.json", f"--state-dir=/var/tmp/home/{port}"]
            variables = os.environ | {"CELLBLOCK_TOKEN": TOKEN}
            gateway = subprocess.Popen([*AS_USER, "cellblock", "serve", *flags], env=variables)
            gateways.enter_context(gateway)
            gateways.callback(gateway.terminate)
            server = Server(f"127.0.0.1:{port}")
            wait_for(lambda: server.passes("/readyz") or gateway.poll() is not None)
            return server

        first = serve(9888)
        session = first.use()

        # What a jail starts inherits the profile, and its filter still refuses.
        assert first.cell(session, "print(open('/proc/self/attr/current').read())") == (
            "cellblock (unconfined)"
        )
        assert "not permitted" in first.cell(session, "!unshare --user true")

        second = serve(9889)
        first.call("/v1/drain", {"move": True}, "PUT")
        wait_for(lambda: first.call("/v1/drain")["move"]["moved"] == 1)
        assert second.has_all_of(session)
