"""Memory, CPU and process limits, with cgroups and without. Every load has an end of its own."""

import ast
import os
import uuid

import pytest

from support import wait_for
from support.limits import (
    START_THREADS,
    cgroups_of,
    death,
    limited,
    member,
    own,
    require_cgroups,
    roomy_kernel,
)

WAYS = [("root", True), ("root", False), ("ordinary", False)]
each_way = pytest.mark.parametrize(
    ("user", "cgroups"), WAYS, ids=["cgroups", "root-fallback", "ordinary"]
)

# For slow tests. Root's fallback is the ordinary user's watchdog again.
each_mechanism = pytest.mark.parametrize(
    ("user", "cgroups"),
    [WAYS[0], pytest.param(*WAYS[1], marks=pytest.mark.long), WAYS[2]],
    ids=["cgroups", "root-fallback", "ordinary"],
)

# The sleep is never finished: it gives a watchdog time.
HOLD_400_MIB = "import time; held = b'x' * (400 << 20); time.sleep({})"

START_PROCESSES = """
import subprocess
children = [subprocess.Popen(['sleep', '60']) for _ in range(10)]
"""

# It begins once the session counts as idle, and takes too little CPU to count as work.
CREEP = """
import threading, time
held = []
def creep():
    time.sleep(2.5)
    for number in range(200):
        held.append(b'x' * (1 << 20))
        with open(f'{number}.bin', 'wb') as file:
            file.write(held[-1])
        time.sleep(0.25)
threading.Thread(target=creep, daemon=True).start()
"""

SPIN = """
import time
wall, cpu = time.monotonic(), time.process_time()
while time.process_time() - cpu < 1.5:
    pass
1.5 / (time.monotonic() - wall)
"""


@pytest.fixture
def start(serve, cgroups):
    def start(**limits):
        gateway = limited(serve, limits, cgroups=cgroups)
        if cgroups:
            require_cgroups(gateway)
        return gateway, gateway.start_kernel()

    return start


@each_way
def test_the_model_and_the_log_declare_each_limit(start, cgroups):
    gateway, kernel = start(memory_mb=300)
    firmness = "hard" if cgroups else "soft"
    enforcement = own(kernel, "enforcement")

    assert own(kernel, "limits")["memory_mb"] == 300
    assert enforcement | {"disk_mb": None} == {
        "memory_mb": firmness,
        "cpus": firmness,
        "pids": "hard",
        "disk_mb": None,
    }
    for key, word in enforcement.items():
        assert (f"limit {key}: soft" in gateway.log) == (word == "soft")


@each_way
def test_usage_follows_the_session(start):
    _, kernel = start()
    kernel.execute("held = b'x' * (200 << 20); open('f', 'wb').write(held[:20 << 20])").ok()
    kernel.execute(START_THREADS).ok()

    def is_in_step():
        usage = own(kernel, "usage")
        return (
            200 < usage["memory_mb"] < 400
            and usage["disk_mb"] == 20
            and 60 < usage["pids"] < 90
            and usage["cpu_s"] > 0.05
        )

    wait_for(is_in_step)
    kernel.execute("del held; done.set(); import os; os.remove('f')").ok()
    wait_for(lambda: (used := own(kernel, "usage"))["memory_mb"] < 200 and used["disk_mb"] == 0)


@each_mechanism
def test_usage_follows_a_session_that_creeps(start):
    _, kernel = start()
    kernel.execute(CREEP).ok()
    early = wait_for(lambda: (used := own(kernel, "usage"))["disk_mb"] >= 1 and used)
    wait_for(lambda: own(kernel, "usage")["memory_mb"] > early["memory_mb"] + 1)


