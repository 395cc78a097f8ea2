import errno
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Kernel, wait_for
from support.languages import require_kernel
from support.limits import require_cgroups
from support.v1 import Session

either_user = pytest.mark.parametrize("user", ["root", "ordinary"])

STATE = """
import random, sqlite3
n = 7
squares = (i * i for i in range(100))
next(squares), next(squares)
def counter():
    count = 0
    def bump():
        nonlocal count
        count += 1
        return count
    return bump
bump = counter()
bump()
memory = sqlite3.connect(":memory:")
memory.execute("create table t as select 1 as x")
random.seed(1)
"""
LOOK = "n, next(squares), bump(), memory.execute('select x from t').fetchall(), random.random()"


@either_user
@pytest.mark.parametrize(
    "body", [{}, {"profile": "cold"}, {"kernel": "debian"}], ids=["warm", "cold", "debian"]
)
def test_a_fork_has_its_parents_variables(start, body):
    require_kernel(body.get("kernel", "python3"))
    parent = start(**body)
    parent.value(STATE)
    fork = parent.fork()

    assert fork.not_carried == []
    assert fork.value(LOOK) == parent.value(LOOK) == (7, 4, 2, [(1,)], 0.13436424411240122)
    assert fork.value("n = 8; n") == 8
    assert parent.value("n") == 7
    assert fork.execute("print('out'); 1 / 0")["stdout"] == "out\n"
    assert fork.execute("input()", inputs=["typed"])["text"].strip().endswith("'typed'")
    assert fork.execute("while True: pass", timeout_s=0.2)["status"] == "timeout"

    model = fork.model
    assert model["forked_from"] == parent.id
    assert model["kernels"][0]["started_from"] == "fork"
    assert fork.value("import os; os.environ['KERNEL_ID']") == model["kernel_id"]


def test_a_fork_has_copies_of_the_files_and_the_notebook(session):
    session.value(
        "import os; os.makedirs('a/b'); open('a/b/data', 'w').write('old'); os.mkfifo('fifo');"
        "os.symlink('/etc/passwd', 'link'); os.chmod('a/b/data', 0o751); os.utime('a/b', (5, 5));"
        "open('sparse', 'w').truncate(2**32); print('made')"
    )
    fork = session.fork(metadata={"try": 1})

    [cell] = fork.get("/notebook").expect(200).json["cells"]
    assert "".join(cell["outputs"][0]["text"]) == "made\n"
    assert fork.model["metadata"] == {"try": 1}
    assert fork.value(
        "os.readlink('link'), os.stat('a/b/data').st_mode & 0o777, os.stat('a/b').st_mtime,"
        "os.stat('sparse').st_size, os.stat('sparse').st_blocks, sorted(os.listdir())"
    ) == ("/etc/passwd", 0o751, 5, 2**32, 0, ["a", "fifo", "link", "sparse"])
    assert fork.execute("open('a/b/data', 'w').write('new')")["files"] == ["a/b/data"]
    assert session.get("/files/a/b/data").body == b"old"
    assert len(session.get("/notebook").json["cells"]) == 1


HANDLES = """
import mmap, os, sqlite3, tempfile
log = open('log', 'w', buffering=1); log.write('both\\n')
open('rows', 'w').write('abcdef'); rows = open('rows', 'rb', buffering=0); rows.read(2)
open('mapped', 'w').write('....'); mapped = mmap.mmap(os.open('mapped', os.O_RDWR), 4)
anonymous = mmap.mmap(-1, 4); anonymous[:] = b'....'
nameless = tempfile.TemporaryFile(buffering=0); nameless.write(b'both')
named = tempfile.NamedTemporaryFile(buffering=0); named.write(b'both')
db = sqlite3.connect('db', isolation_level=None)
db.execute('pragma journal_mode=wal'); db.execute('create table t (who)')
def write(who):
    log.write(who + '\\n'); mapped[:] = anonymous[:] = who.encode()
    nameless.write(who.encode()); named.write(who.encode())
    db.execute('insert into t values (?)', [who])
def read():
    return (open('log').read(), rows.read(2), open('mapped').read(), anonymous[:],
            os.pread(nameless.fileno(), 99, 0), open(named.name).read(),
            sqlite3.connect('db').execute('select * from t').fetchall())
"""


def written_by(who):
    both = f"both{who}"
    return (f"both\n{who}\n", b"cd", who, who.encode(), both.encode(), both, [(who,)])


@either_user
def test_open_files_and_mappings_lead_to_each_sides_own_copy(session):
    session.value(HANDLES)
    fork = session.fork()
    session.value("write('mama')")
    fork.value("write('kid.')")

    assert fork.not_carried == []
    assert session.value("read()") == written_by("mama")
    assert fork.value("read()") == written_by("kid.")


def test_a_writable_mount_stays_shared(start):
    parent = start(profile="sharing")
    parent.fork().value("open('shared/note', 'w').write('from the fork')")
    assert parent.value("open('shared/note').read()") == "from the fork"


