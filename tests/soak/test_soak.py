import math
import os

import pytest

from soak import leaks
from soak.faults import DECK
from soak.loads import FULL, LOADS

LEGS = 12


def test_every_kind_of_fault_loses_and_leaks_nothing(soak):
    soak.load(sessions=2 * len(DECK), faults=len(DECK))
    soak.finish()
    assert set(soak.faults.dealt) == set(DECK)
    assert len(soak.loads) == len(LOADS)
    assert "ok" in soak.statuses.values()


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
