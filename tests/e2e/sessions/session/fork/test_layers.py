"""Forks and checkpoints of large workspaces share their files, and nobody can tell."""

import contextlib
import http.client
import os
from pathlib import Path

import psutil
import pytest

from support import wait_for
from support.dynasty import Dynasty
from support.layers import BUILD, BULK_BYTES, SEEING, remains, stored_bytes
from support.limits import on_altered_host
from support.tracer import killed_at
from support.trees import describe, workspace_of
from support.v1 import Session

as_root = pytest.mark.parametrize("user", ["root"])
as_both = pytest.mark.parametrize("user", ["root", "ordinary"])

# Each is a way for a change to go unnoticed, or to be more than a layer can say.
CHANGES = [
    "pass",
    "Path('work/edited').write_text('EDITED')",
    "old = os.stat('work/kept'); Path('work/kept').write_text('KEPT')\n"
    "os.utime('work/kept', ns=(old.st_atime_ns, old.st_mtime_ns))",
    "os.remove('work/removed'); os.chmod('work/other/file', 0o600)",
    "Path('work/draft').write_text('again'); os.rename('work/draft', 'work/other/removed')",
    "os.setxattr('work/kept', 'user.note', b'1'); os.chmod('work/other', 0o700)",
    "Path('work/twin').write_text('both')",
    "os.link('work/kept', 'work/brief'); Path('work/brief').write_text('by a link')\n"
    "os.remove('work/brief')",
    "os.link('work/kept', 'work/brief'); late = open('work/brief', 'r+'); os.remove('work/brief')",
    "late.write('LATE'); late.flush()",
    "late.close(); file = open('work/edited', 'r+b'); mapped = mmap.mmap(file.fileno(), 0)",
    "mapped[0] = 49",
    "mapped[1] = 50",
    "mapped[2] = 51; mapped.close(); file.close()",
    "os.rename('work/other', 'work/renamed')",
    "shutil.rmtree('work/renamed'); os.mkdir('work/renamed'); Path('work/renamed/new').touch()",
    "shutil.rmtree('work/renamed'); Path('work/renamed').write_text('a file now')",
    "os.remove('work/renamed'); os.makedirs('work/renamed/deep'); os.mkfifo('work/renamed/fifo')",
    "os.remove('work/link'); os.symlink('kept', 'work/link')",
    "os.rename('work/dir', 'work/renamed/dir')",
    "os.remove('work/twin')",
]


def prepare(start, **body):
    session = start(**body)
    session.value(SEEING + BUILD)
    return session


def take(session, name):
    session.post("/checkpoints", {"name": name}).expect(201)


@as_root
@pytest.mark.parametrize("is_fork", [False, pytest.param(True, marks=pytest.mark.long)])
def test_each_fork_has_what_its_parent_had(start, is_fork):
    parent = prepare(start)
    if is_fork:
        parent = parent.fork()
    for change in CHANGES:
        parent.value(change)
        with parent.fork() as fork:
            assert fork.value("seen('work')") == parent.value("seen('work')"), change


@pytest.mark.parametrize("user", [pytest.param("root", marks=pytest.mark.long), "ordinary"])
def test_each_checkpoint_has_what_the_session_had(start):
    session = prepare(start)
    home, trees = workspace_of(session) / "work", {}
    for number, change in enumerate(CHANGES):
        session.value(change)
        take(session, name := f"c{number % 6}")
        trees[name] = describe(home)
    for name in sorted(trees):
        session.roll_back(name)
        assert describe(home) == trees[name], name
        take(session, "again")
        session.value("shutil.rmtree('work')")
        session.roll_back("again")
        assert describe(home) == trees[name], name


@as_both
def test_checkpoints_share_the_disk_and_its_limit(start):
    session = prepare(start, limits={"disk_mb": 12})
    state = session.gateway.state_dir
    before = {each.name for each in state.glob("layers/*")}
    for number in range(5):
        session.value(f"Path('work/edited').write_text('{number}')")
        take(session, f"c{number}")
    layers = [f"layers/{each.name}" for each in state.glob("layers/*") if each.name not in before]
    assert BULK_BYTES < stored_bytes(state, *layers) < BULK_BYTES * 1.5

    rewrite = f"Path('work/bulk').write_bytes(os.urandom({BULK_BYTES}))"
    session.value(rewrite)
    take(session, "second")
    session.value(rewrite)
    assert "disk_mb" in session.post("/checkpoints", {"name": "third"}).expect(507).json["message"]
    for number in range(5):
        session.gateway.delete(f"{session.path}/checkpoints/c{number}").expect(204)
    take(session, "third")
    session.gateway.delete(session.path).expect(204)
    wait_for(lambda: not remains(state), "the layers to go")