@either_user
def test_a_mount_of_one_file_stays_mounted(start):
    parent = start(profile="sharing")
    parent.post("/checkpoints", {"name": "a"}).expect(201)
    parent.roll_back("a")
    for session in (parent, parent.fork(), parent.fork(variables=False)):
        assert session.value("open('data/single').read()") == "mounted"


def test_what_is_not_carried_is_listed(session):
    session.value("""
import asyncio, socket, subprocess, threading, time
threading.Thread(target=time.sleep, args=[600], name='ticker', daemon=True).start()
child = subprocess.Popen(['sleep', '600'])
server = socket.create_server(('127.0.0.1', 8123))
async def poll(): await asyncio.sleep(600)
task = asyncio.ensure_future(poll())
""")
    session.execute("x=1", kernel=require_kernel("bash"))
    fork = session.fork()

    assert {(each["kind"], each["name"].split(" (")[0]) for each in fork.not_carried} == {
        ("thread", "ticker"),
        ("task", "poll"),
        ("process", "sleep"),
        ("socket", "127.0.0.1:8123"),
        ("variables", "bash"),
    }
    assert fork.execute("server.accept()")["error"]["ename"] == "OSError"
    assert fork.value("socket.create_server(('127.0.0.1', 8123)).getsockname()[1]") == 8123
    assert session.value("child.poll() is None")


def test_logging_widgets_and_thread_pools_carry_on(session):
    threads = "con.execute(\"select current_setting('threads')\").fetchone()[0]"
    before = session.value(f"""
import duckdb, ipywidgets, logging, numpy, os, time
logging.basicConfig(format='%(message)s')
slider = ipywidgets.IntSlider()
con = duckdb.connect(); con.execute('create table t as from range(1000)')
con.execute('set threads = 3')
square = numpy.ones((300, 300)); square @ square
def count_threads(): return len(os.listdir('/proc/self/task'))
{threads}
""")
    fork = session.fork()

    assert fork.execute("logging.error('heard')")["stderr"] == "heard\n"
    assert fork.value(threads) == session.value(threads) == before == 3
    assert fork.value("con.execute('select sum(range) from t').fetchone()") == (499500,)
    assert fork.value("int((square @ square)[0, 0])") == 300
    assert fork.value("with_pool = count_threads(); con.close(); with_pool - count_threads()") == 2
    with Kernel(fork.gateway, fork.model["kernel_id"]) as kernel:
        messages = kernel.execute("slider.value = 42").messages
    assert any(each["content"].get("data", {}).get("state") == {"value": 42} for each in messages)


def test_openmp_starts_its_threads_again(session):
    source = """
int team(void) {
    int size = 0;
    #pragma omp parallel num_threads(3) reduction(+:size)
    size++;
    return size;
}
"""
    session.files.put("team.c", source.encode()).expect(201)
    before = session.value("""
import ctypes, subprocess
subprocess.run('cc -shared -fPIC -fopenmp -o team.so team.c'.split(), check=True)
team = ctypes.CDLL('./team.so').team
team()
""")
    assert before == session.fork().value("team()", timeout_s=30) == session.value("team()") == 3


@either_user
def test_a_fork_outlives_its_ancestors_and_nothing_else_does(serve):
    gateway = serve(config={"max_memory_mb": 3 * 2048})
    first = Session.create(gateway)
    first.value("import subprocess; n = 7; subprocess.Popen(['setsid', 'sleep', '600']); None")
    second = first.fork()
    third = second.fork()
    running = gateway.process.family

    for session in (first, second):
        gateway.delete(session.path).expect(204)
    wait_for(lambda: not running("sleep") and len(running("cellblock-shim")) == 1)
    wait_for(lambda: [each.name for each in gateway.state_dir.glob("workspaces/*")] == [third.id])
    assert third.value("n") == 7
    assert "max_memory_mb" in gateway.post("/v1/sessions", {}).expect(503).json["message"]

    third.post("/restart").expect(200)
    assert third.execute("n")["error"]["ename"] == "NameError"
    gateway.delete(third.path).expect(204)
    wait_for(lambda: not running("cellblock-init"))
    Session.create(gateway)


SYS_CHROOT = 1 << 18
JAIL = """
import os
status = dict(line.split(':\\t') for line in open('/proc/self/status').read().splitlines())
kinds = ['mnt', 'pid', 'net', 'user', 'ipc', 'uts', 'cgroup']
({key: status[key] for key in ['Uid', 'CapEff', 'CapPrm', 'CapBnd', 'CapAmb', 'NoNewPrivs']},
 {os.readlink(f'/proc/self/ns/{kind}') for kind in kinds},
 open('/proc/self/cgroup').read() == open('/proc/1/cgroup').read())
"""


