import json

import pytest

from support import Kernel, wait_for


def names(table):
    return [column["name"] for column in table["columns"]]


@pytest.mark.parametrize(
    ("code", "types"),
    [
        ("pd.DataFrame({'n': range(500), 'x': 0.5})", ["int64", "float64"]),
        ("pl.DataFrame({'n': range(500), 'x': 0.5})", ["Int64", "Float64"]),
        ("duckdb.sql('SELECT range n, 0.5::DOUBLE x FROM range(500)')", ["BIGINT", "DOUBLE"]),
    ],
)
def test_a_table_has_columns_first_rows_and_a_count(python, code, types):
    execution = python.run(code, table_rows=2)
    assert execution["table"] == {
        "columns": [{"name": "n", "type": types[0]}, {"name": "x", "type": types[1]}],
        "rows": [[0, 0.5], [1, 0.5]],
        "row_count": 500,
    }
    (output,) = execution["outputs"]
    assert set(output["data"]) <= {"text/plain", "text/html"}


@pytest.mark.parametrize(
    ("code", "columns", "rows"),
    [
        ("pd.Series([1, 2])", ["value"], [[1], [2]]),
        ("pl.Series('s', [1, None])", ["s"], [[1], [None]]),
        ("pd.Series([7, 7, 9], name='v').value_counts()", ["v", "count"], [[7, 2], [9, 1]]),
        ("pd.DataFrame({'a': [3, 1]}).sort_values('a')", ["index", "a"], [[1, 1], [0, 3]]),
        ("pd.DataFrame({'v': [5, 6]}, index=[2023, 2024])", ["index", "v"], [[2023, 5], [2024, 6]]),
        ("pd.DataFrame({'a': [5, 6]})[1:]", ["index", "a"], [[1, 6]]),
        ("pd.Series([5, 6])[::-1]", ["index", "value"], [[1, 6], [0, 5]]),
        ("pd.DataFrame({'a': [5, 6]}, index=[0, 1])", ["a"], [[5], [6]]),
        ("pd.DataFrame({'a': [5]}, index=[False])", ["index", "a"], [[False, 5]]),
        ("pd.DataFrame({'a': [5]}).rename_axis('id')", ["id", "a"], [[0, 5]]),
        ("pd.DataFrame({'a': [5]}).dtypes", ["index", "value"], [["a", "int64"]]),
        (
            "pd.Series([5, 6], pd.MultiIndex([[2**53 - 1], ['k']], [[0, -1], [0, 0]]))",
            ["level_0", "level_1", "value"],
            [[2**53 - 1, "k", 5], [None, "k", 6]],
        ),
        ("pa.record_batch([[1], ['x']], ['a', 'a'])", ["a", "a"], [[1, "x"]]),
        ("pa.chunked_array([[1.5], [np.nan, None]])", ["value"], [[1.5], ["NaN"], [None]]),
        (
            "pa.array([[('k', 1), ('k', 2)]], pa.map_(pa.string(), pa.int8()))",
            ["value"],
            [[[["k", 1], ["k", 2]]]],
        ),
        ("pl.Series([np.float32(19.99), 1j], dtype=pl.Object)", ["value"], [[19.99], ["1j"]]),
        ("pd.DataFrame({'a': [1]}, index=['k'])", ["index", "a"], [["k", 1]]),
        (
            "pd.DataFrame({'j': [1], 'k': 'x', 'v': 2}).groupby(['j', 'k']).agg(['min', 'max'])",
            ["j", "k", "v.min", "v.max"],
            [[1, "x", 2, 2]],
        ),
        (
            "pd.DataFrame([[1, 2, 3, 4]], columns=['a', 'a', 0, None])",
            ["a", "a", "0", "null"],
            [[1, 2, 3, 4]],
        ),
        ("duckdb.sql('SELECT 1 a, 2 a')", ["a", "a"], [[1, 2]]),
        ("pd.DataFrame({'a': []})", ["a"], []),
    ],
)
def test_indexes_and_odd_names(python, code, columns, rows):
    table = python.run(code)["table"]
    assert (names(table), table["rows"]) == (columns, rows)


