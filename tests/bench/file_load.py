"""One token's work, alone and while another's keeps the disk and the file threads busy."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from statistics import median

from support import Gateway, wait_for
from support.http import Http
from support.v1 import Session

from .connections import time_starts
from .execute import FILL, open_session
from .routes import KERNEL, time_cells
from .rows import Row, elapsed_ms, p99

CONFIG = {"default_kernel": KERNEL, "tokens": [{"name": "quiet", "token": "quiet-token"}]}
ROUNDS = 3
COPYING_SESSIONS = 6


@contextmanager
def uploading(session, source, at_once):
    """From another process, so that it takes no time from the thread that measures."""
    gateway = session.gateway
    curl = gateway.scratch.spawn(
        *("curl", "--silent", "--fail", "--parallel", "--parallel-immediate"),
        *("--parallel-max", at_once, "--header", f"Authorization: token {gateway.token}"),
        *("--upload-file", source, f"{gateway.url}{session.files.url('load')}?n=[1-10000000]"),
    )
    curl.wait_until(lambda: session.files.names(), "the first upload")
    yield
    assert curl.popen.poll() is None, "the uploads ended early"
    curl.kill()
    wait_for(lambda: session.files.delete("load").status == 404)


@contextmanager
def repeating(*actions):
    """Each on a thread of its own, which spends its time waiting for the gateway."""
    is_over = threading.Event()
    counts = [0] * len(actions)

    def repeat(index):
        while not is_over.is_set():
            actions[index]()
            counts[index] += 1

    with ThreadPoolExecutor(len(actions)) as pool:
        futures = [pool.submit(repeat, index) for index in range(len(actions))]
        try:
            wait_for(lambda: any(counts) or any(each.done() for each in futures))
            yield
        finally:
            is_over.set()
    for each in futures:
        each.result()


def time_each(action, count):
    samples = []
    for _ in range(count):
        start = time.perf_counter()
        action()
        samples.append(elapsed_ms(start))
    return samples


def compare(title, sample, load, statistic, target, scale):
    alone, beside = [], []
    for _ in range(scale(ROUNDS)):
        alone += sample()
        with load():
            beside += sample()
    yield Row(f"{title} (ms)", {"cellblock": statistic(beside)})
    ratio = statistic(beside) / statistic(alone)
    yield Row("The same, times alone", {"cellblock": ratio}, max_value=target)


def checkpoint(session):
    session.post("/checkpoints", {"name": "a"}).expect(201)


def file_load(routes, scale):
    scratch = next(route.server for route in routes if route.name == "cellblock").scratch
    large = scratch.write("large-upload", bytes(scale(200) << 20))
    small = scratch.write("small-upload", bytes(4096))
    with Gateway(scratch, config=CONFIG) as gateway, ExitStack() as stack:
        quiet = Http(gateway.url, "quiet-token")
        client = stack.enter_context(open_session(quiet))
        modest, greedy = Session.create(quiet), Session.create(gateway)
        cells = partial(time_cells, client, scale(400))
        cells()

        for title, source in [("large uploads", large), ("small uploads", small)]:
            load = partial(uploading, greedy, source, 1)
            yield from compare(f"Cell beside {title}, p99", cells, load, p99, 2, scale)

        wide = Session.create(gateway)
        wide.value(f"import os\nfor n in range({scale(6000)}): os.makedirs(f'{{n // 99}}/{{n}}')")
        load = partial(repeating, partial(wide.value, "1"))
        yield from compare("Cell beside a wide workspace, p99", cells, load, p99, 2, scale)

        modest.files.put("file", b"data").expect(201)
        reads = partial(time_each, partial(modest.files.read, "file"), scale(100))
        load = partial(uploading, greedy, small, 200)
        yield from compare("Download beside 200 uploads", reads, load, median, None, scale)
        starts = partial(time_starts, quiet, scale(5))
        yield from compare("Start beside 200 uploads", starts, load, median, 3, scale)

        copying = [Session.create(gateway) for _ in range(COPYING_SESSIONS)]
        for session in copying:
            session.value(FILL.format(count=scale(5000)))
        checkpoints = partial(time_each, partial(checkpoint, modest), scale(10))
        load = partial(repeating, *(partial(checkpoint, session) for session in copying))
        title = f"Checkpoint beside {COPYING_SESSIONS} large ones"
        yield from compare(title, checkpoints, load, median, 3, scale)
        yield from compare("Start beside those", starts, load, median, 3, scale)
    large.unlink()