@either_user
def test_a_fork_is_in_a_jail_of_its_own(session):
    fork = session.fork()
    parents, own = session.value(JAIL), fork.value(JAIL)

    assert own[0] == parents[0]
    assert (int(own[0]["CapPrm"], 16), int(own[0]["CapBnd"], 16)) == (SYS_CHROOT, 0)
    assert len(own[1]) == 7 and not own[1] & parents[1]
    assert own[2]
    assert fork.value("sum(name.isdigit() for name in os.listdir('/proc'))") == 2


@either_user
def test_a_fork_has_limits_of_its_own(session):
    fork = session.fork(limits={"memory_mb": 256})
    died = fork.execute("import time; big = b'x' * 2**29; time.sleep(60)")

    assert died["status"] == "died" and "256 MiB" in died["error"]["evalue"]
    assert session.value("len(b'x' * 2**29)") == 2**29
    assert "ceiling" in session.post("/fork", {"limits": {"cpus": 99}}).expect(400).json["message"]


def test_a_kernel_that_stays_out_of_the_forks_cgroup_is_refused(session):
    require_cgroups(session.gateway)
    session.value("""
import cellblock_seed.orders as orders
honest = orders._enter
orders._enter = lambda jail, cgroups, user: honest(jail, [], user)
""")
    assert "cgroup" in session.post("/fork").expect(409).json["message"]
    assert len(session.gateway.get("/v1/sessions").json["sessions"]) == 1


def test_a_fork_that_keeps_its_capabilities_gains_nothing(session):
    session.value("import cellblock_seed.linux as linux; linux.drop_capabilities = lambda: None")
    fork = session.fork()
    capabilities, errors = fork.value("""
import ctypes, errno, socket
libc = ctypes.CDLL(None, use_errno=True)
def failure(result): return errno.errorcode[ctypes.get_errno()] if result < 0 else None
(next(line for line in open('/proc/self/status') if 'CapEff' in line).split()[1],
 [failure(libc.mount(b'none', b'/tmp', b'tmpfs', 0, None)), failure(libc.umount2(b'/proc/sys', 2)),
  failure(libc.unshare(0x20000)), failure(libc.sethostname(b'a', 1)),
  failure(libc.socket(socket.AF_INET, socket.SOCK_RAW, 1)),
  failure(libc.open(b'/usr/canary', 0o101, 0o600))])
""")
    assert int(capabilities, 16) & ~SYS_CHROOT
    assert errors == ["EPERM"] * 5 + ["EROFS"]


def test_forks_nest_to_the_stated_depth(session):
    session.value("depth = 0")
    for _ in range(16):
        session = session.fork()
        session.value("depth += 1")

    assert session.value("depth") == 16
    assert "16 deep" in session.post("/fork").expect(409).json["message"]
    assert session.fork(variables=False).fork().value("1 + 1") == 2


def test_a_fork_waits_for_earlier_executions_and_holds_back_later_ones(session):
    session.value("import os, time; n = 0")
    session.detach("while not os.path.exists('go'): time.sleep(0.01)")
    session.detach("n = 1")
    assert "busy" in session.post("/fork", {"timeout_s": 0.05}).expect(409).json["message"]

    with ThreadPoolExecutor() as pool:
        forks = [pool.submit(session.fork) for _ in range(3)]
        session.files.put("go", b"").expect(201)
        assert [each.result().value("n") for each in forks] == [1, 1, 1]


def test_another_language_is_refused_and_never_given_an_empty_kernel(start):
    parent = start(kernel=require_kernel("bash"))
    parent.execute("n=7; echo kept > file")

    assert '"bash"' in parent.post("/fork").expect(409).json["message"]
    fork = parent.fork(variables=False)
    assert fork.not_carried == [{"kind": "variables", "name": "bash"}]
    assert fork.execute("cat file")["stdout"] == "kept\n"


def test_another_python_kernel_is_refused(start):
    parent = start(kernel=require_kernel("xpython"))
    assert "only ipykernel" in parent.post("/fork").expect(409).json["message"]


def test_the_strict_profile_has_no_forks_and_no_setns(start):
    session = start(profile="strict")
    setns = "import ctypes; ctypes.CDLL(None, use_errno=True).setns(-1, 0x7E020000)"

    session.post("/fork").expect(403)
    session.post("/checkpoints", {"name": "a"}).expect(403)
    assert session.value(f"{setns}; ctypes.get_errno()") == errno.EPERM
    assert start().value(f"{setns}; ctypes.get_errno()") == errno.EBADF


def test_files_past_the_forks_disk_limit_leave_no_fork(session):
    session.value("open('big', 'wb').write(b'x' * 2**25)")
    refusal = session.post("/fork", {"limits": {"disk_mb": 16}}).expect(507).json

    assert "disk_mb" in json.dumps(refusal)
    assert len(session.gateway.get("/v1/sessions").json["sessions"]) == 1
    wait_for(lambda: session.value("import psutil; len(psutil.pids())") == 2)
