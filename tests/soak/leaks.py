"""What a gateway holds, and whether that grows."""

import contextlib
import itertools
import os
import re
import sqlite3
import statistics
from collections import Counter
from pathlib import Path

import psutil

from support import wait_for
from support.host import TIMEOUT_S
from support.limits import cgroups_of

# A spare that is starting, or a session that is being cleared, accounts for this much.
SLACK = {"memory_kib": 1024, "descriptors": 16}
LASTING = ("store.db", "layers.lock")


def cgroup_trees(rig):
    """The gateway's own cgroups, which only a running session reveals."""
    trees = set()
    for process in rig.gateway.process.family("cellblock-init"):
        with contextlib.suppress(OSError):
            for place in cgroups_of(process.pid):
                trees.add(next(up for up in place.parents if up.name.startswith("cellblock-")))
    return trees


def descriptors(pid):
    """By kind. SQLite opens its own when it first needs them."""
    kinds = Counter()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if int(link.name) > 2:  # each gateway has a log of its own
                kinds[re.sub(r":\[\d+\]", "", os.readlink(link))] += 1
    return Counter({kind: count for kind, count in kinds.items() if "store.db" not in kind})


def mounts(pid, beneath):
    lines = Path(f"/proc/{pid}/mounts").read_text().splitlines()
    return Counter(line for line in lines if str(beneath) in line)


def files(state):
    """Without the lock and the folders at the top, which are made when first needed, and stay."""
    for folder, folders, others in os.walk(state):
        names = others if Path(folder) == state else folders + others
        yield from (Path(folder, name) for name in names if not name.startswith(LASTING))


def rows(store):
    with contextlib.closing(sqlite3.connect(f"file:{store}?mode=ro", uri=True)) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        count = "SELECT count(*) FROM {}".format
        names = [name for (name,) in tables if not name.startswith("sqlite_")]
        return Counter({name: database.execute(count(name)).fetchone()[0] for name in names})


def holdings(rig, trees):
    gateway = psutil.Process(rig.gateway.process.pid)
    state = rig.gateway.state_dir
    family = {member for elder in rig.scratch.processes for member in elder.family()}
    return {
        "processes": Counter(map(str, {*family, *gateway.children()} - {gateway})),
        "mounts": mounts(gateway.pid, rig.scratch.path),
        "cgroups": Counter(path for tree in trees for path in tree.iterdir() if path.is_dir()),
        "descriptors": descriptors(gateway.pid),
        "files": Counter(files(state)),
        "project": Counter(rig.project.iterdir()),
        "rows": rows(state / "store.db"),
    }


def excess(before, after):
    return {kind: more for kind in after if (more := after[kind] - before[kind])}


def check_leaks(rig, trees, before, timeout=TIMEOUT_S):
    with contextlib.suppress(TimeoutError):
        wait_for(lambda: not excess(before, holdings(rig, trees)), timeout=timeout)
    leaks = excess(before, holdings(rig, trees))
    assert not leaks, f"leaked: {leaks}"


def weigh(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    sizes = re.findall(r"^(?:RssAnon|VmSwap):\s*(\d+) kB", status, re.MULTILINE)
    return {"memory_kib": sum(map(int, sizes)), "descriptors": descriptors(pid).total()}


def check_flat(samples):
    """Fits a line to samples taken at even steps, after the first third has filled the caches.

    Its slope is the median of those between all pairs, so one busy moment cannot tilt it.
    """
    for name, slack in SLACK.items():
        values = [sample[name] for sample in samples[len(samples) // 3 :]]
        pairs = itertools.combinations(enumerate(values), 2)
        growth = statistics.median((b - a) / (j - i) for (i, a), (j, b) in pairs) * (
            len(values) - 1
        )
        assert growth <= slack, f"{name} grew by {growth:.0f}: {values}"
