from pathlib import Path

import pytest

from support import wait_for
from support.limits import on_altered_host
from support.v1 import Session

either_user = pytest.mark.parametrize("user", ["root", "ordinary"])

PROCESSES = "import psutil; len(psutil.pids())"
FOOTPRINT = """
import inspect, os
(len(inspect.stack(0)), os.readlink('/proc/self/ns/pid'), len(os.listdir('/proc/self/fd')))
"""


def take(session, name):
    return session.post("/checkpoints", {"name": name}).expect(201).json


@either_user
@pytest.mark.parametrize("body", [{}, {"profile": "cold"}], ids=["warm", "cold"])
def test_a_roll_back_returns_variables_and_files(start, body):
    session = start(**body)
    session.value("""
import os
n = 7; numbers = iter(range(9)); os.mkdir('dir')
for name in ['kept', 'edited', 'removed', 'dir/inner']: open(name, 'w').write('before')
log = open('log', 'w', buffering=1); log.write('one\\n')
""")
    kernel_id = session.model["kernel_id"]
    take(session, "start")
    session.value("""
import shutil
n = 8; extra = 1; next(numbers); log.write('lost\\n')
times = os.stat('edited'); open('edited', 'w').write('after!')
os.utime('edited', ns=(times.st_atime_ns, times.st_mtime_ns))
os.remove('removed'); open('added', 'w'); shutil.rmtree('dir'); os.symlink('/tmp', 'dir')
""")
    model = session.roll_back("start")

    assert (model["id"], model["kernel_id"], model["not_carried"]) == (session.id, kernel_id, [])
    assert session.value("n, next(numbers), 'extra' in dir()") == (7, 0, False)
    assert session.value(
        "log.write('two\\n'); import glob;"
        "{f: open(f).read() for f in glob.glob('**', recursive=True) if os.path.isfile(f)}"
    ) == dict.fromkeys(["kept", "edited", "removed", "dir/inner"], "before") | {"log": "one\ntwo\n"}
    assert len(session.get("/notebook").json["cells"]) == 4


@pytest.mark.parametrize("rounds", [10, pytest.param(100, marks=pytest.mark.long)])
def test_roll_backs_nest_no_deeper(session, rounds):
    session.value("n = 0")
    take(session, "zero")
    footprints = set()
    for _ in range(rounds):
        assert session.value("n += 1; open('count', 'a').write('x'); n, open('count').read()") == (
            1,
            "x",
        )
        session.roll_back("zero")
        footprints.add(session.value(FOOTPRINT)[:2])

    assert len(footprints) == 1
    assert session.value(PROCESSES) == 3  # init, the checkpoint and the kernel


def test_checkpoints_of_restored_kernels_nest_no_deeper(session):
    session.value("n = 0")
    footprints = []
    for _ in range(12):
        session.value("n += 1")
        take(session, "latest")
        session.roll_back("latest")
        footprints.append(session.value(FOOTPRINT))

    assert session.value("n") == 12
    assert footprints[-1][:2] == footprints[0][:2]
    assert footprints[-1][2] - footprints[1][2] <= 10 * 10
    assert session.fork().value("n") == 12


def test_checkpoints_are_listed_visited_in_any_order_and_deleted(session):
    for name in "abc":
        session.value(f"letter = '{name}'; open('letter', 'w').write(letter)")
        take(session, name)
    for name in "acb":
        session.roll_back(name)
        assert session.value("letter, open('letter').read()") == (name, name)

    session.gateway.delete(f"{session.path}/checkpoints/a").expect(204)
    listed = session.get("/checkpoints").expect(200).json["checkpoints"]
    assert [each["name"] for each in listed] == ["b", "c"]
    session.post("/checkpoints/a/rollback").expect(404)
    session.post("/checkpoints", {"name": "../up"}).expect(400)
    wait_for(lambda: session.value(PROCESSES) == 4)

    session.gateway.delete(session.path).expect(204)
    wait_for(lambda: not list(session.gateway.state_dir.glob("checkpoints/*")))


