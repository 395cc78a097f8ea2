"""Boots Debian's kernel in QEMU, emulated and with no network, and runs pytest there as root."""

import lzma
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .host import BUILD, ROOT

MODULES = "virtio_pci virtio_blk 9pnet_virtio 9p crc32c_generic quota_v2 ext4 xfs"
TIMEOUT_S = 3600

INIT = """#!/busybox sh
set -e
/busybox --install -s /bin
for module in /modules/*; do insmod $module; done
mount -t devtmpfs dev /dev
mount {root} /new
cd /new
mkdir -p dev proc sys
mount -t devtmpfs dev dev
mount -t proc proc proc
mount -t sysfs sys sys
mount -t cgroup2 -o nsdelegate cgroup2 sys/fs/cgroup
ip link set lo up
{set_up}
{mounts}
exec switch_root /new /bin/sh -c {command}
"""


@dataclass
class Machine:
    unpacked: Path  # holds the kernel, its modules and a static busybox
    root: str  # the arguments with which to mount its root
    set_up: str  # a script that runs in that root, before it becomes /
    disks: list[Path]
    shared: set[Path]  # seen read-only, as the checkout and the build are
    python: str
    cpus: int

    def shares(self):
        wanted = {ROOT, BUILD, *self.shared}
        return sorted(path for path in wanted if not wanted & set(path.parents))


def load_order(unpacked):
    """The files of MODULES, each after those that it depends on."""
    found = (
        path for top in ("lib", "usr/lib") for path in unpacked.glob(f"{top}/modules/**/*.ko*")
    )
    files = {path.name.split(".")[0].replace("-", "_"): path for path in found}
    order = {}

    def add(name):
        if name in files and name not in order:
            code = files[name].read_bytes()
            code = lzma.decompress(code) if files[name].suffix == ".xz" else code
            for needed in re.search(rb"\0depends=([^\0]*)", code)[1].decode().split(","):
                add(needed.replace("-", "_"))
            order[name] = code

    for name in MODULES.split():
        add(name)
    return order


def write_initramfs(work, machine, pytest_arguments):
    tree = work / "tree"
    for name in ("bin", "dev", "modules", "new"):
        (tree / name).mkdir(parents=True)
    shutil.copy(next(machine.unpacked.glob("**/bin/busybox")), tree)
    for index, (name, code) in enumerate(load_order(machine.unpacked).items()):
        (tree / f"modules/{index:02}-{name}.ko").write_bytes(code)

    mount = "mkdir -p {0} && mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 share{1} {0}"
    places = (shlex.quote(f"/new{path}") for path in machine.shares())
    pytest = [machine.python, "-m", "pytest", "-v", "--tb=short"]
    pytest += ["-oaddopts=--import-mode=importlib"]
    pytest += ["-Wignore:Unknown config option"]  # the timeout, whose plugin is left out
    pytest += ["-p", "no:cacheprovider", "--color=no", *pytest_arguments]
    command = (
        f"cd {shlex.quote(str(ROOT))}; export CI=1 PATH=/usr/bin:/usr/sbin CELLBLOCK_TIMEOUT_S=600 "
        f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 CELLBLOCK_BUILD={shlex.quote(str(BUILD))}; "
        f"uname -sr; {shlex.join(pytest)}; "
        "echo guest status $?; sync; echo o > /proc/sysrq-trigger; read -r never"
    )
    mounts = "\n".join(mount.format(place, index) for index, place in enumerate(places))
    (tree / "init").write_text(
        INIT.format(
            root=machine.root, set_up=machine.set_up, mounts=mounts, command=shlex.quote(command)
        )
    )
    (tree / "init").chmod(0o755)
    script = "find . | cpio --quiet -o -H newc -R 0:0 > ../initramfs"
    subprocess.run(script, shell=True, cwd=tree, check=True)


def qemu_command(work, machine):
    kernel = next(machine.unpacked.glob("boot/vmlinuz-*"))
    command = ["timeout", "--foreground", str(TIMEOUT_S), "qemu-system-x86_64", "-accel", "tcg"]
    command += ["-cpu", "Nehalem", "-smp", str(machine.cpus), "-m", "2048", "-nic", "none"]
    command += ["-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot"]
    command += ["-kernel", kernel, "-initrd", work / "initramfs"]
    command += ["-append", "console=ttyS0 loglevel=1 panic=-1 mitigations=off"]
    for disk in machine.disks:
        command += ["-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"]
    for index, path in enumerate(machine.shares()):
        options = f"mount_tag=share{index},security_model=none,readonly=on,multidevs=remap"
        command += ["-virtfs", f"local,path={path},{options}"]
    return command


def run_tests(machine, pytest_arguments):
    """Shows the guest's output, and exits unless its tests pass."""
    passed = False
    with tempfile.TemporaryDirectory(prefix="cellblock-guest-") as name:
        write_initramfs(Path(name), machine, pytest_arguments)
        command = qemu_command(Path(name), machine)
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace"
        ) as qemu:
            for line in qemu.stdout:
                print(line, end="", flush=True)
                passed |= line.strip() == "guest status 0"
    if not passed:
        sys.exit("the tests in the guest did not pass")
