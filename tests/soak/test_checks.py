"""Each of the soak's checks fails when it should."""

import os
import sqlite3
from contextlib import closing
from subprocess import PIPE, Popen

import pytest

from soak import leaks
from soak.aimed import Act
from soak.ledger import (
    Job,
    check_loss_is_shown,
    check_record,
    check_runs,
    check_store,
    check_variable,
)
from support.v1 import Session

LINES = ["a 0 .\n", "a 1 .\n", "a 2 .\n"]
WHOLE = "".join(LINES)


def recorded(tag="a", **changes):
    job = Job(tag)
    execution = {"id": tag, "code": job.code, "status": "ok", "stdout": job.output}
    return execution | {"error": None, "stderr": ""} | changes


@pytest.mark.parametrize(
    ("executions", "client", "is_harmed", "complaint"),
    [
        ([], {}, True, "is not recorded"),
        ([recorded(), recorded(id="again")], {}, True, "recorded 2 times"),
        ([recorded(id="other")], {}, True, "changed its id"),
        ([recorded(status="running")], {}, True, "hangs"),
        ([recorded(status="died")], {}, False, "died without cause"),
        ([recorded(status="died")], {"told": "ok"}, True, "was told ok"),
        ([recorded(stdout=LINES[0] + WHOLE)], {}, True, "record of a departs at 8"),
        ([recorded(stdout=WHOLE + LINES[2])], {}, True, "record of a departs at 18"),
        ([recorded(stdout=LINES[0] + LINES[2], status="died")], {}, True, "record of a departs"),
        ([recorded(stdout=LINES[0])], {}, True, "record of a stops short"),
        ([recorded(stdout="", status="died")], {"heard": LINES[0]}, True, "lacks what was heard"),
        ([recorded()], {"heard": LINES[0] * 2}, True, "heard of a departs"),
        ([recorded()], {"heard": LINES[0], "told": "ok"}, True, "heard of a stops short"),
    ],
)
def test_a_wrong_record_is_caught(executions, client, is_harmed, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_record([Job("a", id="a", is_acknowledged=True, **client)], executions, is_harmed)


def test_a_wrong_order_is_caught():
    jobs = [Job(tag, id=tag) for tag in "ab"]
    assert check_record(jobs, [recorded("a"), recorded("b")], False) == {"a": "ok", "b": "ok"}
    with pytest.raises(AssertionError, match="out of order"):
        check_record(jobs, [recorded("b"), recorded("a")], False)


@pytest.mark.parametrize(("runs", "complaint"), [("abb", "ran twice"), ("b", "without running")])
def test_a_wrong_number_of_runs_is_caught(runs, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_runs({"a": "ok", "b": "died"}, runs)


@pytest.mark.parametrize(
    ("seen", "complaint"),
    [("a", "stale"), ("ad", "stale"), ("ba", "of"), ("bbd", "of"), ("x", "of")],
)
def test_a_stale_variable_is_caught_but_not_one_that_began_again(seen, complaint):
    statuses = {"a": "ok", "b": "ok", "c": "died", "d": "ok"}
    for right in ("", "d", "bd", "abd", "abcd"):
        check_variable(list(right), list("abcd"), statuses)
    with pytest.raises(AssertionError, match=f"its variable is.* {complaint}"):
        check_variable(list(seen), list("abcd"), statuses)


def test_a_silent_loss_is_caught():
    check_loss_is_shown([recorded(), recorded(status="died")])
    check_loss_is_shown([recorded(stderr="its variables are gone")])
    with pytest.raises(AssertionError, match="no cell says so"):
        check_loss_is_shown([recorded()])


@pytest.mark.parametrize(("name", "step"), [("memory_kib", 200), ("descriptors", 3)])
def test_growth_is_caught_but_not_the_filling_of_caches_or_a_busy_moment(name, step):
    samples = [{"memory_kib": 2000 * min(leg, 3), "descriptors": 30 + leg % 2} for leg in range(12)]
    samples[-1][name] += 20 * step
    leaks.check_flat(samples)
    for leg, sample in enumerate(samples):
        sample[name] += leg * step
    with pytest.raises(AssertionError, match=f"{name} grew"):
        leaks.check_flat(samples)


def test_a_damaged_store_is_caught(tmp_path):
    path = tmp_path / "store.db"
    with closing(sqlite3.connect(path)) as store:
        store.executescript("CREATE TABLE t (a UNIQUE); INSERT INTO t VALUES ('sound')")
    check_store(path)
    path.write_bytes(path.read_bytes().replace(b"sound", b"wrong", 1))
    with pytest.raises(AssertionError, match="damaged"):
        check_store(path)


def test_a_mount_is_caught(tmp_path):
    script = 'mount -t tmpfs none "$0" && echo mounted && cat'
    argv = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    with Popen(argv, stdin=PIPE, stdout=PIPE) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        assert leaks.mounts(holder.pid, tmp_path).total() == 1
        assert not leaks.mounts(os.getpid(), tmp_path)


def spoil_what_must_be_whole(act, session):
    act.write("old")
    act.check("old", "new")
    with pytest.raises(AssertionError, match="session is not wholly new"):
        act.check("new")
    for spoiling in ("age = 'new'", "ballast = ballast[1:]", "pathlib.Path('aged-7').unlink()"):
        act.write("old")
        session.value(spoiling)
        with pytest.raises(AssertionError, match="session is not wholly old or new"):
            act.check("old", "new")

    session.post("/changes/apply").expect(200)
    act.check_host("old", "new")
    act.write("new")
    session.post("/changes/apply", {"paths": ["s/aged-1"]}).expect(200)
    with pytest.raises(AssertionError, match="host's folder is not wholly old or new"):
        act.check_host("old", "new")
    with pytest.raises(AssertionError, match="not as it was applied"):
        act.visit.check_host()
    act.visit.applied = None


def test_a_real_loss_and_a_real_leak_are_caught(soak):
    session = Session.create(soak.rig.gateway, profile="project")
    act = Act(soak, "s", play=None, volley=None)
    visit = act.visit
    visit.id = session.id
    spoil_what_must_be_whole(act, session)
    visit.wait()
    session.post("/snapshots", {"name": "leaked"}).expect(201)
    visit.audit()

    session.execute(visit.jobs[0].code)
    with pytest.raises(AssertionError, match="recorded 2 times"):
        visit.check_kept()
    visit.seen.append("lost")
    with pytest.raises(AssertionError, match="its variable is"):
        visit.audit()
    with pytest.raises(AssertionError, match="ran twice"):
        soak.finish()

    soak.rig.set_warm(False)
    with pytest.raises(AssertionError, match="leaked") as failure:
        leaks.check_leaks(soak.rig, soak.cgroups, soak.before, timeout=0)
    kinds = ["processes", "descriptors", "socket", "files", "project", "rows"]
    kinds += ["cgroups"] * bool(soak.cgroups)
    assert [kind for kind in kinds if f"'{kind}'" not in str(failure.value)] == []
    folders = ["saved", "layers", "views"]
    assert [name for name in folders if f"/state/{name}/" not in str(failure.value)] == []
