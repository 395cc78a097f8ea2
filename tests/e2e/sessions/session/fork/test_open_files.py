"""Open files and mappings across forks, roll-backs and restorations."""

import pytest

from support.languages import require_kernel


def fail(session, code=""):
    failed = session.execute(f"{code}\n1 / 0", restore_on_failure=True)
    assert (failed["error"]["ename"], failed["restored"]) == ("ZeroDivisionError", True), failed


def test_a_restoration_leaves_no_file_at_odds_with_its_writer(session):
    session.value("""
import gzip, os, zipfile
text = open('text', 'w'); scratch = open('/tmp/text', 'w')
packed = gzip.open('packed', 'wt'); archive = zipfile.ZipFile('archive', 'w')
open('rows', 'w').write('abcdef'); rows = open('rows', 'rb', buffering=0)
def write(word, flushes=True):
    for each in (text, scratch, packed):
        each.write(word)
        if flushes: each.flush()
    archive.writestr(word, word * 9000)
write('one ', flushes=False); rows.read(2)
""")
    fail(session, "write('failed '); rows.read(2); archive.close(); os.remove('rows')")
    session.value("write('two'); [each.close() for each in (text, scratch, packed, archive)];")

    assert session.value("""
archive = zipfile.ZipFile('archive')
(open('text').read(), open('/tmp/text').read(), gzip.open('packed').read(), archive.namelist(),
 archive.testzip(), rows.read(), os.path.exists('rows'))
""") == ("one failed two", "one failed two", b"one two", ["one ", "two"], None, b"cdef", False)


SQLITE = """
import sqlite3
databases = {}
for mode in ('delete', 'wal'):
    for state in ('idle', 'busy'):
        db = databases[f'{mode}-{state}'] = sqlite3.connect(f'{mode}-{state}')
        db.execute(f'pragma journal_mode={mode}'); db.execute('create table t (who, padding)')
def insert(who, count):
    for db in databases.values():
        db.executemany('insert into t values (?, randomblob(500))', [[who]] * count)
def commit(state=''):
    for name, db in databases.items():
        if name.endswith(state): db.commit()
def close():
    for db in databases.values(): db.close()
def look(name):
    db = sqlite3.connect(name)
    rows = db.execute('select who, count(*) from t group by 1')
    return db.execute('pragma integrity_check').fetchall(), dict(rows)
insert('before', 10); commit('idle')
"""


@pytest.mark.parametrize("ending", ["", "close()"])
def test_sqlite_keeps_commits_unless_a_transaction_was_open(session, ending):
    session.value(SQLITE)
    fail(session, f"insert('failed', 500); commit(); insert('unfinished', 9); {ending}")
    session.value("insert('after', 20); commit(); close()")

    undone = ([("ok",)], {"before": 10, "after": 20})
    kept = ([("ok",)], {"before": 10, "failed": 500, "after": 20})
    assert session.value("{name: look(name) for name in databases}") == {
        "delete-idle": kept,
        "wal-idle": kept,
        "delete-busy": undone,
        "wal-busy": undone,
    }


DUCKDB = """
import duckdb, subprocess, sys
path = {!r}
con = duckdb.connect(path); con.execute('create table t (who text, n int)')
def insert(who, count): con.execute(f"insert into t select '{{who}}', range from range({{count}})")
def reread():
    con.close()
    return dict(duckdb.connect(path).sql('select who, count(*) from t group by 1').fetchall())
insert('before', 10)
"""


def test_duckdb_goes_back_with_its_connection_and_keeps_its_lock(session):
    session.value(DUCKDB.format("a.duckdb"))
    fail(session, "insert('failed', 300_000); con.execute('checkpoint')")
    session.value("con.execute('checkpoint');")
    fail(session, "insert('failed', 5)")
    fail(session, "insert('failed', 5); con.close()")
    session.value("insert('after', 20)")

    lock = "import fcntl; fcntl.lockf(open('a.duckdb'), fcntl.LOCK_SH | fcntl.LOCK_NB)"
    for each in (session.fork(), session):
        said = each.value(f"subprocess.run([sys.executable, '-c', {lock!r}], stderr=-1).stderr")
        assert b"BlockingIOError" in said
        assert each.value("reread()") == {"before": 10, "after": 20}


def test_a_large_file_goes_back_too_and_is_not_listed(session):
    session.value("big = open('big', 'w+b', buffering=0); big.write(b'a' * 20 * 2**20)")
    fail(session, "big.seek(5); big.write(b'b'); big.truncate(9)")
    assert session.value("big.tell(), open('big').read().count('a')") == (20 * 2**20,) * 2
    assert session.execute("1", restore_on_failure=True)["files"] == []


def test_two_sides_never_write_over_each_other_on_a_mount(start):
    parent = start(profile="sharing")
    parent.value(DUCKDB.format("shared/a.duckdb"))
    parent.value("con.execute('checkpoint'); log = open('shared/log', 'w'); log.write('both ')")
    fork = parent.fork()

    assert {"kind": "file", "name": "/home/user/shared/a.duckdb"} in fork.not_carried
    assert fork.execute("insert('fork', 1)")["error"]["ename"] == "ConnectionException"
    fork.value("log.write('fork'); log.close()")
    assert parent.value("open('shared/log').read()") == "both fork"
    parent.value("insert('after', 20)")
    assert parent.value("reread()") == {"before": 10, "after": 20}


@pytest.mark.parametrize("kernel", ["python3", "debian"])
def test_restorations_leak_no_descriptor(start, kernel):
    session = start(kernel=require_kernel(kernel))
    session.value("import os; kept = open('kept', 'wb')")
    counts = []
    for _ in range(7):
        fail(session, "print('out')")
        counts.append(session.value("print('out'); len(os.listdir('/proc/self/fd'))"))
    assert counts[-1] - counts[1] <= 2, counts  # the kernel's threads open some in their own time


def test_what_stays_in_tmp_is_listed(session):
    session.value("import os; os.mkdir('/tmp/empty'); open('/tmp/a.csv', 'w').close()")
    assert session.fork().not_carried == [{"kind": "file", "name": "/tmp/a.csv"}]


def test_a_private_mapping_is_each_sides_own(start):
    session = start(profile="sharing")
    session.value("""
import numpy
paths = ['a.npy', '/tmp/a.npy', 'shared/a.npy']
def save(value):
    for path in paths: numpy.save(path, numpy.full(9000, value))
save(1)
views = [numpy.load(path, mmap_mode='c') for path in paths]
for view in views: view[0] = 7
def look(): return [(int(view[0]), int(view[-1])) for view in views]
""")
    fork = session.fork()
    session.post("/checkpoints", {"name": "a"}).expect(201)

    assert session.value("save(2); look()") == [(2, 2)] * 3
    assert fork.value("look()") == [(7, 1)] * 3
    assert fork.value("int(numpy.load('a.npy')[0])") == 1
    session.roll_back("a")
    assert session.value("look()") == [(7, 1)] * 3
