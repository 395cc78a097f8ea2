"""Runs TESTS in an emulated Debian 13: `boot.py SYSTEMS [PYTEST-ARG]...`.

SYSTEMS holds what `prepare` made. The machine's disk is kept there, for Podman's images.
"""

import sys
from pathlib import Path

from support.emulator import Machine, run_tests

TESTS = [f"tests/container/{name}.py" for name in ("under_apparmor", "under_podman", "as_pod")]

SET_UP = """
mkdir -p dev/pts dev/shm
mount -t devpts devpts dev/pts
mount -t tmpfs shm dev/shm
mount -t tmpfs -o mode=755 run run
mount -t tmpfs tmp tmp
mount -t securityfs securityfs sys/kernel/security
ln -s /proc/self/fd dev/fd
"""


def main():
    systems = Path(sys.argv[1])
    machine = Machine(
        systems / "host",
        root="-t ext4 /dev/vda",
        set_up=SET_UP,
        disks=[systems / "host.ext4", systems / "base.tar"],
        shared=set(),
        python="/usr/bin/python3",
        cpus=1,
    )
    run_tests(machine, [*TESTS, *sys.argv[2:]])


main()
