from contextlib import ExitStack

import pytest

from support import Scratch
from support.mcp import agent_over_http, agent_over_stdio


@pytest.fixture(scope="session", params=["stdio", "http"])
def agent(request, shared_gateway):
    """The official Python client on each transport. Tests share its default session."""
    with ExitStack() as stack:
        if request.param == "stdio":
            yield stack.enter_context(agent_over_stdio(stack.enter_context(Scratch())))
        else:
            agent = stack.enter_context(agent_over_http(shared_gateway, "?name=shared"))
            yield agent
            agent.call("close_session")
            shared_gateway.check()


@pytest.fixture
def agent_of():
    """`agent_of(gateway, query=, token=)` connects the official client over HTTP."""
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(agent_over_http(*args, **options))
