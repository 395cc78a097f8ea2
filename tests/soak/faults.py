"""The faults. Their victims come only from the families of the rig's own gateways."""

import contextlib
import signal
import time
from collections import Counter, defaultdict
from datetime import datetime, timezone
from pathlib import Path
from random import Random

import psutil

from support.gateway import STARTS_COLD

ROLES = {"cellblock-shim": "shim", "cellblock-init": "init"}

# Dealt like cards, so that even a short run has every kind.
DECK = (
    *("crash", "crash", "crash in a rollback", "upgrade", "double crash", "crash and loss"),
    *("shim", "kernel", "kernel", "init"),
    *(() if STARTS_COLD else ("template",)),
)


def identify(process, workspaces):
    """A process's role, and its session's id. Checkpoints count as kernels."""
    name = process.name()
    if name == "cellblock-shim":
        session_id = "".join(process.cmdline()[1:2])
    else:
        home = Path(f"/proc/{process.pid}/root/home/user")
        session_id = "".join(each.name for each in workspaces.iterdir() if each.samefile(home))
    if name.startswith("python"):
        return "kernel" if session_id else "template", session_id
    return ROLES.get(name) if session_id else None, session_id


class Faults:
    """`harms` has the roles that were killed in each session. No other fault excuses a loss.

    `during_a_rollback(crash)` begins a rollback, calls `crash`, and checks what came of it.
    """

    def __init__(self, rig, seed, during_a_rollback):
        self.dealt = Counter()
        self.harms = defaultdict(list)
        self.history = []
        self._rig = rig
        self._during_a_rollback = during_a_rollback
        self._dealer = Random(f"{seed} kinds")  # apart, since timing decides what else is drawn
        self._random = Random(f"{seed} victims")
        self._hand = []
        self._extinct = set()

    def deal(self):
        """Brings about the next fault, unless it finds no victim just now."""
        self._hand = self._hand or self._dealer.sample(DECK, len(DECK))
        kind = self._hand[-1]
        self._pause()
        if kind in ("shim", "kernel", "init", "template"):
            if not self._kill(kind):
                return
        elif kind == "crash in a rollback":
            self._during_a_rollback(lambda: self._replace_gateway(kind))
        else:
            self._replace_gateway(kind)
        self.dealt[self._hand.pop()] += 1

    def _pause(self, most_s=0.3):
        time.sleep(self._random.uniform(0, most_s))

    def _note(self, text):
        self.history.append(f"{datetime.now(timezone.utc):%H:%M:%S.%f} {text}")

    def _replace_gateway(self, kind):
        self._note(kind)
        with self._rig.vacancy(signal.SIGTERM if kind == "upgrade" else signal.SIGKILL):
            self._pause()
            if kind == "crash and loss":
                self._kill(self._random.choice(["shim", "kernel", "init"]))
            elif kind == "double crash":
                successor = self._rig.spawn_successor()
                self._pause(0.1)
                successor.popen.kill()
                assert successor.wait() == -signal.SIGKILL, successor.log

    def _family(self):
        for elder in set(self._rig.scratch.processes) - self._extinct:
            members = elder.family()
            if not members:
                self._extinct.add(elder)
            yield from members

    def _kill(self, role):
        victims = sorted(self._family(), key=lambda process: process.pid)
        self._random.shuffle(victims)
        for victim in victims:
            with contextlib.suppress(OSError, psutil.Error):
                found, session_id = identify(victim, self._rig.gateway.state_dir / "workspaces")
                if found == role:
                    self._note(f"{role} {victim.pid} {session_id}")
                    if session_id:
                        self.harms[session_id].append(role)
                    victim.kill()
                    return True
        return False
