import pytest


@pytest.mark.parametrize(
    ("code", "data"),
    [
        ("pd.DataFrame({'v': [5, 6]}, index=[2023, 2024])", {"index": [2023, 2024], "v": [5, 6]}),
        (
            "pd.DataFrame([[1, 2, 3, 4]], ['k'], ['a', 'a', 'a.1', 'index'])",
            {"index.1": ["k"], "a": [1], "a.2": [2], "a.1": [3], "index": [4]},
        ),
        (
            "pd.DataFrame({'k': ['x'], 'v': 2**60}).groupby('k').agg(['min'])",
            {"k": ["x"], "v.min": [2**60]},
        ),
        ("pd.DataFrame({'x': [19.99, None]}, dtype='float32')", {"x": [19.99, None]}),
        ("pd.DataFrame({'x': [['é' * 20_000] * 2]})", {"x": [["é" * 20_000] * 2]}),
        ("pd.DataFrame({'n': [1]}).dtypes.to_frame('t')", {"index": ["n"], "t": ["int64"]}),
        (
            "pa.table({'t': pa.array([1], pa.time64('ns')), 'x': [float('nan')]})",
            {"t": ["00:00:00.000000001"], "x": ["NaN"]},
        ),
    ],
)
def test_data_has_every_value_of_a_frame(sandbox, code, data):
    events = sandbox.execute(f"import pandas as pd, pyarrow as pa\n{code}")
    (result,) = [event for event in events if event["type"] == "result"]
    assert list(result["data"].items()) == list(data.items())
