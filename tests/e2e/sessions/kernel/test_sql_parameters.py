"""SQL cells with bound parameters and a variable: on each front, stored, exported and imported."""

import datetime
import json
import sys
import uuid
from decimal import Decimal

import nbformat
import pytest

from cellblock import Client, InvalidRequest
from support.kernelspec import IPYKERNEL
from support.mcp import agent_over_http
from support.v1 import Session

HOSTILE = '\'); DROP TABLE t; --""" \\ \n\r\0 é😀 $1 ?'

NBCLIENT = """
import sys, nbclient, nbformat
notebook = nbformat.read(sys.argv[1], 4)
nbclient.NotebookClient(notebook, kernel_name="stock").execute()
nbformat.write(notebook, sys.argv[1])
"""


@pytest.fixture(scope="module")
def session(shared_gateway):
    with Session.create(shared_gateway) as session:
        yield session


def sql(session, code, **body):
    return session.execute(code, kernel="sql", **body)


def test_values_are_bound_exactly_as_they_were_written(session):
    cases = [
        ("170141183460469231731687303715884105727", None),
        ("-9223372036854775809", None),
        ("12345678901234567890.123456789012345678", None),
        ("19.90", None),
        ("0.30000000000000004", None),
        ("1e-7", "1e-07"),
        ("true", None),
        ("[9007199254740993, null]", "[9007199254740993, NULL]"),
        ('{"$date": "2024-02-29"}', "2024-02-29"),
        (json.dumps(HOSTILE), HOSTILE),
    ]
    code = "SELECT " + "?::VARCHAR, " * len(cases) + "? IS NULL, typeof(?), typeof(?)"
    values = ", ".join(written for written, _ in cases) + ", null, 0.1, 0.30000000000000004"
    body = f'{{"kernel": "sql", "code": "{code}", "parameters": [{values}]}}'
    execution = session.gateway.post(session.path + "/execute", body=body.encode()).expect(200).json
    expected = [shown or written for written, shown in cases]
    assert execution["table"]["rows"] == [[*expected, True, "DECIMAL(1,1)", "DOUBLE"]]


def test_statements_share_the_parameters_and_a_mismatch_runs_nothing(session):
    code = (
        "CREATE TABLE shared AS SELECT $A n; INSERT INTO shared VALUES ($b); FROM shared LIMIT $a"
    )
    for wrong in ({"a": 2}, {"a": 2, "b": 3, "c": 4}, [2, 3, 2]):
        assert sql(session, code, parameters=wrong)["error"]["ename"] == "ValueError"
    assert sql(session, code, parameters={"a": 2, "b": 3})["table"]["rows"] == [[2], [3]]

    code = "DELETE FROM shared WHERE n = ?; SELECT n + $2 a, $1 a FROM shared"
    table = sql(session, code, parameters=[2, 10, 20])["table"]
    assert (table["rows"], [each["name"] for each in table["columns"]]) == ([[23, 10]], ["a", "a"])
    assert "LINE 2: nope" in sql(session, "SELECT ?,\nnope", parameters=[1])["text"]


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ({"parameters": "[1]"}, "must be an array"),
        ({"parameters": [2**128]}, "past 128 bits"),
        ({"parameters": [{"$decimal": "1E+3"}]}, "plain digits"),
        ({"parameters": [{"$decimal": "0." + "1" * 38}]}, "38 digits"),
        ({"parameters": [{"$colour": "red"}]}, "none of"),
        ({"result_variable": "x; import os"}, "Python name"),
        ({"result_variable": "class"}, "Python name"),
        ({"parameters": [1], "kernel": "python"}, "only for SQL"),
    ],
)
def test_what_cannot_be_bound_is_refused(session, body, complaint):
    reply = session.post("/execute", {"code": "SELECT ?", "kernel": "sql"} | body).expect(400)
    assert complaint in reply.json["message"]


def test_a_result_stays_whole_in_a_variable_and_its_query_runs_once(session):
    code = """CREATE OR REPLACE SEQUENCE counter;
        SELECT nextval('counter') n, 9007199254740993::HUGEINT sum, 1::HUGEINT << 100 huge,
            0.25::DECIMAL(38, 2) price, 12345678901234567.89 wide FROM range({})"""
    for bound in ({}, {"parameters": [3000]}):
        text = code.format("?" if bound else 3000)
        assert sql(session, text, result_variable="kept", **bound)["table"]["row_count"] == 3000
        assert sql(session, "SELECT currval('counter')")["table"]["rows"] == [[3000]]
        assert session.value("[(str(kept[c].dtype), str(kept[c].max())) for c in kept]") == [
            ("int64", "3000"),
            ("int64", "9007199254740993"),
            ("object", str(2**100)),
            ("float64", "0.25"),
            ("object", "12345678901234567.89"),
        ]
    assert "no rows" in sql(session, "CREATE TABLE never (n INT)", result_variable="kept")["text"]
    assert "does not exist" in sql(session, "FROM never")["text"]
    assert sql(session, "SELECT count(*) FROM kept")["table"]["rows"] == [[3000]]


