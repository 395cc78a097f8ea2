import os
import re
import subprocess

import pytest

from support import KERNEL_ENV, Gateway, Scratch, wait_for
from support.e2b import Sandbox
from support.files import Files
from support.languages import languages_path, require_kernel
from support.mcp import tool_call
from support.v1 import Session

WARM = {"warm": True, "pool": 0}


def start_of(session):
    kernel = session.model["kernels"][0]
    return kernel["started_from"], kernel["cold_reason"]


@pytest.fixture(scope="module")
def warm():
    with Scratch() as scratch:
        scratch.kernelspec("python3")
        scratch.kernelspec("wrapped", ["/usr/bin/env", *scratch.ipykernel])
        scratch.kernelspec("broken", ["/bin/false", "{connection_file}"])
        project = scratch.write("project/sub/data.txt", "found").parent.parent
        profiles = {
            "default": WARM,
            "cold": {"warm": False},
            "pooled": {"warm": True, "preload": [], "pool": 1, "mounts": [f"{project}:/p:ro"]},
        }
        config = {"profiles": profiles, "log_level": "debug"}
        env = {"JUPYTER_PATH": languages_path(scratch.jupyter_path)}
        with Gateway(scratch, config=config, env=env, as_shipped=True) as gateway:
            yield gateway


def restock(gateway, kernel="python3"):
    """Returns once the pool holds a session that has not been taken."""

    def has_spare():
        ready = re.findall(rf"\[(.*?)\] a spare {kernel} is ready", gateway.log)
        return any(f"[{each}] starting kernel" not in gateway.log for each in ready)

    if not has_spare():
        Session.create(gateway, profile="pooled", kernel=kernel).__exit__()
    wait_for(has_spare, "the pool to refill")


PORTRAIT = """
import os, resource, signal, sys, threading
imported = {'numpy', 'pandas', 'matplotlib'} & set(sys.modules)
import duckdb, matplotlib, numpy, pandas, psutil, pyarrow
status = dict(line.split(':\\t') for line in open('/proc/self/status').read().splitlines())
{'imported': imported or None, 'path': sys.path, 'argv': sys.argv[:2], 'cwd': os.getcwd(),
 'env': {key: value for key, value in os.environ.items() if key != 'KERNEL_ID'},
 'names': sorted(dir()), 'history': len(In), 'directories': [str(each) for each in _dh],
 'status': [status[key] for key in ['Uid', 'Gid', 'Umask', 'SigBlk', 'SigIgn', 'CapPrm', 'CapBnd',
                                    'CapAmb', 'CapInh', 'NoNewPrivs', 'Seccomp', 'PPid']],
 'limits': open('/proc/self/limits').read(), 'oom': open('/proc/self/oom_score_adj').read(),
 'leads': os.getsid(0) == os.getpid(), 'stdin': os.read(0, 1),
 'lasting threads': [each.name for each in threading.enumerate() if not each.daemon],
 'history': [get_ipython().history_manager.session_number, len(In), len(Out)],
 'columns': pandas.options.display.max_columns, 'backend': matplotlib.get_backend(),
 'cores': [duckdb.sql("select current_setting('threads')").fetchone(), pyarrow.cpu_count()],
 'psutil': [dir(psutil.Process), psutil.Process().memory_full_info()._fields],
 'extensions': sorted(get_ipython().extension_manager.loaded)}
"""

BLAS_THREADS = """
import numpy, psutil
square = numpy.ones((1500, 1500))
def spent(): return {each.id: each.user_time for each in psutil.Process().threads()}
before = spent()
for _ in range(3): square @ square
sum(time - before.get(id, 0) > 0.04 for id, time in spent().items())
"""


def test_a_warm_kernel_looks_like_a_cold_one(warm):
    with Session.create(warm) as one, Session.create(warm, profile="cold") as other:
        assert start_of(one) == ("template", None)
        assert start_of(other) == ("cold", "the profile turns warm starts off")
        assert one.value("'/pandas/' in open('/proc/self/maps').read()")
        other.value("'/pandas/' in open('/proc/self/maps').read()")
        assert one.value(PORTRAIT) == other.value(PORTRAIT)
        assert one.value(BLAS_THREADS) == min(2, os.cpu_count())
        plot = one.execute("import matplotlib.pyplot as plt; plt.plot([1, 2]);")
        assert "image/png" in plot["outputs"][0]["data"]


