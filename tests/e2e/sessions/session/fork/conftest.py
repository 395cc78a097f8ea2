from contextlib import ExitStack

import pytest

from support import Gateway, Scratch
from support.languages import languages_path
from support.v1 import Session


@pytest.fixture(scope="session")
def gateways():
    """One for each kind of user, with every language. Root's has cgroups; the other's has none."""
    with ExitStack() as stack:
        made = {}

        def gateway_of(user):
            if user not in made:
                scratch = stack.enter_context(Scratch(user))
                scratch.kernelspec("python3")
                env = {"JUPYTER_PATH": languages_path(scratch.jupyter_path)}
                scratch.shared = scratch.write("shared/note", "first").parent
                single = scratch.write("single", "mounted")
                profiles = {
                    "cold": {"warm": False},
                    "sharing": {
                        "mounts": [
                            f"{scratch.shared}:/home/user/shared:rw",
                            f"{single}:/home/user/data/single:ro",
                        ]
                    },
                }
                made[user] = stack.enter_context(
                    Gateway(scratch, config={"profiles": profiles}, env=env)
                )
            made[user].check()
            return made[user]

        yield gateway_of


@pytest.fixture
def start(gateways, user):
    """`start(**body)` creates a session. It and its forks are deleted afterwards."""
    gateway = gateways(user)
    yield lambda **body: Session.create(gateway, **body)
    for model in gateway.get("/v1/sessions").expect(200).json["sessions"]:
        gateway.delete(f"/v1/sessions/{model['id']}")


@pytest.fixture
def session(start):
    return start()
