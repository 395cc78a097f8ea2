"""Libraries that keep threads, processes or devices, on the far side of a fork."""

import pytest

from support import Kernel
from support.kernelspec import IPYKERNEL
from support.languages import LANGUAGES_ENV, require_kernel
from support.v1 import Session

COMPILE = """
import ctypes, subprocess
subprocess.run('cc -shared -fPIC -pthread -Wl,-soname,{0} -o {0} a.c'.split(), check=True);
"""


def build(session, name, source):
    session.files.put("a.c", source.encode()).expect(201)
    session.value(COMPILE.format(name))


def fail(session, code=""):
    failed = session.execute(f"{code}\n1 / 0", restore_on_failure=True)
    assert (failed["error"]["ename"], failed["restored"]) == ("ZeroDivisionError", True)


def descendants(session):
    """Yields a fork, a fork of that, and the session after a roll-back and after a restoration."""
    fork = session.fork()
    yield fork
    yield fork.fork()
    session.post("/checkpoints", {"name": "a"}).expect(201)
    session.roll_back("a")
    yield session
    fail(session)
    yield session


NATIVE = """
import duckdb, numpy, polars, pyarrow.csv, scipy.fft
frame = polars.DataFrame({'k': numpy.arange(100_000) % 2, 'v': numpy.arange(100_000)})
frame.write_parquet('a.parquet'); frame.write_csv('a.csv')
hidden = {'con': duckdb.connect(config={'threads': 3})}
def compute():
    sums = polars.scan_parquet('a.parquet').group_by('k').agg(polars.col('v').sum()).sort('k')
    doubled = polars.col('v').map_batches(lambda each: each * 2, return_dtype=polars.Int64)
    square = numpy.ones((300, 300))
    return (sums.collect()['v'].to_list(), sums.collect(engine='streaming')['v'].to_list(),
            frame.lazy().select(doubled.max()).collect().item(),
            float(scipy.fft.fft2(square, workers=2)[0, 0].real), float((square @ square)[0, 0]),
            pyarrow.csv.read_csv('a.csv').num_rows,
            hidden['con'].sql("select count(*) from 'a.parquet'").fetchone()[0])
compute()
"""


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_pool_of_any_library_goes_on(start):
    """Its threads block every signal, keep values of their own, and are joined at the end."""
    session = start()
    source = """
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
static pthread_t threads[3];
static sem_t asked[3], answered;
static _Atomic long total;
static int is_over;
static __thread long calls;
static void *work(void *own) {
    sigset_t all; sigfillset(&all); pthread_sigmask(SIG_BLOCK, &all, 0);
    for (;;) {
        while (sem_wait(own)) {}
        if (is_over) return (void *)calls;
        void *volatile block = malloc(5000); free(block);
        total += ++calls; sem_post(&answered);
    }
}
void begin(void) { for (int i = 0; i < 3; i++) pthread_create(&threads[i], 0, work, &asked[i]); }
long ask(void) {
    total = 0;
    for (int i = 0; i < 3; i++) { sem_post(&asked[i]); sem_wait(&answered); }
    return total;
}
long end(void) {
    long sum = 0; void *each; is_over = 1;
    for (int i = 0; i < 3; i++) {
        sem_post(&asked[i]); pthread_join(threads[i], &each); sum += (long)each;
    }
    return sum;
}
"""
    build(session, "pool.so", source)
    assert session.value("pool = ctypes.CDLL('./pool.so'); pool.begin(); pool.ask()") == 3
    fork = session.fork()
    grandchild = fork.fork()

    assert fork.not_carried == grandchild.not_carried == []
    assert fork.value("pool.ask(), pool.ask(), pool.end()", timeout_s=30) == (6, 9, 9)
    assert grandchild.value("pool.ask(), pool.end()", timeout_s=30) == (6, 6)
    assert session.value("pool.ask(), pool.end()", timeout_s=30) == (6, 6)


@pytest.fixture
def analyst(start, gateways, user):
    """The gateway's own python3 lacks these libraries."""
    require_kernel("python3")
    gateways(user).scratch.kernelspec("libraries", [LANGUAGES_ENV / "bin/python", *IPYKERNEL[1:]])
    return start(kernel="libraries")


