import pytest

from support.cli import Cli


@pytest.fixture
def cli(scratch):
    """Commands with no server. None of them may leave its state behind."""
    cli = Cli(scratch)
    yield cli
    assert cli.private_state == []


@pytest.fixture
def remote(scratch, gateway):
    """Commands against the shared gateway."""
    return Cli(scratch, gateway)