@each_way
def test_a_kernel_over_its_memory_dies_of_it_and_the_session_lives_on(start):
    gateway, kernel = start(memory_mb=256)
    kernel.execute("open('/tmp/kept', 'w').write('here')").ok()

    reply = kernel.execute('import time; held = b"x" * 2**31; time.sleep(30)').reply.content

    assert reply["ename"] == "KernelDied"
    assert "256 MiB (memory_mb)" in reply["evalue"]
    assert death(kernel)["reason"] == "memory"
    assert kernel.execute("open('/tmp/kept').read()").result == "'here'"

    kernel.execute("import os; os.kill(os.getpid(), 9)")
    assert death(kernel)["reason"] == "signal"
    roomy_kernel(gateway).execute(HOLD_400_MIB.format(0.5)).ok()


@each_way
def test_a_child_over_the_memory_limit_dies_alone(start):
    _, kernel = start(memory_mb=256)
    code = f"import subprocess, sys\nargv = [sys.executable, '-c', {HOLD_400_MIB.format(30)!r}]\n"

    assert kernel.execute(code + "subprocess.run(argv).returncode").result == "-9"
    assert own(kernel, "last_death") is None


@each_way
def test_address_space_and_shared_pages_are_not_memory(start):
    _, kernel = start(memory_mb=256)
    code = """
import mmap, os, time
reserved = mmap.mmap(-1, 4 << 30, mmap.MAP_PRIVATE)
held, children = b'x' * (100 << 20), []
for _ in range(4):
    children.append(os.fork() or time.sleep(1) or os._exit(0))
[os.waitpid(child, 0)[1] for child in children]
"""
    assert kernel.execute(code).result == "[0, 0, 0, 0]"


@each_way
def test_scratch_space_is_bounded_and_cannot_wedge_the_session(start):
    _, kernel = start(memory_mb=256)
    fill = "!head -c 200M /dev/zero > {0}/f; stat -c %s {0}/f"

    for place in ("/tmp", "/dev/shm"):
        output = kernel.execute(fill.format(place) + f"; rm {place}/f").stdout
        assert "No space left" in output
        assert 120 << 20 < int(output.split()[-1]) <= 128 << 20

    code = """
import os, time
held = b'x' * (32 << 20)
for path in ('/tmp/f', '/dev/shm/f'):
    os.system(f'head -c 120M /dev/zero > {path}')
time.sleep(30)
"""
    assert kernel.execute(code).reply.content["ename"] == "KernelDied"
    assert death(kernel)["reason"] in ("memory", "sandbox")


@each_mechanism
def test_threads_and_processes_are_refused_past_the_limit(start):
    gateway, kernel = start(pids=30)

    assert 5 < int(kernel.execute(START_THREADS).result) < 30
    assert kernel.execute(START_PROCESSES).reply.content["ename"] == "BlockingIOError"
    wait_for(lambda: own(kernel, "usage")["pids"] in range(27, 31))
    control = roomy_kernel(gateway)
    assert control.execute(START_THREADS).result == "60"
    control.execute(START_PROCESSES).ok()

    kernel.execute(f"import os, time\n{START_THREADS}\ntime.sleep(1); os.abort()")
    assert death(kernel)["reason"] == "pids"
    assert "limit of 30 " in death(kernel)["message"]
    assert kernel.execute("1 + 1").result == "2"


@each_mechanism
def test_cpu_is_held_to_the_quota_and_an_interrupt_still_arrives(start):
    _, kernel = start(cpus=0.25)

    # A busy host can only lower this.
    assert float(kernel.execute(SPIN).result) < 0.45

    cell = kernel.channels.submit("print('spinning', flush=True)\nfor _ in range(10**9): pass")
    kernel.channels.receive("stream", parent=cell)
    assert kernel.model["execution_state"] == "busy"
    kernel.interrupt()
    assert kernel.channels.collect(cell).reply.content["ename"] == "KeyboardInterrupt"


