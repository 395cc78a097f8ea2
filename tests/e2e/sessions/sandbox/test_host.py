"""A jail can neither read nor change the host."""

import os
import secrets
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import wait_for
from support.v1 import Session


def test_host_files_are_absent(lab):
    state = lab.gateway.state_dir
    config = state.with_suffix(".json")
    for path in (lab.canary, lab.token_file, config, state / "audit.log", state / "run"):
        assert lab.outside("exists", path) == "done"
        assert lab.inside("exists", path) == "ENOENT"


def test_host_accounts_are_absent(lab):
    assert lab.outside("exists", "/etc/shadow") == "done"
    assert lab.inside("exists", "/etc/shadow") == "ENOENT"
    names = [line.split(":")[0] for line in lab.inside("read", "/etc/passwd").splitlines()]
    assert names == ["root", "user", "nobody"]


def test_no_path_climbs_out(lab):
    for way in ("/proc/self/root", "/data/../..", "/usr/../.."):
        assert lab.inside("read", f"{way}{lab.canary}") == "ENOENT"
    assert lab.inside("read", f"/proc/1/root{lab.canary}") in ("ENOENT", "EACCES")
    assert lab.outside("read", f"/proc/self/root{lab.canary}") == "canary"


def test_a_read_only_mount_stays_so(lab):
    assert lab.inside("read", "/data/file") == "shared"
    assert lab.inside("write", "/data/file", "changed") == "EROFS"
    assert lab.read_only.read_text() == "shared"
    assert lab.outside("write", lab.read_only, "shared") == "done"


def test_only_scratch_space_is_writable(lab):
    mounts = [line.split() for line in lab.inside("read", "/proc/mounts").splitlines()]
    writable = {mount[1] for mount in mounts if "rw" in mount[3].split(",")}
    assert writable == {"/home/user", "/tmp", "/dev/shm", "/dev/pts", "/run/cellblock", "/proc"}
    assert lab.inside("may_write", "/proc/sys/kernel/hostname") is False


@pytest.mark.parametrize("profile", ["default", "strict"])
def test_no_path_of_the_host_shows(lab, profile):
    """The state directory lies in the scratch directory."""
    name = lab.scratch.path.name
    with lab.gateway.start_kernel(env={"KERNEL_PROFILE": profile}) as kernel:
        assert lab.inside("system_shows", name, kernel=kernel) == []
        assert "/proc/mounts" in lab.inside("system_shows", "/home/user", kernel=kernel)

    assert "/proc/self/environ" in lab.outside("system_shows", name, "self")


MOUNT_TOOLS = {
    "df --output=target | grep -x -e / -e /tmp -e /home/user | sort": "/ /home/user /tmp",
    "df -h --block-size 1K --output=target .": "Mounted on /home/user",
    "df -t tmpfs --output=target | grep -x -e /tmp -e /usr": "/tmp",
    "df -lx tmpfs --output=target | grep -x -e /tmp -e /usr": "/usr",
    "df /absent; echo $?": "df: /absent: No such file or directory 1",
    "mount | grep ' /tmp '": "tmpfs on /tmp type tmpfs (rw,nosuid,nodev)",
    "findmnt -no TARGET -T /home/user/.": "/home/user",
    "mountpoint /tmp; mountpoint -q /etc || echo no": "/tmp is a mountpoint no",
}


def test_the_usual_tools_list_the_mounts(lab):
    with Session.create(lab.gateway) as session:
        for line, words in MOUNT_TOOLS.items():
            done = session.post("/commands", {"argv": ["sh", "-c", f"exec 2>&1; {line}"]})
            assert done.expect(200).json["stdout"].split() == words.split(), line


# Notes the place of each mount that any process in view lists, until there is a file `stop`.
WATCH_MOUNTS = """
import contextlib, glob, os
seen = set()
open("watching", "w").close()
while not os.path.exists("stop"):
    for path in glob.glob("/proc/[0-9]*/mountinfo"):
        with contextlib.suppress(OSError), open(path) as file:
            seen.update(line.split()[4] for line in file.read().splitlines())
print(*seen)
"""


def test_no_mount_of_the_host_shows_while_a_fork_is_made(lab):
    with Session.create(lab.gateway) as parent, ThreadPoolExecutor() as pool:
        watch = pool.submit(parent.post, "/commands", {"argv": ["python3", "-c", WATCH_MOUNTS]})
        wait_for(lambda: parent.value("import os; os.path.exists('watching')"))
        for _ in range(3):
            with parent.fork() as fork:
                assert fork.value("open('/proc/self/mountinfo').read()") == ""
                assert " /home/user " in fork.value("open('/proc/mounts').read()")
        parent.files.put("stop", b"").expect(201)
        watched = watch.result().expect(200).json

    assert watched["exit_code"] == 0
    assert set(watched["stdout"].split()) <= {"/", "/run/lobby/tree", "/run/lobby/init"}


CLIMB = """
import os
os.chroot("/tmp")
for _ in range(20):
    os.chdir("..")
os.chroot(".")
os.path.exists({canary!r}), os.path.exists("/run/cellblock"), open("/proc/self/mountinfo").read()
"""


