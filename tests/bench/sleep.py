"""Waking a session, and what a crowd of sleeping ones costs the gateway."""

import contextlib
import os
import sqlite3
import statistics
import time
import uuid

import psutil

from support import Gateway

from .routes import KERNEL
from .rows import Row, elapsed_ms, turns
from .starts import SETTLE_S, open_api, time_session

SMALL = "import math; names = ['a', 'b']; totals = {'a': 1}\ndef f(x): return x + 1\n2"


def wake(routes, scale):
    with open_api(routes) as api:
        model = api.create(profile="unpooled")

        def time_waking():
            api.post(f"/{model['id']}/stop")
            time.sleep(SETTLE_S)
            began = time.perf_counter()
            assert api.client(model).execute("f(totals['a'])") == "2"
            return elapsed_ms(began)

        trials = {
            "wake": time_waking,
            "start": lambda: time_session(api, "unpooled", "template", "1 + 1"),
        }
        samples = {name: [] for name in trials}
        with api.deleting(model):
            assert api.client(model).execute(SMALL) == "2"
            for name, trial in turns(list(trials.items()), scale(30)):
                time.sleep(SETTLE_S)
                samples[name].append(trial())
    waking, starting = (statistics.median(samples[name]) for name in trials)
    yield Row("Wake to first result, median (ms)", {"cellblock": waking})
    yield Row("The same, times a start, pool off", {"cellblock": waking / starting}, max_value=2)


def multiply(state_dir, id, count):
    """Copies a sleeping session in the store and on disk, which is far quicker than making each."""
    ids = [str(uuid.uuid4()) for _ in range(count)]
    columns = "owner, settings, created, last_activity, stopped, stop_reason"
    with contextlib.closing(sqlite3.connect(state_dir / "store.db")) as store, store:
        store.executemany(
            f"INSERT INTO sessions (id, {columns}) SELECT ?, {columns} FROM sessions WHERE id = ?",
            [(each, id) for each in ids],
        )
    [file] = (state_dir / "saved" / id).iterdir()
    for each in ids:
        (state_dir / "workspaces" / each).mkdir()
        (state_dir / "saved" / each).mkdir()
        os.link(file, state_dir / "saved" / each / file.name)
    return ids


def time_uses(gateway, id, rounds):
    """The median of waking a session, listing two pages, and stopping it."""
    samples = []
    for _ in range(rounds):
        began = time.perf_counter()
        reply = gateway.post(f"/v1/sessions/{id}/execute", {"code": "f(1)"}).expect(200)
        gateway.get("/v1/sessions?state=running").expect(200)
        gateway.get("/api/kernels").expect(200)
        gateway.post(f"/v1/sessions/{id}/stop").expect(200)
        samples.append(elapsed_ms(began))
        assert reply.json["text"] == "2"
    return statistics.median(samples)


def sleepers(routes, scale):
    scratch = next(route.server for route in routes if route.name == "cellblock").scratch
    count = scale(10_000)
    with Gateway(scratch) as first:
        id = first.post("/v1/sessions", {"kernel": KERNEL}).expect(201).json["id"]
        first.post(f"/v1/sessions/{id}/execute", {"code": SMALL}).expect(200)
        first.post(f"/v1/sessions/{id}/stop").expect(200)
        alone = time_uses(first, id, scale(15))
    ids = [id, *multiply(first.state_dir, id, count - 1)]

    began = time.perf_counter()
    with Gateway(scratch, "--state-dir", first.state_dir) as gateway:
        starting = elapsed_ms(began)
        among = time_uses(gateway, ids[len(ids) // 2], scale(15))
        shims = len(gateway.process.family("cellblock-shim"))
        resident_mb = psutil.Process(gateway.process.pid).memory_info().rss / 1e6
    yield Row(f"Of {count} asleep, those with a process", {"cellblock": shims}, max_value=1)
    yield Row("Wake, list and stop, times alone", {"cellblock": among / alone}, max_value=1.2)
    yield Row("Gateway's start among them (ms)", {"cellblock": starting})
    yield Row("Gateway's resident memory then (MB)", {"cellblock": resident_mb})
