"""The Debian package, installed by dpkg in a throwaway overlay of this machine's root."""

import gzip
import os
import re
import shlex
from pathlib import Path

import pytest

from support import BUILD, ROOT, Scratch
from support.gateway import READY
from support.http import Http
from support.installed import check_that_a_notebook_runs
from support.v1 import Session

# The new root gets an empty /run, so that the package's scripts find no systemd to talk to, and
# no securityfs, so that they load no AppArmor profile. A chroot would forbid user namespaces.
OVERLAY = """
set -e
layers=$1 own=$2 users=$3; shift 3
mount -t tmpfs layers $layers
cd $layers
mkdir upper work root
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work overlay root
for path in /dev /proc /sys $users; do mkdir -p root$path; mount --rbind $path root$path; done
for path in /run /sys/kernel/security "$@"; do
    [ ! -d "root$path" ] || mount -t tmpfs -o mode=755 empty "root$path"
done
mkdir -p root/var/lib/cellblock
mount --bind $own/state root/var/lib/cellblock
cd root
pivot_root . .
umount --lazy .
echo ready
exec sleep infinity
"""
PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


class Machine:
    """This machine as it would be without the checkout. What is written to it is thrown away."""

    def __init__(self, root, user):
        self.root, self.user = root, user
        [package] = BUILD.glob("cellblock_*.deb")
        self.package = user.write(package.name, package.read_bytes())
        for name in ("layers", "state"):
            (root.path / name).mkdir(mode=0o700)
        holder = root.spawn(
            *("unshare", "--mount", "--propagation=private", "sh", "-c", OVERLAY, "sh"),
            *(root.path / "layers", root.path, user.path, BUILD, ROOT),
            env={"PATH": PATH},
        )
        holder.wait_until(lambda: holder.stdout, "the overlay")
        self.files = Path(f"/proc/{holder.pid}/root")
        self.enter = ["nsenter", "--mount", f"--target={holder.pid}"]

    def run(self, *argv, **options):
        return self.root.run(*self.enter, *argv, env={"PATH": PATH}, **options)

    def install(self):
        # Some systems, such as container images, tell dpkg to leave documentation out.
        self.run("dpkg", "--no-triggers", "--path-include=*", "--install", self.package)

    def read(self, path):
        return self.run("cat", path).stdout

    def has(self, path):
        return os.path.lexists(self.files / path.lstrip("/"))


class AsUser:
    """The user's `Scratch`, with its programs run on the `Machine`."""

    def __init__(self, machine):
        self._machine = machine

    def __getattr__(self, name):
        return getattr(self._machine.user, name)

    def run(self, *argv, env=None):
        self.hand_over()
        become = ["setpriv", f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups"]
        return self._machine.root.run(
            *self._machine.enter, *become, *argv, env=self.env | (env or {})
        )


@pytest.fixture(scope="module")
def machine(scratch):
    with Scratch("root") as root:
        machine = Machine(root, scratch)
        machine.install()
        yield machine


def test_an_ordinary_user_runs_a_notebook_without_the_checkout(machine):
    assert not machine.has(f"{ROOT}/Makefile")
    assert not machine.has(f"{BUILD}/cellblock")
    check_that_a_notebook_runs(AsUser(machine), "cellblock")


def test_the_package_depends_on_its_libraries_and_its_files_are_intact(machine):
    depends = machine.run("dpkg-query", "-Wf=${Depends}", "cellblock").stdout
    assert {"libcurl", "libseccomp", "libzmq"} <= set(re.findall(r"lib[a-z]+", depends))
    assert machine.run("dpkg", "--verify", "cellblock").stdout == ""


def test_the_manual_has_every_command_and_flag(machine):
    source = gzip.decompress((machine.files / "usr/share/man/man1/cellblock.1.gz").read_bytes())
    page = machine.user.write("cellblock.1", source)
    groff = machine.run("groff", "-man", "-ww", "-Tascii", "-P-cbou", page)
    assert groff.log == ""
    assert "/etc/cellblock/config.json" in groff.stdout

    commands = re.findall(r"^  (\S+)", machine.run("cellblock", "--help").stdout, re.MULTILINE)
    sections = dict(re.findall(r"^   cellblock (\S+)(.*?)(?=^ {,3}\S)", groff.stdout, re.M | re.S))
    assert list(sections) == commands
    for command in commands:
        options = machine.run("cellblock", command, "--help").stdout.partition("Options:")[2]
        for flag in re.findall(r"^ +((?:-\w, )?--\S+)", options, re.MULTILINE):
            assert re.search(rf"^ {{7}}{flag}\s", sections[command], re.MULTILINE), flag


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("ser", ["serve"]),
        ("run --keep-g", ["--keep-going"]),
        ("serve --tls", ["--tls-cert", "--tls-key"]),
        ("run --files r", ["rw", "ro"]),
        ("exec --images /usr/libexec/cellb", ["/usr/libexec/cellblock"]),
        ("run -o --", []),
        ("run -q --show", ["--show-output"]),
        ("nonsense --", []),
    ],
)
def test_completion(machine, line, offers):
    script = """
        source /usr/share/bash-completion/completions/cellblock
        COMP_WORDS=(cellblock "$@") COMP_CWORD=$#
        _cellblock cellblock "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}"
    """
    bash = machine.run("bash", "-c", script, "bash", *line.split())
    assert (bash.stdout.split(), bash.log) == (offers, "")


