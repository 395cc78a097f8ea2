"""One gateway and one jailed kernel for each kind of user, shared by these tests."""

import json
import os
import secrets
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

from support import Gateway, Http, Scratch, wait_for
from support.loopback import ADDRESS, NameServer, Origin

PROBES = Path(__file__).with_name("probes.py").read_text()
SHARED_DEVICE = "/dev/fuse"


class Lab:
    """A gateway with several tokens and profiles, and the canaries and servers around it."""

    def __init__(self, stack, user):
        self.scratch = stack.enter_context(Scratch(user))
        self.origin = stack.enter_context(Origin())
        self.name_server = stack.enter_context(NameServer())
        self.tokens = {name: secrets.token_hex(16) for name in ("alice", "bob", "carol", "deputy")}
        self.canary = self.scratch.write("private/canary", "canary")
        self.read_only = self.scratch.write("read-only/file", "shared")
        self.inherited = self.scratch.write("private/inherited")
        self.probes = self.scratch.write("probes.py", PROBES)
        self.token_file = self.scratch.write("private/bob", self.tokens["bob"] + "\n")
        self.token_file.chmod(0o600)

        with self.inherited.open() as file, pytest.MonkeyPatch.context() as patch:
            careless = partial(self.scratch.spawn, pass_fds=[file.fileno()])
            patch.setattr(self.scratch, "spawn", careless)
            self.gateway = stack.enter_context(Gateway(self.scratch, config=self._config()))
        self.kernel = stack.enter_context(self.gateway.start_kernel())

    def _config(self):
        network = {"nameservers": [f"{ADDRESS}:{self.name_server.port}"]}
        hosts = [f"*.example.test:{self.origin.port}"]
        index = f"index.example.test:{self.origin.port}"
        return {
            "log_level": "debug",
            "audit": {"code": True},
            "tokens": [
                {"name": "alice", "token": self.tokens["alice"]},
                {"name": "bob", "token_file": self.token_file, "profiles": ["strict"]},
                {"name": "carol", "token": self.tokens["carol"], "max_sessions": 1,
                 "max_memory_mb": 1000},
                {"name": "deputy", "token": self.tokens["deputy"], "admin": True},
            ],
            "profiles": {
                "default": {"network": network, "mounts": [f"{self.read_only.parent}:/data:ro"]},
                "asking": {"network": network | {"may_allow": hosts, "allow_private": [ADDRESS]}},
                "public": {"network": network | {"allow": hosts}},
                "pip": {
                    "network": network | {"allow": [index], "allow_private": [ADDRESS]},
                    "env": {"PIP_INDEX_URL": f"http://{index}/simple", "PIP_TRUSTED_HOST": index},
                },
                "device": {"devices": [SHARED_DEVICE] if os.path.exists(SHARED_DEVICE) else []},
            },
        }  # fmt: skip

    def client(self, name):
        return Http(self.gateway.url, self.tokens[name])

    def inside(self, *probe, kernel=None):
        """Runs one of probes.py in a jail, and returns the outcome."""
        code = (
            f"{PROBES}\nprint(json.dumps(attempt(*{json.loads(json.dumps(probe, default=str))})))"
        )
        return json.loads((kernel or self.kernel).execute(code).ok().stdout)

    def outside(self, *probe):
        """Runs it as the gateway's user, with no jail."""
        code = (
            "import json, sys, probes; print(json.dumps(probes.attempt(*json.loads(sys.argv[1]))))"
        )
        argv = ["/usr/bin/python3", "-B", "-c", code, json.dumps(probe, default=str)]
        return json.loads(self.scratch.run(*argv, cwd=self.probes.parent).stdout)

    def workspace(self, kernel):
        return self.gateway.state_dir / "workspaces" / kernel.model["cellblock"]["session_id"]

    def audit(self, **wanted):
        """The audit records that have these members, once there is one."""

        def find():
            lines = (self.gateway.state_dir / "audit.log").read_text().split("\n")[:-1]
            return [each for each in map(json.loads, lines) if wanted.items() <= each.items()]

        return wait_for(find, f"an audit record of {wanted}")


@pytest.fixture(scope="session")
def labs():
    with ExitStack() as stack:
        made = {}

        def lab_of(user):
            if user not in made:
                made[user] = Lab(stack, user)
            made[user].gateway.check()
            return made[user]

        yield lab_of


@pytest.fixture(params=["root", "ordinary"])
def lab(request, labs):
    return labs(request.param)


@pytest.fixture
def one_lab(labs):
    """For what does not depend on who runs the gateway."""
    return labs("root" if os.geteuid() == 0 else "ordinary")
