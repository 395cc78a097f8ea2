import pytest

from support import Gateway, Scratch
from support.e2b import Sandbox
from support.languages import languages_path

CONFIG = {
    "profiles": {
        "small": {"limits": {"memory_mb": 700}},
        "online": {"network": {"allow": ["a.invalid"], "may_allow": ["b.invalid"]}},
    },
    "tokens": [{"name": "guest", "token": "guest-token", "profiles": ["small"]}],
}


@pytest.fixture(scope="session")
def shared_e2b():
    with Scratch() as scratch:
        own = scratch.home / "jupyter"
        env = {"JUPYTER_PATH": f"{scratch.jupyter_path}:{languages_path(own)}"}
        scratch.kernelspec("python3")
        with Gateway(scratch, config=CONFIG, env=env) as gateway:
            yield gateway


@pytest.fixture
def e2b(shared_e2b):
    """A gateway with the profiles and tokens above, and every language."""
    yield shared_e2b
    shared_e2b.check()


@pytest.fixture(scope="session")
def shared_sandbox(shared_e2b):
    with Sandbox.create(shared_e2b, timeout=3600) as sandbox:
        yield sandbox


@pytest.fixture
def sandbox(e2b, shared_sandbox):
    return shared_sandbox


@pytest.fixture
def sdk(request, node):
    """Runs a scenario against `gateway`, or the shared one."""

    def run(script, scenario, gateway=None, **env):
        gateway = gateway or request.getfixturevalue("e2b")
        env |= dict.fromkeys(("E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"), gateway.url)
        env |= {"E2B_API_KEY": gateway.token, "SCENARIO": scenario}
        assert f"passed {scenario}" in node(f"{script}.cjs", **env).stdout

    return run
