"""The whole of a result's table, by Arrow."""

import sys
from contextlib import closing
from http.client import IncompleteRead
from pathlib import Path

import pytest

import cellblock
from support import KERNEL_ENV, wait_for
from support.jupyter_server import WITH_CLIENT_PACKAGE

LARGE = "import pyarrow as pa; pa.table({'b': pa.repeat(bytes(1000), 60_000)})"
OPEN_STREAMS = "len(__import__('sys').modules['_cellblock.arrow_stream']._streams)"


def test_each_kind_of_result_arrives_whole_or_is_refused(gateway, scratch, session):
    program = [KERNEL_ENV / "bin/python", Path(__file__).with_name("whole_tables.py")]
    scratch.run(*program, gateway.url, gateway.token, session.id, env=WITH_CLIENT_PACKAGE)


def test_a_reader_that_leaves_or_loses_its_kernel(gateway, session):
    path = f"/v1/sessions/{session.id}/executions/{session.execute(LARGE).id}/table"

    def begin(connection):
        connection.request("GET", path, headers=gateway.headers())
        response = connection.getresponse()
        assert (response.status, response.read(4)) == (200, b"\xff" * 4)
        return response

    with closing(gateway.connection()) as connection, begin(connection):
        assert session.execute(OPEN_STREAMS).text == "1"
    wait_for(lambda: session.execute(OPEN_STREAMS).text == "0")

    with closing(gateway.connection()) as connection, begin(connection) as response:
        session.restart()
        with pytest.raises((IncompleteRead, ConnectionError)):
            response.read()
    assert "no longer has that result" in gateway.get(path).expect(409).json["message"]


def test_questions_that_wake_a_session_wait_for_its_variables(gateway, session):
    run = session.execute(
        "import pyarrow as pa; kept_table = pa.table({'n': range(50)}); kept_table"
    )
    path = f"/v1/sessions/{session.id}/executions/{run.id}/table"
    before = gateway.get(path).expect(200).body
    session.stop()
    assert gateway.get(path).expect(200).body == before
    session.stop()
    assert "kept_table" in session.variables()

    session.pause()
    assert "paused" in gateway.get(path).expect(409).json["message"]
    session.resume()


def test_a_missing_library_is_named_before_anything_runs(session, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match="pip install pyarrow"):
        session.dataframe("ran = True")
    with pytest.raises(cellblock.ExecutionFailed, match="NameError"):
        session.execute("ran").check()
