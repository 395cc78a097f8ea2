import math
import os

import pytest

from soak import leaks
from soak.disk import on_small_disk
from soak.faults import DECK, DISK_DECK
from soak.loads import FULL, LOADS, QUICK
from soak.soak import soaking
from support import Scratch

LEGS = 12


def test_every_kind_of_fault_loses_and_leaks_nothing(soak):
    soak.load(sessions=QUICK.visits_per_load * len(LOADS), faults=len(DECK))
    soak.finish()
    assert set(soak.faults.dealt) == set(DECK)
    assert len(soak.loads) == len(LOADS)
    assert "ok" in soak.statuses.values()


def fill_the_disk(sizes, faults):
    """With no other clients, whom a full disk would rightly refuse."""

    def work(disk):
        with soaking(scratch, disk) as soak:
            soak.sizes = sizes
            for _ in range(faults):
                soak.faults.deal()
            soak.finish()

    with Scratch("root") as scratch:
        on_small_disk(scratch.path / "disk", work)


def test_a_full_disk_loses_and_leaks_nothing():
    fill_the_disk(QUICK, faults=1)


@pytest.mark.soak
@pytest.mark.timeout(0)
def test_many_full_disks_lose_and_leak_nothing():
    fill_the_disk(FULL, faults=max(int(os.environ["SOAK_FAULTS"]) // 10, len(DISK_DECK)))


@pytest.mark.soak
@pytest.mark.timeout(0)
def test_a_long_run_stays_flat(soak):
    """Two fifths of the sessions meet the faults. The last gateway then serves all the rest."""
    sessions, faults = int(os.environ["SOAK_SESSIONS"]), int(os.environ["SOAK_FAULTS"])
    soak.sizes = FULL
    stormy = sessions * 2 // 5
    soak.load(stormy, faults)
    samples = []
    for _ in range(LEGS):
        soak.load(math.ceil((sessions - stormy) / LEGS))
        samples.append(leaks.weigh(soak.rig.gateway.process.pid))
        print(f"after {soak.visits} sessions: {samples[-1]}", flush=True)
    soak.finish()
    leaks.check_flat(samples)