def test_systemd_accepts_the_units(machine):
    units = ["cellblock.service", "cellblock-sessions.service"]
    verify = machine.run("systemd-analyze", "verify", "--man=no", *units)
    assert "cellblock" not in verify.log


def test_the_units_command_keeps_a_session_across_an_upgrade(machine):
    unit = machine.read("/usr/lib/systemd/system/cellblock.service").replace("\\\n", "")
    line = re.search(r"^ExecStart=(.*)", unit, re.MULTILINE)[1]
    command = shlex.split(line.replace("${STATE_DIRECTORY}", "/var/lib/cellblock"))
    # Without systemd, nothing has made the cgroup.
    at = command.index("--cgroup-parent")
    command[at : at + 2] = ["--listen", "127.0.0.1:0"]

    def start(*flags):
        process = machine.root.spawn(*machine.enter, *command, *flags)
        url = process.wait_until(lambda: READY.match(process.stdout), "the gateway")[1]
        return process, Http(url, machine.read("/var/lib/cellblock/token").strip())

    old, gateway = start()
    session = Session.create(gateway)
    session.execute("x = 42")
    machine.install()
    assert b"console/page.js" in gateway.get("/").expect(200).body
    old.popen.terminate()
    assert old.wait() == 0

    new, gateway = start()
    with Session(gateway, session.id) as kept:
        assert kept.execute("print(x)")["stdout"] == "42\n"
    new.popen.terminate()
    assert new.wait() == 0


def test_the_apparmor_profile_is_enabled_only_where_it_parses(machine):
    link = "/etc/apparmor.d/cellblock"
    machine.run("rm", "-f", link, "/etc/apparmor.d/abi/4.0")
    machine.install()
    assert not machine.has(link)

    machine.run("install", "-D", "/dev/null", "/etc/apparmor.d/abi/4.0")
    machine.install()
    assert '@{helpers} = "/usr/libexec/cellblock"' in machine.read(link)

    machine.run("dpkg", "--remove", "cellblock")
    assert not machine.has(link)
    machine.install()


def test_an_upgrade_keeps_the_config_and_a_purge_keeps_only_the_state(machine):
    config = "/etc/cellblock/config.json"
    machine.run("sh", "-c", f"echo {{}} > {config}; echo kept > /var/lib/cellblock/canary")
    machine.install()
    assert machine.read(config) == "{}\n"

    owned = machine.run("dpkg", "--listfiles", "cellblock").stdout.splitlines()
    machine.run("dpkg", "--purge", "cellblock")
    assert [path for path in owned if "cellblock" in path and machine.has(path)] == []
    assert machine.read("/var/lib/cellblock/canary") == "kept\n"
    machine.install()
