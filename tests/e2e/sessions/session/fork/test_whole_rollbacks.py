"""A rollback happens whole or not at all, and nobody meets it half done."""

import contextlib
import http.client
import itertools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import require, wait_for
from support.dynasty import Dynasty
from support.files import Files, refused
from support.limits import on_altered_host
from support.tracer import killed_at, stuck_in
from support.trees import describe
from support.v1 import Session

as_root = pytest.mark.parametrize("user", ["root"])

BUILD = """
import os, shutil
from pathlib import Path
n = 'before'
os.makedirs('dir/inner')
for name in ['kept', 'edited', 'removed', 'dir/inner/file']: Path(name).write_text(name)
os.link('edited', 'dir/linked')
"""
CHANGE = """
n = 'after'
Path('edited').write_text('changed'); os.remove('removed'); shutil.rmtree('dir')
os.makedirs('added/inner/deep'); Path('added/inner/file').write_text('new')
"""

# In the order of a rollback: the marker, the kernel's end, the files, the new kernel, the answer.
SOME_POINTS = [
    ("openat", 1),
    ("write", 1),
    ("sendmsg", 1),
    ("unlinkat", 3),
    ("mkdirat", 1),
    ("copy_file_range", 2),
    ("linkat", 1),
    ("rename", 1),
    ("socketpair", 1),
    ("unlink", 1),
]
CALLS = [call for call, _ in SOME_POINTS]
CALLS += ["renameat", "ftruncate", "fchmod", "utimensat", "pwrite64", "writev", "epoll_wait"]


@pytest.fixture
def dynasty(serve):
    dynasty = Dynasty(serve, profiles={"default": {"warm": False}})
    yield dynasty
    dynasty.close()


def prepare(gateway, **body):
    session = Session.create(gateway, **body)
    session.value(BUILD)
    session.post("/checkpoints", {"name": "a"}).expect(201)
    return session


def dies_at(dynasty, call, number, action):
    """Whether the gateway was killed on the way. If so, it is left dead."""
    with (
        killed_at(dynasty.gateway, call, number),
        contextlib.suppress(OSError, http.client.HTTPException),
    ):
        action()
    try:
        dynasty.first.get("/api")
    except (OSError, http.client.HTTPException):
        dynasty.end()
        return True
    return False


def try_point(dynasty, session, call, number):
    """Returns what `n` is after the crash, or None if there was none. Then it rolls back."""
    home = dynasty.workspace(session)
    trees = {"before": describe(home)}
    session.value(CHANGE)
    trees["after"] = describe(home)
    outcome = None
    if dies_at(dynasty, call, number, lambda: session.roll_back("a")):
        dynasty.begin()
        seen = describe(home)
        outcome = session.value("n")
        assert seen == describe(home) == trees[outcome], (call, number)
    if outcome == "after":
        session.roll_back("a")
    assert describe(home) == trees["before"], (call, number)
    assert [each["name"] for each in session.get("/checkpoints").json["checkpoints"]] == ["a"]
    assert len(list(dynasty.state_dir.glob("checkpoints/*"))) == 1
    return outcome


@as_root
def test_a_gateway_is_killed_at_each_stage(dynasty):
    session = prepare(dynasty.first)
    outcomes = [try_point(dynasty, session, *point) for point in SOME_POINTS]
    assert outcomes == ["after"] * 2 + ["before"] * 8


@as_root
@pytest.mark.long
@pytest.mark.parametrize("call", CALLS)
def test_a_gateway_is_killed_at_every_system_call(dynasty, call):
    session = prepare(dynasty.first)
    for number in itertools.count(1):
        if not try_point(dynasty, session, call, number):
            break
    assert number > 1


@as_root
def test_a_cell_that_waited_for_the_rollback_still_comes_after_it(dynasty):
    session = prepare(dynasty.first)
    session.value(CHANGE)
    with ThreadPoolExecutor() as pool, stuck_in(dynasty.gateway, "copy_file_range"):
        pool.submit(session.post, "/checkpoints/a/rollback")
        wait_for(lambda: not (dynasty.workspace(session) / "added").exists())
        waiting = session.detach("n += ', then this'; Path('later').write_text(n)")
        dynasty.gateway.process.popen.kill()
    dynasty.succeed()

    assert session.finished(waiting)["status"] == "ok"
    assert session.files.read("later") == b"before, then this"
    session.files.delete("dir", "?recursive=true").expect(204)
    session.post("/restart", {"replay": True}).expect(200)
    assert session.value("n") == "before, then this"


@as_root
@pytest.mark.parametrize("workspace", [None, "named"])
def test_the_files_come_back_though_the_session_is_killed_too(dynasty, workspace):
    session = prepare(dynasty.first, **({"workspace": workspace} if workspace else {}))
    home = dynasty.state_dir / "named/admin/named" if workspace else dynasty.workspace(session)
    before = describe(home)
    session.value(CHANGE)
    shim = dynasty.shim(session)

    assert dies_at(dynasty, "copy_file_range", 2, lambda: session.roll_back("a"))
    shim.kill()
    wait_for(lambda: not dynasty.shim(session))
    assert describe(home) != before
    dynasty.begin()

    assert describe(home) == before
    assert session.model["state"] == "stopped"