def test_a_session_has_a_limited_number_and_size_of_checkpoints(start):
    session = start(limits={"disk_mb": 16})
    for number in range(16):
        take(session, str(number))
    assert "at most 16" in session.post("/checkpoints", {"name": "x"}).expect(409).json["message"]

    session.value("open('big', 'wb').write(b'x' * 10 * 2**20)")
    take(session, "0")
    session.value("open('big', 'wb').write(b'y' * 10 * 2**20)")
    session.post("/checkpoints", {"name": "1"}).expect(507)
    assert len(session.get("/checkpoints").json["checkpoints"]) == 16


def test_a_roll_back_ends_running_code_and_spares_mounts(start):
    session = start(profile="sharing")
    session.value("n = 7")
    take(session, "calm")
    running = session.detach("open('shared/new', 'w'); n = 0\nwhile True: pass")
    queued = session.detach("n = -1")
    wait_for((session.gateway.scratch.shared / "new").exists)
    session.roll_back("calm")

    assert [session.finished(each)["status"] for each in (running, queued)] == ["aborted"] * 2
    assert session.value("import os; n, os.path.exists('shared/new')") == (7, True)


def test_a_checkpoint_survives_a_restart_and_says_when_it_was_killed(session):
    session.value("n = 7")
    take(session, "a")
    session.post("/restart").expect(200)
    session.roll_back("a")
    assert session.value("n") == 7

    session.value("import os; os.kill(-1, 9)")
    refusal = session.post("/checkpoints/a/rollback").expect(409).json
    assert "variables are gone" in refusal["message"]
    assert session.value("1 + 1") == 2


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("1 / 0", "error"),
        ("while True: pass", "timeout"),
        ("import os; os._exit(3)", "died"),
    ],
)
def test_a_failed_execution_restores_the_variables(session, code, status):
    session.value("rows = [1]")
    failed = session.execute(
        f"rows.append(2); open('out', 'w')\n{code}", restore_on_failure=True, timeout_s=1
    )

    assert (failed["status"], failed["restored"], failed["state_lost"]) == (status, True, False)
    assert session.value("import os; rows, os.listdir()") == ([1], ["out"])
    assert not session.execute("rows.append(3)", restore_on_failure=True)["restored"]
    assert session.value("rows") == [1, 3]
    wait_for(lambda: session.value(PROCESSES) == 2)


@either_user
def test_a_restored_kernel_stores_each_cell_in_its_history_once(session):
    session.value("history = get_ipython().history_manager; history.db_cache_size = 100")
    session.value("n = 1")
    assert session.execute("history.writeout_cache(); 1 / 0", restore_on_failure=True)["restored"]
    ran = session.execute("history.writeout_cache(); print(history.session_number)")
    assert ran["text"] == "1\n"


def test_running_out_of_memory_is_recoverable(start):
    session = start(profile="strict", limits={"memory_mb": 400})
    session.value("precious = b'x' * 150 * 2**20")
    died = session.execute(
        "import time; hoard = []\nwhile True: hoard.append(b'y' * 2**24); time.sleep(0.01)",
        restore_on_failure=True,
    )

    assert (died["status"], died["restored"]) == ("died", True)
    assert "memory" in died["error"]["evalue"]
    after = session.execute("print(len(precious))")
    assert (after["stdout"], after["stderr"]) == (f"{150 * 2**20}\n", "")


@pytest.mark.parametrize("user", ["root"])
def test_a_roll_back_works_while_the_disk_is_below_its_reserve(scratch, serve):
    disk = scratch.path / "disk"
    disk.mkdir()
    on_altered_host(scratch, f"mount -t tmpfs -o size=64m disk {disk}")
    session = Session.create(serve("--state-dir", disk / "state", config={"disk_reserve_mb": 32}))
    session.value("n = 7; open('file', 'w').write('before')")
    take(session, "a")
    session.value("n = 8; open('file', 'w').write('after')")
    root = Path(f"/proc/{session.gateway.process.pid}/root")
    (root / disk.relative_to("/") / "filler").write_bytes(bytes(36 << 20))

    session.roll_back("a")
    assert session.value("n, open('file').read()") == (7, "before")