@pytest.mark.skipif(os.cpu_count() < 2, reason="DuckDB starts no thread on one core")
def test_a_preloaded_duckdb_has_its_threads(serve):
    gateway = serve(config={"profiles": {"default": WARM | {"preload": ["duckdb"]}}})
    code = """
import duckdb, os
def count_with(threads):
    duckdb.execute(f'SET threads = {threads}').execute('SELECT 1')
    return len(os.listdir('/proc/self/task'))
threads, = duckdb.execute("SELECT current_setting('threads')").fetchone()
threads, count_with(threads) - count_with(1)
"""
    with Session.create(gateway) as session:
        assert start_of(session) == ("template", None)
        threads, workers = session.value(code, timeout_s=30)
        assert workers == threads - 1 > 0


def test_siblings_are_strangers_with_random_streams_of_their_own(warm):
    draw = """
import numpy, os, random, secrets, tempfile, uuid
[random.random(), numpy.random.rand(), numpy.random.default_rng().random(), secrets.token_hex(),
 uuid.uuid4().hex, tempfile.mktemp(), get_ipython().kernel.session.session,
 *[os.readlink(f'/proc/self/ns/{kind}') for kind in ['user', 'pid', 'net', 'mnt', 'ipc']]]
"""
    with Session.create(warm) as one, Session.create(warm) as other:
        assert not set(one.value(draw)) & set(other.value(draw))
        assert one.value("sum(name.isdigit() for name in os.listdir('/proc'))") == 2
        opened = one.execute("open('/proc/self/exe', 'r+b')")
        assert "Read-only" in opened["text"] or "denied" in opened["text"]


def test_a_warm_kernel_exits_without_being_signalled(warm):
    note_signal = (
        "import faulthandler; faulthandler.register(15, open('signalled', 'a'), chain=True)"
    )
    for _ in range(8):
        with Session.create(warm, workspace="exits") as session:
            session.value(note_signal)
    assert Files(warm, "/v1/workspaces/exits").read("signalled") == b""


def test_modules_that_come_later_win_over_preloads(warm):
    with Session.create(warm) as session:
        session.value("""
import os, site
os.makedirs(site.getusersitepackages())
open(site.getusersitepackages() + '/pandas.py', 'w').write('origin = "installed"')
open('helper.py', 'w').write('origin = "workspace"')
open('matplotlibrc', 'w').write('lines.linewidth: 9')
""")
        assert session.value("import helper, pandas; helper.origin, pandas.origin") == (
            "workspace",
            "installed",
        )
        assert session.value("import matplotlib; matplotlib.rcParams['lines.linewidth']") == 9

        session.post("/restart").expect(200)
        source, reason = start_of(session)
        assert source == "cold" and reason.endswith("pandas.py shadows a preloaded module")


VARIABLES_FIRST = """
import ctypes, os, PIL.Image
os.environ.update(MPLBACKEND='svg', OMP_NUM_THREADS='1', OPENBLAS_NUM_THREADS='1')
import matplotlib.pyplot as plt, pyarrow
plt.plot([1, 2]); plt.savefig('a.png'); plt.close()
blas, = {word for word in open('/proc/self/maps').read().split() if 'openblas' in word}
blas = ctypes.CDLL(blas)
count = getattr(blas, 'scipy_openblas_get_num_threads64_', None) or blas.openblas_get_num_threads
plt.get_backend(), count(), pyarrow.cpu_count(), PIL.Image.open('a.png').format
"""

FILES_FIRST = """
import glob, os, shutil, site
for folder in ('.fonts', '.config/matplotlib/stylelib'): os.makedirs(folder)
font, = glob.glob(site.getsitepackages()[0] + '/matplotlib/mpl-data/fonts/ttf/cmr10.ttf')
shutil.copy(font, '.fonts/mine.ttf')
open('.config/matplotlib/stylelib/mine.mplstyle', 'w').write('lines.markersize: 3')
open('.config/matplotlib/matplotlibrc', 'w').write('lines.linewidth: 9')
import pandas, matplotlib.font_manager, matplotlib.pyplot as plt
plt.style.use('mine')
pandas.Series([1, 2]).plot()
fonts = [each.fname for each in matplotlib.font_manager.fontManager.ttflist]
lines = plt.rcParams['lines.markersize'], plt.rcParams['lines.linewidth']
'/home/user/.fonts/mine.ttf' in fonts, *lines
"""


