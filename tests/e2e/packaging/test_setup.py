"""packaging/setup, on lists of the test's own. Package managers are fakes, but pip is real."""

import hashlib
import shutil
import sys
import zipfile

import pytest

from support import ROOT, require

UTILITIES = "bash cmp cp dirname env flock mkdir paste prlimit readlink realpath rm sed sort"


class Machine:
    """A PATH that holds only what set-up may assume, plus fakes that record their calls."""

    def __init__(self, scratch):
        self.scratch = scratch
        self.bin = scratch.path / "fakes"
        self.bin.mkdir()
        for name in UTILITIES.split():
            (self.bin / name).symlink_to(shutil.which(name))
        self._calls = scratch.write("calls")
        self._script = scratch.write("packaging/setup", (ROOT / "packaging/setup").read_text())
        self._script.chmod(0o755)

    def fake(self, name, body=""):
        script = f'#!/bin/sh\necho "{name} $*" >>{self._calls}\n{body}\n'
        self.scratch.write(self.bin / name, script).chmod(0o755)

    def setup(self, *arguments, status=0, **env):
        env["PATH"] = self.bin
        return self.scratch.run(self._script, *arguments, env=env, status=status).log

    @property
    def calls(self):
        return self._calls.read_text().splitlines()


@pytest.fixture
def machine(scratch):
    scratch.write("packaging/debian/a.txt", "# note\nhere command sed\nnew|old command tool\n")
    scratch.write("packaging/debian/venv.txt", "python3-venv venv python3\n")
    scratch.write("packaging/python/a.txt", "# conda: note\nsample>=1  # conda: py-sample\n")
    return Machine(scratch)


def test_check_names_only_what_is_missing(machine):
    log = machine.setup("check", "a", status=1)
    assert "    new or old\n" in log
    assert "here" not in log


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_apt_installs_the_offered_name_once_with_sudo_only_if_needed(machine, user):
    machine.fake("sudo", '"$@"')
    machine.fake("apt-cache", '[ "$2" = old ] && echo "Candidate: 1.0" || echo "Candidate: (none)"')
    machine.fake(
        "apt-get", f'case "$*" in *install*) cp {machine.bin}/sudo {machine.bin}/tool; esac'
    )

    assert "installing with apt: old" in machine.setup("packages", "a")
    calls = machine.calls
    assert calls[-1].endswith("install -y --no-install-recommends old")
    assert any(call.startswith("sudo") for call in calls) == (user == "ordinary")

    assert machine.setup("packages", "a") == ""
    assert machine.calls == calls


def test_without_apt_the_packages_are_named(machine):
    assert "equivalents of: new or old" in machine.setup("packages", "a", status=1)


def test_dnf_installs_fedoras_names(machine, scratch):
    scratch.write("packaging/fedora.txt", "# note\nnew|old  tool-devel tool-static\n")
    scratch.write("packaging/debian/b.txt", "same command tool\n")
    machine.fake("sudo", '"$@"')
    machine.fake("dnf", f"cp {machine.bin}/sudo {machine.bin}/tool")

    log = machine.setup("check", "a", "b", status=1)
    assert "(Fedora's names):\n    same\n    tool-devel\n    tool-static\n" in log
    machine.setup("packages", "a", "b")
    assert machine.calls[-1] == "dnf install --assumeyes --quiet same tool-devel tool-static"


def first_words(*paths):
    lines = (line for path in paths for line in path.read_text().splitlines())
    return {line.split()[0] for line in lines if line and not line.startswith("#")}


def test_every_library_has_a_name_on_fedora():
    debian = first_words(*(ROOT / "packaging/debian").glob("*.txt"))
    fedora = first_words(ROOT / "packaging/fedora.txt")
    assert fedora <= debian
    assert {name for name in debian - fedora if name.endswith("-dev")} <= {"dpkg-dev"}


def test_llhttp_is_unpacked_where_apt_has_none_and_only_if_it_is_the_pinned_file(machine, scratch):
    require(shutil.which("dpkg-deb"), "dpkg-deb")
    for name in ("dpkg-deb", "tar"):
        (machine.bin / name).symlink_to(shutil.which(name))
    scratch.write("source/usr/share/llhttp/llhttp.c").chmod(0o755)
    fields = "Package: sample\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n"
    scratch.write("source/DEBIAN/control", fields).parent.chmod(0o755)
    package = scratch.home / "llhttp.deb"
    scratch.run("dpkg-deb", "--build", scratch.path / "source", package)
    probe = "command ENVS/llhttp/usr/share/llhttp/llhttp.c"
    scratch.write("packaging/debian/b.txt", f"libllhttp-dev|node-llhttp {probe}\n")
    machine.fake("sudo", '"$@"')
    machine.fake("apt-get")
    machine.fake("apt-cache", 'echo "Candidate: (none)"')
    env = {"LLHTTP_URL": f"copy:{package}"}

    assert "could not fetch llhttp" in machine.setup("packages", "b", status=1, **env)
    assert not (scratch.path / ".envs/llhttp").exists()
    env["LLHTTP_SHA256"] = hashlib.sha256(package.read_bytes()).hexdigest()
    assert "apt offers no llhttp" in machine.setup("packages", "b", **env)
    assert machine.setup("packages", "b") == ""
    assert not any("install" in call for call in machine.calls)


def test_the_registry_is_only_unpacked_since_installing_it_starts_a_service(machine, scratch):
    program = "registry/usr/bin/docker-registry"
    scratch.write("packaging/debian/b.txt", f"docker-registry command ENVS/{program}\n")
    machine.fake("sudo", '"$@"')
    machine.fake("apt-get", 'case "$*" in *download*) : >docker-registry.deb; esac')
    machine.fake("dpkg-deb", f"mkdir -p usr/bin; cp {machine.bin}/sudo ../{program}")

    assert "unpacking docker-registry" in machine.setup("packages", "b")
    assert machine.setup("packages", "b") == ""
    assert not any("install" in call for call in machine.calls)


def test_conda_uses_only_conda_forge_and_runs_again_when_the_list_changes(machine, scratch):
    machine.fake("mamba", 'mkdir -p "$5/conda-meta"')
    machine.setup("python", "a", "env")
    assert machine.setup("python", "a", "env") == ""
    scratch.write("packaging/python/a.txt", "other\n")
    machine.setup("python", "a", "env")

    flags = f"--yes --quiet --prefix {scratch.home}/env --override-channels --channel conda-forge"
    assert machine.calls == [
        f"mamba create {flags} python=3.12 py-sample",
        f"mamba install {flags} python=3.12 other",
    ]


def write_wheel(directory):
    directory.mkdir()
    with zipfile.ZipFile(directory / "sample-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("sample.py", "print('sample')")
        info = "sample-1.dist-info"
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: sample\nVersion: 1\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")


def test_without_conda_pip_fills_a_venv_and_a_failed_attempt_is_retried(machine, scratch):
    machine.fake("python3", f'exec {sys.executable} "$@"')
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": scratch.path / "wheels"}
    machine.setup("python", "a", "env", status=1, **offline)

    write_wheel(scratch.path / "wheels")
    assert "with pip: sample>=1" in machine.setup("python", "a", "env", **offline)
    assert scratch.run(scratch.home / "env/bin/python", "-m", "sample").stdout == "sample\n"