def test_polars_scipy_arrow_and_duckdb_go_on(analyst):
    sums = [2499950000, 2500000000]
    right = (sums, sums, 199998, 90000.0, 300.0, 100000, 100000)
    assert analyst.value(NATIVE) == right
    for each in descendants(analyst):
        assert each.value("compute()", timeout_s=30) == right
        assert getattr(each, "not_carried", []) == []


def test_joblib_and_pools_of_processes_go_on(analyst):
    code = """
import concurrent.futures, joblib, multiprocessing, os
pool = multiprocessing.Pool(1)
executor = concurrent.futures.ProcessPoolExecutor(1)
kept = joblib.Parallel(2).__enter__()
def compute():
    ran_in = [pid for parallel in (kept, joblib.Parallel(2))
              for pid in parallel(joblib.delayed(os.getpid)() for _ in range(2))]
    return os.getpid() not in ran_in, pool.map(abs, [-1]), executor.submit(abs, -2).result()
compute()
"""
    assert analyst.value(code) == (True, [1], 2)
    for each in descendants(analyst):
        assert each.value("compute()", timeout_s=60) == (True, [1], 2)
        assert getattr(each, "not_carried", []) == []
    for model in analyst.gateway.get("/v1/sessions").json["sessions"]:
        Session(analyst.gateway, model["id"]).value(
            "pool.close(); pool.join(); executor.shutdown();"
            "joblib.externals.loky.get_reusable_executor(reuse=True).shutdown();"
            "import psutil; [(each.kill(), each.wait()) for each in psutil.Process().children()];"
        )


def test_work_that_a_pool_had_not_finished_fails(session):
    session.value("""
import concurrent.futures as futures, multiprocessing, os, time
def wait(_=None):
    while not os.path.exists('go'): time.sleep(0.01)
pool = multiprocessing.Pool(1)
executors = [futures.ProcessPoolExecutor(1), futures.ThreadPoolExecutor(1)]
waits = [each.submit(wait).result for each in executors for _ in range(2)]
waits += [pool.apply_async(wait).get, pool.map_async(wait, [1]).get, pool.imap(wait, [1]).next]
def outcome(wait):
    try: return wait(timeout=30)
    except RuntimeError as error: return str(error).rpartition(', and ')[2]
def finish():
    outcomes = list(map(outcome, waits))
    pool.terminate(); [each.shutdown() for each in executors]
    return outcomes
""")
    assert session.fork().value("finish()") == ["stayed behind"] * 7
    assert session.value("open('go', 'w').close(); finish()") == [None] * 5 + [[None], None]


def test_where_threads_cannot_be_carried_they_are_started_again_or_named(analyst):
    """As in an image whose C library cannot load ours."""
    analyst.value("""
import cellblock_seed.threads, duckdb, polars
cellblock_seed.threads._LIBRARY = '/missing.so'
cellblock_seed.threads._library = None
con = duckdb.connect(config={'threads': 3})
polars.LazyFrame({'a': [1, 2]}).sum().collect().item()
""")
    fork = analyst.fork()
    assert any(each["name"].startswith("polars-") for each in fork.not_carried), fork.not_carried
    assert fork.value("con.sql(\"select current_setting('threads')\").fetchone()") == (3,)


def test_an_event_loop_of_the_users_goes_on(session):
    session.value("""
import asyncio, concurrent.futures
loop = asyncio.new_event_loop()
def wake_it():
    with concurrent.futures.ThreadPoolExecutor() as threads:
        return threads.submit(loop.run_until_complete, asyncio.to_thread(abs, -3)).result()
""")
    assert session.fork().value("wake_it()", timeout_s=30) == 3


