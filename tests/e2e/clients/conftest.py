import os
import shutil
from pathlib import Path

import pytest

from support import require
from support.host import NODE_MODULES

HERE = Path(__file__).parent


@pytest.fixture
def node(scratch):
    """`node(script, **env)` runs a script of this directory, which must exit with 0."""
    program = require(shutil.which("node"), "Node.js")
    require(NODE_MODULES.is_dir(), f"{NODE_MODULES}, which `make test` installs")

    def run(script, **env):
        env = {"NODE_PATH": NODE_MODULES, "PATH": os.environ["PATH"]} | env
        return scratch.run(program, HERE / script, env=env, timeout=280)

    return run


@pytest.fixture
def jail_probe(scratch):
    """One line of code that prints JAILED in a jail, and EXPOSED on the host."""
    canary = scratch.write("canary")
    namespaces = {name: os.readlink(f"/proc/self/ns/{name}") for name in ("mnt", "net", "pid")}
    return (
        "import os; print(['jailed', 'exposed']["
        f"os.path.exists({str(canary)!r}) or "
        f"any(os.readlink('/proc/self/ns/' + n) == v for n, v in {namespaces}.items())"
        "].upper())"
    )
