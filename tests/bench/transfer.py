"""A large file's way into a session and out again, with the gateway's memory watched."""

import random
import re
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from support.files import session_files

from .routes import KERNEL

MB = 10**6
FILLING = random.Random(0).randbytes(MB - 8)


@dataclass
class Moved:
    upload_mb_s: float
    download_mb_s: float
    added_mb: float


def block(index):
    """Each is different, so that one out of place is noticed."""
    return index.to_bytes(8, "big") + FILLING


def status_mb(process, field):
    return int(re.search(rf"{field}:\s+(\d+) kB", (process / "status").read_text())[1]) * 1024 / MB


def move_file(gateway, size_mb):
    process = Path(f"/proc/{gateway.process.pid}")
    with session_files(gateway, kernel=KERNEL) as files:
        (process / "clear_refs").write_text("5")  # starts the peak afresh
        before_mb = status_mb(process, "VmRSS")

        began = time.perf_counter()
        blocks = map(block, range(size_mb))
        files.put("large", blocks, headers={"Content-Length": size_mb * MB}).expect(201)
        uploaded = time.perf_counter()

        with closing(files.begin("GET", "large")) as connection:
            response = connection.getresponse()
            for index in range(size_mb):
                assert response.read(MB) == block(index), f"block {index} differs"
            assert response.read() == b""
        return Moved(
            size_mb / (uploaded - began),
            size_mb / (time.perf_counter() - uploaded),
            status_mb(process, "VmHWM") - before_mb,
        )
