import pytest

from soak.soak import soaking
from support import Scratch


@pytest.fixture
def soak(request):
    with Scratch() as scratch, soaking(scratch) as soak:
        yield soak
        print(soak.rig.gateway.log[-3000:] if request.session.testsfailed else "")
