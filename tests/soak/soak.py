"""A run: sessions with faults, sessions without, and the checks at the end."""

import contextlib
import itertools
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from support.process import SANITIZER_REPORT
from support.v1 import Session

from . import leaks
from .aimed import Volley
from .faults import Faults
from .ledger import check_runs, check_store
from .loads import LOADS, QUICK
from .rig import Rig
from .visit import Visit

CLIENTS = 4


class Soak:
    def __init__(self, scratch, seed, disk=None):
        self.seed = seed
        self.rig = Rig(scratch, disk)
        self.faults = Faults(self.rig, seed, self._aim)
        self.sizes = QUICK
        self.loads = Counter()
        self.outcomes = Counter()  # of the aimed requests
        self.session_ids = set()
        self.statuses = {}  # by tag
        self.failed_starts = []
        self.visits = 0
        self._names = itertools.count(1)
        self._has_failed = False
        self.before = leaks.holdings(self.rig, ())
        self.rig.set_warm(True)
        with Session.create(self.rig.gateway):
            self.cgroups = leaks.cgroup_trees(self.rig)

    def _visit(self):
        self.visits = number = next(self._names)
        visit = Visit(self, f"s{number}", has_project=number % 3 == 0)
        steps = visit.draw_steps()
        turn, rest = divmod(number - 1, self.sizes.visits_per_load)
        if rest == 0:
            load = LOADS[turn % len(LOADS)]
            self.loads[load.__name__] += 1
            steps = [partial(load, sizes=self.sizes), steps[0]]
        visit.run(steps)

    def _aim(self, fault, refusals):
        Volley(refusals).fire(self, f"a{self.faults.dealt.total()}", fault)

    def _repeat(self, action, is_done):
        try:
            while not (self._has_failed or is_done()):
                action()
        except BaseException:
            self._has_failed = True
            raise

    def load(self, sessions, faults=0):
        """Spreads the faults evenly over the sessions, and adds sessions if the faults lag."""
        first, earlier = self.visits, self.faults.dealt.total()

        def dealt():
            return self.faults.dealt.total() - earlier

        def deal_when_due():
            if (self.visits - first) * faults >= dealt() * sessions:
                self.faults.deal()
            else:
                time.sleep(0.02)

        def is_over():
            return self.visits - first >= sessions and dealt() == faults

        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(self._repeat, self._visit, is_over) for _ in range(CLIENTS)]
            self._repeat(deal_when_due, lambda: dealt() == faults)
        for client in clients:
            client.result()

    def finish(self):
        check_runs(self.statuses, self.rig.witness.read_text().split())
        unseen = self.faults.harms.keys() - self.session_ids
        assert len(self.failed_starts) <= len(unseen), f"failed to start: {self.failed_starts}"
        self.rig.set_warm(False)
        leaks.check_leaks(self.rig, self.cgroups, self.before)
        self.rig.gateway.stop()
        assert not [tree for tree in self.cgroups if tree.exists()]
        for process in self.rig.scratch.processes:
            assert not SANITIZER_REPORT.search(process.log), process.log
        check_store(self.rig.gateway.state_dir / "store.db")

    def summary(self):
        statuses = Counter(status.split()[0] for status in self.statuses.values())
        return (
            f"seed {self.seed}: {len(self.session_ids)} sessions, {len(self.failed_starts)} failed"
            f" starts, {self.rig.cut_offs} requests cut off\n"
            f"faults: {dict(self.faults.dealt)}\nloads: {dict(self.loads)}\n"
            f"aimed: {dict(sorted(self.outcomes.items()))}\n"
            f"cells and commands: {dict(statuses)}"
        )


@contextlib.contextmanager
def soaking(scratch, disk=None):
    soak = Soak(scratch, os.environ.get("SOAK_SEED", "1"), disk)
    try:
        yield soak
    finally:
        print(*soak.faults.history[-20:], soak.summary(), sep="\n")
