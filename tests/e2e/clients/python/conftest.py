import pytest

from cellblock import Client


@pytest.fixture(scope="module")
def shared_session(shared_gateway):
    with Client(shared_gateway.url, shared_gateway.token) as client, client.create_session() as one:
        yield one


@pytest.fixture
def client(gateway):
    with Client(gateway.url, gateway.token) as client:
        yield client


@pytest.fixture
def session(gateway, shared_session):
    """A session that tests share: use names of your own."""
    return shared_session
