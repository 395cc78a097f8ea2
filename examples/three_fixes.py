"""Tries three fixes to a failing project, each in a fork, and applies the one whose tests pass.

The gateway must mount a copy of median/ as /project:cow. A script stands in for the model.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from cellblock import Client, Session

SOURCE = "/project/stats.py"
FAULT = "    return values[len(values) // 2]\n"
MEAN_OF_MIDDLE = "    return (values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2\n"
FIXES = {
    "sort the values": "    values = sorted(values)\n" + FAULT,
    "sort in place, and average": "    values.sort()\n" + MEAN_OF_MIDDLE,
    "sort a copy, and average": "    values = sorted(values)\n" + MEAN_OF_MIDDLE,
}


def verdict(session: Session) -> str:
    """The last line that the tests print: OK, or how many failed."""
    return session.commands.run("python3 -m unittest", cwd="/project").stderr.splitlines()[-1]


def attempt(fork: Session, fix: str) -> str:
    fork.files.write(SOURCE, fork.files.read_text(SOURCE).replace(FAULT, fix))
    return verdict(fork)


with Client().create_session() as session, ExitStack() as stack, ThreadPoolExecutor() as pool:
    print(f"as it is: {verdict(session)}")

    # Each fork has its own view of the project. None of them changes the host's.
    forks = [stack.enter_context(session.fork()) for _ in FIXES]
    verdicts = list(pool.map(attempt, forks, FIXES.values()))
    for name, result in zip(FIXES, verdicts, strict=True):
        print(f"{name}: {result}")
    if "OK" not in verdicts:
        sys.exit("no fix passes the tests")

    best = forks[verdicts.index("OK")]
    print(best.diff(), end="")
    for change in best.apply():
        print(f"applied: {change.kind} {change.path}")