@pytest.mark.parametrize("profile", ["default", "cold"])
@pytest.mark.parametrize(
    ("code", "right", "pictures"),
    [(VARIABLES_FIRST, "('svg', 1, 1, 'PNG')", 0), (FILES_FIRST, "(True, 3.0, 9.0)", 1)],
    ids=["variables", "files"],
)
def test_what_comes_before_the_first_import_is_heeded(warm, profile, code, right, pictures):
    with Session.create(warm, profile=profile) as session:
        assert start_of(session)[0] == {"default": "template", "cold": "cold"}[profile]
        ran = session.execute(code)
        assert ran["status"] == "ok" and "cellblock" not in ran["stderr"], ran["text"]
        shown = [each["data"] for each in ran["outputs"] if "data" in each]
        assert shown[0]["text/plain"] == right
        assert sum("image/png" in each for each in shown) == pictures


def test_matplotlib_uses_a_dependency_that_was_installed_since(warm):
    with Session.create(warm) as session:
        assert session.value("""
import shutil, site
shutil.copytree(site.getsitepackages()[0] + '/cycler', site.getusersitepackages() + '/cycler')
import matplotlib, cycler
colours = matplotlib.rcParams['axes.prop_cycle']
cycler.__file__.startswith('/home/user'), type(colours) is cycler.Cycler
""") == (True, True)


OWN_NUMPY = """
import shutil, site
shutil.copytree(site.getsitepackages()[0] + '/numpy', site.getusersitepackages() + '/numpy',
                ignore=shutil.ignore_patterns('tests'));
"""
OTHER_SETTINGS = """
import os
os.environ.update(NUMPY_MADVISE_HUGEPAGE='0', PANDAS_FUTURE_INFER_STRING='0', OMP_NUM_THREADS='1')
"""
ANALYSIS = """
import numpy, pandas, pyarrow, matplotlib.pyplot as plt
pandas.DataFrame({'key': list('aba'), 'n': numpy.arange(3)}).to_parquet('a.parquet')
sums = pandas.read_parquet('a.parquet').groupby('key').n.sum()
arrays = [sums.values, pyarrow.array([1]).to_numpy(), sums.plot().transData.transform([(0, 1)])]
plt.savefig('a.png'); plt.close()
assert sums.to_dict() == {'a': 2, 'b': 1} and {type(each) for each in arrays} == {numpy.ndarray}
"""


@pytest.mark.parametrize(
    ("first", "question", "right"),
    [
        (OWN_NUMPY, "numpy.__file__.startswith('/home/user')", "True"),
        (
            OTHER_SETTINGS,
            "numpy._core.multiarray._get_madvise_hugepage(), pandas.Series(['a']).dtype.name, "
            "pyarrow.cpu_count()",
            "(False, 'object', 1)",
        ),
    ],
    ids=["own numpy", "variables"],
)
def test_compiled_preloads_are_imported_afresh(warm, first, question, right):
    with Session.create(warm) as session:
        session.value(first)
        assert session.execute(ANALYSIS + question)["text"] == right


def test_a_preload_that_cannot_be_imported_afresh_refuses_another_numpy(serve):
    gateway = serve(config={"profiles": {"default": WARM | {"preload": ["contourpy"]}}})
    with Session.create(gateway) as session:
        session.value(OWN_NUMPY)
        error = session.execute("import numpy, contourpy")["error"]
        assert error["evalue"].startswith("contourpy was preloaded with the installation's numpy")


def test_a_variable_that_comes_too_late_for_a_library_is_named(warm):
    with Session.create(warm) as session:
        ran = session.execute("import os; os.environ['OPENBLAS_VERBOSE'] = '0'; import numpy")
        assert "numpy was preloaded before OPENBLAS_VERBOSE was set" in ran["stderr"]


def test_a_preload_can_be_imported_lazily(warm):
    with Session.create(warm) as session:
        assert session.value("""
import sys
from importlib import util
spec = util.find_spec('numpy')
loader = spec.loader = util.LazyLoader(spec.loader)
lazy = sys.modules['numpy'] = util.module_from_spec(spec)
loader.exec_module(lazy)
total = int(lazy.arange(4).sum())
import pandas, numpy
total, lazy is numpy, type(numpy.__spec__.loader).__name__
""") == (6, True, "SourceFileLoader")


