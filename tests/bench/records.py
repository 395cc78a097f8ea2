"""What large records and long queues cost the gateway, and the sessions beside them."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from support import Gateway, wait_for
from support.records import (
    DISPLAYS,
    ONE_DISPLAY_ID,
    fetch,
    megabytes_of,
    put_cells,
    stalled_readers,
    unchecked,
)
from support.v1 import Session

from .execute import open_session
from .routes import KERNEL, time_cells
from .rows import Row, elapsed_ms, p99

READERS = 20


def gateway_of(routes):
    return next(route.server for route in routes if route.name == "cellblock")


def display(session, count, size, extra=None):
    """Returns the execution, with its items as references."""
    code = DISPLAYS.format(count=count, size=size, extra=extra or {})
    body = {"code": code, "inline_bytes": 100}
    execution = fetch(session.gateway, "POST", f"{session.path}/execute", body)
    assert len(execution["outputs"]) == count, "some of the output was not recorded"
    return execution


def stalled_replies(routes, scale):
    """Each is measured on a new gateway, whose peak has yet to be raised by anything else."""
    scratch = gateway_of(routes).scratch
    with Gateway(scratch) as gateway:
        session = Session.create(gateway, kernel=KERNEL)
        execution = display(session, scale(600), 100_000)["id"]
        printing = Session.create(gateway, kernel=KERNEL)
        for _ in range(scale(6)):
            fetch(gateway, "POST", f"{printing.path}/execute", {"code": "print('x' * 9_000_000)"})
    paths = {
        "notebook": f"{session.path}/notebook",
        "list": f"{session.path}/executions",
        "execution": f"{session.path}/executions/{execution}",
        "long prints": f"{printing.path}/notebook",
    }
    for name, path in paths.items():
        with Gateway(scratch, "--state-dir", gateway.state_dir) as reader:
            before = megabytes_of(reader, "VmRSS")
            with stalled_readers(reader, READERS, "GET", path):
                added = (megabytes_of(reader, "VmHWM") - before) / READERS
        yield Row(f"Each stalled reader, {name} (MB)", {"cellblock": added}, max_value=2)


def time_displays(gateway, count):
    with Session.create(gateway, kernel=KERNEL) as session:
        display(session, 1, 10)
        start = time.perf_counter()
        display(session, count, 10, ONE_DISPLAY_ID)
        return elapsed_ms(start)


def time_references(gateway, count):
    with Session.create(gateway, kernel=KERNEL) as session, closing(gateway.connection()) as link:
        outputs = display(session, count, 2000)["outputs"]
        urls = [
            each["metadata"]["cellblock"]["references"]["text/plain"]["url"] for each in outputs
        ]
        start = time.perf_counter()
        for url in urls:
            link.request("GET", url, headers=gateway.headers())
            assert len(link.getresponse().read()) == 2000
        return elapsed_ms(start)


def growth(routes, scale):
    gateway = gateway_of(routes)
    for name, measure, count in (
        ("displays of one id", time_displays, scale(5000)),
        ("references fetched", time_references, scale(1000)),
    ):
        small, large = measure(gateway, count), measure(gateway, 10 * count)
        yield Row(f"{count:,} {name} (ms)", {"cellblock": small})
        yield Row("Ten times as many, times that", {"cellblock": large / small}, max_value=15)


def sample_during(client, work):
    """The client's round trips, for as long as `work` takes."""
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(work)
        samples = time_cells(client, 1)
        while not done.done():
            samples += time_cells(client, 1)
        done.result()
    return samples


def long_queue(routes, scale):
    """The cells wait behind one that sleeps, so what the neighbour feels is the gateway's work."""
    gateway, count = gateway_of(routes), scale(19_999)
    samples = {"alone": [], "queued": [], "aborted": []}
    with Session.create(gateway, kernel=KERNEL) as session, open_session(gateway) as neighbour:
        put_cells(session, ["import time; time.sleep(600)", *["1 + 1"] * count])
        time_cells(neighbour, 20)

        def queue():
            body = {"mode": "detach"}
            with unchecked(gateway, "POST", f"{session.path}/notebook/run", body) as reply:
                assert reply.status == 202
                while reply.read(1 << 16):
                    pass

        def abort():
            session.post(f"/executions/{first}/cancel").expect(204)
            assert session.finished(last)["status"] == "aborted"

        for _ in range(scale(3)):
            samples["alone"] += time_cells(neighbour, scale(1000))
            samples["queued"] += sample_during(neighbour, queue)
            first, last = (session.get(f"/cells/c{n}").json["execution_id"] for n in (0, count))
            wait_for(lambda first=first: session.execution(first)["status"] == "running")
            samples["aborted"] += sample_during(neighbour, abort)
    for name in ("queued", "aborted"):
        ratio = p99(samples[name]) / p99(samples["alone"])
        yield Row(f"Beside {count + 1:,} cells {name}, max (ms)", {"cellblock": max(samples[name])})
        yield Row("The same at p99, times alone", {"cellblock": ratio}, max_value=2)


def time_fork(session):
    start = time.perf_counter()
    with session.fork():
        return elapsed_ms(start)


def shared_record(routes, scale):
    gateway, megabytes = gateway_of(routes), scale(200)
    with (
        Session.create(gateway, kernel=KERNEL) as small,
        Session.create(gateway, kernel=KERNEL) as large,
    ):
        for _ in range(megabytes):
            display(small, 1, 1)
            display(large, 1, 1_000_000)
        pairs = [(time_fork(small), time_fork(large)) for _ in range(scale(20))]
    few, many = (statistics.median(each) for each in zip(*pairs, strict=True))
    title = f"Fork with {megabytes} MB of outputs, times none"
    yield Row(title, {"cellblock": many / few}, max_value=1.5)
