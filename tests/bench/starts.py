"""Starting, forking and keeping sessions, beside jupyter_server's kernels."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import psutil

from support.v1 import Session

from .execute import HttpClient
from .routes import KERNEL, time_cells
from .rows import Row, against_peer, elapsed_ms, turns

PANDAS = "import pandas; int(pandas.DataFrame({'a': [1, 1]}).a.sum())"
IDLE_S = 120  # long enough for idle kernels' timers to earn them a thorough look
CHURN_CLIENTS = 4
OWN_LIMITS = {"memory_mb": 512}
RESERVE_BYTES = 4 * 2**30  # of the machine's memory, which a crowd leaves available
SETTLE_S = 0.5  # for the pool to refill, and the last session to go


class Api:
    """/v1 over one connection."""

    def __init__(self, gateway, connection):
        self.gateway = gateway
        self._connection = connection

    def post(self, path, **body):
        return HttpClient(self.gateway, f"/v1/sessions{path}", self._connection).post(body)

    def create(self, **body):
        return self.post("", kernel=KERNEL, **body)

    def client(self, model):
        return HttpClient(self.gateway, f"/v1/sessions/{model['id']}/execute", self._connection)

    def deleting(self, model):
        return Session(self.gateway, model["id"])


@contextmanager
def open_api(routes):
    gateway = next(route.server for route in routes if route.name == "cellblock")
    with gateway.socket() as socket, socket.makefile("rwb") as connection:
        yield Api(gateway, connection)


def peer_of(routes):
    return next(route for route in routes if route.name == "jupyter_server")


def time_session(api, profile, source, code, **body):
    """Tries again if the kernel came from elsewhere, as it does while the pool is filling."""
    for _ in range(100):
        began = time.perf_counter()
        model = api.create(profile=profile, **body)
        value = api.client(model).execute(code)
        took_ms = elapsed_ms(began)
        with api.deleting(model):
            assert value == "2"
        if model["kernels"][0]["started_from"] == source:
            return took_ms
        time.sleep(SETTLE_S)
    raise AssertionError(f"no kernel came from the {source}: {model['kernels']}")


def time_kernel(route, code):
    began = time.perf_counter()
    with route.kernel() as client:
        value = client.execute(code)
        took_ms = elapsed_ms(began)
    assert value == "2"
    return took_ms


def start(routes, scale):
    peer = peer_of(routes)
    ours = next(route for route in routes if route.name == "cellblock")
    with open_api(routes) as api:
        trials = {
            "pool": lambda: time_session(api, "default", "pool", "1 + 1"),
            "jupyter": lambda: time_kernel(ours, "1 + 1"),
            "template": lambda: time_session(api, "jails", "template", "1 + 1"),
            "pandas": lambda: time_session(api, "jails", "template", PANDAS),
            "nothing ready": lambda: time_session(api, "unpooled", "template", "1 + 1"),
            "own limits": lambda: time_session(api, "default", "pool", "1 + 1", limits=OWN_LIMITS),
            "own env": lambda: time_session(api, "default", "template", "1 + 1", env={"A": "b"}),
            "named workspace": lambda: time_session(
                api, "default", "template", "1 + 1", workspace="bench"
            ),
            "peer": lambda: time_kernel(peer, "1 + 1"),
            "peer's pandas": lambda: time_kernel(peer, PANDAS),
        }
        for name in ("template", "template", "nothing ready", "own limits", "own env"):
            trials[name]()  # builds the templates, and shows the gateway what to keep ready
        samples = {name: [] for name in trials}
        for name, trial in turns(list(trials.items()), scale(30)):
            time.sleep(SETTLE_S)
            samples[name].append(trial())
    yield from against_peer("Start, from the pool", samples["pool"], samples["peer"], 100)
    yield from against_peer("Start, pool, Jupyter API", samples["jupyter"], samples["peer"], None)
    yield from against_peer("Start, pool off", samples["template"], samples["peer"], 15)
    yield from against_peer("To pandas, pool off", samples["pandas"], samples["peer's pandas"], 30)
    for name in ("nothing ready", "own limits", "own env", "named workspace"):
        yield from against_peer(f"Start, {name}", samples[name], samples["peer"], None)


def rate_per_s(trial, seconds, excused=()):
    """Of several clients, each of which repeats `trial` until the time is up. A trial that raises
    an `excused` error is left out, with its time."""
    began = time.perf_counter()

    def repeat(_):
        took_ms = []
        while not took_ms or time.perf_counter() - began < seconds:
            with suppress(*excused):
                trial_began = time.perf_counter()
                trial()
                took_ms.append(elapsed_ms(trial_began))
        return 1000 * len(took_ms) / sum(took_ms)

    with ThreadPoolExecutor(CHURN_CLIENTS) as pool:
        return sum(pool.map(repeat, range(CHURN_CLIENTS)))


def count_uncleared(routes):
    """A session's workspace goes last, after its processes and its cgroups."""
    with open_api(routes) as api:
        return len(list((api.gateway.state_dir / "workspaces").iterdir()))