def test_a_workspace_that_shadows_a_preload_starts_cold(warm):
    warm.request("PUT", "/v1/workspaces/shadowing").expect(201)
    Files(warm, "/v1/workspaces/shadowing").put("pandas.py", b"mine = True").expect(201)
    with Session.create(warm, workspace="shadowing") as session:
        assert start_of(session) == ("cold", "/home/user/pandas.py shadows a preloaded module")
        assert session.value("import pandas; pandas.mine")


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ({"env": {"PYTHONHASHSEED": "1"}}, "changes PYTHONHASHSEED"),
        ({"env": {"MPLBACKEND": "agg"}}, "changes MPLBACKEND"),
        ({"kernel": "wrapped"}, "its command is not"),
    ],
)
def test_a_cold_start_says_why(warm, body, reason):
    with Session.create(warm, **body) as session:
        source, given = start_of(session)
        assert source == "cold" and reason in given
        assert session.value("import os; dict(os.environ)").items() >= body.get("env", {}).items()


def test_a_request_with_its_own_variables_and_limits_is_still_warm(warm):
    restock(warm)
    body = {"env": {"COLOUR": "red"}, "limits": {"memory_mb": 300, "disk_mb": 20}}
    with Session.create(warm, profile="pooled", **body) as session:
        assert start_of(session) == ("template", None)
        assert session.value(
            "import os, resource as r; os.environ['COLOUR'], r.getrlimit(r.RLIMIT_FSIZE)[0]"
        ) in [("red", 20 * 2**20), ("red", -1)]  # the second, under a quota
        assert "300 MiB" in session.execute("b'x' * 2**29; import time; time.sleep(60)")["text"]


@pytest.mark.parametrize(("kernel", "code"), [("python3", "print(6 * 7)"), ("bash", "echo 42")])
def test_the_pool_serves_any_language_and_reuses_nothing(warm, kernel, code):
    seen = set()
    for _ in range(2):
        restock(warm, require_kernel(kernel))
        with Session.create(warm, profile="pooled", kernel=kernel, limits={"idle_s": 99}) as taken:
            assert start_of(taken)[0] == "pool"
            assert taken.model["limits"]["idle_s"] == 99
            assert taken.files.names() == []
            assert taken.get("/notebook").json["metadata"]["language_info"]["name"] in kernel
            execution = taken.execute(code)
            assert (execution["stdout"], execution["execution_count"]) == ("42\n", 1)
            taken.files.put("left", b"behind").expect(201)
            seen |= {taken.id, taken.model["kernel_id"]}
    assert len(seen) == 4


def test_the_pool_serves_jupyter_clients_with_their_variables_and_folder(warm):
    restock(warm)
    env = {"KERNEL_PROFILE": "pooled", "KERNEL_USERNAME": "ü'", "KERNEL_WORKING_DIR": "/p/sub"}
    with warm.start_kernel(env=env) as kernel:
        session = Session(warm, kernel.model["cellblock"]["session_id"])
        assert start_of(session)[0] == "pool"
        code = "import os; print(os.environ['KERNEL_USERNAME'], open('data.txt').read())"
        assert kernel.execute(code).stdout == "ü' found\n"


def test_the_pool_serves_mcp_and_e2b(serve):
    profiles = {"default": {"warm": True, "preload": [], "pool": 1}}
    gateway = serve(config={"profiles": profiles, "log_level": "debug"})

    def await_spare(count):
        wait_for(lambda: gateway.log.count("a spare python3 is ready") == count, "a spare")

    Session.create(gateway).__exit__()
    await_spare(1)
    gateway.post("/mcp", tool_call("run_code", code="1")).expect(200)
    await_spare(2)
    Sandbox.create(gateway, envVars={}, metadata={}).execute("1")
    sessions = [
        Session(gateway, each["id"]) for each in gateway.get("/v1/sessions").json["sessions"]
    ]
    assert [start_of(each)[0] for each in sessions] == ["pool", "pool"]


def test_the_pool_gives_up_on_a_kernel_that_cannot_start(warm):
    assert warm.post("/v1/sessions", {"profile": "pooled", "kernel": "broken"}).status >= 400
    wait_for(lambda: 'the pool has no "broken" kernel for a while' in warm.log)