def test_a_change_of_root_stays_in_the_jail(lab):
    with Session.create(lab.gateway) as session:
        assert session.value(CLIMB.format(canary=str(lab.canary))) == (False, True, "")


MOVE_MOUNTS = """
import errno, os
def attempt(call, *paths):
    try:
        call(*paths)
    except OSError as error:
        return errno.errorcode[error.errno]
open("/work/other", "w").close()
[
    attempt(os.rename, "/work/hooks", "/work/moved"),
    attempt(os.remove, "/work/notes"),
    attempt(os.replace, "/work/other", "/work/notes"),
    attempt(os.rmdir, "/home/user/data"),
]
"""


@pytest.mark.parametrize("warm", [True, False])
def test_a_mount_in_a_writable_folder_cannot_be_moved_or_removed(scratch, serve, warm):
    notes = scratch.write("work/notes", "kept")
    hooks = scratch.write("work/hooks/one", "kept").parent
    mounts = [
        f"{notes.parent}:/work:rw",
        f"{notes}:/work/notes:ro",
        f"{hooks}:/work/hooks:ro",
        f"{hooks}:/home/user/data:ro",
    ]
    gateway = serve(config={"profiles": {"default": {"mounts": mounts, "warm": warm}}})
    with Session.create(gateway) as session, session.fork() as fork:
        assert session.value(MOVE_MOUNTS) == fork.value(MOVE_MOUNTS) == ["EBUSY"] * 4
    assert notes.read_text() == (hooks / "one").read_text() == "kept"


def test_sessions_share_no_files(lab):
    with lab.gateway.start_kernel() as other:
        for path in ("/home/user/mine", "/tmp/mine", "/dev/shm/mine"):
            assert lab.inside("write", path, "mine", kernel=other) == "done"
            assert lab.inside("read", path, kernel=other) == "mine"
            assert lab.inside("read", path) == "ENOENT"
        assert lab.outside("read", lab.workspace(other) / "mine") == "mine"
        assert lab.inside("read", lab.workspace(other) / "mine") == "ENOENT"


def test_nothing_of_the_gateway_is_inherited(lab):
    pid = lab.gateway.process.popen.pid
    for text in (lab.gateway.token[:24], str(lab.inherited)):
        assert lab.outside("processes_show", text, [pid]) is True
        assert lab.inside("processes_show", text, []) is False
    assert lab.inside("processes_show", "ipykernel_launcher", []) is True


def test_host_processes_cannot_be_signalled(lab):
    gateway = lab.gateway.process.popen.pid
    assert lab.outside("signal_nothing", gateway) == "done"
    assert lab.inside("signal_nothing", gateway) == "ESRCH"


def test_abstract_sockets_are_out_of_reach(lab):
    with socket.socket(socket.AF_UNIX) as listener:
        address = f"\0cellblock-canary-{secrets.token_hex(8)}"
        listener.bind(address)
        listener.listen()
        assert lab.outside("connect_unix", address) == "done"
        assert lab.inside("connect_unix", address) == "ECONNREFUSED"


def test_a_device_is_there_only_if_the_profile_names_it(lab):
    if not os.path.exists("/dev/fuse"):
        pytest.skip("this machine has no /dev/fuse")
    assert lab.inside("exists", "/dev/fuse") == "ENOENT"
    with lab.gateway.start_kernel(env={"KERNEL_PROFILE": "device"}) as kernel:
        number = kernel.execute("import os; os.stat('/dev/fuse').st_rdev").ok().result
    assert int(number) == os.stat("/dev/fuse").st_rdev


PLANT = """
import os
os.symlink({canary!r}, "file-link")
os.symlink(os.path.dirname({canary!r}), "directory-link")
os.mkfifo("fifo")
os.makedirs("closed/inner")
os.chmod("closed", 0)
"""

REPLACE_CONNECTION_FILE = """
import glob, os
[path] = glob.glob("/run/cellblock/*")
os.remove(path)
{plant}
"""


def test_planted_links_and_fifos_harm_nothing(lab):
    with lab.gateway.start_kernel() as kernel:
        workspace = lab.workspace(kernel)
        kernel.execute(PLANT.format(canary=str(lab.canary))).ok()
        assert lab.outside("read", workspace / "file-link") == "canary"

        session = f"/v1/sessions/{kernel.model['cellblock']['session_id']}"
        files = f"{session}/files"
        for path in ("file-link", "directory-link/canary", "fifo"):
            assert 400 <= lab.gateway.get(f"{files}/{path}").status < 500
            assert lab.gateway.request("PUT", f"{files}/{path}", body=b"changed").status < 500

        for plant in (f"os.symlink({str(lab.canary)!r}, path)", "os.mkfifo(path)"):
            kernel.execute(REPLACE_CONNECTION_FILE.format(plant=plant)).ok()
            kernel.restart()
            assert kernel.execute("1 + 1").result == "2"

    lab.gateway.delete(session).expect(204)
    wait_for(lambda: not workspace.exists(), "the workspace to be removed")
    assert lab.canary.read_text() == "canary"
