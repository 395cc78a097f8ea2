"""What a kernel's saved state carries, and how it says what it does not."""

import os
import shutil
from pathlib import Path

import pytest

from support import Gateway, Scratch
from support.languages import languages_path, require_kernel
from support.saved_cases import ANALYSIS, PLAIN, carry, run
from support.v1 import Session

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(scope="module")
def server():
    """Its "plain" kernel is the kernel environment's Python."""
    with Scratch() as scratch:
        scratch.kernelspec("plain")
        env = {"JUPYTER_PATH": languages_path(scratch.jupyter_path)}
        with Gateway(scratch, env=env) as gateway:
            yield gateway


def stop(session):
    saved = session.post("/stop", {}).expect(200).json["saved"]
    return {each["name"] for each in saved["not_carried"]}


def resume(session):
    woken = session.post("/resume", timeout=160).expect(200).json
    return {each["name"] for each in woken["not_carried"]}


def saved_file(session):
    [path] = (session.gateway.state_dir / "saved" / session.id).iterdir()
    return path


def test_pythons_own_values_come_back_twice_once_without_cloudpickle(server):
    with Session.create(server, kernel="plain") as session:
        run(session, "import sys; sys.modules['cloudpickle'] = None")  # until it first wakes
        carry(session, PLAIN, stops=2)


def test_an_analysts_values_come_back(server):
    with Session.create(server, kernel=require_kernel("python3")) as session:
        run(session, "CREATE TABLE from_a_cell AS SELECT 1 AS n", kernel="sql")
        carry(session, {"functions": PLAIN["functions"], "classes": PLAIN["classes"], **ANALYSIS})
        assert session.execute("FROM from_a_cell", kernel="sql")["table"]["rows"] == [[1]]


@pytest.mark.long
@pytest.mark.parametrize("kernel", ["debian", "xpython"])
def test_other_pythons_carry_them_too(server, kernel):
    with Session.create(server, kernel=require_kernel(kernel)) as session:
        cases = {name: PLAIN[name] for name in ("identity", "functions", "classes")}
        carry(session, cases, counts=kernel != "xpython")


UNSAVABLE = """
import ctypes, os, socket, sqlite3, threading
shared = [1]
generator = (each for each in shared)
written = open('written', 'w'); written.write('flushed')
connection = socket.socket(); held = threading.Lock(); held.acquire()
holder = [shared, {'deep': generator}]
class Refuses:
    def __reduce__(self): raise SystemExit
class Exits:
    def __reduce__(self): os._exit(1)
class Crashes:
    def __getstate__(self): ctypes.string_at(0)
refuses, exits, crashes = Refuses(), Exits(), Crashes()
import fractions
fractions.Fraction.__reduce__ = lambda _: ctypes.string_at(0); trusted = [fractions.Fraction(1)]
os.system('sleep 600 & until grep -qx sleep /proc/$!/comm; do :; done')
os.system('touch /tmp/scratch /tmp/"unnamed"')
lite = sqlite3.connect(':memory:'); lite.execute('CREATE TABLE t (x)')
lite.execute('INSERT INTO t VALUES (1), (2)'); lite.create_function('mine', 0, int)
unread = lite.execute('SELECT * FROM t')
after = {'shared': shared}
"""


def test_a_value_that_cannot_be_saved_costs_only_itself(server):
    with Session.create(server, kernel="plain") as session:
        run(session, UNSAVABLE)
        lost = {"generator", "written", "connection", "held", "holder", "unread"}
        lost |= {"refuses", "exits", "crashes", "trusted"}
        assert {name.partition(" (")[0] for name in stop(session)} == lost | {
            "sleep",
            "/tmp/scratch",
            "SQLite's function mine",
            "SQLite's open transaction",
        }
        first = session.execute(f"assert not {lost} & set(dir())")
        assert first["status"] == "ok"
        assert all(f"variable {name}" in first["stderr"] for name in lost)
        assert session.value("after['shared'] is shared, open('written').read()") == (
            True,
            "flushed",
        )
        assert session.value("lite.execute('SELECT * FROM t').fetchall()") == [(1,), (2,)]


