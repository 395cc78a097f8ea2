"""An agent's loop: write code, test it in a jail, read the failure, and try again.

A script stands in for the model. Replace `generate` with a call to a real one.
"""

import sys

from cellblock import Client, Session

TASK = "Write median(values) in stats.py. It must not change its argument."

TESTS = """
import unittest
from stats import median

class Median(unittest.TestCase):
    def test_odd(self):
        self.assertEqual(median([5, 1, 3]), 3)

    def test_even(self):
        self.assertEqual(median([4, 1, 3, 2]), 2.5)

    def test_argument_is_kept(self):
        values = [2, 1]
        median(values)
        self.assertEqual(values, [2, 1])
"""

FIRST_DRAFT = """
def median(values):
    values.sort()
    return values[len(values) // 2]
"""

# What the script does about each failure that it reads of.
FIXES = {
    "test_even": (
        "values[len(values) // 2]",
        "(values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2",
    ),
    "test_argument_is_kept": ("values.sort()", "values = sorted(values)"),
}

MAX_ATTEMPTS = 5


def generate(task: str, draft: str | None, feedback: str) -> str:
    if draft is None:
        return FIRST_DRAFT
    for test, (old, new) in FIXES.items():
        if f"FAIL: {test}" in feedback:
            return draft.replace(old, new)
    return draft


def solve(session: Session) -> str | None:
    session.files.write("test_stats.py", TESTS)
    draft, feedback = None, ""
    for attempt in range(1, MAX_ATTEMPTS + 1):
        draft = generate(TASK, draft, feedback)
        session.files.write("stats.py", draft)
        # A new process imports the new draft, and the time limit ends one that never returns.
        tests = session.commands.run(["python", "-B", "-m", "unittest"], timeout_s=30)
        feedback = tests.error or tests.stderr
        print(f"attempt {attempt}: {feedback.strip().splitlines()[-1]}")
        if tests.ok:
            return draft
    return None


with Client().create_session(profile="strict") as session:
    solution = solve(session)
    if solution is None:
        sys.exit(f"no solution in {MAX_ATTEMPTS} attempts")
    print(solution)
    print(session.execute("from stats import median; median([9, 2, 4, 7])").check().text, end="")