def churn(routes, scale):
    def use_session():
        with open_api(routes) as api:
            model = api.create()
            with api.deleting(model):
                assert api.client(model).execute("1 + 1") == "2"

    use_session()
    ours = rate_per_s(use_session, scale(60))
    uncleared = count_uncleared(routes)
    # Kernels that jupyter_server starts at once now and then choose the same port.
    peers = rate_per_s(lambda: time_kernel(peer_of(routes), "1 + 1"), scale(60), [ConnectionError])
    yield Row("Sessions made, run, deleted (per s)", {"cellblock": ours, "jupyter_server": peers})
    costs = {"cellblock": 1000 / ours, "jupyter_server": 1000 / peers}
    yield Row("The same, for each (ms)", costs, min_gain_on_peer=20)
    yield Row("Uncleared at the end, spares included", {"cellblock": uncleared}, max_value=20)


def private_megabytes(server, before):
    members = [each for each in server.process.family() if each.pid not in before]
    return sum(each.memory_full_info().uss for each in members) / 1e6


def pids_of(server):
    return {each.pid for each in server.process.family()}


def session_memory(routes, scale):
    """Several at once, so that neither side is charged for the libraries that its kernels share."""
    peer, count = peer_of(routes), 1 + scale(7)
    with open_api(routes) as api, ExitStack() as stack:
        time_session(api, "unpooled", "template", PANDAS)
        time.sleep(SETTLE_S)
        before = pids_of(api.gateway) | pids_of(peer.server)
        for _ in range(count):
            model = api.create(profile="unpooled")
            stack.enter_context(api.deleting(model))
            assert api.client(model).execute(PANDAS) == "2"
            assert stack.enter_context(peer.kernel()).execute(PANDAS) == "2"
        used = {
            "cellblock": private_megabytes(api.gateway, before) / count,
            "jupyter_server": private_megabytes(peer.server, before) / count,
        }
    yield Row("Idle session with pandas, private (MB)", used, min_gain_on_peer=12)


def fork(routes, scale):
    """The peer cannot fork, so it pickles to a file in memory, starts a kernel and unpickles."""
    peer, rows = peer_of(routes), scale(125) * 100_000
    load = f"import numpy, pandas; frame = pandas.DataFrame(numpy.ones(({rows}, 10))); 2"
    look = "int(frame.iat[-1, -1]) + 1"
    file = f"/dev/shm/{peer.server.scratch.path.name}.pickle"
    save = f"frame.to_pickle({file!r}); 2"
    restore = f"import os, pandas; frame = pandas.read_pickle({file!r}); os.remove({file!r})"
    forks, pickles = [], []
    with open_api(routes) as api, peer.kernel() as original:
        parent = api.create(profile="unpooled", limits={"memory_mb": 4096})
        with api.deleting(parent):
            assert api.client(parent).execute(load) == original.execute(load) == "2"
            for _ in range(scale(15)):
                time.sleep(SETTLE_S)
                began = time.perf_counter()
                child = api.post(f"/{parent['id']}/fork")
                with api.deleting(child):
                    assert api.client(child).execute(look) == "2"
                    forks.append(elapsed_ms(began))
                time.sleep(SETTLE_S)
                began = time.perf_counter()
                assert original.execute(save) == "2"
                pickles.append(elapsed_ms(began) + time_kernel(peer, f"{restore}; {look}"))
    yield from against_peer(f"Fork of {rows * 80 // 10**6:,} MB", forks, pickles, 80)


def crowd(routes, scale):
    """It has fewer sessions on a machine that lacks the memory, and the title says how many."""
    with open_api(routes) as api, ExitStack() as stack:

        def add():
            model = api.create(profile="unpooled", limits={"memory_mb": 256})
            stack.enter_context(api.deleting(model))
            return api.client(model)

        def round_trip(client):
            """Each kernel is timed once, since IPython slows as its history grows."""
            time_cells(client, 20)
            return statistics.median(time_cells(client, scale(1000)))

        first = add()
        alone = round_trip(first)
        available = psutil.virtual_memory().available
        others = [add()]
        while len(others) + 1 < scale(2000) and psutil.virtual_memory().available > RESERVE_BYTES:
            others.append(add())
            others[-1].execute("1 + 1")  # or its memory would grow later, past the reserve
        count = len(others) + 1
        each_mb = (available - psutil.virtual_memory().available) / 1e6 / len(others)
        answers = sum(each.execute("1 + 1") == "2" for each in [first, *others])

        time.sleep(scale(300) / 100)
        gateway = psutil.Process(api.gateway.process.pid)
        gateway.cpu_percent()
        for _ in range(2):
            time.sleep(scale(IDLE_S * 50) / 100)
            first.execute("1 + 1")  # or the gateway would close the idle connection
        idle_percent = gateway.cpu_percent()
        beside = round_trip(others[len(others) // 2])
        resident_mb = gateway.memory_info().rss / 1e6
    yield Row(f"Of {count} sessions, those that fail", {"cellblock": count - answers}, max_value=1)
    yield Row("Round trip among them, times alone", {"cellblock": beside / alone}, max_value=1.2)
    yield Row("Gateway's CPU while they idle (%)", {"cellblock": idle_percent}, max_value=1)
    yield Row("Gateway's resident memory then (MB)", {"cellblock": resident_mb})
    yield Row("Machine's memory for each (MB)", {"cellblock": each_mb})