def test_values_that_json_lacks(python):
    values = {
        "float('nan')": None,
        "pd.NaT": None,
        "pd.NA": None,
        "-np.inf": "-Infinity",
        "np.float32(0.5)": 0.5,
        "np.bool_(True)": True,
        "2**53 - 1": 2**53 - 1,
        "np.uint64(2**64 - 1)": str(2**64 - 1),
        "decimal.Decimal('1.10')": "1.10",
        "b'\\xff\\x00'": "/wA=",
        "pd.Timestamp('2024-02-29 12:00', tz='UTC')": "2024-02-29T12:00:00+00:00",
        "dt.date(2024, 2, 29)": "2024-02-29",
        "{1: [np.nan, (2,)]}": {"1": [None, [2]]},
        "np.arange(2)": [0, 1],
        "'é\\0😀'": "é\0😀",
        "object()": "<object>",
        "lambda: 0": "<function>",
        "np.float32(19.99)": 19.99,
        "np.dtype('<U3')": "<U3",
        "pd.CategoricalDtype()": "category",
        "pl.Int8()": "Int8",
        "__import__('pathlib').Path('/a')": "/a",
        "__import__('enum').Enum('Colour', 'RED').RED": "Colour.RED",
        "__import__('fractions').Fraction(1, 3)": "1/3",
        "__import__('ipaddress').ip_address('::1')": "::1",
        "1 + 2j": "(1+2j)",
        "type('Own', (), {'__str__': lambda _: 'mine'})()": "mine",
        "{1: 'number', '1': 'text'}": [[1, "number"], ["1", "text"]],
        "np.ma.array([1, 2], mask=[0, 1])": [1, None],
        "np.array([(1, 0.1)], 'i1,f4')": [{"f0": 1, "f1": 0.1}],
        "10**1500": str(10**1500),
        "pd.Timestamp('1800-01-01 00:00:00.000000001', tz='America/New_York')": (
            "1800-01-01T00:00:00.000000001-04:56:02"
        ),
    }
    code = f"pd.Series([{', '.join(values)}], dtype=object)"
    assert python.run(code, table_rows=100)["table"]["rows"] == [[v] for v in values.values()]


def test_size_is_bounded(python):
    table = python.run("pl.DataFrame({'text': ['x' * 20_000] * 300})", table_rows=300)["table"]
    assert table["row_count"] == 300
    assert 0 < len(table["rows"]) < 300
    assert table["rows"][0] == ["x" * 9999 + "…"]
    assert len(json.dumps(table, separators=(",", ":"))) <= 2**20


def test_an_index_is_judged_by_all_of_it(python):
    table = python.run("pd.DataFrame({'a': 0}, index=[0, 1, 3])", table_rows=2)["table"]
    assert table["rows"] == [[0, 0], [1, 0]]


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("columns='year', values='v'", "year"),
        ("columns='year', values=['v']", "year"),
        ("columns=['year', 'k'], values='v'", "year.k"),
    ],
)
def test_a_pivot_says_what_its_columns_are(python, arguments, name):
    code = f"pd.DataFrame({{'k': ['a'], 'year': 2024, 'v': 1}}).pivot({arguments})"
    assert python.run(code)["table"]["columns_name"] == name


def test_columns_that_are_left_out_are_counted(python):
    code = "pd.DataFrame([range(1200)], columns=[f'{i}' + '😀' * 300 for i in range(1200)])"
    table = python.run(code)["table"]
    assert (table["column_count"], table["rows"]) == (1200, [list(range(1000))])


@pytest.mark.parametrize("kernel", ["python3", "xpython"])
def test_a_relation_runs_once_and_its_text_and_table_agree(notebook_in, kernel):
    with notebook_in(kernel) as notebook:
        code = "import duckdb; own = duckdb.connect(); own.sql('CREATE SEQUENCE s START 71')\n"
        for count in (71, 72):
            execution = notebook.run(code + "own.sql(\"SELECT nextval('s')\")")
            assert execution["table"]["rows"] == [[count]]
            assert f"\n{count}\n" in execution["text"]
            code = ""
        notebook.post("restart").expect(200)
        assert notebook.run("import duckdb; duckdb.sql('SELECT 1')")["table"]["rows"] == [[1]]


