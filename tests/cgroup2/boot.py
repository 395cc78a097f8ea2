"""Runs TESTS in an emulated machine: `boot.py UNPACKED [PYTEST-ARG]...`.

The guest sees only the system, the checkout and the environments, read-only.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from support import KERNEL_ENV
from support.emulator import Machine, run_tests

TESTS = ["tests/cgroup2/in_guest.py", "tests/cgroup2/under_systemd.py"]
DISK_BYTES = 320 << 20  # the least that mkfs.xfs accepts is 300 MiB

SET_UP = """
mkdir -p tmp var/tmp etc quota/ext4 quota/xfs
chmod 1777 tmp
mount -t ext4 -o prjquota dev/vda quota/ext4
mount -t xfs -o prjquota dev/vdb quota/xfs
mkswap dev/vdc && swapon dev/vdc
for name in bin sbin lib lib64; do ln -s usr/$name $name; done
echo root:x:0:0::/:/bin/sh > etc/passwd
"""


def write_disks(work, unpacked):
    disks = [work / name for name in ("ext4", "xfs", "swap")]
    for disk in disks:
        with disk.open("wb") as file:
            file.truncate(DISK_BYTES)
    libraries = ":".join(map(str, unpacked.glob("**/lib/x86_64-linux-gnu")))
    mkfs_xfs = next(unpacked.glob("**/sbin/mkfs.xfs"))
    subprocess.run(["/usr/sbin/mkfs.ext4", "-qI256", "-Oquota,project", disks[0]], check=True)
    subprocess.run([mkfs_xfs, "-q", disks[1]], env={"LD_LIBRARY_PATH": libraries}, check=True)
    return disks


def main():
    unpacked = Path(sys.argv[1])
    with tempfile.TemporaryDirectory(prefix="cellblock-disks-") as work:
        machine = Machine(
            unpacked,
            root="-t tmpfs -o mode=755 root",
            set_up=SET_UP,
            disks=write_disks(Path(work), unpacked),
            shared={Path("/usr"), KERNEL_ENV, Path(sys.prefix), Path(sys.base_prefix)},
            python=sys.executable,
            cpus=2,
        )
        run_tests(machine, [*TESTS, *sys.argv[2:]])


main()
