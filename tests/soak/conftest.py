import os

import pytest

from soak.soak import Soak
from support import Scratch


@pytest.fixture
def soak(request):
    with Scratch() as scratch:
        soak = Soak(scratch, os.environ.get("SOAK_SEED", "1"))
        yield soak
        print(soak.rig.gateway.log[-3000:] if request.session.testsfailed else "")
        print(*soak.faults.history[-20:], soak.summary(), sep="\n")