ORDINARY_WORK = """
os.rename('work/dir', 'work/other/moved')
Path('work/twin').write_text('one file')
log.write('fork\\n'); log.flush()
db.execute('insert into t values (2)'); db.commit()
shared[:4] = b'FORK'; shared.flush()
git('mv', 'a', 'b'); git('commit', '-qm', 'two'); git('gc', '-q'); git('fsck')
[Path('work/other/moved/twin').read_text(), os.path.samefile('work/twin', 'work/other/moved/twin'),
 os.listdir('work/other/moved/inner'), git('status', '--porcelain')]
"""
OPEN_THINGS = """
def git(*words):
    who = ['-c', 'user.name=n', '-c', 'user.email=n@example.com']
    return subprocess.check_output(['git', '-C', 'repo', *who, *words], text=True)
os.makedirs('repo/a'); Path('repo/a/f').write_text('f')
git('init', '-q'); git('add', '.'); git('commit', '-qm', 'one')
log = open('log', 'w'); log.write('parent\\n'); log.flush()
db = sqlite3.connect('db'); db.execute('pragma journal_mode=wal')
db.execute('create table t (n)'); db.execute('insert into t values (1)'); db.commit()
with open('work/bulk', 'r+b') as file: shared = mmap.mmap(file.fileno(), 0)
def state():
    rows = sqlite3.connect('db').execute('select n from t').fetchall()
    return open('log').read(), rows, open('work/bulk').read(4), git('ls-files')
"""


@as_both
def test_ordinary_code_sees_no_difference(start, user):
    parent = prepare(start)
    parent.value(OPEN_THINGS)
    tree = parent.value("seen('work')")
    fork = parent.fork()
    assert fork.not_carried == []
    assert fork.value("is_overlay('.')") == (user == "root")
    assert fork.value(ORDINARY_WORK) == ["one file", True, ["file"], ""]
    changed = ("parent\nfork\n", [(1,), (2,)], "FORK", "b/f\n")
    assert fork.value("state()") == fork.fork().value("state()") == changed
    assert parent.value("state()") == ("parent\n", [(1,)], "xxxx", "a/f\n")
    assert parent.value("seen('work')") == tree

    fork.files.put("work/other/moved/sent", b"sent").expect(201)
    fork.files.put("work/kept", b"replaced").expect(200)
    fork.files.post("work/other", action="move", to="up").expect(200)
    execution = fork.execute("open('up/moved/sent', 'a').write('!'); open('work/kept').read()")
    assert execution["files"] == ["up/moved/sent"]
    assert "'replaced'" in execution["text"]
    assert fork.files.read("up/moved/sent") == b"sent!"


READERS = """
import fcntl, sys, numpy as np
for name in ['carried', 'late', 'script', 'locked']:
    np.zeros(4, 'u1').tofile(name)
carried, opened = np.memmap('carried', mode='r'), open('locked', 'rb', buffering=0)
opened.read(1); fcntl.flock(opened, fcntl.LOCK_SH)
with sqlite3.connect('db') as db:
    db.execute('create table t as select 0 as n')
db.close()
def overwrite(name):
    subprocess.run(['sh', '-c', f'printf A 1<>{name}'], check=True)
script = "import mmap, os; m = mmap.mmap(os.open('script', 0), 0, prot=1)\\n"
script += "os.write(os.open('script', 1), b'A'); print(m[0])"
"""
WRITERS = """
reader = sqlite3.connect('db'); reader.execute('pragma mmap_size=1000000')
reader.execute('select n from t').fetchall()
with sqlite3.connect('db') as db:
    db.execute('update t set n = 65')
for name in ['carried', 'late', 'locked']:
    overwrite(name)
locked = mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)
([int(carried[0]), int(late[0]), locked[0], reader.execute('select n from t').fetchone()[0],
  int(subprocess.check_output([sys.executable, '-c', script]))],
 opened.tell(), subprocess.run(['flock', '-n', 'locked', 'true']).returncode)
"""


@as_root
def test_an_overlay_hides_no_change_from_a_review(scratch, serve):
    for name, data in {"bulk": bytes(BULK_BYTES), "forged": "old", "touched": "old"}.items():
        project = scratch.write(f"project/{name}", data).parent
    session = Session.create(serve("--mount", f"{project}:/project:cow"))
    assert session.value(SEEING + "os.chdir('/project'); is_overlay('.')")
    session.value(
        "old = os.stat('forged'); Path('forged').write_text('new'); Path('touched').touch()\n"
        "os.utime('forged', ns=(old.st_atime_ns, old.st_mtime_ns))\n"
        "import numpy; reader = numpy.memmap('bulk', mode='r'); numpy.memmap('bulk')[0] = 1"
    )
    assert session.value("int(reader[0])") == 1
    changes = session.get("/changes").expect(200).json["changes"]
    assert [change["path"] for change in changes] == ["/project/bulk", "/project/forged"]


