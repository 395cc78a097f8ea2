import pytest

from support import Gateway, Scratch
from support.browser import find_browser
from support.previews import start_app
from support.v1 import Session

CONFIG = {"base_url": "/base", "tokens": [{"name": "guest", "token": "guest-token"}]}


@pytest.fixture(scope="session")
def shared_app():
    with Scratch() as scratch, Gateway(scratch, config=CONFIG) as gateway:
        session = Session.create(gateway)
        session.value(start_app(8000, 8001))
        yield session


@pytest.fixture
def app(shared_app):
    """A session that serves app.py on 8000 and 8001, under a gateway with a base URL."""
    yield shared_app
    shared_app.gateway.check()


@pytest.fixture
def browser():
    return find_browser()
