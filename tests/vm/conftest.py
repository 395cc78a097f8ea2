import pytest

from support import Scratch, require
from support.isolation import ISOLATION


@pytest.fixture(scope="module")
def scratch():
    require(ISOLATION == "vm", "`make test-vm`")
    with Scratch() as scratch:
        yield scratch
