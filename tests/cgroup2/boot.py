"""Boots Debian's kernel in QEMU, and runs TESTS there: `boot.py UNPACKED [PYTEST-ARG]...`.

The guest has no network, and sees only the system, the checkout and the environments, read-only.
"""

import lzma
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support import BUILD, KERNEL_ENV, ROOT

TESTS = ["tests/cgroup2/in_guest.py", "tests/cgroup2/under_systemd.py"]
MODULES = "virtio_pci virtio_blk 9pnet_virtio 9p crc32c_generic quota_v2 ext4 xfs"
DISK_BYTES = 320 << 20  # the least that mkfs.xfs accepts is 300 MiB
TIMEOUT_S = 3600

INIT = """#!/busybox sh
set -e
/busybox --install -s /bin
for module in /modules/*; do insmod $module; done
mount -t tmpfs -o mode=755 root /new
cd /new
mkdir -p dev proc sys tmp var/tmp etc quota/ext4 quota/xfs
chmod 1777 tmp
mount -t devtmpfs dev dev
mount -t proc proc proc
mount -t sysfs sys sys
mount -t cgroup2 -o nsdelegate cgroup2 sys/fs/cgroup
mount -t ext4 -o prjquota dev/vda quota/ext4
mount -t xfs -o prjquota dev/vdb quota/xfs
mkswap dev/vdc && swapon dev/vdc
ip link set lo up
for name in bin sbin lib lib64; do ln -s usr/$name $name; done
echo root:x:0:0::/:/bin/sh > etc/passwd
{mounts}
exec switch_root /new /bin/sh -c {command}
"""


def load_order(unpacked):
    """The files of MODULES, each after those that it depends on."""
    files = {path.name.split(".")[0].replace("-", "_"): path for path in unpacked.rglob("*.ko*")}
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


def shared_directories():
    wanted = {Path("/usr"), ROOT, BUILD, KERNEL_ENV, Path(sys.prefix), Path(sys.base_prefix)}
    return sorted(path for path in wanted if not wanted & set(path.parents))


def write_initramfs(work, unpacked, pytest_arguments):
    tree = work / "tree"
    for name in ("bin", "modules", "new"):
        (tree / name).mkdir(parents=True)
    shutil.copy(next(unpacked.glob("**/bin/busybox")), tree)
    for index, (name, code) in enumerate(load_order(unpacked).items()):
        (tree / f"modules/{index:02}-{name}.ko").write_bytes(code)

    mount = "mkdir -p {0} && mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 share{1} {0}"
    places = (shlex.quote(f"/new{path}") for path in shared_directories())
    pytest = [sys.executable, "-m", "pytest", *TESTS, "-v", "--tb=short"]
    pytest += ["--disable-plugin-autoload", "-oaddopts=--import-mode=importlib"]
    pytest += ["-Wignore:Unknown config option"]  # the timeout, whose plugin is left out
    pytest += ["-p", "no:cacheprovider", "--color=no", *pytest_arguments]
    command = (
        f"cd {shlex.quote(str(ROOT))}; export CI=1 PATH=/usr/bin:/usr/sbin CELLBLOCK_TIMEOUT_S=600 "
        f"CELLBLOCK_BUILD={shlex.quote(str(BUILD))}; uname -sr; {shlex.join(pytest)}; "
        "echo guest status $?; echo o > /proc/sysrq-trigger; read -r never"
    )
    mounts = "\n".join(mount.format(place, index) for index, place in enumerate(places))
    (tree / "init").write_text(INIT.format(mounts=mounts, command=shlex.quote(command)))
    (tree / "init").chmod(0o755)
    script = "find . | cpio --quiet -o -H newc -R 0:0 > ../initramfs"
    subprocess.run(script, shell=True, cwd=tree, check=True)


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


def qemu_command(work, unpacked, disks):
    command = ["timeout", "--foreground", str(TIMEOUT_S), "qemu-system-x86_64"]
    command += ["-accel", "tcg", "-cpu", "Nehalem", "-smp", "2", "-m", "2048", "-nic", "none"]
    command += ["-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot"]
    command += ["-kernel", next(unpacked.glob("boot/vmlinuz-*")), "-initrd", work / "initramfs"]
    command += ["-append", "console=ttyS0 loglevel=1 panic=-1 mitigations=off"]
    for disk in disks:
        command += ["-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"]
    for index, path in enumerate(shared_directories()):
        options = f"mount_tag=share{index},security_model=none,readonly=on,multidevs=remap"
        command += ["-virtfs", f"local,path={path},{options}"]
    return command


def main():
    unpacked, passed = Path(sys.argv[1]), False
    with tempfile.TemporaryDirectory(prefix="cellblock-guest-") as name:
        work = Path(name)
        write_initramfs(work, unpacked, sys.argv[2:])
        command = qemu_command(work, unpacked, write_disks(work, unpacked))
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace"
        ) as qemu:
            for line in qemu.stdout:
                print(line, end="", flush=True)
                passed |= line.strip() == "guest status 0"
    sys.exit(0 if passed else "the tests in the guest did not pass")


main()
