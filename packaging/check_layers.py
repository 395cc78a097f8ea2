"""Checks that dependencies point one way, from the objects' symbols and the #include lines.

Run it at the top of the tree, with the folder that holds the objects. It prints each fault.
"""

import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

SHARED = [
    *(f"protocol/{name}" for name in ("base", "jupyter", "html", "nbformat", "ipc", "egress")),
    "host",
]

# In each list, a folder may use only those before it. Folders that one * matches are level with
# each other, so none may use another. A subfolder counts as part of its folder.
ORDERS = [
    [
        *SHARED,
        "sessions/store",
        "sessions/policy",
        "sessions/kernelspec",
        "sessions/workspace",
        "sessions/outputs",
        "sessions/notebook",
        "sessions/sandbox",
        "sessions/kernel",
        "sessions/executions",
        "sessions/commands",
        "sessions/environment",
        "sessions/session",
        "gateway/http",
        "gateway/server",
        "gateway/fronts/common",
        "gateway/fronts/*",
        "gateway/cluster",
        "gateway/cli",
        "gateway/client",
        "gateway/main.c",
    ],
    [*SHARED, "kernel-shim/confine", "kernel-shim/init", "kernel-shim/*"],
    # A guest is arranged as a jail is, and reached as the shim reaches one.
    ["kernel-shim/jail", "kernel-shim/guest"],
    ["kernel-shim/shim", "kernel-shim/tunnel", "kernel-shim/guest", "kernel-shim/relay"],
]

MAX_CIRCLE_FILES = 10

# Libraries that kernels load. They define others' names, which nothing here gets from them.
NEVER_LINKED = ("kernel-shim/threads/", "kernel-shim/xeus/")

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)

Calls = dict[str, dict[str, list[str]]]  # by the file that uses, then the file that defines


def place_of(path: str, order: list[str]) -> tuple[str, int] | None:
    """The file's folder, and its rank in `order`."""
    for rank, pattern in enumerate(order):
        if found := re.match(pattern.replace("*", "[^/]+(?=/)") + "(?=/|$)", path):
            return found[0], rank
    return None


def folder_of(path: str) -> str | None:
    return next((place[0] for order in ORDERS if (place := place_of(path, order))), None)


def may_use(user: str, used: str) -> bool:
    for order in ORDERS:
        above, below = place_of(user, order), place_of(used, order)
        if above and below and (above == below or above[1] > below[1]):
            return True
    return False


def read_calls(sources: list[str], objects: Path) -> Calls:
    source_of = {str(objects / Path(source).with_suffix(".o")): source for source in sources}
    listing = subprocess.check_output(["nm", "-A", "-g", "-P", *source_of], text=True)
    wanted, defined = [], defaultdict(list)
    for line in listing.splitlines():
        name, _, rest = line.rpartition(": ")
        symbol, kind = rest.split()[:2]
        if kind in "Uvw":
            wanted.append((source_of[name], symbol))
        elif not source_of[name].startswith(NEVER_LINKED):
            defined[symbol].append(source_of[name])

    calls: Calls = {source: defaultdict(list) for source in sources}
    for user, symbol in wanted:
        # Two programs may each have a function of one name.
        allowed = [used for used in defined[symbol] if may_use(user, used)]
        for used in allowed or defined[symbol]:
            calls[user][used].append(symbol)
    return calls


def check_symbols(calls: Calls) -> Iterator[str]:
    for user, uses in calls.items():
        for used, symbols in sorted(uses.items()):
            if not may_use(user, used):
                yield f"{user}: may not use {used}: {', '.join(symbols)}"


def check_includes(user: str, files: set[str]) -> Iterator[str]:
    for name in INCLUDE.findall(Path(user).read_text()):
        beside = (Path(user).parent / name).resolve()
        used = str(beside.relative_to(Path.cwd())) if beside.is_file() else name
        if used not in files:
            continue
        public = f"{folder_of(used)}/public.h"
        is_outside = used.startswith("sessions/") and folder_of(user) != folder_of(used)
        if not may_use(user, used):
            yield f"{user}: may not include {used}"
        elif is_outside and public in files and used != public:
            yield f"{user}: must include {public}, not {used}"


def reached_from(start: str, calls: Calls) -> set[str]:
    reached, waiting = {start}, [start]
    while waiting:
        found = calls[waiting.pop()].keys() - reached
        reached |= found
        waiting += found
    return reached


def check_circles(calls: Calls) -> Iterator[str]:
    folders = {source: folder_of(source) for source in calls}
    inner = {
        user: {used: symbols for used, symbols in uses.items() if folders[used] == folders[user]}
        for user, uses in calls.items()
    }
    reach = {source: reached_from(source, inner) for source in inner}
    circles = {tuple(sorted(b for b in reach[a] if a in reach[b])) for a in reach}
    for circle in sorted(circle for circle in circles if len(circle) > MAX_CIRCLE_FILES):
        steps = [
            f"\n    {user} uses {used}: {', '.join(symbols)}"
            for user in circle
            for used, symbols in sorted(inner[user].items())
            if used in circle
        ]
        yield (
            f"{folders[circle[0]]}: {len(circle)} files call each other in a circle, "
            f"and the most allowed is {MAX_CIRCLE_FILES}:{''.join(steps)}"
        )


def find_faults(objects: Path) -> Iterator[str]:
    tops = {pattern.split("/")[0] for order in ORDERS for pattern in order}
    files = sorted(str(path) for top in tops for path in Path(top).rglob("*.[ch]"))
    placed = [path for path in files if folder_of(path)]
    for path in sorted(set(files) - set(placed)):
        yield f"{path}: its folder has no place in the ORDERS of packaging/check_layers.py"
    for path in placed:
        yield from check_includes(path, set(placed))
    calls = read_calls([path for path in placed if path.endswith(".c")], objects)
    yield from check_symbols(calls)
    yield from check_circles(calls)


if __name__ == "__main__":
    sys.exit("\n".join(find_faults(Path(sys.argv[1]))) or 0)