def test_the_users_files_do_not_stand_in_for_what_the_helpers_import(notebook_in):
    with notebook_in("python3") as notebook:
        notebook.run(
            "import sys\n"
            "for name in [*sys.stdlib_module_names, 'duckdb', 'numpy', 'pandas', 'pytz']:\n"
            "    open(f'{name}.py', 'w').write('mine = True')\n"
            "sys.path.insert(0, '')\n"
            "for name in 'html', 'json', 'base64': sys.modules.pop(name, None)\n"
            "import base64, duckdb, html, json\n"
            "path, n = list(sys.path), 1"
        )
        for _ in range(2):
            execution = notebook.run("SELECT 1.5, 'a'::BLOB, uuid() IS NULL", kernel="sql")
            assert execution["table"]["rows"] == [["1.5", "YQ==", False]]
        assert notebook.variables()["n"]["preview"] == "1"
        notebook.run("import duckdb, json; assert duckdb.mine and json.mine and sys.path == path")


@pytest.mark.parametrize("connection", ["duckdb", "held[0]"])
def test_a_time_out_stops_a_relation_that_is_being_shown(python, connection):
    """With two endless parts, one falls to a thread of DuckDB's."""
    python.run(f"held = [duckdb.connect()]; {connection}.sql('SET threads = 2')")
    part = "SELECT count(*) FROM range(10_000_000_000_000) WHERE range % 7 = "
    code = f"{connection}.sql('{part}1 UNION ALL {part}2')"
    execution = python.execute(code, timeout_s=0.3)
    assert (execution["status"], execution["state_lost"]) == ("timeout", False)
    assert python.run(f"{connection}.sql('SELECT 1')")["table"]["rows"] == [[1]]


def test_a_source_that_can_be_read_only_once_gives_its_rows(python):
    make = "once = pa.table({'a': [1, 2]}).to_reader()"
    assert python.run(f"{make}; duckdb.sql('FROM once')")["table"]["rows"] == [[1], [2]]
    python.run(make)
    assert python.run("FROM once", kernel="sql")["table"]["rows"] == [[1], [2]]


def test_an_endless_relation_is_left_uncounted(python):
    table = python.run("duckdb.sql('FROM range(10_000_000_000_000)')", table_rows=2)["table"]
    assert (table["rows"], table["row_count"]) == ([[0], [1]], None)
    assert python.run("FROM range(3)", kernel="sql")["table"]["row_count"] == 3


@pytest.mark.parametrize("code", ["1 + 1", "'dtype: int64'", "display(pd.Series([1]))"])
def test_other_results_have_no_table(python, code):
    assert python.run(code)["table"] is None


def test_questions_leave_no_trace_in_the_kernel_or_for_its_clients(notebook_in):
    with notebook_in("python3") as notebook:
        channels = Kernel(notebook.gateway, notebook.model["kernel_id"]).connect()
        notebook.run("import pandas as pd; exec = eval = None; before = set(globals())")
        assert notebook.run("pd.Series([1])")["table"]
        assert "before" in notebook.variables()
        notebook.post("complete", code="bef").expect(200)

        code = "print(len(In), type(_).__name__, *sorted(set(globals()) - before))"
        execution = notebook.run(code)
        assert execution["execution_count"] == 3
        assert execution["stdout"] == "4 Series _2 _i2 _i3 before\n"
        last = channels.receive("execute_input", where=lambda m: m["content"]["code"] == code)
        causes = {m["parent_header"].get("msg_id") for m in channels.pending}
        assert len(causes - {None, last["parent_header"]["msg_id"]}) == 2
        channels.close()


def test_a_background_thread_still_prints_under_its_cell_after_a_question(notebook_in):
    with notebook_in("debian") as notebook:
        execution = notebook.run(
            "import os, threading, time\n"
            "def late():\n"
            "    while not os.path.exists('go'): time.sleep(0.01)\n"
            "    print('late')\n"
            "threading.Thread(target=late).start()"
        )
        notebook.variables()
        notebook.gateway.request("PUT", f"{notebook.path}/files/go", body=b"").expect(201)
        path = f"{notebook.path}/executions/{execution['id']}"
        assert wait_for(lambda: notebook.gateway.get(path).json["stdout"]).startswith("late")
