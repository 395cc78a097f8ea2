import argparse
import math
import os
import platform
import re
from pathlib import Path

from support import Gateway, Scratch
from support.host import TOOLS
from support.jupyter_server import JupyterServer

from .chart import draw
from .measures import LOAD_MEASURES, MEASURES
from .routes import KERNEL, Direct, Served

ROUTES = ["direct", "cellblock", "jupyter_server"]
COLUMNS = ["Measure", *ROUTES, "cellblock / direct", "cellblock / jupyter_server", "Target"]
WIDTHS = [40, *(max(len(column), 8) for column in COLUMNS[1:])]

# At its default of 1,000 messages a second, jupyter_server would drop the results.
NO_RATE_LIMIT = "--ZMQChannelsWebsocketConnection.limit_rate=False"

CONFIG = {
    "default_kernel": KERNEL,
    "max_sessions": 2100,
    "profiles": {
        "unpooled": {"pool": 0},
        "jails": {"pool": 0, "ready_jails": 2},
        "verbose": {"pool": 0, "preload": [], "limits": {"output_bytes": 10**8}},
    },
}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="make bench ARGS=")
    parser.add_argument(
        "--only", choices=[*MEASURES, "load"], action="append", help="run this measure, or group"
    )
    parser.add_argument("--scale", type=float, default=1, help="multiply the sample counts")
    parser.add_argument("--chart", type=Path, help="draw the gains in this SVG file")
    return parser.parse_args()


def choose_measures(names):
    for name in names or MEASURES:
        yield from LOAD_MEASURES.values() if name == "load" else [MEASURES[name]]


def describe_machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {processor}, Linux {platform.release()}"


def verdict(row):
    ours = row.values["cellblock"]
    if row.min_gain_on_peer:
        gain = row.values["jupyter_server"] / ours
        target = f"gain of {row.min_gain_on_peer}, is {gain:.1f}"
        holds = gain >= row.min_gain_on_peer
    elif row.max_value:
        target, holds = f"under {row.max_value}", ours < row.max_value
    else:
        return ""
    return f"{target}: {'holds' if holds else 'MISSED'}"


def cells(row):
    values = row.values
    figures = [f"{values[name]:.2f}" if name in values else "" for name in ROUTES]
    ratios = [
        f"{values['cellblock'] / values[peer]:.2f}" if values.get(peer) else ""
        for peer in ("direct", "jupyter_server")
    ]
    return [row.title, *figures, *ratios, verdict(row)]


def print_line(texts):
    padded = (text.ljust(width) for text, width in zip(texts, WIDTHS, strict=True))
    print("|", " | ".join(padded), "|", flush=True)


def main():
    arguments = parse_arguments()
    print(f"{describe_machine()}; load average {os.getloadavg()[0]:.2f}\n")
    print_line(COLUMNS)
    print_line(["-" * width for width in WIDTHS])
    rows = []
    with Scratch() as scratch:
        scratch.kernelspec(KERNEL)
        with (
            Gateway(scratch, config=CONFIG, as_shipped=True) as gateway,
            JupyterServer(scratch, TOOLS / "jupyter-server", NO_RATE_LIMIT) as peer,
        ):
            routes = [
                Direct(scratch),
                Served("cellblock", gateway),
                Served("jupyter_server", peer, quick_ack=True),
            ]
            for measure in choose_measures(arguments.only):
                for row in measure(routes, lambda count: math.ceil(count * arguments.scale)):
                    print_line(cells(row))
                    rows.append(row)
    if arguments.chart:
        arguments.chart.write_text(draw(rows))


main()
