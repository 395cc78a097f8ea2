"""Run by test_tables.py with the kernel's Python, which has pandas and Arrow."""

import sys
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

import cellblock

session = cellblock.Client(*sys.argv[1:3]).session(sys.argv[3])


def sql(query, **options):
    return session.execute(query, kernel="sql", **options).check()


def refused(source, cause):
    with pytest.raises(cellblock.Conflict, match=cause):
        session.dataframe(source)


FRAMES = [
    "pd.DataFrame({'n': range(300_000), 'x': 0.1, 's': 'é', 'b': True})",
    "pd.DataFrame({'n': pd.array([2**62 + 1, None]), 'c': pd.Categorical(['a', 'b']),"
    " 't': pd.to_datetime([1, 2], utc=True), 'l': [b'a', None]}, pd.Index(['p', 'q'], name='k'))",
    "pd.DataFrame({'a': [1, 1, 2], 'b': [3, 4, 5]}).groupby('a').agg(['min', 'max'])",
    "pd.DataFrame([[1, 2]])",
    "pd.DataFrame({'none': []})",
]
session.execute("import duckdb, pandas as pd, polars as pl, pyarrow as pa").check()
for code, run in [(code, session.execute(code)) for code in FRAMES]:
    pd.testing.assert_frame_equal(session.dataframe(run), eval(code))

gaps = pd.DataFrame({"value": pd.array([2**62 + 1, None])})
for code in ["pl.Series", "pl.DataFrame", "pa.array", "pa.chunked_array"]:
    values = "[2**62 + 1, None]"
    argument = {"pl.DataFrame": f"{{'value': {values}}}", "pa.chunked_array": f"[{values}]"}
    pd.testing.assert_frame_equal(session.dataframe(f"{code}({argument.get(code, values)})"), gaps)
assert session.arrow("pd.Series([1], name='n')").to_pydict() == {"n": [1]}
assert session.arrow("pa.record_batch({'n': [1]})").equals(pa.table({"n": [1]}))
assert len(session.dataframe("duckdb.sql('FROM range(30000)')")) == 30_000
twins = session.dataframe("pd.DataFrame([[1, 'x']], ['i'], ['a', 'a'])")
assert (list(twins), twins.to_numpy().tolist()) == (["index", "a", "a"], [["i", 1, "x"]])

sql("CREATE TABLE t AS SELECT range AS n FROM range(30000)")
large, small = sql("FROM t WHERE n >= ?", parameters=[5]), sql("SELECT sum(n) AS total FROM t")
grouped = sql("SELECT n, count(*) FROM t GROUP BY n")
assert session.dataframe(large)["n"].tolist() == list(range(5, 30_000))
assert session.dataframe(small).to_dict("list") == {"total": [449_985_000]}
assert len(session.dataframe(grouped)) == 30_000
exact = session.dataframe(
    "SELECT ?::DECIMAL(30, 2) a, random()", kernel="sql", parameters=[10**25 + 1]
)
assert exact["a"][0] == Decimal(10**25 + 1)

refused(sql("UPDATE t SET n = n + 1 WHERE n = 7 RETURNING n"), "not repeated")
assert sql("SELECT count(*) FROM t WHERE n = 8").table.rows == [[2]]
for run in (large, small, sql("SELECT random()")):
    refused(run, "other rows")

run = session.execute("frame = pd.DataFrame({'a': [1, 2]}); frame")
session.execute("frame.loc[0, 'a'] = 3").check()
refused(run, "has changed")
refused("pd.DataFrame({'mixed': [1, 'a']})", "column mixed")
refused("pl.DataFrame([pl.Series('o', [object()], pl.Object)])", "column 'o'")
with pytest.raises(cellblock.NotFound, match="has no table"):
    session.dataframe("1")
with pytest.raises(cellblock.ExecutionFailed, match="NameError"):
    session.dataframe("missing")
