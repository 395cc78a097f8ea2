"""Setgid directories and the list of interfaces work, and give a jail nothing more."""

import shutil
from contextlib import ExitStack

import pytest

from support import require, wait_for
from support.v1 import Session

INTERFACES = """
import psutil, socket
assert psutil.net_if_stats()["lo"].isup
[each.address for each in psutil.net_if_addrs()["lo"]][:1], socket.if_nameindex()[0]
"""
LOOPBACK = (["127.0.0.1"], (1, "lo"))

# Asks Linux to set the MTU of interface 1, which needs CAP_NET_ADMIN, and gives the errno.
SET_MTU = """
import socket, struct
with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as route:
    route.sendto(struct.pack("IHHII xxHiII HHI", 40, 16, 5, 1, 0, 0, 1, 0, 0, 8, 4, 1400), (0, 0))
    answer = struct.unpack_from("i", route.recv(4096), 16)[0]
-answer
"""
EPERM = 1

SETGID = """
import errno, os, shutil, subprocess
def mode(path): return oct(os.stat(path).st_mode & 0o7777)[2:]
def failure(*arguments, **options):
    try: os.chmod(*arguments, **options)
    except OSError as error: return errno.errorcode[error.errno]

shutil.rmtree("work", ignore_errors=True)
for name in "relative absolute descriptor beneath unfollowed linked".split():
    os.makedirs(f"work/{name}")
open("work/file", "w").close()
os.symlink("/home/user/work/linked", "work/link")
os.chmod("work/../work/relative", 0o2750)
os.chmod("/home/user/work/absolute", 0o2751)
os.fchmod(os.open("work/descriptor", os.O_RDONLY), 0o2752)
os.chmod("beneath", 0o3753, dir_fd=os.open("work", os.O_RDONLY))
os.chmod("work/unfollowed", 0o2754, follow_symlinks=False)
os.chmod("work/link", 0o2755)
os.chmod("work/file", 0o2756)
shutil.copytree("work/relative", "work/copied")
subprocess.run("cd work && cp -a absolute archived && git init -q --shared && sync -f . ",
               shell=True, check=True)
names = "relative absolute descriptor beneath unfollowed linked file copied archived .git/refs"
([mode(f"work/{name}") for name in names.split()],
 [failure("work/file", 0o6755), failure("absent", 0o2755), failure("/usr", 0o2755),
  failure(999, 0o2755), failure("x/" * 3000, 0o2755)])
"""
MODES = ["2750", "2751", "2752", "3753", "2754", "2755", "756", "2750", "2751", "2775"]
FAILURES = ["EPERM", "ENOENT", "EROFS", "EBADF", "ENAMETOOLONG"]


@pytest.mark.parametrize("profile", ["default", "strict"])
def test_a_directory_can_be_setgid_and_a_file_cannot(lab, profile):
    require(shutil.which("git", path="/usr/bin"), "/usr/bin/git")
    with Session.create(lab.gateway, profile=profile) as session:
        assert session.value(SETGID) == (MODES, FAILURES)


def test_a_setgid_path_is_looked_up_in_the_jail(lab):
    folder = lab.canary.parent
    before = folder.stat().st_mode
    for path in (
        folder,
        f"/proc/self/root{folder}",
        f"../../..{folder}",
        f"/proc/self/fd/{folder}",
    ):
        assert lab.inside("change_mode", path, 0o2755) == "ENOENT"
    assert folder.stat().st_mode == before


def test_both_work_in_commands_and_in_a_fork_that_outlives_its_parent(lab):
    def supervisors():
        return set(lab.gateway.process.family("cellblock-super"))

    others = supervisors()
    with ExitStack() as sessions:
        with Session.create(lab.gateway) as parent:
            assert parent.value(INTERFACES) == LOOPBACK
            fork = sessions.enter_context(parent.fork())
        assert fork.value(INTERFACES) == LOOPBACK
        assert fork.value(SETGID) == (MODES, FAILURES)

        argv = [
            "python3",
            "-c",
            "import socket; print(socket.if_nametoindex('lo'), *socket.if_nameindex()[0])",
        ]
        assert fork.post("/commands", {"argv": argv}).expect(200).json["stdout"] == "1 1 lo\n"
        assert len(supervisors() - others) == 2
    wait_for(lambda: supervisors() <= others, "the supervisors to end")


def test_a_fork_that_keeps_its_capabilities_cannot_configure_a_network(lab):
    with Session.create(lab.gateway) as parent:
        parent.value("import cellblock_seed.linux as linux; linux.drop_capabilities = lambda: None")
        with parent.fork() as fork:
            assert "CapBnd:\t0000000000000000" not in fork.value("open('/proc/self/status').read()")
            assert fork.value(SET_MTU) == EPERM

    control = ["unshare", "--map-root-user", "--net", "/usr/bin/python3", "-c"]
    assert lab.scratch.run(*control, f"{SET_MTU}\nprint(answer)").stdout == "0\n"


def test_a_supervisor_is_confined(lab):
    supervisor = lab.gateway.process.family("cellblock-super")[0]
    with open(f"/proc/{supervisor.pid}/status") as lines:
        status = {line.partition(":")[0]: line.split()[-1] for line in lines}
    sys_chroot, sys_ptrace = 1 << 18, 1 << 19
    assert int(status["CapPrm"], 16) == sys_chroot | sys_ptrace
    assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1") and status["Uid"] != "0"
