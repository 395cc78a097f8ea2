"""A small disk, which only the test and what it starts can see."""

import ctypes
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

SIZE_MB = 384
CLONE_NEWNS = 0x20000


class Disk:
    def __init__(self, path):
        self.path = path
        self._filler = path / "filler"

    def fill(self, room_bytes=0):
        """Takes the free space but for `room_bytes`, as another program would."""
        with self._filler.open("ab", buffering=0) as filler:
            for step in (1 << 20, 1 << 12):
                while self._room() - step >= room_bytes and grow(filler, step):
                    pass

    def _room(self):
        disk = os.statvfs(self.path)
        return disk.f_bavail * disk.f_frsize

    def free(self):
        self._filler.unlink()


def grow(file, size):
    try:
        os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, size)
    except OSError:
        return False
    return True


def on_small_disk(path, work):
    """Runs `work(disk)` in a thread with a mount namespace of its own, which its children share."""

    def mount_and_work():
        assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0
        subprocess.run(["mount", "--make-rslave", "/"], check=True)
        options = f"size={SIZE_MB}m,mode=755"
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "disk", path], check=True)
        work(Disk(path))

    path.mkdir()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(mount_and_work).result()
