"""`cellblock keeper`, with the test as the engine."""

import fcntl
import json
import os
import signal

import psutil
import pytest

from support import Http, wait_for
from support.gateway import READY, with_starts
from support.v1 import Session

CONFIG = json.dumps(with_starts({"keep_sessions": True}, as_shipped=False))


@pytest.fixture
def command(scratch):
    return [scratch.cellblock, "keeper", "--state-dir", scratch.path / "state"]


@pytest.fixture
def keeper(scratch, command):
    process = scratch.spawn(*command)
    process.wait_until(lambda: "keeping" in process.log, "the keeper")
    yield process
    process.stop()


def stand_in(scratch, command):
    scratch.write("home/config.json", CONFIG)
    flags = ["--serve", "--", "--listen", "127.0.0.1:0", "--config", "config.json"]
    task = scratch.spawn(*command, *flags, env={"CELLBLOCK_TOKEN": "secret"})
    ready = task.wait_until(lambda: READY.match(task.stdout), "the gateway")
    return task, Http(ready[1], "secret")


def test_the_stand_in_passes_on_signals_and_the_exit_status(scratch, command, keeper):
    task, gateway = stand_in(scratch, command)
    assert [each.pid for each in task.family()] == [task.pid]
    task.popen.send_signal(signal.SIGUSR1)
    wait_for(lambda: gateway.get("/readyz").status == 503)
    task.stop()
    assert "--odd" in scratch.run(*command, "--serve", "--", "--odd", status=2).log


def test_sessions_outlive_a_killed_task_and_end_with_the_keeper(scratch, command, keeper):
    task, gateway = stand_in(scratch, command)
    session = Session.create(gateway)
    session.execute("kept = 42")
    [process] = psutil.Process(keeper.pid).children()
    os.killpg(task.pid, signal.SIGKILL)
    wait_for(lambda: not process.is_running())
    assert "task has gone" in keeper.log
    assert "42" in Session(stand_in(scratch, command)[1], session.id).execute("kept")["text"]


def test_a_keeper_waits_for_the_lock_of_one_that_is_ending(scratch, command):
    with scratch.write("state/keeper.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        keeper = scratch.spawn(*command)
        keeper.wait_until(lambda: "release keeper.lock" in keeper.log, "the wait")
    keeper.wait_until(lambda: "keeping" in keeper.log, "the keeper")
    assert stand_in(scratch, command)[1].get("/readyz").status == 200
    keeper.stop()


def test_what_is_refused_says_why(scratch, command, keeper):
    assert "has a keeper already" in scratch.run(*command, status=1).log
    assert "--serve" in scratch.run(*command, "--", "--node=a", status=2).log
    assert "reach the keeper" in scratch.run(*command[:-1], scratch.home, "--serve", status=1).log
    scratch.run("unshare", "--map-current-user", *command, "--serve", status=1)
    assert "another user or user namespace" in keeper.log
