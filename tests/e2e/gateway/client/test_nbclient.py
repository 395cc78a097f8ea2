"""The same notebooks give the same outputs under `cellblock run` and nbclient."""

import shutil
import sys

import nbformat
import pytest
from nbformat.v4 import new_markdown_cell, new_raw_cell

from support import ROOT
from support.cli import tagged
from support.kernelspec import IPYKERNEL

# With an unjailed kernel of the same installation. Like cellblock, it joins a stream's pieces.
NBCLIENT = """
import sys, nbclient, nbformat
notebook = nbformat.read(sys.argv[1], 4)
nbclient.NotebookClient(notebook, coalesce_streams=True, record_timing=False).execute()
nbformat.write(notebook, sys.argv[2])
"""

PROTOCOL = [
    new_markdown_cell("# Text"),
    "import sys\nfrom IPython.display import *",
    "for i in range(3):\n    print(i, 'é😀', flush=True)\n6 * 7",
    "print('trouble', file=sys.stderr)",
    "  \n",
    new_raw_cell("raw"),
    "display(HTML('<b>a</b>'), Markdown('*b*'), JSON({'big': 10**30, 'real': 0.1}))",
    "print('gone', flush=True); clear_output(); print('kept')",
    "display('gone'); clear_output(wait=True); display('kept'); clear_output(wait=True)",
    "handle = display('first', display_id=True)",
    "handle.update('second')",
    tagged("def fail():\n    raise ValueError('no')\nfail()", "raises-exception"),
    tagged("print('skipped')", "skip-execution"),
    "!echo from a shell",
]

ANALYSIS = [
    "import pandas\nsales = pandas.read_csv('sales.csv')\nsales",
    "import duckdb\nduckdb.sql('SELECT item, sum(count) FROM sales GROUP BY 1 ORDER BY 1').df()",
    "sales.plot.bar(x='item');",
    "sales.to_parquet('sales.parquet'); pandas.read_parquet('sales.parquet').shape",
]


def tour():
    """Without the cells that need a person, or that show an id which is new at each run."""
    cells = nbformat.read(ROOT / "examples/tour.ipynb", 4).cells
    return [cell for cell in cells if "input(" not in cell.source and "widgets" not in cell.source]


@pytest.mark.parametrize(
    "cells", [PROTOCOL, ANALYSIS, tour()], ids=["protocol", "analysis", "tour"]
)
def test_outputs_are_those_of_nbclient(cli, cells):
    cli.scratch.kernelspec("python3", IPYKERNEL)
    cli.notebook(*cells)
    (cli.folder / "sales.csv").write_text("item,count\ntea,2\njam,6\ntea,4\n")
    theirs = shutil.copytree(cli.folder, cli.folder.with_name("theirs"))

    reference = cli.scratch.spawn(sys.executable, "-c", NBCLIENT, "n.ipynb", "out", cwd=theirs)
    cli("run", "n.ipynb")
    reference.finish()

    ours, expected = cli.saved(), cli.saved(theirs / "out")
    assert sum(len(cell.get("outputs", [])) for cell in expected.cells) >= 3
    assert ours.cells == expected.cells
    assert ours.metadata == expected.metadata