@as_root
def test_a_mapping_that_only_reads_shows_later_writes(start):
    parent = prepare(start)
    parent.value(READERS)
    fork = parent.fork()
    assert fork.value("is_overlay('.')")
    assert fork.execute("late = np.memmap('late', mode='r')")["files"] == []
    assert fork.value(WRITERS) == ([65] * 5, 1, 1)
    assert parent.value("int(carried[0]), open('late', 'rb').read(1)") == (0, b"\0")


@pytest.mark.long
@as_root
def test_a_fork_that_stops_on_a_full_disk_keeps_its_files(scratch, serve):
    disk = scratch.path / "disk"
    disk.mkdir()
    on_altered_host(scratch, f"mount -t tmpfs -o size=64m disk {disk}")
    gateway = serve("--state-dir", disk / "state", config={"disk_reserve_mb": 1})
    fork = prepare(lambda: Session.create(gateway)).fork()
    tree = fork.value("os.rename('work/dir', 'work/d'); os.remove('work/kept'); seen('work')")
    assert fork.value("is_overlay('.')")
    inside = Path(f"/proc/{gateway.process.pid}/root{disk}")
    with contextlib.suppress(OSError):
        (inside / "filler").write_bytes(bytes(64 << 20))
    fork.post("/stop")
    assert fork.files.read("work/d/inner/file") == b"dir/inner/file"
    os.truncate(inside / "filler", (inside / "filler").stat().st_size - (3 << 20))
    wait_for(lambda: fork.post("/stop").status == 200, "the stop")
    assert (inside / "state/overlays" / fork.id).exists()
    (inside / "filler").unlink()
    wait_for(lambda: fork.post("/restart").status == 200, "the restart")
    assert fork.value(SEEING + "seen('work')") == tree
    fork.post("/stop").expect(200)
    assert not (inside / "state/overlays" / fork.id).exists()
    assert describe(inside / "state/workspaces" / fork.id / "work") == tree


@as_root
def test_a_fork_that_stops_is_a_plain_folder_again(start):
    parent = prepare(start)
    fork = parent.fork()
    tree = fork.value("os.rename('work/dir', 'work/d'); os.remove('work/kept'); seen('work')")
    state = fork.gateway.state_dir
    assert str(state) not in open("/proc/self/mounts").read()  # noqa: SIM115
    parent.gateway.delete(parent.path).expect(204)
    fork.post("/stop").expect(200)
    assert describe(workspace_of(fork) / "work") == tree
    wait_for(lambda: not remains(state), "the layers to go")
    assert fork.files.read("work/d/inner/file") == b"dir/inner/file"
    fork.post("/restart").expect(200)
    assert fork.value(SEEING + "seen('work')") == tree


@pytest.mark.long
@as_root
def test_an_overlay_that_is_in_use_stays_and_runs_again(start):
    fork = prepare(start).fork()
    inside = f"/proc/{fork.gateway.process.pid}/root{workspace_of(fork)}"
    with open(f"{inside}/work/kept"):
        fork.post("/stop").expect(200)
    assert not list(workspace_of(fork).iterdir())
    fork.files.put("work/kept", b"while stopped").expect(200)
    code = "open('work/kept', 'a').write('!'); is_overlay('.'), open('work/kept').read()"
    assert fork.value(code) == (True, "while stopped!")
    fork.post("/stop").expect(200)
    assert (workspace_of(fork) / "work/kept").read_text() == "while stopped!"


@pytest.mark.long
@as_root
def test_a_fork_lists_the_files_that_its_cells_write(start):
    parent = prepare(start)
    parent.value("for n in range(300): os.makedirs(f'd{n}/in'); Path(f'd{n}/in/f').touch()")
    fork = parent.fork()
    for number in range(299, 0, -30):
        execution = fork.execute(f"Path('d{number}/in/f').write_text('!')")
        assert f"d{number}/in/f" in execution["files"]
        assert not any(name.startswith(("work", "d0")) for name in execution["files"])
        assert not execution["files_truncated"]


@pytest.mark.long
@as_root
def test_a_directory_with_a_long_path_can_be_moved(start):
    parent = prepare(start)
    parent.value("deep = '/'.join(['d' * 100] * 3); os.makedirs(deep)")
    parent.fork().value("os.rename(deep, 'shallow')")


