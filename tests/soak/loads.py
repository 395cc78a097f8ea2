"""The heavy steps, with which some visits begin. Each takes the visit and the sizes."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from support import Http
from support.crowd import holding, loitering
from support.records import DISPLAYS, ONE_DISPLAY_ID, notebook_of, stalled_readers

from .rig import MAX_CONNECTIONS, TOKENS
from .visit import Refusal, Visit, accept

WRITE_BULK = "import os; bulk = os.urandom({size}); open('bulk', 'wb').write(bulk)"
READ_BULK = "print(open('bulk', 'rb').read() == bulk)"


@dataclass
class Sizes:
    visits_per_load: int
    readers: int
    displays: int
    starts: int
    queued: int
    large_cells: int
    large_lines: int  # of 2 kB, in each large cell
    bulk_mb: int
    acts: int  # how many of aimed.PLAYS


QUICK = Sizes(
    2,
    readers=4,
    displays=200,
    starts=5,
    queued=400,
    large_cells=1,
    large_lines=500,
    bulk_mb=5,
    acts=5,
)
FULL = Sizes(
    50,
    readers=20,
    displays=5000,
    starts=100,
    queued=19_999,
    large_cells=9,
    large_lines=4000,
    bulk_mb=100,
    acts=7,
)


def fill_record(visit, sizes):
    for _ in range(sizes.large_cells):
        visit.wait(lines=sizes.large_lines, width=2000, batch=500, pause_s=0)


def printed(cells):
    """What each cell of a notebook, or each execution, has on its streams."""
    return ["".join("".join(each.get("text", "")) for each in cell["outputs"]) for cell in cells]


def stall_readers(visit, sizes):
    """The session works on behind them, and the one that then reads gets all that there was."""
    fill_record(visit, sizes)
    route, key = visit.random.choice([("notebook", "cells"), ("executions", "executions")])
    expected = printed(visit.ask("GET", f"/{route}", is_checked=False).expect(200).json[key])

    def stall(gateway):
        path = f"/v1/sessions/{visit.id}/{route}"
        with stalled_readers(gateway, sizes.readers, "GET", path) as connections:
            visit.wait()
            response = connections[0].getresponse()
            if response.status == 503:
                raise ConnectionError(response.read())
            found = printed(json.loads(response.read())[key])
            assert found[: len(expected)] == expected or visit.harms, "a stalled reader lost output"

    visit.rig.attempt(stall)


def reuse_display_id(visit, sizes):
    code = DISPLAYS.format(count=sizes.displays, size=1, extra=ONE_DISPLAY_ID)
    shown = [each["data"]["text/plain"] for each in visit.execute(code)["outputs"]]
    if shown != [str(sizes.displays - 1)] * sizes.displays:
        raise Refusal(f"{len(shown)} displays show {set(shown)}")


def queue_and_abort(visit, sizes):
    """All cells have one tag, so the witness shows if any runs behind the first, which fails."""
    tag = f"{visit.name}-queue"
    code = f"print({tag!r}, file=open('/witness/runs', 'a'), flush=True)"
    notebook = notebook_of([f"{code}; 1 / 0", *[code] * sizes.queued])
    accept(visit.ask("PUT", "/notebook", notebook, is_checked=False), 200)
    key = {"Idempotency-Key": tag}
    run = accept(visit.ask("POST", "/notebook/run", {}, headers=key, is_checked=False), 200)
    statuses = [each["status"] for each in run["executions"]]
    if statuses != ["error", *["aborted"] * sizes.queued]:
        raise Refusal(f"a run of {len(statuses)} cells ended as {set(statuses)}")
    visit.soak.statuses[tag] = "ok"


def fork_large_record(visit, sizes):
    def outputs_of(visit):
        return printed(visit.ask("GET", "/notebook", is_checked=False).expect(200).json["cells"])

    def compare(fork):
        assert outputs_of(fork) == outputs_of(visit) or fork.harms, "its outputs differ"

    fill_record(visit, sizes)
    visit.fork([compare])


def start_in_a_burst(visit, sizes):
    """Under another token. None may be refused, and the other clients go on meanwhile."""
    crowd = [Visit(visit.soak, f"{visit.name}b{n}") for n in range(sizes.starts)]
    with ThreadPoolExecutor(len(crowd)) as pool:
        list(pool.map(lambda each: each.run([], token=TOKENS["crowd"]), crowd))


def hold_every_connection(visit, sizes):
    def hold(gateway):
        greedy = Http(gateway.url, TOKENS["greedy"])
        with holding(greedy, MAX_CONNECTIONS + 1) as statuses, loitering(gateway, 20):
            assert 503 in statuses, "one token held more than max_connections"
            visit.wait()
            visit.upload()

    visit.rig.attempt(hold)


def stop_with_work(visit, sizes):
    for step in (visit.upload, visit.wait, visit.command, visit.sleep, visit.stop_and_restart):
        step()


def keep_large_state(visit, sizes):
    """The workspace is large enough for layers, so that under root a fork of it is an overlay."""

    def check(visit):
        if visit.execute(READ_BULK)["stdout"] != "True\n":
            raise Refusal("the variable and the file differ")

    visit.execute(WRITE_BULK.format(size=sizes.bulk_mb << 20))
    visit.fork([Visit.upload, Visit.sleep, check])
    visit.snapshot([check])


LOADS = (
    stall_readers,
    reuse_display_id,
    queue_and_abort,
    fork_large_record,
    start_in_a_burst,
    hold_every_connection,
    stop_with_work,
    keep_large_state,
)
