"""What the tests of an installation share."""

from .cli import Cli, printed

CELLS = [
    "import os, re; x = 6 * 7",
    r"interfaces = re.findall(r'(\w+):', open('/proc/net/dev').read())",
    "print(x, os.getuid(), interfaces, open('in.txt').read())",
]


def check_that_a_notebook_runs(scratch, *cellblock):
    """Runs one with this command, on a kernel that the installation has to find by itself."""
    cli = Cli(scratch)
    cli.notebook(*CELLS)
    (cli.folder / "in.txt").write_text("read")
    output = cli.folder / "n.out.ipynb"
    output.unlink(missing_ok=True)
    scratch.run(*cellblock, "run", cli.folder / "n.ipynb", env={"JUPYTER_PATH": None})
    assert output.stat().st_uid == scratch.uid != 0
    assert printed(cli.saved()) == ["", "", "42 1000 ['lo'] read\n"]
