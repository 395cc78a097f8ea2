import pytest

from support.cli import Cli
from support.v1 import Session


@pytest.fixture
def cli(scratch):
    """Commands with no server. None of them may leave more than its users' files behind."""
    cli = Cli(scratch)
    yield cli
    for state in cli.private_state:
        parts = {part.name for part in state.iterdir()}
        assert parts - {"replaced", "changes"} == {"expiry", "lock", "workspaces"}
        assert any(any(state.glob(kept)) for kept in ("workspaces/*/*", "replaced/*", "changes/*"))


@pytest.fixture
def remote(scratch, gateway):
    """Commands against the shared gateway."""
    return Cli(scratch, gateway)


@pytest.fixture
def session(gateway):
    session = Session.create(gateway)
    yield session
    gateway.delete(session.path).expect(204)