@as_root
def test_a_checkpoint_that_is_being_replaced_is_the_old_one_or_the_new(dynasty):
    session = prepare(dynasty.first)
    for call, number in [("copy_file_range", 1), ("pwrite64", 3), ("unlinkat", 2)]:
        session.value(f"n = '{call}'; Path('edited').write_text(n)")
        session.post("/checkpoints", {"name": "a"}).expect(201)
        wait_for(lambda: len(list(dynasty.state_dir.glob("checkpoints/*"))) == 1)
        session.value("n = 'new'; Path('edited').write_text(n)")

        def replace():
            session.post("/checkpoints", {"name": "a"})
            wait_for(
                lambda: session.get("") and len(list(dynasty.state_dir.glob("checkpoints/*"))) == 1
            )

        assert dies_at(dynasty, call, number, replace)
        dynasty.begin()
        session.roll_back("a")
        found = session.value("n, Path('dir/linked').read_text(), Path('kept').read_text()")
        assert found in [(call, call, "kept"), ("new", "new", "kept")]


@as_root
@pytest.mark.parametrize("ending", ["none", "delete"])
def test_nobody_joins_a_workspace_or_sees_its_files_meanwhile(serve, ending):
    gateway = serve()
    session = prepare(gateway, workspace="w")
    home, files = gateway.state_dir / "named/admin/w", Files(gateway, "/v1/workspaces/w")
    before = describe(home)
    session.value(CHANGE)

    with ThreadPoolExecutor() as pool:
        with stuck_in(gateway, "copy_file_range"):
            rolling_back = pool.submit(session.post, "/checkpoints/a/rollback")
            wait_for(lambda: not (home / "added").exists())
            listing = files.begin("GET", "dir/inner/file")
            refused(gateway.post("/v1/sessions", {"workspace": "w"}), 409, "being rolled back")
            if ending == "delete":
                deleting = pool.submit(gateway.delete, session.path)
                wait_for(
                    lambda: "rolled back" in gateway.delete("/v1/workspaces/w").json["message"]
                )
        assert rolling_back.result().status == (200 if ending == "none" else 409)
        if ending == "delete":
            deleting.result().expect(204)

    with contextlib.closing(listing):
        assert listing.getresponse().read() == b"dir/inner/file"
    assert describe(home) == before
    assert Session.create(gateway, workspace="w").value("open('edited').read()") == "edited"


@pytest.mark.parametrize("user", ["ordinary"])
def test_a_rollback_that_cannot_go_on_says_so_and_is_finished_later(dynasty):
    require(os.geteuid() == 0, "root, to own files as another user")
    session = prepare(dynasty.first)
    home = dynasty.workspace(session)
    before = describe(home)
    session.value(CHANGE)

    def obstruct():
        """With what another user owns, which the gateway cannot remove."""
        (home / "foreign").mkdir()
        (home / "foreign/file").touch()
        shutil.chown(home / "foreign", 1)

    obstruct()
    refused(session.post("/checkpoints/a/rollback"), 500, "the checkpoint is kept")
    shutil.rmtree(home / "foreign")
    session.roll_back("a")
    assert (session.value("n"), describe(home)) == ("before", before)

    session.value(CHANGE)
    obstruct()
    assert dies_at(dynasty, "unlinkat", 1, lambda: session.roll_back("a"))
    dynasty.begin()
    refused(session.files.get("kept"), 409, "has yet to be finished")
    wait_for(lambda: "has yet to be finished" in session.post("/restart").json["message"])
    dynasty.gateway.stop()
    dynasty.begin()
    shutil.rmtree(home / "foreign")
    wait_for(lambda: session.files.get("kept").status == 200)
    assert describe(home) == before


@as_root
def test_a_rollback_for_which_the_disk_lacks_room_changes_nothing(scratch, serve):
    disk = scratch.path / "disk"
    disk.mkdir()
    on_altered_host(scratch, f"mount -t tmpfs -o size=128m disk {disk}")
    session = Session.create(serve("--state-dir", disk / "state", config={"disk_reserve_mb": 1}))
    session.value("n = 7; open('large', 'wb').write(b'x' * 40 * 2**20)")
    session.post("/checkpoints", {"name": "a"}).expect(201)
    session.value("import os; n = 8; os.rename('large', 'small'); os.truncate('small', 1)")
    filler = Path(f"/proc/{session.gateway.process.pid}/root{disk}/filler")
    filler.write_bytes(bytes(shutil.disk_usage(filler.parent).free - (20 << 20)))

    refused(session.post("/checkpoints/a/rollback"), 507, "nothing was rolled back")
    assert session.value("n, os.listdir()") == (8, ["small"])

    # What it removes makes room for what it puts back.
    filler.rename(filler.parent / f"state/workspaces/{session.id}/zz")
    session.roll_back("a")
    assert session.value("import os; n, os.listdir()") == (7, ["large"])
