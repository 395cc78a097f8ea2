"""Whether a target holds depends on the machine, so that is not asserted."""

import re
import sys

import pytest

from support import BUILD, ROOT, Scratch


def bench(*flags):
    env = {"PYTHONPATH": ROOT / "tests", "CELLBLOCK_BUILD": BUILD}
    with Scratch() as scratch:
        argv = [sys.executable, "-m", "bench", "--scale=0.01", *flags]
        return scratch.run(*argv, env=env, timeout=170).stdout


def test_the_benchmark_reports_every_route():
    table = bench("--only=round-trip")
    assert re.search(r"round trip, median.*?(\| [\d.]+ +){5}\| gain of 3", table)


@pytest.mark.long
def test_every_measure_runs():
    table = bench()
    assert re.search(r"Idle server.*under 15: (holds|MISSED)", table)
    assert len(re.findall(r"/execute, .*gain of 3", table)) == 3
    assert re.search(r"MCP run_code, times /v1.*under 1.25: (holds|MISSED)", table)
    assert len(re.findall(r"gain of \d+, is [\d.]+: (holds|MISSED)", table)) == 15
    assert re.search(r"sessions, those that fail.*\| 0.00 ", table)
    assert len(re.findall(r"Each stalled reader.*under 2: ", table)) == 4
    assert len(re.findall(r"at once.*failures.*\| 0.00 ", table)) == 2