def test_libraries_size_themselves_to_the_session(serve):
    gateway = limited(serve, {"memory_mb": 1024, "cpus": 0.5})
    code = """
import duckdb, numpy, os, psutil
threads = len(os.listdir('/proc/self/task'))
numpy.ones((500, 500)) @ numpy.ones((500, 500))
(
    [os.environ[f'{name}_NUM_THREADS'] for name in ('OMP', 'RAYON')],
    len(os.listdir('/proc/self/task')) - threads,
    psutil.virtual_memory().total >> 20,
    duckdb.sql("select current_setting('threads'), current_setting('memory_limit')").fetchone(),
)
"""
    sizes = ast.literal_eval(gateway.start_kernel().execute(code).ok().result)

    assert sizes == (["1"] * 2, 0, 1024, (1, "819.1 MiB"))


def test_a_profile_may_choose_thread_counts(serve):
    gateway = serve(config={"profiles": {"default": {"env": {"OMP_NUM_THREADS": "7"}}}})

    assert gateway.start_kernel().execute("%env OMP_NUM_THREADS").result == "'7'"


def test_duckdb_spills_a_table_larger_than_memory(serve):
    kernel = limited(serve, {"memory_mb": 512, "cpus": 1}).start_kernel()
    code = """
import duckdb
duckdb.sql('create table t as select hash(i) a, hash(i + 1) b from range(35000000) r(i)')
duckdb.sql('select count(*), (select count(*) > 0 from duckdb_temporary_files()) from t').fetchone()
"""
    assert kernel.execute(code).ok().result == "(35000000, True)"
    kernel.execute("duckdb.sql('drop table t')").ok()  # or the gateway's stop would save it


@pytest.fixture
def with_cgroups(serve):
    gateway = serve()
    require_cgroups(gateway)
    return gateway


def running_jail(gateway):
    kernel = gateway.start_kernel()
    kernel.execute("1").ok()
    places = cgroups_of(member(gateway, "cellblock-init").pid)
    assert places
    return kernel, places


def test_cgroups_lie_beneath_the_gateways_and_go_with_their_owner(with_cgroups):
    kernel, places = running_jail(with_cgroups)

    for place in places:
        assert place.name == "jail"
        assert str(os.getpid()) in (place.parents[2] / "cgroup.procs").read_text().split()
    kernel.close()
    wait_for(lambda: not any(place.parent.exists() for place in places))
    assert all(place.parents[1].exists() for place in places)
    with_cgroups.stop()
    assert not any(place.parents[1].exists() for place in places)


@pytest.mark.parametrize("same_state", [True, False])
def test_a_crashed_gateways_cgroups_are_removed_and_a_living_ones_spared(
    serve, with_cgroups, same_state
):
    neighbour = serve()
    _, places = running_jail(with_cgroups)
    with_cgroups.process.kill()
    with_cgroups.crash()

    serve(*(["--state-dir", with_cgroups.state_dir] if same_state else []))

    wait_for(lambda: not any(place.parent.exists() for place in places))
    running_jail(neighbour)


def test_a_cgroup_goes_though_no_socket_row_or_workspace_names_it(serve, with_cgroups):
    """A spare leaves one when a second gateway is killed while it clears after the first."""
    _, places = running_jail(with_cgroups)
    name = str(uuid.uuid4())
    strays = [place.parents[1] / name for place in places]
    for stray in strays:
        (stray / "jail").mkdir(parents=True)
    with_cgroups.crash()

    serve("--state-dir", with_cgroups.state_dir)

    assert strays
    wait_for(lambda: not any(stray.exists() for stray in strays))


def test_a_flooded_shim_gets_a_quota_apart_from_the_kernels(with_cgroups):
    kernel = with_cgroups.start_kernel(env={"KERNEL_PROFILE": "strict"})
    kernel.execute("for _ in range(100): display('x' * 100000)").ok()

    [place] = wait_for(lambda: cgroups_of(member(with_cgroups, "cellblock-shim").pid))

    assert place.name == "shim"
    assert (place / "cpu.cfs_quota_us").read_text() == "25000\n"
    assert (place.parent / "jail/cpu.cfs_quota_us").read_text() == "50000\n"
