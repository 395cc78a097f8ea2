"""One token's start, alone and while another token and strangers hold every connection."""

import resource
import statistics
import time

from support import Gateway, Http
from support.crowd import holding, loitering
from support.v1 import Session

from .routes import KERNEL
from .rows import Row, elapsed_ms

MAX_CONNECTIONS = 4096
STRANGERS = 1000
STARTS = 10
GREEDY = {"name": "greedy", "token": "greedy-token-0123456789"}


def time_starts(gateway, count):
    samples = []
    for _ in range(count):
        began = time.perf_counter()
        with Session.create(gateway, kernel=KERNEL) as session:
            assert session.execute("1 + 1")["status"] == "ok"
            samples.append(elapsed_ms(began))
    return samples


def connections(routes, scale):
    scratch = next(route.server for route in routes if route.name == "cellblock").scratch
    limit = max(8, scale(MAX_CONNECTIONS))
    config = {"max_connections": limit, "tokens": [GREEDY], "profiles": {"default": {"pool": 0}}}
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    alone, beside = [], []
    with Gateway(scratch, config=config, as_shipped=True) as gateway:
        greedy = Http(gateway.url, GREEDY["token"])
        time_starts(gateway, scale(STARTS))
        for _ in range(scale(3)):
            alone += time_starts(gateway, scale(STARTS))
            with holding(greedy, limit + 1) as statuses, loitering(gateway, scale(STRANGERS)):
                assert statuses[-1] == 503, "the connections were not all taken"
                beside += time_starts(gateway, scale(STARTS))

    crowded = statistics.median(beside)
    yield Row("Start with every connection held (ms)", {"cellblock": crowded})
    times = crowded / statistics.median(alone)
    yield Row("The same, times alone", {"cellblock": times}, max_value=3)