UNLOADABLE = """
import os
class Fragile:
    def __init__(self, fate): self.fate = fate
    def __setstate__(self, state):
        if state['fate'] == 'raise': raise ValueError
        if state['fate'] == 'exit': os._exit(1)
        self.fate = state['fate']
class Node: pass
raises = [Fragile('raise'), [1]]; inner = raises[1]; again = {'same': raises[0]}
parent = Node(); parent.child = Node(); parent.child.parent = parent; parent.last = Fragile('raise')
child = parent.child
def tagged(): pass
tagged.tag = Fragile('raise')
fatal = Fragile('exit')
fine = Fragile('fine'); pair = (inner, fine)
"""


def test_a_value_that_cannot_be_loaded_costs_only_what_holds_it(server):
    with Session.create(server, kernel="plain") as session:
        run(session, UNLOADABLE)
        assert stop(session) == set()
        assert resume(session) == {"raises", "again", "parent", "child", "tagged", "fatal"}
        first = session.execute("assert pair == ([1], fine) and pair[0] is inner and fine.fate")
        assert first["status"] == "ok"
        assert first["stderr"].count("\n") == 1


HANGS = """
import itertools, time
class Hangs:
    def __reduce__(self): time.sleep(600)
class Endless:
    def __reduce__(self): return list, (), None, itertools.repeat(1)
class HangsLater:
    def __reduce__(self): return time.sleep, (600,)
class Spins:
    def __reduce__(self): sum(itertools.repeat(1))
class SpinsLater:
    def __reduce__(self): return sum, (itertools.repeat(1),)
spins, spins_later = Spins(), SpinsLater()
hangs, endless, hangs_later, kept = Hangs(), Endless(), HangsLater(), 1
"""


@pytest.mark.long
def test_a_value_that_takes_for_ever_costs_only_itself(serve):
    with Session.create(serve(config={"save_timeout_s": 20})) as session:
        run(session, HANGS)
        assert stop(session) == {"hangs", "endless", "spins"}
        assert resume(session) == {"hangs", "endless", "spins", "hangs_later", "spins_later"}
        assert session.value("kept") == 1


LARGE = {
    "frame": (
        "import numpy as np, pandas as pd\n"
        "big = pd.DataFrame(np.ones((10_000_000, 5)), copy=False); other = big.iloc[1:]",
        "big.shape == (10_000_000, 5) and other.iloc[-1, -1] == 1",
    ),
    "records": (
        "big = [{'name': str(n), 'tags': [n]} for n in range(1_200_000)]; other = big[5], big",
        "big[-1]['tags'] == [1_199_999] and other[0] is big[5] and other[1] is big",
    ),
    "table": (
        "import duckdb; duckdb.sql('CREATE TABLE t AS SELECT hash(range) FROM range(35_000_000)')",
        "duckdb.sql('SELECT count(*) FROM t').fetchone() == (35_000_000,)",
    ),
}


@pytest.mark.long
@pytest.mark.parametrize("kind", LARGE)
def test_a_state_that_fills_most_of_the_memory_comes_back(server, kind):
    with Session.create(server, kernel="plain", limits={"memory_mb": 600}) as session:
        run(session, LARGE[kind][0])
        assert stop(session) == resume(session) == set()
        assert session.value(f"bool({LARGE[kind][1]})")


