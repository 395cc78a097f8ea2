import pytest

from support import Scratch


@pytest.fixture(scope="module")
def scratch():
    """An ordinary user's, shared by the tests of one file."""
    with Scratch("ordinary") as scratch:
        yield scratch