def test_a_thread_that_stays_behind_is_named_and_waiting_for_it_is_an_error(session):
    source = """
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <sys/socket.h>
#include <unistd.h>
static int ends[2];
static sem_t answered;
static void *work(void *unused) {
    char byte;
    pthread_setname_np(pthread_self(), "reader");
    while (read(ends[0], &byte, 1)) sem_post(&answered);
    return 0;
}
void begin(void) { pthread_t thread; socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    pthread_create(&thread, 0, work, 0); }
int ask(void) { write(ends[1], "?", 1); while (sem_wait(&answered)) {} return 1; }
"""
    build(session, "reader.so", source)
    assert session.value("pool = ctypes.PyDLL('./reader.so'); pool.begin(); pool.ask()") == 1
    session.value("""
import threading, time
lock = threading.Lock(); lock.acquire()
def hold(): time.sleep(600); lock.release()
threading.Thread(target=hold, name='holder', daemon=True).start()
""")
    fork, in_python, patient = session.fork(), session.fork(), session.fork()
    hopeless = in_python.detach("lock.acquire()")
    waiting = patient.detach("threading.Timer(600, lock.release).start(); lock.acquire()")

    assert fork.not_carried == [
        {"kind": "thread", "name": name} for name in ("holder", "reader (1 native)")
    ]
    stuck = fork.execute("pool.ask()", timeout_s=30, restore_on_failure=True)
    assert (stuck["status"], stuck["restored"]) == ("died", True)
    assert "waited for ever" in stuck["error"]["evalue"]
    assert fork.fork().not_carried == fork.not_carried[1:]
    assert in_python.finished(hopeless)["error"]["evalue"].endswith(": holder, reader")
    assert in_python.value("lock.locked()")
    assert patient.execution(waiting)["status"] == "running"
    assert session.value("pool.ask()") == 1
    patient.post("/interrupt").expect(204)
    patient.value("[each.cancel() for each in threading.enumerate() if hasattr(each, 'cancel')];")


def test_a_restoration_tells_the_next_cell_what_it_lost(session):
    session.value("import socket; server = socket.create_server(('127.0.0.1', 8123))")
    fail(session)
    assert session.execute("1")["stderr"].endswith("without these: socket 127.0.0.1:8123\n")
    assert session.execute("1")["stderr"] == ""


def test_a_client_keeps_its_subshell_through_a_roll_back(session):
    session.value("n = 7")
    session.post("/checkpoints", {"name": "a"}).expect(201)
    with Kernel(session.gateway, session.model["kernel_id"]).connect() as client:
        created = client.request("create_subshell_request", channel="control").content
        session.roll_back("a")
        content = {"code": "print(n)", "silent": False}
        sent = client.send("execute_request", content, subshell_id=created["subshell_id"])
        assert client.collect(sent).stdout == "7\n"


def test_a_kernel_that_has_initialised_cuda_is_refused(session):
    """The library stands in for NVIDIA's, with the results that its reference gives."""
    source = """
static int is_initialised;
int cuInit(unsigned flags) { is_initialised = 1; return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return is_initialised ? 0 : 3; }
"""
    build(session, "libcuda.so.1", source)
    session.value("driver = ctypes.CDLL('./libcuda.so.1')")
    assert session.fork().value("driver.cuInit(0)") == 0

    session.value("driver.cuInit(0)")
    refusals = [
        session.post("/fork", {}).expect(409).json["message"],
        session.post("/checkpoints", {"name": "a"}).expect(409).json["message"],
        session.execute("1", restore_on_failure=True)["error"]["evalue"],
    ]
    assert all("initialised CUDA cannot be forked" in each for each in refusals), refusals
    assert session.fork(variables=False).value("1 + 1") == 2


@pytest.mark.parametrize("kernel", ["python3", "debian"])
def test_autoawait_makes_no_difference_and_is_kept(start, kernel):
    session = start(kernel=require_kernel(kernel))
    session.value("%autoawait False")
    for each in descendants(session):
        assert each.value("get_ipython().autoawait") is False


@pytest.mark.parametrize("profile", ["default", "cold"])
def test_no_file_of_the_users_breaks_a_start_or_a_fork(start, profile):
    session = start(profile=profile)
    session.value("""
import sys
for name in [*sys.stdlib_module_names, 'cellblock_seed']:
    open(f'{name}.py', 'w').write('raise SystemExit')
open('resource.py', 'w').write('mine = True')
""")
    if profile == "default":
        session.post("/restart").expect(200)
        assert session.model["kernels"][0]["started_from"] == "template"
    session.execute("1 / 0")  # IPython imports more for its first traceback, as it does anywhere
    session.value(
        "import sys; sys.path.insert(0, ''); sys.modules.pop('resource', 0); import resource"
    )
    for each in descendants(session):
        assert each.value("sys.modules['resource'].mine, sys.path[0]") == (True, "")