R_STATE = """
library(tools); dir.create('work'); setwd('work'); Sys.setenv(CHOSEN = 'yes'); options(digits = 4)
options(chosen = list(a = 1, f = function() rate)); Sys.unsetenv('LANG')
frame <- data.frame(x = 1:5, y = c(2, 4, 6, 8, 11)); model <- lm(y ~ x, frame)
state <- new.env(); state$n <- 1; alias <- list(state); rate <- 2; scale <- function(x) x * rate
big <- runif(2e5); copy <- big; .hidden <- 1; lockBinding('.hidden', globalenv())
makeActiveBinding('live', function() rate, globalenv())
setClass('Person', representation(name = 'character'))
invisible(setGeneric('greet', function(x) standardGeneric('greet')))
invisible(setMethod('greet', 'Person', function(x) x@name)); ada <- new('Person', name = 'Ada')
connection <- file('log', 'w'); set.seed(1); first <- runif(1)
"""
R_CHECK = """
rate <- 3; state$n <- 2; second <- runif(1); set.seed(1)
stopifnot(
    identical(c(first, second), runif(2)), scale(1) == 3, live == 3, alias[[1]]$n == 2,
    round(coef(model)[[2]], 1) == 2.2, identical(big, copy),
    bindingIsLocked('.hidden', globalenv()),
    greet(ada) == 'Ada', 'package:tools' %in% search(), basename(getwd()) == 'work',
    Sys.getenv('CHOSEN') == 'yes', getOption('digits') == 4, !exists('connection'),
    getOption('chosen')$f() == 3, Sys.getenv('LANG') == '')
"""


def test_r_carries_its_global_environment(server):
    with Session.create(server, kernel=require_kernel("ir")) as session:
        run(session, R_STATE)
        assert stop(session) == {"connection"}
        assert saved_file(session).stat().st_size < 2.5e6
        first = run(session, R_CHECK)
        assert (first["execution_count"], "variable connection" in first["stderr"]) == (2, True)
        assert run(session, "1")["stderr"] == ""


@pytest.mark.parametrize("user", ["ordinary"])
def test_an_ordinary_users_fork_is_saved(serve):
    fork = Session.create(serve()).fork()
    carry(fork, {"functions": PLAIN["functions"]})


FORMATS = {
    "python-1": (
        "plain",
        """
import numpy as np, pandas as pd, sqlite3
class Account:
    def total(self): return float(self.sums.sum()) * rate
rate = 2; account = Account(); account.sums = np.arange(4.0); half = account.sums[2:]
frame = pd.DataFrame({'a': [1, 2]}); lost = (each for each in [1])
lite = sqlite3.connect(':memory:'); lite.executescript('CREATE TABLE t AS SELECT 5');
""",
        """
rate = 3; half[0] = 6
assert isinstance(account, Account) and account.total() == 30 and frame.a.tolist() == [1, 2]
assert lite.execute('SELECT * FROM t').fetchall() == [(5,)]
""",
    ),
    "r-1": (
        "ir",
        "rate <- 2; scale <- function(x) x * rate; lost <- file('lost', 'w')",
        "stopifnot(scale(2) == 4)",
    ),
}


@pytest.mark.parametrize("name", ["python-1", pytest.param("r-1", marks=pytest.mark.long)])
def test_a_file_of_each_released_format_loads(server, name):
    """WRITE_FIXTURE=NAME writes the file of a new format. Never write that of an old one again."""
    kernel, cell, check = FORMATS[name]
    is_new = os.environ.get("WRITE_FIXTURE") == name
    with Session.create(server, kernel=kernel) as session:
        run(session, cell if is_new else "placeholder = 1")
        stop(session)
        if is_new:
            shutil.copyfile(saved_file(session), FIXTURES / name)
        shutil.copyfile(FIXTURES / name, saved_file(session))
        assert "variable lost" in run(session, check)["stderr"]


def test_another_version_of_python_compiles_functions_again(server):
    with (
        Session.create(server, kernel="plain") as first,
        Session.create(server, kernel=require_kernel("debian")) as second,
    ):
        run(first, "class A:\n    def twice(self, x): return [n * 2 for n in x]\na = A()")
        run(second, "placeholder = 1")
        stop(first), stop(second)
        shutil.copyfile(saved_file(first), saved_file(second))
        assert second.value("a.twice([2])") == [4]


@pytest.mark.long
@pytest.mark.parametrize(
    "damage", [lambda data: data[:-100], lambda data: data.replace(b"1", b"9")]
)
def test_a_damaged_or_later_file_is_refused_and_the_session_runs(server, damage):
    with Session.create(server, kernel="plain") as session:
        run(session, "n = 1")
        stop(session)
        saved_file(session).write_bytes(damage(saved_file(session).read_bytes()))
        assert resume(session)
        assert session.value("'n' in dir()") is False