@pytest.fixture
def venv(scratch):
    """An installation of the test's own, which borrows the default kernel's packages."""
    prefix = scratch.path / "venv"
    command = [KERNEL_ENV / "bin/python", "-m", "venv", "--without-pip", "--system-site-packages"]
    subprocess.run([*command, prefix], check=True)
    scratch.kernelspec("python3", [prefix / "bin/python", *scratch.ipykernel[1:]])
    return next(prefix.glob("lib/python3*/site-packages"))


def test_a_template_that_goes_stale_or_dies_is_rebuilt(serve, venv):
    (venv / "library.py").write_text("version = 1")
    gateway = serve(config={"profiles": {"default": WARM | {"preload": ["library"]}}})

    def create_warm():
        session = Session.create(gateway)
        return start_of(session)[0] == "template" and session

    first = create_warm()
    (venv / "upgrade").write_text("version = 22")
    (venv / "upgrade").rename(venv / "library.py")
    assert Session.create(gateway).value("import library; library.version") == 22
    assert wait_for(create_warm).value("import library; library.version") == 22

    [template] = gateway.process.select(
        lambda each: each.ppid() == gateway.process.pid and "cellblock_seed" in each.cmdline()
    )
    template.kill()
    wait_for(lambda: gateway.log.count("has ended or gone stale") == 2)
    assert create_warm()

    (venv / "library.py").write_text("version = 333")  # in place
    wait_for(lambda: gateway.log.count("has ended or gone stale") == 3)
    assert create_warm().value("import library; library.version") == 333
    assert first.value("import library; library.version") == 1


def test_a_broken_preload_costs_only_the_warm_start(serve, venv):
    (venv / "library.py").write_text("raise ValueError('broken')")
    session = Session.create(
        serve(config={"profiles": {"default": WARM | {"preload": ["library"]}}})
    )
    source, reason = start_of(session)
    assert source == "cold" and "preload library: ValueError('broken')" in reason


@pytest.mark.parametrize(
    ("failure", "reason"),
    [("raise ValueError('no sockets')", "no sockets"), ("os.abort()", "gone")],
)
def test_a_child_that_fails_as_it_starts_costs_only_the_warm_start(serve, venv, failure, reason):
    (venv / "library.py").write_text(f"""
import os
from ipykernel.kernelapp import IPKernelApp
def fail(app): {failure}
IPKernelApp.init_gui_pylab = fail
""")
    session = Session.create(
        serve(config={"profiles": {"default": WARM | {"preload": ["library"]}}})
    )
    source, given = start_of(session)
    assert source == "cold" and reason in given
    assert session.value("1 + 1") == 2


def test_the_gateway_stops_while_a_kernel_is_entering_its_jail(serve, venv):
    (venv / "library.py").write_text("""
import os, time
def linger():
    if os.path.exists('/proc/1'): open('/home/user/entering', 'w'); time.sleep(600)
os.register_at_fork(after_in_child=linger)
""")
    profile = {"warm": True, "pool": 1, "preload": ["library"]}
    gateway = serve(config={"profiles": {"default": profile}})
    wait_for(lambda: list(gateway.state_dir.glob("workspaces/*/entering")))
    gateway.stop()
    assert not list(gateway.state_dir.glob("workspaces/*"))


def test_no_template_runs_an_installation_that_sessions_can_write(scratch, serve, venv):
    profiles = {"default": WARM, "other": {"mounts": [f"{venv}:/packages:rw"]}}
    source, reason = start_of(Session.create(serve(config={"profiles": profiles})))
    assert source == "cold" and "sessions can write to" in reason


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_template_sees_no_more_than_a_jail(scratch, serve, venv):
    canary = scratch.write("canary", "secret")
    (venv / "library.py").write_text(f"""
import os
saw = [os.path.exists({str(canary)!r}), 'CELLBLOCK_TOKEN' in dict(os.environ),
       os.access(__file__, os.W_OK), os.getuid(),
       [name for name in os.listdir('/proc') if name.isdigit() and int(name) != os.getpid()]]
""")
    gateway = serve(config={"profiles": {"default": WARM | {"preload": ["library"]}}})
    session = Session.create(gateway)
    assert start_of(session) == ("template", None)
    assert session.value("import library; library.saw") == [False, False, False, 1000, []]
    assert not gateway.process.select(lambda each: "python" in each.name() and not each.uids().real)
