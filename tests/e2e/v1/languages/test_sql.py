import pytest


def sql(notebook, code, **options):
    return notebook.run(code, kernel="sql", **options)


def test_sql_joins_files_and_frames_and_shares_its_tables_with_python(python):
    python.run(
        "open('prices é.csv', 'w').write('item,price\\ntea,3\\njam,5\\n')\n"
        "sold = pd.DataFrame({'item': ['tea', 'jam', 'tea']})\n"
        "relation = pl.DataFrame({'item': ['tea', 'jam'], 'tax': [0, 1]})"
    )
    created = sql(
        python,
        """CREATE TABLE sales AS
               FROM sold JOIN 'prices é.csv' USING (item) JOIN relation USING (item);
           DELETE FROM sales WHERE price > 100; -- nothing""",
    )
    assert (created["outputs"], created["table"]) == ([], None)

    execution = sql(python, "SELECT item, sum(price + tax) total FROM sales GROUP BY 1 ORDER BY 1")
    assert execution["table"] == {
        "columns": [{"name": "item", "type": "VARCHAR"}, {"name": "total", "type": "HUGEINT"}],
        "rows": [["jam", 6], ["tea", 6]],
        "row_count": 2,
    }
    (output,) = execution["outputs"]
    assert output["data"]["text/plain"].splitlines()[3:] == ["jam      6", "tea      6", "(2 rows)"]
    assert "<td>jam</td>" in output["data"]["text/html"]
    assert python.run("print(len(duckdb.sql('FROM sales')))")["stdout"] == "3\n"


def test_a_query_runs_once_and_keeps_its_order(python):
    code = "CREATE SEQUENCE s; SELECT nextval('s') n FROM range(300_000) ORDER BY n DESC"
    table = sql(python, code, table_rows=2)["table"]
    assert (table["rows"], table["row_count"]) == ([[300_000], [299_999]], 300_000)
    assert sql(python, "SELECT nextval('s')")["table"]["rows"] == [[300_001]]


def test_sql_stays_text(python):
    text = '""" \\n \\\' {x} %s $y <b>\n>>> a\n%time\n!ls\u2028>>> é😀\r\n?'
    execution = sql(python, "SELECT '{}'".format(text.replace("'", "''")))
    assert execution["table"]["rows"] == [[text]]
    assert "<b>" not in execution["outputs"][0]["data"]["text/html"]


def test_types(python):
    code = """SET TimeZone = 'UTC';
        SELECT 1.50, 'nan'::DOUBLE, 170141183460469231731687303715884105727, 'a'::BLOB, {k: [1]},
               TIMESTAMPTZ '2024-02-29 12:00:00+01', NULL"""
    assert sql(python, code)["table"]["rows"] == [
        ["1.50", None, str(2**127 - 1), "YQ==", {"k": [1]}, "2024-02-29T11:00:00+00:00", None]
    ]


@pytest.mark.parametrize(
    ("code", "ename", "cause"),
    [("SELEC 1", "ParserException", "SELEC"), ("FROM absent", "CatalogException", "absent")],
)
def test_errors_have_no_python_frames(python, code, ename, cause):
    error = python.execute(code, kernel="sql")["error"]
    assert error["ename"] == ename
    assert cause in error["evalue"]
    assert error["traceback"] == [f"{ename}: {error['evalue']}"]


def test_a_failed_transaction_can_be_rolled_back(python):
    assert python.execute("BEGIN; SELECT error('no')", kernel="sql")["status"] == "error"
    assert sql(python, "ROLLBACK; SELECT 1")["table"]["rows"] == [[1]]


def test_a_time_out_stops_the_query_and_keeps_the_tables(python):
    sql(python, "CREATE TABLE kept AS SELECT 1")
    endless = "SELECT count(*) FROM range(10_000_000_000_000) WHERE range % 7 = 1"
    execution = python.execute(endless, kernel="sql", timeout_s=0.5)
    assert (execution["status"], execution["state_lost"]) == ("timeout", False)
    assert sql(python, "FROM kept")["table"]["rows"] == [[1]]


def test_without_duckdb_the_error_says_so(notebook_in):
    with notebook_in("debian") as notebook:
        notebook.run("import sys; sys.modules['duckdb'] = None")
        error = notebook.execute("SELECT 1", kernel="sql")["error"]
        assert 'SQL needs the package "duckdb"' in error["evalue"]
        assert len(error["traceback"]) == 1
