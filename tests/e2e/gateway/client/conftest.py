import pytest

from support.cli import Cli


@pytest.fixture
def cli(scratch):
    """Commands with no server. None of them may leave more than its workspace behind."""
    cli = Cli(scratch)
    yield cli
    for state in cli.private_state:
        assert {part.name for part in state.iterdir()} == {"expiry", "lock", "workspaces"}
        assert list(state.glob("workspaces/*/*"))


@pytest.fixture
def remote(scratch, gateway):
    """Commands against the shared gateway."""
    return Cli(scratch, gateway)
