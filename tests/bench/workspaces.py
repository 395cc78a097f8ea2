"""What a large workspace adds to a fork and to a checkpoint."""

import os
import statistics
import time

from support.v1 import Session

from .records import gateway_of
from .routes import KERNEL
from .rows import Row, elapsed_ms

ONE_FILE = """
with open('large', 'wb') as file:
    for _ in range({0}): file.write(bytes([1]) * 1_000_000)
"""
MANY_FILES = """
import os
for number in range({0}):
    os.makedirs(f'd{{number // 100}}', exist_ok=True)
    with open(f'd{{number // 100}}/f{{number}}', 'w') as file: file.write('content')
"""
EDIT = "with open('edited', 'w') as file: file.write('{0}')"


def time_fork(session, number):
    session.value(EDIT.format(number))
    start = time.perf_counter()
    with session.fork() as fork:
        assert fork.value("open('edited').read()") == str(number)
        return elapsed_ms(start)


def time_checkpoint(session, number):
    session.value(EDIT.format(number))
    start = time.perf_counter()
    session.post("/checkpoints", {"name": "latest"}).expect(201)
    return elapsed_ms(start)


def compare(gateway, title, code, rounds):
    """Only root has overlays, so another user's forks have no target."""
    with (
        Session.create(gateway, kernel=KERNEL) as empty,
        Session.create(gateway, kernel=KERNEL) as full,
    ):
        full.value(code)
        yield Row(f"First fork of {title} (ms)", {"cellblock": time_fork(full, 0)})
        os.sync()
        for name, measure in [("Fork", time_fork), ("Checkpoint", time_checkpoint)]:
            pairs = [(measure(empty, n), measure(full, n)) for n in range(rounds)]
            few, many = (statistics.median(each) for each in zip(*pairs, strict=True))
            target = 2 if name == "Checkpoint" or os.geteuid() == 0 else None
            yield Row(f"{name} of {title} (ms)", {"cellblock": many})
            yield Row("The same, times an empty one", {"cellblock": many / few}, max_value=target)


def large_workspaces(routes, scale):
    gateway, megabytes, files = gateway_of(routes), scale(1000), scale(100_000)
    yield from compare(gateway, f"{megabytes:,} MB", ONE_FILE.format(megabytes), scale(10))
    yield from compare(gateway, f"{files:,} files", MANY_FILES.format(files), scale(10))
