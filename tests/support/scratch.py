"""A throwaway home, and a user, in which to run cellblock and its clients."""

import os
import pwd
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

from .host import BUILD, KERNEL_ENV, TIMEOUT_S, TOOLS, require
from .kernelspec import IPYKERNEL, write_kernelspec
from .process import Process

INHERITED = ("ASAN_OPTIONS", "UBSAN_OPTIONS", "LSAN_OPTIONS", "LD_LIBRARY_PATH")
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


def unused_uid():
    taken = {entry.pw_uid for entry in pwd.getpwall()}
    return random.choice([uid for uid in range(40000, 50000) if uid not in taken])


class Scratch:
    """A directory holding HOME and JUPYTER_PATH, for programs that see none of the developer's.

    `user` is None (whoever runs the tests), "root" or "ordinary". Unlike pytest's `tmp_path`,
    `path` is open to that user, and short enough for unix sockets.
    """

    def __init__(self, user=None):
        assert user in (None, "root", "ordinary")
        if user == "root":
            require(os.geteuid() == 0, "root")
        self.path = Path(tempfile.mkdtemp(prefix="cellblock-")).resolve()
        self.path.chmod(0o755)
        self.home = self.path / "home"
        self.jupyter_path = self.path / "jupyter"
        self.home.mkdir()
        self.jupyter_path.mkdir()
        self.processes = []
        self.cellblock = BUILD / "cellblock"
        self.ipykernel = IPYKERNEL
        self.uid = os.geteuid()
        self._credentials = {}
        self.env = {name: os.environ[name] for name in INHERITED if name in os.environ} | {
            "HOME": str(self.home),
            "JUPYTER_PATH": str(self.jupyter_path),
            "LANG": "C.UTF-8",
            "PATH": f"{SYSTEM_PATH}:{TOOLS}",
        }
        if user == "ordinary" and os.geteuid() == 0:
            self._become(unused_uid())

    def _become(self, uid):
        """The checkout may be closed to `uid`, so it gets its own copy of the programs."""
        self.uid = uid
        self._credentials = {"user": uid, "group": uid, "extra_groups": []}
        self.env["PATH"] = SYSTEM_PATH
        libexec = self.path / "bin/libexec"
        libexec.mkdir(parents=True)
        self.cellblock = Path(shutil.copy(self.cellblock, libexec.parent))
        for helper in BUILD.glob("libexec/cellblock-*"):
            shutil.copy(helper, libexec)
        if os.environ.get("CELLBLOCK_ISOLATION") == "vm":
            shutil.copytree(BUILD / "libexec/vm", libexec / "vm")

        if self._can_run(IPYKERNEL[0]):
            (libexec / "kernel-env").symlink_to(KERNEL_ENV)
        else:
            self.ipykernel = ["/usr/bin/python3", *IPYKERNEL[1:]]
            self.kernelspec("python3")

    def _can_run(self, program):
        return subprocess.run(["test", "-x", program], **self._credentials).returncode == 0

    def write(self, name, data=""):
        """Writes text or bytes beneath `path`, making directories, and returns the file."""
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data.encode() if isinstance(data, str) else data)
        return file

    def kernelspec(self, name, argv=None, files=None, **fields):
        """Adds a kernelspec to JUPYTER_PATH: by default, an ipykernel that the user can run."""
        return write_kernelspec(self.jupyter_path, name, argv or self.ipykernel, files, **fields)

    def hand_over(self):
        """Gives the user everything that the test has made beneath `path`. `spawn` calls it."""
        if self._credentials:
            owner = f"{self.uid}:{self.uid}"
            # Not checked: a running program may remove a file under chown's feet.
            subprocess.run(["chown", "-fRh", "--from=0", owner, self.path], check=False)

    def spawn(self, *argv, env=None, **popen):
        """Starts a program as the user, in `home`. A value of None in `env` unsets a variable."""
        self.hand_over()
        merged = self.env | (env or {})
        env = {name: str(value) for name, value in merged.items() if value is not None}
        logs = self.path / f"{len(self.processes)}-{Path(argv[0]).name}"
        process = Process(argv, logs, env=env, **{"cwd": self.home} | self._credentials | popen)
        self.processes.append(process)
        return process

    def run(self, *argv, status=0, timeout=TIMEOUT_S, **options):
        """Runs a program to a clean end with this `status` (None: any); returns its `Process`."""
        process = self.spawn(*argv, **options)
        process.finish(status, timeout)
        return process

    def remove(self):
        for process in self.processes:
            process.kill()
        shutil.rmtree(self.path, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.remove()
