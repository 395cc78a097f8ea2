"""Holds each value of a table to the library's own rendering of it."""

import base64
import json
import math
import re
from decimal import Decimal
from pathlib import Path

import pytest

SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 12))]
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}
WORDS = {"inf": "Infinity", "infinity": "Infinity", "-inf": "-Infinity", "-infinity": "-Infinity"}


def plain_time(text):
    """Without what writers of ISO 8601 differ over: the T, and zeros and signs that say nothing."""
    text = re.sub(r"(?<=\d)[ T](?=\d\d:)", " ", WORDS.get(text, text).replace("Z", "+00"))
    text = re.sub(r"^\+?(-?)0*(?=\d+-\d\d-)", r"\1", text)
    text = re.sub(r"\.0+\b|(\.\d*[1-9])0*", r"\1", text)
    return re.sub(r"(:\d\d(?:\.\d+)?[+-]\d\d):?(?:00$)?", r"\1", text)


def nanoseconds(duration):
    match = re.fullmatch(r"(?:(-?\d+) days?, )?(\d+):(\d\d):(\d\d)(?:\.(\d+))?", duration)
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups()[:4])
    whole = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    return whole * 10**9 + int((match[5] or "").ljust(9, "0"))


def says(value, kind, text):
    if kind == "bool":
        return value is (text.lower() == "true")
    if kind == "integer":
        return value == (int(text) if abs(int(text)) < 2**53 else text)
    if kind == "float" and not math.isfinite(float(text)):
        return value == WORDS.get(text, "NaN")
    if kind == "float":
        return repr(value) == repr(float(text))
    if kind == "decimal":
        return value == f"{Decimal(text):f}"
    if kind == "hex":
        return base64.b64decode(value).hex() == text
    if kind == "time":
        return plain_time(value) == plain_time(text)
    if kind.startswith("count of"):
        return nanoseconds(value) == int(text) * NANOSECONDS[kind.split()[-1]]
    return value == text


def agrees(value, wanted):
    if isinstance(wanted, dict) and "kind" in wanted:
        return value is not None and says(value, **wanted)
    if isinstance(wanted, dict):
        return isinstance(value, dict) and agrees([*value.items()], [*map(list, wanted.items())])
    if isinstance(wanted, list):
        is_alike = isinstance(value, list | tuple) and len(value) == len(wanted)
        return is_alike and all(map(agrees, value, wanted))
    return value == wanted


def check(table, expected):
    assert len(table["columns"]) == len(expected) > 80
    assert len(table["rows"]) == table["row_count"] > 20
    wrong = {
        column["type"]: (value, wanted)
        for column, values, all_wanted in zip(
            table["columns"], zip(*table["rows"], strict=True), expected, strict=True
        )
        for value, wanted in zip(values, all_wanted, strict=True)
        if not agrees(value, wanted)
    }
    assert not wrong, "\n".join(f"{kind}: {pair}" for kind, pair in wrong.items())


@pytest.fixture(scope="module")
def sampler(python):
    source = Path(__file__).with_name("samples.py").read_bytes()
    python.gateway.request("PUT", f"{python.path}/files/samples.py", body=source)
    python.run("import importlib, json; importlib.invalidate_caches(); import samples")
    yield python
    python.run("RESET TimeZone", kernel="sql")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("library", ["duckdb", "pandas", "polars", "arrow"])
def test_every_value_is_as_its_library_renders_it(sampler, library, seed):
    code = f"sample, wanted = samples.of_{library}({seed}); print(json.dumps(wanted))"
    expected = json.loads(sampler.run(code, inline_bytes=2**20)["stdout"])
    check(sampler.run("sample", table_rows=100)["table"], expected)
    if library == "duckdb":
        check(sampler.run("FROM samples", kernel="sql", table_rows=100)["table"], expected)
