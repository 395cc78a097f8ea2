"""Run by test_tables.py with the kernel's Python, which has pandas and Arrow."""

import sys
from decimal import Decimal

import numpy as np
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
    "pd.DataFrame({'n': range(3000), 'x': 0.1, 's': 'é', 'b': True}).iloc[::2]",
    "pd.DataFrame({'n': pd.array([2**62 + 1, None]), 'c': pd.Categorical(['a', 'b']),"
    " 't': pd.to_datetime([1, 2], utc=True), 'l': [b'a', None]}, pd.Index(['p', 'q'], name='k'))",
    "pd.DataFrame({'a': [1, 1, 2], 'b': [3, 4, 5]}).groupby('a').agg(['min', 'max'])",
    "pd.DataFrame([[1, 2]])",
    "pd.DataFrame({'none': []})",
]
session.execute("import duckdb, numpy as np, pandas as pd, polars as pl, pyarrow as pa").check()
large = "pd.DataFrame({'n': range(300_000), 'x': 0.1, 's': 'é', 'b': True})"
pd.testing.assert_frame_equal(session.dataframe(large), eval(large))
for code, run in [(code, session.execute(code)) for code in FRAMES]:
    pd.testing.assert_frame_equal(session.dataframe(run), eval(code))

gaps = pd.DataFrame({"value": pd.array([2**62 + 1, None])})
for code in ["pl.Series", "pl.DataFrame", "pa.array", "pa.chunked_array"]:
    values = "[2**62 + 1, None]"
    argument = {"pl.DataFrame": f"{{'value': {values}}}", "pa.chunked_array": f"[{values}]"}
    pd.testing.assert_frame_equal(session.dataframe(f"{code}({argument.get(code, values)})"), gaps)
assert session.arrow("pd.Series([1], name='n')").to_pydict() == {"n": [1]}
assert session.arrow("pa.record_batch({'n': [1]})").equals(pa.table({"n": [1]}))
twins = session.dataframe("pd.DataFrame([[1, 'x']], ['i'], ['a', 'a'])")
assert (list(twins), twins.to_numpy().tolist()) == (["index", "a", "a"], [["i", 1, "x"]])

exact = session.dataframe(
    "SELECT ?::DECIMAL(30, 2) a, random()", kernel="sql", parameters=[10**25 + 1]
)
assert exact["a"][0] == Decimal(10**25 + 1)

# No query runs twice.
session.execute(
    "seen = []; duckdb.create_function('note', lambda n: seen.append(n) or n, [int], int)"
).check()
refused(sql("SELECT note(range) FROM range(1)"), "result_variable")
refused("duckdb.sql('SELECT note(range) FROM range(1, 2)')", r"\.df\(\)")
kept = sql("SELECT note(range) AS n FROM range(2, 3)", result_variable="kept")
assert session.execute("seen").text == "[0, 1, 2]"
assert session.arrow(kept).to_pydict() == {"n": [2]}

# Each change is beyond the rows of the execution's table.
for code, change in [
    ("pd.DataFrame({'a': a})", "frame.loc[99, 'a'] = 0"),
    ("pd.Series(a.astype(str))", "frame[99] = 'x'"),
    ("pd.Series([[n] for n in a])", "frame[99].append(0)"),
    ("pl.DataFrame({'a': a, 's': a.astype(str)})", "frame[99, 's'] = 'x'"),
    ("pa.table({'a': a})", "a[99] = 0"),
]:
    run = session.execute(f"a = np.arange(100); frame = {code}; frame").check()
    session.execute("len(frame)").check()
    assert len(session.arrow(run)) == 100
    session.execute(change).check()
    refused(run, "may have changed")

run = session.execute("frame = pd.Series(np.zeros(1_000_001, 'i1')); frame").check()
assert "frame" in session.variables() and len(session.arrow(run)) == 1_000_001
session.execute("frame[99] = 1").check()
refused(run, "may have changed")

refused("pd.DataFrame({'mixed': [1, 'a']})", "column mixed")
refused("pl.DataFrame([pl.Series('o', [object()], pl.Object)])", "column 'o'")
with pytest.raises(cellblock.NotFound, match="has no table"):
    session.dataframe("1")
with pytest.raises(cellblock.ExecutionFailed, match="NameError"):
    session.dataframe("missing")

# A function's result must not lose its labels, or its meaning.
for result, text in [
    (np.arange(2), "[0, 1]"),
    (pd.Series({"tea": 1}), "JSON has no Series"),
    (np.datetime64(1, "ns"), "JSON has no datetime64"),
]:
    assert text in session.execute("give()", functions={"give": lambda x=result: x}).text
