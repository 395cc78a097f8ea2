"""The next gateway takes over the sessions of one that crashed, or stopped with keep_sessions."""

import sqlite3
from contextlib import closing

import pytest

from support import wait_for
from support.v1 import Session

BOTH_USERS = pytest.mark.parametrize("user", ["root", "ordinary"])

# The test moves a cell on by making files in its workspace, which needs no gateway.
CUES = """
import os, time
def cue(name):
    open(name + '.reached', 'w').close()
    while not os.path.exists(name):
        time.sleep(0.01)
"""


class Dynasty:
    """Gateways that follow one another on one state directory, address and token."""

    def __init__(self, serve, **config):
        self._serve = serve
        self.config = config
        self.gateway = self.first = serve(config=config)

    def end(self):
        if self.config.get("keep_sessions"):
            self.gateway.leave()
        else:
            self.gateway.crash()

    def begin(self, **changes):
        self.config |= changes
        flags = ("--state-dir", self.first.state_dir, "--listen", self.first.host)
        env = {"CELLBLOCK_TOKEN": self.first.token}
        self.gateway = self._serve(*flags, config=self.config, env=env)

    def succeed(self, **changes):
        self.end()
        self.begin(**changes)

    def session(self, **body):
        session = Session.create(self.first, **body)
        session.value(CUES)
        return session

    def workspace(self, session):
        return self.first.state_dir / "workspaces" / session.id

    def reach(self, session, cue):
        wait_for((self.workspace(session) / f"{cue}.reached").exists, f"the cue {cue}")

    def give(self, session, cue):
        (self.workspace(session) / cue).touch()

    def members(self, name=None):
        """The processes that any of the gateways started."""
        processes = [each for each in self.first.scratch.processes if each.name == "cellblock"]
        family = [member for each in processes for member in each.family()]
        return [each for each in family if name in (None, each.name())]

    def store(self):
        return closing(sqlite3.connect(self.first.state_dir / "store.db", isolation_level=None))

    def close(self):
        """Stops the gateway with its sessions, and checks that nothing of any is left."""
        if self.config.get("keep_sessions"):
            self.succeed(keep_sessions=False)
        self.gateway.stop()
        wait_for(lambda: not self.members(), "every process to end")
        assert not list(self.first.state_dir.glob("run/*"))
        assert not list(self.first.state_dir.glob("checkpoints/*"))


@BOTH_USERS
@pytest.mark.parametrize("keep_sessions", [False, True])
def test_cells_go_on_and_are_recorded_once(serve, keep_sessions):
    dynasty = Dynasty(serve, keep_sessions=keep_sessions)
    session = dynasty.session()
    session.value("runs = []")
    running = session.detach(
        "runs.append(1); print('before', flush=True); cue('a')\n"
        "print('during', flush=True); cue('b'); print('after', input())",
        inputs=["all"],
    )
    queued = session.detach("runs.append(2); input()", inputs=["yes"])
    other = dynasty.session()
    failing = other.detach("cue('a'); print('alone'); open('b.reached', 'w'); 1 / 0")
    dynasty.reach(session, "a")
    dynasty.reach(other, "a")
    kernels = session.model["kernels"]

    dynasty.end()
    for each in (session, other):
        dynasty.give(each, "a")
        dynasty.reach(each, "b")
    dynasty.begin()

    assert session.model["kernels"] == kernels
    dynasty.give(session, "b")
    result = session.finished(running)
    assert (result["status"], result["stdout"]) == ("ok", "before\nduring\nafter all\n")
    assert "'yes'" in session.finished(queued)["text"]
    assert session.value("runs") == [1, 2]
    result = other.finished(failing)
    assert (result["status"], result["stdout"]) == ("error", "alone\n")
    assert result["error"]["ename"] == "ZeroDivisionError"
    dynasty.close()


def test_a_flood_is_recorded_once_and_in_order_across_many_crashes(serve):
    dynasty = Dynasty(serve)
    session = dynasty.session()
    flood = session.detach(
        "n = 0\nwhile not os.path.exists('enough'):\n"
        "    print(n, flush=True); n += 1; time.sleep(0.002)"
    )
    for _ in range(4):
        seen = len(session.execution(flood)["stdout"])
        wait_for(lambda seen=seen: len(session.execution(flood)["stdout"]) > seen)
        dynasty.succeed()
    dynasty.give(session, "enough")

    assert session.finished(flood)["stdout"].split() == list(map(str, range(session.value("n"))))
    dynasty.close()
