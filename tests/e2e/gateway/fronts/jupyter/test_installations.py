"""Mounted folders, and kernels from each kind of Python installation."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import KERNEL_ENV, require

SYSTEM_PYTHON = Path("/usr/bin/python3")
LAUNCHER = ["-m", "ipykernel_launcher", "-f", "{connection_file}"]

both_users = pytest.mark.parametrize("user", ["root", "ordinary"])


@both_users
def test_mounts_are_writable_unless_read_only(scratch, serve, scripted_spec):
    scripted_spec()
    data = scratch.write("my data: 1/a.txt", "hello").parent
    project = scratch.write("project/.keep").parent
    gateway = serve("--mount", f"{data}:/data:ro", "--mount", "../project:/home/user/project:rw")
    kernel = gateway.start_kernel("scripted")

    kernel.execute("import shutil; shutil.copyfile('/data/a.txt', 'project/b.txt')").ok()
    refusal = kernel.execute("open('/data/a.txt', 'w')").reply.content

    assert "Read-only" in refusal["evalue"]
    assert (project / "b.txt").read_text() == "hello"
    assert (project / "b.txt").stat().st_uid == scratch.uid


def venv(scratch):
    prefix = scratch.home / "my project/.venv"
    options = ["--without-pip", "--system-site-packages"]
    subprocess.run([SYSTEM_PYTHON, "-m", "venv", *options, prefix], check=True)
    return prefix / "bin/python", prefix


def pyenv(scratch):
    """A version with a real interpreter, behind a shim that cannot run in the jail."""
    prefix = scratch.home / ".pyenv/versions/3.99.0"
    real = SYSTEM_PYTHON.resolve()
    (prefix / "bin").mkdir(parents=True)
    shutil.copy(real, prefix / "bin/python")
    (prefix / "lib").mkdir()
    (prefix / "lib" / real.name).symlink_to(f"/usr/lib/{real.name}")
    (prefix / "lib/python3").symlink_to("/usr/lib/python3")
    scratch.write("home/.pyenv/version", "3.99.0\n")
    shim = scratch.write("home/.pyenv/shims/python", '#!/bin/sh\nexec pyenv exec python "$@"\n')
    shim.chmod(0o755)
    return shim, prefix


def bare(scratch):
    program, prefix = venv(scratch)
    scratch.env["PATH"] = f"{program.parent}:{scratch.env['PATH']}"
    return "python", prefix


def system(_):
    return SYSTEM_PYTHON, Path("/usr")


def bundled(scratch):
    """A conda environment wherever set-up found conda."""
    if scratch.ipykernel[0] == str(SYSTEM_PYTHON):
        pytest.skip("the checkout is closed to other users")
    return KERNEL_ENV / "bin/python", KERNEL_ENV


@pytest.mark.parametrize(
    ("install", "user"),
    [
        (bundled, "ordinary"),
        (system, "root"),
        (venv, "root"),
        (pyenv, "ordinary"),
        (bare, "ordinary"),
    ],
)
def test_a_kernel_runs_from_its_own_prefix(scratch, serve, install):
    require(os.path.exists("/usr/lib/python3/dist-packages/ipykernel"), "python3-ipykernel")
    program, prefix = install(scratch)
    neighbour = scratch.write("home/my project/notes.txt")
    scratch.kernelspec("mine", [program, *LAUNCHER])
    kernel = serve().start_kernel("mine")

    run = kernel.execute(f"import os, sys; print(sys.prefix, os.path.exists('{neighbour}'))")

    assert run.stdout == f"{prefix} False\n"
