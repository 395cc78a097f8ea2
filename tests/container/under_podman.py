"""The image, under the flags that docs/deployment.md gives for Podman."""

import json
from itertools import permutations

import pytest

from container.rig import CONFIG, TOKEN, Server, doctor, run, wait_for

FLAGS = ["seccomp=unconfined", "apparmor=unconfined", "unmask=ALL"]
HARD_LIMITS = ["--user=0", "--cap-add=SYS_ADMIN", "--cap-add=SYS_PTRACE", "--cgroupns=private"]


def flags(without=None):
    return [f"--security-opt={flag}" for flag in FLAGS if flag != without]


def serve(image, options, *command):
    options = [*flags(), *options, "--publish=127.0.0.1:9888:9888", "--stop-timeout=75"]
    options += [f"--env=CELLBLOCK_TOKEN={TOKEN}", "--volume=cellblock:/var/lib/cellblock"]
    run("podman", "run", "--detach", "--replace", "--name=gateway", *options, image, *command)
    server = Server("127.0.0.1:9888")
    wait_for(lambda: server.passes("/healthz") or state("Running") != "true")
    return server


def state(key):
    return run("podman", "inspect", f"--format={{{{.State.{key}}}}}", "gateway").strip()


@pytest.mark.parametrize("runtime", ["crun", "runc"])
def test_the_flags_are_enough_for_a_jail(image, runtime):
    status, report = doctor(image, f"--runtime={runtime}", *flags())
    assert status == 0
    assert "memory limit off" in report


@pytest.mark.parametrize("missing", FLAGS)
def test_each_flag_is_needed_and_doctor_names_it(image, missing):
    status, report = doctor(image, *flags(without=missing))
    assert status == 1
    assert missing in report


def test_root_gets_hard_limits(image):
    status, report = doctor(image, *flags(), *HARD_LIMITS)
    assert status == 0
    assert all(f"{name} limit on" in report for name in ("memory", "CPU", "PID"))


@pytest.mark.parametrize(("has", "lacks"), permutations(["SYS_ADMIN", "SYS_PTRACE"]))
def test_root_needs_both_capabilities(image, has, lacks):
    status, report = doctor(image, *flags(), "--user=0", f"--cap-add={has}")
    assert status == 1
    assert f"CAP_{lacks}" in report


def test_the_default_command_serves(image):
    assert "<html" in serve(image, []).fetch("/")
    run("podman", "exec", "gateway", "cellblock", "ps")


@pytest.mark.parametrize("options", [[], HARD_LIMITS], ids=["user", "root"])
def test_a_session_outlasts_its_container(image, tmp_path, options):
    config = tmp_path / "config.json"
    config.write_text(json.dumps(CONFIG))
    command = ["serve", "--listen=0.0.0.0:9888", "--config=/config.json"]
    arguments = (image, [*options, f"--volume={config}:/config.json:ro"], *command)

    session = serve(*arguments).use()
    run("podman", "stop", "gateway")
    assert state("ExitCode") == "0"
    assert serve(*arguments).has_all_of(session)
