"""The way into a jail, for a process with one thread that owns its user namespace."""

import os

from cellblock_seed import linux

# Mount, cgroup, UTS, IPC, user, PID and network.
_NAMESPACES = 0x7E020000
_JAIL_FILTER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "filter")


def enter(jail: int) -> None:
    """Takes over `jail`, a pidfd of its init."""
    linux.setns(jail, _NAMESPACES)
    os.close(jail)
    linux.drop_capabilities()
    with open(_JAIL_FILTER) as file:
        linux.load_filter(bytes.fromhex(file.read()))
    linux.become_dumpable()
