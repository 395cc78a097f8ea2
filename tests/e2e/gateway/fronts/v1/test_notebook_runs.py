"""Running the cells of a stored notebook."""

import json

import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

from support import wait_for
from support.v1 import Session

OLD = [new_output("stream", name="stdout", text="old")]


@pytest.fixture(scope="module")
def shared(shared_gateway):
    with Session.create(shared_gateway) as session:
        yield session


@pytest.fixture
def session(gateway, shared):
    load(shared)
    return shared


def load(session, *cells):
    file = json.dumps(new_notebook() | {"cells": cells})
    session.gateway.request("PUT", f"{session.path}/notebook", body=file).expect(200)


def run(session, **body):
    executions = session.post("/notebook/run", body).expect(200).json["executions"]
    return {each["cell_id"]: each["status"] for each in executions}


def test_a_notebook_runs_whole_or_in_part(session):
    sources = {"a": "log = ['a']", "b": "log.append('b')", "c": "1/0", "d": "log.append('d'); log"}
    for cell, source in sources.items():
        session.post("/cells", {"id": cell, "source": source}).expect(201)
    session.post("/cells", {"id": "m", "cell_type": "markdown", "source": "# m"}).expect(201)

    assert run(session) == {"a": "ok", "b": "ok", "c": "error", "d": "aborted"}
    assert run(session, **{"from": "c", "stop_on_error": False}) == {"c": "error", "d": "ok"}
    assert run(session, cells=["b"]) == {"b": "ok"}
    result = session.post("/cells/d/run").expect(200).json
    assert result["text"].strip() == "['a', 'b', 'd', 'b', 'd']"
    assert session.get("/cells/d").json["outputs"] == result["outputs"]
    session.post("/cells/m/run").expect(400)
    session.post("/cells/nowhere/run").expect(404)


def test_a_run_can_be_detached(session):
    load(session, new_code_cell("1", id="a"), new_code_cell("2", id="b"))
    whole = session.post("/notebook/run", {"mode": "detach"}).expect(202).json["executions"]
    one = session.post("/cells/a/run", {"mode": "detach"}).expect(202).json
    assert [session.finished(each["id"])["text"] for each in (*whole, one)] == ["1", "2", "1"]


def test_a_cancelled_cell_stops_the_run_though_it_ends_well(session):
    catch = "import time\ntry:\n print('on', flush=True)\n while True: time.sleep(0.01)\n"
    load(session, new_code_cell(f"{catch}except KeyboardInterrupt: pass"), new_code_cell("2"))
    first, second = session.post("/notebook/run", {"mode": "detach"}).expect(202).json["executions"]
    wait_for(lambda: session.execution(first["id"])["stdout"])
    session.post(f"/executions/{first['id']}/cancel").expect(204)
    assert [session.finished(each["id"])["status"] for each in (first, second)] == ["ok", "aborted"]


def test_tags_skip_a_cell_or_let_it_raise(session):
    raises = {"tags": ["raises-exception"]}
    load(
        session,
        new_code_cell("1/0", id="raises", metadata=raises),
        new_code_cell("2", id="skipped", metadata={"tags": ["skip-execution"]}, outputs=OLD),
        new_code_cell("raise KeyboardInterrupt", id="stopped", metadata=raises),
        new_code_cell("3", id="last"),
    )
    assert run(session) == {"raises": "error", "stopped": "interrupted", "last": "aborted"}
    assert session.get("/cells/skipped").json["outputs"] == OLD
    assert run(session, cells=["skipped"]) == {"skipped": "ok"}
    assert session.post("/cells/skipped/run").expect(200).json["text"] == "2"


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({}, 400, 'cell "odd": no kernelspec has the name or language "cobol"'),
        ({"cells": ["first", "none"]}, 400, '"cells": there is no cell none'),
        ({"to": "none"}, 400, '"to": there is no cell none'),
        ({"cells": ["first"], "timeout_s": 1e9}, 400, "timeout_s"),
        ({"cells": ["first"] * 20_001}, 413, "at most 20000 executions"),
    ],
    ids=["kernel", "cells", "to", "timeout", "queue"],
)
def test_a_refused_run_leaves_the_outputs_alone(session, body, status, message):
    odd = new_code_cell("2", id="odd", metadata={"cellblock": {"kernel": "cobol"}})
    load(session, new_code_cell("1", id="first", outputs=OLD), odd)
    assert message in session.post("/notebook/run", body).expect(status).json["message"]
    assert session.get("/cells/first").json["outputs"] == OLD


def test_a_run_that_fills_the_record_halfway_is_undone(gateway):
    with Session.create(gateway, limits={"disk_mb": 1}) as session:
        large = [new_code_cell("#" * 600_000) for _ in range(3)]
        load(session, new_code_cell("ran = 1", id="first", outputs=OLD), *large)
        assert "disk_mb" in session.post("/notebook/run").expect(413).json["message"]
        assert session.get("/cells/first").json["outputs"] == OLD
        assert session.get("/executions").json["executions"] == []
        assert session.execute("'ran' in dir()")["text"] == "False"


def test_a_retry_runs_nothing_though_the_notebook_has_grown_or_the_session_stopped(gateway):
    key = {"Idempotency-Key": "whole"}
    with Session.create(gateway, limits={"idle_s": 2}) as session:
        load(session, new_code_cell("1"), new_code_cell("2"))
        first = session.post("/notebook/run", headers=key).expect(200).json
        assert [each["text"] for each in first["executions"]] == ["1", "2"]
        session.post("/cells", {"source": "3"}).expect(201)
        assert session.post("/notebook/run", headers=key).expect(200).json == first
        wait_for(lambda: session.model["state"] == "stopped")
        assert session.post("/notebook/run", headers=key).expect(200).json == first
        session.post("/notebook/run", {"stop_on_error": False}, headers=key).expect(409)