def test_the_python_client_and_mcp_bind_too(gateway, session):
    values = [
        0.1,
        Decimal("1E+3"),
        2**70,
        datetime.datetime(2024, 1, 2, 3),
        b"\0",
        uuid.UUID(int=1),
    ]
    code = "SELECT " + ", ".join(f"typeof(${n}) || ' ' || ${n}::VARCHAR" for n in range(1, 7))
    with Client(gateway.url, gateway.token) as client:
        own = client.session(session.id)
        assert own.execute(code, kernel="sql", parameters=values).check().table.rows[0] == [
            "DOUBLE 0.1",
            "DECIMAL(4,0) 1000",
            f"HUGEINT {2**70}",
            "TIMESTAMP 2024-01-02 03:00:00",
            "BLOB \\x00",
            f"UUID {uuid.UUID(int=1)}",
        ]
        with pytest.raises(InvalidRequest, match="plain digits"):
            own.execute("SELECT ?", kernel="sql", parameters=[Decimal("NaN")])
    with agent_over_http(gateway) as agent:
        options = {"parameters": {"n": 2**70}, "result_variable": "told", "session": session.id}
        agent.ok("run_code", code="SELECT $n + 1 AS n", kernel="sql", **options)
    assert session.value("told.n[0]") == 2**70 + 1


def test_they_last_through_reruns_a_replay_and_a_trip_through_plain_jupyter(gateway, scratch):
    cells = [
        ('CREATE TABLE t AS SELECT \'"""\\\' AS "a""b" -- \r\n-- "', {}),
        (
            "INSERT INTO t VALUES ($text);\nSELECT count(*) + $big AS n FROM t",
            {"parameters": {"text": HOSTILE, "big": 2**70}, "result_variable": "rows"},
        ),
        ("SELECT n - ? AS n FROM rows", {"parameters": [{"$decimal": "0.5"}]}),
        ("SELECT max(#1) AS text FROM t", {"result_variable": "last"}),
    ]
    check = "int(rows.n[0]), last.text[0]"
    with Session.create(gateway) as session:
        ran = [sql(session, code, **options) for code, options in cells]
        assert [each["status"] for each in ran] == ["ok"] * 4
        assert session.value(check) == (2**70 + 2, HOSTILE)
        stored = session.get("/cells").json["cells"]
        exported = session.get("/notebook").expect(200).body

        rerun = f"/cells/{ran[1]['cell_id']}/run"
        session.post(rerun).expect(200)
        assert session.value(check)[0] == 2**70 + 3
        session.post(rerun, {"parameters": {"text": "", "big": 100}}).expect(200)
        assert session.value(check)[0] == 104
        session.post("/restart", {"replay": True}).expect(200)
        assert session.value(check)[0] == 104

        path = scratch.write("exported.ipynb", exported)
        scratch.kernelspec("stock", IPYKERNEL)
        scratch.run(sys.executable, "-c", NBCLIENT, path)
        notebook = nbformat.read(path, 4)
        assert notebook.cells[-1].outputs[0].data["text/plain"] == repr((2**70 + 2, HOSTILE))

        notebook.cells[2].source = notebook.cells[2].source.replace("n - ?", "n + ?")
        notebook.cells[3].source += "\nprint('mine')"
        gateway.request("PUT", session.path + "/notebook", notebook).expect(200)
        back = session.get("/cells").json["cells"]
        stored[2]["source"] = "SELECT n + ? AS n FROM rows"
        for before, after in zip(stored[:3], back, strict=False):
            assert after["source"] == before["source"]
            assert after["metadata"]["cellblock"] == before["metadata"]["cellblock"]
        assert back[3]["source"] == notebook.cells[3].source
        assert back[3]["metadata"]["cellblock"] == {"kernel": "python"}
        session.post("/restart").expect(200)
        run = session.post("/notebook/run").expect(200).json["executions"]
        assert run[-1]["text"].strip() == repr((2**70 + 2, HOSTILE))
