"""A virtual machine beside a jail and jupyter_server. It runs under CELLBLOCK_BENCH_VM=kvm, or
`emulation`, whose figures show only that the measure works."""

import os
import statistics
import time
from contextlib import ExitStack
from types import SimpleNamespace

from support import Gateway

from .routes import KERNEL, time_cells
from .rows import Row, elapsed_ms, turns
from .starts import SETTLE_S, open_api, peer_of, time_kernel

JOBS = {
    "pandas job": (
        "import numpy, pandas\n"
        "frame = pandas.DataFrame({{'k': numpy.arange({count} * 2000) % 1000, 'v': 1.0}})\n"
        "frame.groupby('k').v.sum(); frame.sort_values('k'); 2"
    ),
    "small files": (
        "import pathlib, shutil\n"
        "folder = pathlib.Path('many'); folder.mkdir()\n"
        "for each in range({count} * 2): (folder / str(each)).write_bytes(bytes(1000))\n"
        "assert all(len(each.read_bytes()) == 1000 for each in folder.iterdir())\n"
        "shutil.rmtree(folder); 2"
    ),
}


def serve(scratch, kind, **settings):
    profile = kind | {"limits": {"memory_mb": 768}, "ready_jails": 0} | settings
    config = {"default_kernel": KERNEL, "start_timeout_s": 300, "profiles": {"default": profile}}
    return Gateway(scratch, config=config, as_shipped=True)


def api_of(gateway):
    return open_api([SimpleNamespace(name="cellblock", server=gateway)])


def await_spare(gateway):
    while not any(each["ready"] for each in gateway.get("/v1/pools").json["pools"]):
        time.sleep(SETTLE_S)
    time.sleep(SETTLE_S)


def time_starts(scratch, kind, pool, count):
    samples = []
    with serve(scratch, kind, pool=pool) as gateway:
        for _ in range(count):
            if pool:
                await_spare(gateway)
            with api_of(gateway) as api:
                began = time.perf_counter()
                model = api.create()
                assert api.client(model).execute("1 + 1") == "2"
                samples.append(elapsed_ms(began))
            gateway.delete(f"/v1/sessions/{model['id']}").expect(204)
    return statistics.median(samples)


def time_job(client, code):
    began = time.perf_counter()
    assert client.execute(code) == "2"
    return elapsed_ms(began)


def proportional_mb(server):
    """A machine's memory is shared between its processes, so none of it counts as private."""
    return sum(each.memory_full_info().pss for each in server.process.family()) / 1e6


def compare(title, figures, most_times=None):
    machine, jail, peer = (figures[name] for name in ("vm", "jail", "peer"))
    yield Row(f"VM: {title}", {"cellblock": machine, "jupyter_server": peer})
    yield Row("The same in a jail", {"cellblock": jail, "jupyter_server": peer})
    yield Row("VM, times the jail", {"cellblock": machine / jail}, max_value=most_times)


def isolation(routes, scale):
    accelerator = os.environ.get("CELLBLOCK_BENCH_VM")
    if not accelerator:
        return
    kinds = {"jail": {}, "vm": {"isolation": "vm", "vm": {"accelerator": accelerator}}}
    peer = peer_of(routes)
    scratch = peer.server.scratch
    peers_start = statistics.median(time_kernel(peer, "1 + 1") for _ in range(scale(10)))
    for title, pool, most_times in (("from the pool", 1, 2), ("pool off", 0, None)):
        starts = {name: time_starts(scratch, each, pool, scale(10)) for name, each in kinds.items()}
        yield from compare(f"start, {title} (ms)", starts | {"peer": peers_start}, most_times)

    with ExitStack() as stack:
        servers = {name: stack.enter_context(serve(scratch, kinds[name], pool=0)) for name in kinds}
        servers["peer"] = peer.server
        clients, memory = {}, {}
        for name, server in servers.items():
            route = type(peer)(name, server, quick_ack=name == "peer")
            if name == "jail":
                time_kernel(route, "1 + 1")  # builds the template, which its sessions share
            before = proportional_mb(server)
            clients[name] = stack.enter_context(route.kernel())
            assert clients[name].execute("import pandas; 2") == "2"
            memory[name] = proportional_mb(server) - before
        yield from compare("idle with pandas (MB)", memory)

        def medians(trial, rounds):
            samples = {name: [] for name in clients}
            for name, client in turns(list(clients.items()), rounds):
                samples[name] += trial(client)
            return {name: statistics.median(each) for name, each in samples.items()}

        yield from compare("round trip (ms)", medians(lambda c: time_cells(c, 20), scale(20)), 3)
        for title, template in JOBS.items():
            code = template.format(count=scale(1000))
            figures = medians(lambda client, code=code: [time_job(client, code)], scale(5))
            yield from compare(f"{title} (ms)", figures)
