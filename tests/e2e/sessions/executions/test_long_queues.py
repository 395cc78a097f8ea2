"""Thousands of cells are queued and aborted over many turns of the loop, and still all or none."""

import json
from contextlib import closing

import pytest

from support import wait_for
from support.dynasty import Dynasty
from support.records import ask_store, fetch, put_cells

CELLS = 3000
RUN = {"mode": "detach", "stop_on_error": False}
KEY = {"Idempotency-Key": "once"}
APPEND = "open('ran', 'a').write('x')"


@pytest.fixture
def dynasty(serve):
    with closing(Dynasty(serve)) as dynasty:
        yield dynasty


def count(dynasty, status):
    rows = ask_store(dynasty.first, "SELECT count(*) FROM executions WHERE status = ?", status)
    return rows[0][0]


def run(session, body=RUN):
    reply = fetch(session.gateway, "POST", f"{session.path}/notebook/run", body, KEY)
    return [each["id"] for each in reply["executions"]]


def begin(session, path, body, headers=None):
    connection = session.gateway.connection()
    headers = session.gateway.headers(headers)
    connection.request("POST", session.path + path, json.dumps(body), headers)
    return closing(connection)


def test_a_run_that_a_crash_cuts_short_queues_nothing_and_can_be_repeated(dynasty):
    session = dynasty.session()
    put_cells(session, [APPEND + "; cue('first')", *[APPEND] * (CELLS - 1)])
    with begin(session, "/notebook/run", RUN, KEY):
        while not count(dynasty, "queued"):
            session.gateway.get("/healthz")
        dynasty.end()
    stored = count(dynasty, "queued")
    assert 0 < stored < CELLS, "other requests were not served meanwhile"

    dynasty.begin()
    wait_for(lambda: count(dynasty, "aborted") == stored)
    assert not (dynasty.workspace(session) / "ran").exists()

    with begin(session, "/notebook/run", RUN, KEY) as first:
        ids = run(session)
        assert [each["id"] for each in json.load(first.getresponse())["executions"]] == ids
    dynasty.reach(session, "first")
    assert (len(set(ids)), count(dynasty, "queued")) == (CELLS, CELLS - 1)

    with begin(session, "/restart", {}):
        while count(dynasty, "aborted") == stored:
            session.gateway.get("/healthz")
        dynasty.end()
    dynasty.begin()
    wait_for(lambda: count(dynasty, "queued") == 0)
    dynasty.give(session, "first")  # the crash may have come before the kernel heard of the restart
    assert session.value("open('ran').read()") == "x"


def test_a_failure_aborts_a_long_run_and_the_next_cell_need_not_wait(dynasty):
    session = dynasty.session()
    put_cells(session, ["cue('first'); 1 / 0", *[APPEND] * 999])
    with begin(session, "/notebook/run", {}) as waiting:
        dynasty.reach(session, "first")
        after = session.detach("6 * 7")
        dynasty.give(session, "first")
        executions = json.load(waiting.getresponse())["executions"]
    assert [each["status"] for each in executions] == ["error"] + ["aborted"] * 999
    assert session.finished(after)["status"] == "ok"
    assert not (dynasty.workspace(session) / "ran").exists()


@pytest.mark.long
def test_a_full_queue_that_is_being_aborted_refuses_no_run(dynasty):
    session = dynasty.session()
    put_cells(session, ["cue('first')", *["1"] * 19_999])
    assert len(run(session)) == 20_000
    dynasty.reach(session, "first")
    session.post("/notebook/run", RUN | {"cells": ["c0"]}).expect(503)

    session.post("/restart").expect(200)
    reply = fetch(session.gateway, "POST", f"{session.path}/notebook/run", RUN)
    assert len(reply["executions"]) == count(dynasty, "aborted") == 20_000


def test_a_session_can_be_deleted_while_its_cells_are_being_queued(dynasty):
    session = dynasty.session()
    put_cells(session, ["cue('never')"] * CELLS)
    with begin(session, "/notebook/run", RUN) as waiting:
        while not count(dynasty, "queued"):
            session.gateway.get("/healthz")
        session.gateway.delete(session.path).expect(204)
        assert waiting.getresponse().status == 409
    wait_for(lambda: ask_store(dynasty.first, "SELECT * FROM executions") == [])
