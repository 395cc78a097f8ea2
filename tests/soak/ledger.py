"""What clients asked for and were told, and the checks that hold the gateway to it."""

import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import dataclass

CELL = """\
with open("/witness/runs", "a") as witness:
    witness.write("{tag}\\n")
{remember}
import time
for line in range({lines}):
    print("{tag}", line, "." * {width}, flush=line % {batch} == 0)
    if line % {batch} == 0:
        time.sleep({pause_s})
"""
SCRIPT = """\
echo {tag} >>/witness/runs
for ((line = 0; line < {lines}; line++)); do
    printf '%s %d %s\\n' {tag} $line {dots}
    ((line % {batch})) || sleep {pause_s}
done
"""


@dataclass
class Job:
    """A cell or a command that prints numbered lines, so that any loss or repeat shows."""

    tag: str
    lines: int = 3
    width: int = 1
    batch: int = 1
    pause_s: float = 0
    is_ordered: bool = True  # it goes through the gateway's queue, and adds its tag to `seen`
    is_acknowledged: bool = False
    id: str | None = None
    heard: str = ""  # the output that its client has received
    told: str | None = None  # the final status that its client has received

    @property
    def code(self):
        remember = f"seen = [*globals().get('seen', []), {self.tag!r}]" if self.is_ordered else ""
        return CELL.format(remember=remember, **vars(self))

    @property
    def script(self):
        return SCRIPT.format(dots="." * self.width, **vars(self))

    @property
    def output(self):
        return "".join(f"{self.tag} {line} {'.' * self.width}\n" for line in range(self.lines))


def check_prefix(part, whole, what):
    if not whole.startswith(part):
        pairs = enumerate(zip(part, whole, strict=False))
        at = next((index for index, (one, other) in pairs if one != other), len(whole))
        near = slice(max(at - 40, 0), at + 40)
        raise AssertionError(f"{what} departs at {at}: {part[near]!r}, not {whole[near]!r}")


def check_result(job, status, stdout, is_harmed):
    """Only in a session that was harmed may a job fail, or its output stop short."""
    assert status not in ("queued", "running"), f"{job.tag} hangs"
    assert status == "ok" or is_harmed, f"{job.tag} is {status} without cause"
    assert job.told in (None, status), f"{job.tag} is {status}, but its client was told {job.told}"
    check_prefix(stdout, job.output, f"the record of {job.tag}")
    check_prefix(job.heard, job.output, f"what was heard of {job.tag}")
    assert status != "ok" or stdout == job.output, f"the record of {job.tag} stops short"
    if job.is_ordered:
        assert len(stdout) >= len(job.heard), f"the record of {job.tag} lacks what was heard"
    if job.told == "ok":
        assert job.heard == job.output, f"what was heard of {job.tag} stops short"


def check_record(jobs, executions, is_harmed):
    """Holds a session's executions to its cells. Returns the status of each that is recorded."""
    statuses = {}
    for job in jobs:
        code = job.code
        found = [each for each in executions if each["code"] == code]
        assert len(found) < 2, f"{job.tag} is recorded {len(found)} times"
        assert found or not job.is_acknowledged, f"{job.tag} was acknowledged, and is not recorded"
        for execution in found:
            assert job.id in (None, execution["id"]), f"{job.tag} has changed its id"
            try:
                check_result(job, execution["status"], execution["stdout"], is_harmed)
            except AssertionError as error:
                raise AssertionError(
                    f"{error}: {execution['error']} {execution['stderr']}"
                ) from None
            statuses[job.tag] = execution["status"]
    sent = [job.id for job in jobs if job.id]
    assert [each["id"] for each in executions if each["id"] in sent] == sent, "out of order"
    return statuses


def check_variable(seen, sent, statuses):
    """After harm, `seen` may have begun again. From there on it has each cell that succeeded.

    Saved variables that came back once more, after later cells, would lack those.
    """
    assert seen == [tag for tag in sent if tag in seen], f"its variable is {seen}, of {sent}"
    since = sent[sent.index(seen[0]) :] if seen else []
    missing = [tag for tag in since if statuses.get(tag) == "ok" and tag not in seen]
    assert not missing, f"its variable is stale: {seen} lacks {missing}"


def check_loss_is_shown(executions):
    def shows_it(execution):
        return execution["status"] != "ok" or "variables" in execution["stderr"]

    assert any(map(shows_it, executions)), "its variables were lost, and no cell says so"


def check_age(found, wholes, what):
    """`found` must be one of `wholes`, which gives for each age that is allowed all that it has."""
    ages = Counter(found.values())
    assert found in wholes.values(), f"{what} is not wholly {' or '.join(wholes)}: {dict(ages)}"


def check_runs(statuses, runs):
    """`runs` is the witness's list of tags."""
    counts = Counter(runs)
    twice = [tag for tag, count in counts.items() if count > 1]
    assert not twice, f"ran twice: {twice}"
    never = [tag for tag, status in statuses.items() if status == "ok" and not counts[tag]]
    assert not never, f"succeeded without running: {never}"


def check_store(path):
    with closing(sqlite3.connect(f"file:{path}?mode=rw", uri=True)) as store:
        findings = [finding for (finding,) in store.execute("PRAGMA integrity_check")]
    assert findings == ["ok"], f"the store is damaged: {findings}"
