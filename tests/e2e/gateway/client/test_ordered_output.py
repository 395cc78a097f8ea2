"""`exec` and `run` start their one kernel cold, and its output is in order all the same."""

from support.cli import printed

CODE = """
import os, subprocess, sys
for _ in range(20):
    print('a'); os.system('echo b'); print('c'); subprocess.run(['echo', 'd'], stdout=sys.stdout)
"""
EXPECTED = "a\nb\nc\nd\n" * 20


def test_exec(cli):
    assert cli("exec", "-c", CODE).stdout == EXPECTED


def test_run(cli):
    file = cli.notebook(CODE)
    cli("run", file)
    assert printed(cli.saved(file.with_suffix(".out.ipynb").name)) == [EXPECTED]