@as_root
def test_an_overlay_is_held_to_the_disk_limit(start):
    parent = prepare(start)
    assert "disk_mb" in parent.post("/fork", {"limits": {"disk_mb": 4}}).expect(507).json["message"]
    fork = parent.fork(limits={"disk_mb": 12})
    fork.value("import tempfile; f = tempfile.TemporaryFile(dir='.'); f.write(bytes(4 << 20))")
    wait_for(lambda: fork.model["usage"]["disk_mb"] >= 9, "the nameless file to count")


@pytest.fixture
def dynasty(serve):
    dynasty = Dynasty(serve, profiles={"default": {"warm": False}})
    yield dynasty
    dynasty.close()


def dies_at(dynasty, call, number, action):
    with (
        killed_at(dynasty.gateway, call, number),
        contextlib.suppress(OSError, http.client.HTTPException),
    ):
        action()
    dynasty.end()


@as_root
def test_overlays_outlast_the_gateway(dynasty):
    parent = prepare(lambda: Session.create(dynasty.first))
    fork, orphan = parent.fork(), parent.fork(variables=False)
    orphan.files.put("work/edited", b"the orphan's").expect(200)
    tree = fork.value("os.rename('work/dir', 'work/d'); seen('work')")
    take(fork, "a")
    fork.value("shutil.rmtree('work/d'); Path('work/edited').write_text('after')")

    dies_at(dynasty, "mkdirat", 1, lambda: fork.roll_back("a"))
    dynasty.shim(orphan).kill()
    dynasty.begin()
    assert fork.value("is_overlay('.'), seen('work')") == (True, tree)
    fork.files.put("work/d/sent", b"sent").expect(201)
    assert fork.fork().value("open('work/d/sent').read()") == "sent"
    assert orphan.files.read("work/edited") == b"the orphan's"
    wait_for(lambda: not (dynasty.state_dir / "overlays" / orphan.id).exists(), "its flattening")
    assert (workspace_of(orphan) / "work/bulk").stat().st_size == BULK_BYTES

    tree = fork.value("seen('work')")
    dies_at(dynasty, "syncfs", 1, lambda: fork.post("/stop"))
    dynasty.begin()
    assert fork.files.read("work/d/sent") == b"sent"
    wait_for(lambda: not (dynasty.state_dir / "overlays" / fork.id).exists(), "its flattening")
    assert describe(workspace_of(fork) / "work") == tree


@pytest.mark.long
@as_root
@pytest.mark.parametrize("loses_store", [False, True])
def test_an_overlay_is_flattened_after_a_reboot(dynasty, loses_store):
    fork = prepare(lambda: Session.create(dynasty.first)).fork()
    tree = fork.value("os.rename('work/dir', 'work/d'); seen('work')")
    dynasty.end()
    for member in dynasty.members():
        with contextlib.suppress(psutil.NoSuchProcess):
            member.kill()
    wait_for(lambda: not dynasty.members(), "every process to end")
    for path in dynasty.state_dir.glob("store.db*") if loses_store else ():
        path.unlink()
    dynasty.begin()
    wait_for(lambda: not (dynasty.state_dir / "overlays" / fork.id).exists(), "its flattening")
    assert describe(dynasty.state_dir / "workspaces" / fork.id / "work") == tree


@pytest.mark.long
@as_both
@pytest.mark.parametrize("seed", range(3))
def test_changes_at_random(start, seed):
    session = prepare(start)
    session.value(f"dice = random.Random({seed})" + AT_RANDOM)
    for number in range(60):
        tree = session.value("shake(); seen('work')")
        fork = session.fork()
        assert fork.value("seen('work')") == tree, number
        take(session, "a")
        session.value("shake()")
        session.roll_back("a")
        assert session.value("seen('work')") == tree, number
        if number % 10 == 9:
            session, fork = fork, session
        fork.gateway.delete(fork.path).expect(204)


AT_RANDOM = """
import contextlib
def shake():
    for _ in range(dice.choice([0, 1, 1, 2, 8])):
        paths = sorted(p for p in Path('work').rglob('*') if p.name != 'bulk')
        old = dice.choice(paths or [Path('work/a')])
        new = dice.choice([Path('work'), old, old.parent]) / dice.choice('abcd')
        with contextlib.suppress(OSError):
            dice.choice([
                lambda: new.write_text(str(dice.random())),
                lambda: old.write_text(str(dice.random())),
                lambda: new.mkdir(),
                lambda: os.rename(old, new),
                lambda: os.link(old, new, follow_symlinks=False),
                lambda: os.symlink('none/there', new),
                lambda: os.chmod(old, dice.choice([0o700, 0o755])),
                lambda: shutil.rmtree(old) if old.is_dir() else old.unlink(),
            ])()
"""
