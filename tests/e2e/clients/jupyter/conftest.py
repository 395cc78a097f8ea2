import os

import pytest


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
