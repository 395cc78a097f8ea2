import asyncio
import inspect
from collections.abc import AsyncIterator
from functools import partial

import pytest

from cellblock import AsyncClient, Client


class Awaited:
    """An asynchronous object whose calls each run to their end, so one test suits both clients."""

    def __init__(self, inner, loop):
        self._inner, self._loop = inner, loop

    def _settle(self, value):
        if inspect.isawaitable(value):
            value = self._loop.run_until_complete(value)
        if isinstance(value, AsyncIterator):
            return iter(lambda: self._settle(anext(value, None)), None)
        return Awaited(value, self._loop) if type(value).__name__.startswith("Async") else value

    def __getattr__(self, name):
        value = getattr(self._inner, name)
        if not callable(value):
            return self._settle(value)
        return lambda *args, **kwargs: self._settle(value(*args, **kwargs))

    def __enter__(self):
        return self._settle(self._inner.__aenter__())

    def __exit__(self, *exception):
        self._settle(self._inner.__aexit__(*exception))


@pytest.fixture(params=["blocking", "async"])
def connect(request):
    """Takes the arguments of `Client`, and makes each kind of client in turn."""
    loop, clients = asyncio.new_event_loop(), []

    def connect(kind, *args, **kwargs):
        clients.append(Awaited(kind(*args, **kwargs), loop))
        return clients[-1]

    yield Client if request.param == "blocking" else partial(connect, AsyncClient)
    for client in clients:
        client.close()
    loop.run_until_complete(loop.shutdown_asyncgens())
    loop.close()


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


@pytest.fixture
def either_session(gateway, session, connect):
    """The shared session, through each kind of client."""
    with connect(gateway.url, gateway.token) as client:
        yield client.session(session.id)
