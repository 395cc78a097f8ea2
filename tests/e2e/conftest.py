import os
import shutil
from contextlib import ExitStack

import pytest

from support import Gateway, Scratch, require
from support.host import NODE_MODULES

LOG_TAIL_CHARACTERS = 6000


@pytest.fixture
def user():
    """Who runs the test's own programs. Parametrize it with "root" and "ordinary" to try both."""
    return None


@pytest.fixture
def scratch(user):
    with Scratch(user) as scratch:
        yield scratch


@pytest.fixture
def serve(scratch):
    """`serve(*flags, config=, env=)` starts a `Gateway` that is stopped and checked afterwards."""
    with ExitStack() as gateways:
        yield lambda *flags, **options: gateways.enter_context(Gateway(scratch, *flags, **options))


@pytest.fixture(scope="session")
def shared_gateway():
    with Scratch() as scratch, Gateway(scratch, as_shipped=True) as gateway:
        yield gateway


@pytest.fixture
def gateway(shared_gateway):
    """A gateway with default settings, shared between tests: delete the kernels that you start."""
    yield shared_gateway
    shared_gateway.check()


@pytest.fixture
def kernel(gateway):
    """A new default kernel on the shared gateway."""
    with gateway.start_kernel() as kernel:
        yield kernel


@pytest.fixture
def node(request, scratch):
    """`node(script, **env)` runs a script beside the test, which must exit with 0."""
    program = require(shutil.which("node"), "Node.js")
    require(NODE_MODULES.is_dir(), f"{NODE_MODULES}, which `make test` installs")

    def run(script, **env):
        env = {"NODE_PATH": NODE_MODULES, "PATH": os.environ["PATH"]} | env
        return scratch.run(program, request.path.parent / script, env=env, timeout=280)

    return run


def processes_of(item):
    values = [getattr(value, "scratch", value) for value in getattr(item, "funcargs", {}).values()]
    places = {value for value in values if isinstance(value, Scratch)}
    return [process for place in places for process in place.processes]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Shows the end of each program's log beside a failure."""
    report = yield
    if report.failed and call.when == "call":
        for process in processes_of(item):
            report.sections.append((f"log of {process.name}", process.log[-LOG_TAIL_CHARACTERS:]))
    return report
