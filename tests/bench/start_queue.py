"""A burst of starts from one token, and what it does to another token's start."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from support import Gateway, Http, wait_for
from support.v1 import Session

from .execute import HttpClient
from .routes import KERNEL
from .rows import Row, elapsed_ms

SETTLE_S = 0.5  # for the pool to refill
CONFIG = {
    "default_kernel": KERNEL,
    "tokens": [{"name": name, "token": f"the-token-of-{name}"} for name in ("crowd", "other")],
    "profiles": {"unpooled": {"pool": 0}},
}


def post(client, path, body):
    """With none of the checks that a test's client makes, which would take the cores."""
    with client.socket() as socket, socket.makefile("rwb") as connection:
        return HttpClient(client, path, connection).post(body)


def time_start(client, profile):
    """To the first result."""
    began = time.perf_counter()
    session = Session(client, post(client, "/v1/sessions", {"profile": profile})["id"])
    result = post(client, f"{session.path}/execute", {"code": "1 + 1"})
    took_ms = elapsed_ms(began)
    with session:
        assert result["text"].strip() == "2"
    return took_ms


def time_burst(crowd, other, profile, count):
    """Gives the starts that failed, the milliseconds for all, and the other's starts meanwhile."""
    beside = []
    with ThreadPoolExecutor(count) as pool:
        began = time.perf_counter()
        starts = [
            pool.submit(post, crowd, "/v1/sessions", {"profile": profile}) for _ in range(count)
        ]
        wait_for(lambda: any(start.done() for start in starts))
        while not beside or sum(start.done() for start in starts) < 0.9 * count:
            time.sleep(SETTLE_S)
            beside.append(time_start(other, profile))
    took_ms = elapsed_ms(began)

    served = 0
    for start in starts:
        if not start.exception():
            with Session(crowd, start.result()["id"]) as session:
                served += session.value("1 + 1") == 2
    return count - served, took_ms, beside


def start_queue(routes, scale):
    scratch = next(route.server for route in routes if route.name == "cellblock").scratch
    count = scale(100)
    with Gateway(scratch, config=CONFIG, as_shipped=True) as gateway:
        crowd, other = (Http(gateway.url, entry["token"]) for entry in CONFIG["tokens"])
        for profile, title in [("default", "as shipped"), ("unpooled", "pool off")]:
            time_start(other, profile)
            alone, beside, bursts_ms, failures = [], [], [], 0
            for _ in range(scale(2)):
                for _ in range(scale(10)):
                    time.sleep(SETTLE_S)
                    alone.append(time_start(other, profile))
                failed, took_ms, samples = time_burst(crowd, other, profile, count)
                failures += failed
                bursts_ms.append(took_ms)
                beside += samples
            ratio = statistics.median(beside) / statistics.median(alone)
            yield Row(f"{count} at once, {title}: failures", {"cellblock": failures}, max_value=1)
            yield Row("All are ready after (ms)", {"cellblock": statistics.median(bursts_ms)})
            yield Row("Another token's start, times alone", {"cellblock": ratio}, max_value=3)
