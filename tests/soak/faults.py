"""The faults. Their victims come only from the families of the rig's own gateways."""

import contextlib
import re
import signal
import time
from collections import Counter, defaultdict
from datetime import datetime, timezone
from pathlib import Path
from random import Random

import psutil

from support import wait_for
from support.gateway import STARTS_COLD

ROLES = {"cellblock-shim": "shim", "cellblock-init": "init"}

# Dealt like cards, so that even a short run has every kind.
DECK = (
    *("crash", "aimed crash", "upgrade", "double crash", "crash and loss"),
    *("shim", "kernel", "kernel", "init"),
    *(() if STARTS_COLD else ("template",)),
)
DISK_DECK = ("full disk", "full disk and crash")
OVERLAID_HOME = re.compile(r"^overlays/([^/]+)/\S+ /home/user ", re.MULTILINE)


def identify(process, workspaces):
    """A process's role, and its session's id. Checkpoints count as kernels."""
    name = process.name()
    if name == "cellblock-shim":
        session_id = "".join(process.cmdline()[1:2])
    else:
        home = Path(f"/proc/{process.pid}/root/home/user")
        session_id = "".join(each.name for each in workspaces.iterdir() if each.samefile(home))
        mounts = Path(f"/proc/{process.pid}/mounts").read_text()
        session_id = session_id or "".join(OVERLAID_HOME.findall(mounts))
    if name.startswith("python"):
        return "kernel" if session_id else "template", session_id
    return ROLES.get(name) if session_id else None, session_id


class Faults:
    """`harms` has the roles that were killed in each session. No other fault excuses a loss.

    `aim(fault, refusals)` has the requests of aimed.py meet a fault, and checks what came of them.
    """

    def __init__(self, rig, seed, aim):
        self.dealt = Counter()
        self.harms = defaultdict(list)
        self.history = []
        self._rig = rig
        self._aim = aim
        self._deck = DISK_DECK if rig.disk else DECK
        self._dealer = Random(f"{seed} kinds")  # apart, since timing decides what else is drawn
        self._random = Random(f"{seed} victims")
        self._hand = []
        self._extinct = set()

    def deal(self):
        """Brings about the next fault, unless it finds no victim just now."""
        self._hand = self._hand or self._dealer.sample(self._deck, len(self._deck))
        kind = self._hand[-1]
        self._pause()
        if kind in ("shim", "kernel", "init", "template"):
            if not self._kill(kind):
                return
        elif kind == "aimed crash":
            self._aim(lambda send: (send(), self._replace_gateway(kind)), refusals=())
        elif kind in DISK_DECK:
            self._aim(lambda send: self._fill_disk(kind, send), refusals=(503, 507))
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

    def _fill_disk(self, kind, send):
        """The requests begin with little room or none, and that goes too at a random point."""
        room_bytes = self._random.choice([0, 0, 1 << 16, 1 << 19, 1 << 21, 1 << 23])
        self._note(f"{kind}, from {room_bytes} bytes")
        self._rig.disk.fill(room_bytes)
        send()
        self._rig.disk.fill()
        self._pause()
        if kind == "full disk":
            self._rig.disk.free()
        else:
            with self._rig.vacancy(signal.SIGKILL):
                self._rig.disk.free()
        wait_for(lambda: self._rig.gateway.get("/readyz").status == 200, "service to resume")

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
