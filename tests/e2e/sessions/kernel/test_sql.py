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
    assert created["text"] == "0 rows deleted"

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
        ["1.50", "NaN", str(2**127 - 1), "YQ==", {"k": [1]}, "2024-02-29T11:00:00+00:00", None]
    ]


def test_values_are_as_duckdb_has_them(python):
    values = {
        "INTERVAL 1 YEAR": "1 year",
        "19.99::FLOAT": 19.99,
        "'infinity'::DATE": "Infinity",
        "'-infinity'::TIMESTAMP": "-Infinity",
        "DATE '0044-03-15 (BC)'": "0044-03-15 (BC)",
        "TIMESTAMP '2024-02-29 12:00:00.5'": "2024-02-29T12:00:00.500000",
        "TIMESTAMP_NS '2024-02-29 12:00:00.000000001'": "2024-02-29T12:00:00.000000001",
        "TIME '24:00'": "24:00:00",
        "0.1234::DECIMAL(4, 4)": "0.1234",
        "'0101'::BIT": "0101",
        "map {[1]: INTERVAL 1 MONTH, [2]: NULL}": {"[1]": "1 month", "[2]": None},
        "map {1::UNION(n INT, s TEXT): 'n', '1'::UNION(n INT, s TEXT): 's'}": [
            [1, "n"],
            ["1", "s"],
        ],
        "[NULL, {a: NULL}]": [None, {"a": None}],
        "[NULL::FLOAT[], []]": [None, []],
        "[1::VARIANT, 19.99::FLOAT::VARIANT, 1.10::VARIANT, NULL]": [1, 19.99, "1.10", None],
        "{a: [INTERVAL 1 YEAR], b: 1.10}::VARIANT": {"a": ["1 year"], "b": "1.10"},
    }
    assert sql(python, "SELECT " + ", ".join(values))["table"]["rows"] == [[*values.values()]]


def test_long_lists_fill_the_table_and_are_still_counted(python):
    code = "SELECT range n, {v: [n % 10 FOR _ IN range(1500)]} FROM range(2000)"
    table = sql(python, code, table_rows=2000)["table"]
    assert table["row_count"] == 2000
    assert [n for n, _ in table["rows"]] == list(range(518))
    assert table["rows"][-1][1] == {"v": [7] * 999 + ["…"]}


def test_a_change_gives_its_number_of_rows(python):
    sql(python, "CREATE TABLE stock (n INT); PREPARE Add AS INSERT INTO stock VALUES (?)")
    for code, count, text in [
        ("INSERT INTO stock FROM range(5)", 5, "5 rows inserted"),
        ("UPDATE stock SET n = n + 10 WHERE n < 2 -- returning", 2, "2 rows updated"),
        ("DELETE FROM stock WHERE n = 4;", 1, "1 row deleted"),
        ("MERGE INTO stock USING (SELECT 3 n) s USING (n) WHEN MATCHED THEN DELETE", 1, "1 row m"),
        ("EXECUTE add(7)", 1, "1 row inserted"),
        ("COPY stock TO 'stock.csv'", 4, "4 rows copied"),
    ]:
        execution = sql(python, code)
        assert execution["table"]["rows"] == [[count]]
        assert execution["text"].startswith(text)
    returned = sql(python, "DELETE FROM stock WHERE n = 7 RETURNING to_years(n)")
    assert returned["table"]["rows"] == [["7 years"]]


def test_each_statement_shows_its_result(python):
    code = """CREATE TABLE steps (s TEXT); INSERT INTO steps VALUES ('é;'), ($$;$$); -- a; b
        SELECT count(*) "x;" FROM steps;;\u00a0/* ; */ DELETE FROM steps; SELECT 'last'; -- done"""
    execution = sql(python, code)
    lines = [line for line in execution["text"].splitlines() if line[0] not in "-(BV"]
    assert lines == ["2 rows inserted", "x;", "2", "2 rows deleted", "'last'", "last"]
    assert execution["table"]["rows"] == [["last"]]


def test_statements_that_duckdb_rewrites_give_their_rows(python):
    sql(python, "CREATE TABLE long AS FROM (VALUES ('a', 1), ('b', 2)) t(k, v)")
    for code, first in {
        "PIVOT long ON k USING sum(v)": [1, 2],
        "UNPIVOT long ON v": ["a", "v", 1],
        "DESCRIBE long": ["k", "VARCHAR"],
        "SUMMARIZE long": ["k", "VARCHAR", "a", "b"],
        "SHOW ALL TABLES": ["memory", "main"],
        "PRAGMA table_info('long')": [0, "k"],
        "CALL range(7, 9)": [7],
        "\ufeffWITH w AS (FROM long)\r\n(FROM w ORDER BY v DESC) -- end": ["b", 2],
    }.items():
        assert sql(python, code)["table"]["rows"][0][: len(first)] == first, code
    assert "SCAN" in sql(python, "EXPLAIN FROM long")["stdout"]
    assert sql(python, "-- nothing")["outputs"] == []


@pytest.mark.parametrize(
    ("code", "quote", "culprit"),
    [
        ("select 'a'::int", "LINE 1: select 'a'::int", "::"),
        ("select 1,\r\n  nosuch;", "LINE 2:   nosuch", "nosuch"),
        ("select 'é';" + "\n" * 11 + "from  absent", "LINE 12: from  absent", "absent"),
        ("select 1;\ncreate table no as select 'a'::int", "LINE 2: create table no as", "::"),
        ("select 1;\npivot (select 'é' k)\non k using sum(no)", "LINE 3: on k using", "no)"),
        ("select 'é'; pivot absent on k", "LINE 1:  pivot absent", "absent"),
        ("create table no as pivot (select 'é' k) on nosuch", "LINE 1: create table", "nosuch"),
        ("select 1;\nselect 1 +;", "LINE 2: select 1 +;", ";"),
    ],
)
def test_an_error_points_into_the_users_line(python, code, quote, culprit):
    line, pointer = python.execute(code, kernel="sql")["error"]["evalue"].splitlines()[-2:]
    assert line.startswith(quote)
    assert pointer.index("^") == line.index(culprit)


def test_finding_a_pivots_error_leaves_later_errors_as_they_were(python):
    python.execute("BEGIN; PIVOT (SELECT 'a' k) ON k USING sum(nosuch)", kernel="sql")
    error = python.execute("ROLLBACK; SELECT 'a'::INT", kernel="sql")["error"]
    assert error["evalue"].startswith("Conversion Error: Could not convert")


def test_no_error_quotes_a_query_that_the_user_did_not_write(python):
    pivot = "PIVOT (SELECT 'k' k, 'a' v) ON k USING sum(v::INT)"
    for execution in python.execute(pivot, kernel="sql"), python.execute(f"duckdb.sql({pivot!r})"):
        assert execution["status"] == "error"
        assert execution["text"].startswith("ConversionException")
        assert "LINE" not in execution["text"]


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
