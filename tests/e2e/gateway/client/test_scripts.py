"""`cellblock exec script.py` beside `python script.py`, and sys.exit in `cellblock run`."""

import gzip
import json
import re
import subprocess
import sys

import pytest

from support.cli import Cli, printed
from support.v1 import Session

PROGRAM = '''"""Greets."""
import argparse, asyncio, atexit, gzip, multiprocessing, os, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
import neighbour

def square(number):
    return number * number

def last_words():
    time.sleep(0.1)
    print("from a thread")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("-k", type=int)
    print(parser.parse_args(), parser.prog, parser.description, sys.argv[0], neighbour.NAME)
    print(os.path.relpath(__file__), os.path.relpath(sys.path[0]), "" in sys.path)
    print(asyncio.run(asyncio.sleep(0, "awaited")), ThreadPoolExecutor().submit(square, 2).result())
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.map(square, [3]), flush=True)
    sys.stdout.reconfigure(line_buffering=True)
    sys.stdout.buffer.write("é\\n".encode())
    atexit.register(print, "at exit")
    threading.Thread(target=last_words).start()
    unclosed = gzip.open("unclosed.gz", "wt")
    unclosed.write("kept")
    "an expression that nobody prints"
    exit(3)
'''


@pytest.fixture(scope="module")
def session(shared_gateway):
    with Session.create(shared_gateway) as session:
        yield session


def python(cli, *argv):
    done = subprocess.run([sys.executable, *argv], cwd=cli.folder, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


def test_a_program_runs_as_under_python(cli):
    cli.scratch.write("home/project/tools/greet.py", PROGRAM)
    cli.scratch.write("home/project/tools/neighbour.py", "NAME = 'next door'")
    arguments = ["-k", "2", "it's", "é \\n", "", "--", "--json"]
    status, expected, _ = python(cli, "tools/greet.py", *arguments)
    (cli.folder / "unclosed.gz").unlink()

    process = cli("exec", "--files", "rw", "tools/greet.py", "--", *arguments, status=3)

    assert (status, expected.splitlines()[-2:]) == (3, ["from a thread", "at exit"])
    assert (process.stdout, process.log) == (expected, "")
    assert gzip.decompress((cli.folder / "unclosed.gz").read_bytes()) == b"kept"


@pytest.mark.parametrize(
    "source",
    [
        b"import sys; sys.exit('3')",
        b"quit(True)",
        b"raise SystemExit(256)",
        b"import argparse; argparse.ArgumentParser().parse_args(['x'])",
        b"def f():\n    1 / 0\ntry:\n    f()\nfinally:\n    {}[0]\n",
        b"print('unreached')\n%time 1\n",
        b"import sys; sys.excepthook = lambda *error: print('hook', error[1])\nint('x')",
        b"import os, sys\nif not os.fork(): sys.exit(5)\nprint(os.wait()[1] >> 8)",
        b"import os\nif os.fork(): print(os.wait()[1])",
        b"from sys import *; print(stdout.fileno(), stderr.buffer.fileno(), stdout.line_buffering)",
        b"# coding: latin-1\r\nprint('\xe9', '''a\r\nb''')\r\n",
    ],
)
def test_a_script_ends_as_under_python(scratch, session, source):
    cli = Cli(scratch, session.gateway)
    scratch.write("home/project/job.py", source)
    status, stdout, stderr = python(cli, "job.py")

    process = cli("exec", "-s", session.id, "job.py", status=status)

    def without_folders(text):
        return re.sub(r'File ".*/', 'File "', text)

    assert (process.stdout, without_folders(process.log)) == (stdout, without_folders(stderr))


def test_input_that_is_not_passed_on_does_not_read_as_empty(scratch, session):
    cli = Cli(scratch, session.gateway)
    scratch.write("home/project/count.py", "import sys; print(len(sys.stdin.read()))")

    with scratch.write("rows.csv", "1\n").open() as rows:
        process = cli("exec", "-s", session.id, "count.py", stdin=rows, status=1)

    assert "does not pass standard input on" in process.log
    assert cli("exec", "-s", session.id, "count.py").stdout == "0\n"


def test_a_session_keeps_the_variables_and_nothing_else(scratch, session):
    cli = Cli(scratch, session.gateway)
    state = "import sys; (sys.argv, sys.path, '__file__' in dir(), type(exit).__name__)"
    before = session.value(f"seed = 6; {state}")
    code = "from IPython.display import Image\nproduct = seed * 7\ndisplay(Image(b'GIF89a'))\n1/0"
    script = scratch.write("tool", f"#!/usr/bin/env python3\n{code}")

    result = json.loads(cli("exec", "-s", session.id, "--json", script, "--", "x", status=1).stdout)

    assert (result["error"]["ename"], result["images"]) == ("ZeroDivisionError", ["image-1.gif"])
    assert session.value(state) == before
    assert session.value("import asyncio; await asyncio.sleep(0, product)") == 42
    assert "Cell In[" in session.execute("1 / 0")["text"]


def test_arguments_are_only_for_a_python_script(cli):
    cli.scratch.write("home/project/a.sql", "SELECT 1")

    assert "its arguments after --" in cli("exec", "a.py", "b.py", status=2).log
    assert "only a Python script" in cli("exec", "a.sql", "--", "x", status=125).log


@pytest.mark.parametrize(("argument", "status"), [("0", 0), ("", 0), ("3", 1)])
def test_sys_exit_ends_a_notebook_as_in_papermill(remote, argument, status):
    remote.notebook("import sys; print('a')", f"sys.exit({argument})", "print('b')")

    process = remote("run", "n.ipynb", status=status)

    assert printed(remote.saved()) == ["a\n", "", ""]
    assert ("failed" in process.log) == bool(status)
