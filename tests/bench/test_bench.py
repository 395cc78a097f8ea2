import re
import sys

import pytest

from support import BUILD, ROOT, Scratch


@pytest.mark.parametrize(
    "choice",
    [
        ["--only=round-trip", "--only=execute", "--only=memory"],
        pytest.param([], marks=pytest.mark.long),
    ],
    ids=["targets", "everything"],
)
def test_the_benchmark_reports_every_route_and_target(choice):
    """Whether a target holds depends on the machine, so that is not asserted."""
    env = {"PYTHONPATH": ROOT / "tests", "CELLBLOCK_BUILD": BUILD}
    with Scratch() as scratch:
        table = scratch.run(
            sys.executable, "-m", "bench", "--scale=0.01", *choice, env=env, timeout=170
        ).stdout
    assert re.search(r"round trip, median.*?(\| [\d.]+ +){5}\| at most", table)
    assert len(re.findall(r"/execute, .*at most 1.25 x direct", table)) == 3
    assert re.search(r"MCP run_code, times /v1.*under 1.25: (holds|MISSED)", table)
    assert re.search(r"Idle server.*under 15: (holds|MISSED)", table)
