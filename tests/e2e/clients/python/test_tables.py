"""The whole of a result's table, by Arrow."""

import struct
import sys
from contextlib import closing
from http.client import IncompleteRead
from pathlib import Path

import pytest

import cellblock
from support import KERNEL_ENV, wait_for
from support.jupyter_server import WITH_CLIENT_PACKAGE

LARGE = "import numpy as np, pandas as pd; large = pd.Series(np.zeros(7_500_000)); large"
END_OF_STREAM = b"\xff" * 4 + bytes(4)
OPEN_STREAMS = "len(__import__('sys').modules['_cellblock.arrow_stream']._streams)"


def test_each_kind_of_result_arrives_whole_or_is_refused(gateway, scratch, session):
    program = [KERNEL_ENV / "bin/python", Path(__file__).with_name("whole_tables.py")]
    scratch.run(*program, gateway.url, gateway.token, session.id, env=WITH_CLIENT_PACKAGE)


def test_a_reader_that_is_slow_leaves_or_loses_its_kernel(gateway, session):
    paths = []

    def begin(connection):
        paths.append(f"/v1/sessions/{session.id}/executions/{session.execute(LARGE).id}/table")
        connection.request("GET", paths[-1], headers=gateway.headers())
        response = connection.getresponse()
        assert (response.status, response.read(4)) == (200, b"\xff" * 4)
        return response

    with closing(gateway.connection()) as connection, begin(connection) as response:
        assert session.execute(f"large.iloc[-1] = 7.25; {OPEN_STREAMS}").text == "1"
        assert response.read().endswith(struct.pack("d", 0) + END_OF_STREAM)

    with closing(gateway.connection()) as connection, begin(connection):
        assert session.execute(OPEN_STREAMS).text == "1"
    wait_for(lambda: session.execute(OPEN_STREAMS).text == "0")

    with closing(gateway.connection()) as connection, begin(connection) as response:
        session.restart()
        with pytest.raises((IncompleteRead, ConnectionError)):
            response.read()
    assert "no longer has that result" in gateway.get(paths[-1]).expect(409).json["message"]


def test_questions_that_wake_a_session_wait_for_its_variables(gateway, session):
    run = session.execute(
        "import pandas as pd; kept_table = pd.DataFrame({'n': range(50), 's': 'a'}); kept_table"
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


def test_a_result_is_not_mistaken_for_that_of_a_later_cell_with_its_count(gateway, session):
    session.checkpoint("before")
    first = session.execute("import pyarrow as pa; pa.array([0] * 99 + [1])")
    session.roll_back("before")
    second = session.execute("import pyarrow as pa; pa.array([0] * 99 + [2])")
    session.delete_checkpoint("before")

    assert (first.execution_count, first.table) == (second.execution_count, second.table)
    for run, status in [(first, 409), (second, 200)]:
        gateway.get(f"/v1/sessions/{session.id}/executions/{run.id}/table").expect(status)


def test_a_missing_library_is_named_before_anything_runs(session, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match="pip install pyarrow"):
        session.dataframe("ran = True")
    with pytest.raises(cellblock.ExecutionFailed, match="NameError"):
        session.execute("ran").check()
