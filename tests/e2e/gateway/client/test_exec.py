"""`cellblock exec`: where code comes from, where its output goes, and its exit status."""

import json
import os
import signal
import subprocess

import pytest

from support.cli import WAIT, Cli
from support.loopback import ADDRESS, Origin
from support.v1 import Session

PNG = b"\x89PNG\r\n\x1a\n\0\xff"
IMAGES = f"""
from IPython.display import *
display(Image({PNG + b"cleared"!r}))
clear_output()
display(Image({PNG!r}), SVG('<svg/>'))
"""


@pytest.fixture(scope="module")
def session(shared_gateway):
    with Session.create(shared_gateway) as session:
        yield session


@pytest.fixture
def run(scratch, session):
    """`exec` in a session that the tests share."""
    cli = Cli(scratch, session.gateway)
    return lambda *argv, **options: cli("exec", "--session", session.id, *argv, **options)


def test_code_runs_in_a_jail_that_holds_only_what_was_offered(cli):
    (cli.folder / "private").touch()
    code = """
import os, sys
print("trouble", file=sys.stderr)
print(os.listdir(), os.environ["SET"], os.environ["PASSED"], "WITHHELD" in os.environ)
6 * 7"""
    env = {"PASSED": "c", "WITHHELD": "d", "XDG_STATE_HOME": cli.scratch.home / ("long" * 40)}

    process = cli("exec", "-c", code, "-e", "SET=a=b", "-e", "PASSED", env=env)

    assert (process.stdout, process.log) == ("[] a=b c False\n42\n", "trouble\n")


def test_output_comes_while_the_code_runs(cli):
    process = cli.spawn_until_waiting("exec", "--files", "rw", "-c", WAIT + "print('done')")
    process.wait_until(lambda: process.stdout == "waiting\n", "the first line")

    (cli.folder / "go").touch()
    process.finish()

    assert process.stdout == "waiting\ndone\n"


def test_a_host_is_reached_only_if_it_is_allowed(cli):
    config = {"profiles": {"own": {"network": {"allow_private": [ADDRESS]}}}}
    flags = ["--config", cli.scratch.write("config.json", json.dumps(config)), "--profile", "own"]
    with Origin() as origin:
        host = f"{ADDRESS}:{origin.port}"
        code = f"from urllib.request import urlopen; urlopen('http://{host}/').read()"

        assert "403" in cli("exec", *flags, "-c", code, status=1).log
        assert cli("exec", *flags, "--allow-host", host, "-c", code).stdout == "b'hello'\n"
        assert origin.requests == ["/"]


def test_code_comes_from_a_file_or_from_standard_input(run, scratch):
    script = scratch.write("a.py", "\ufeffif True:\r\n    print('é')\r\n")
    assert run(script).stdout == "é\n"
    with script.open() as stdin:
        assert run(stdin=stdin).stdout == "é\n"
    assert "42" in run(scratch.write("query.SQL", "SELECT 6 * 7")).stdout

    assert "is not text in UTF-8" in run(scratch.write("b.sql", b"'\xe9'"), status=125).log
    assert "read absent.py: No such file" in run("absent.py", status=125).log


@pytest.mark.parametrize(
    ("code", "flags", "status", "said"),
    [
        ("1 / 0", [], 1, "ZeroDivisionError: division by zero"),
        ("raise SystemExit(3)", [], 3, ""),
        ("import sys; sys.exit()", [], 0, ""),
        ("raise SystemExit('gave up')", [], 1, "gave up"),
        ("input()", [], 1, "answer it with --input"),
        ("assert input() + input() == 'ab'", ["--input", "a", "--input", "b"], 0, ""),
        ("import time; time.sleep(600)", ["-t", "0.5"], 124, "raise it with --timeout"),
        ("import os; os._exit(7)", [], 123, "7"),
        ("1", ["-k", "cobol"], 125, "cobol"),
    ],
)
def test_the_exit_status_says_what_happened(run, code, flags, status, said):
    assert said in run("-c", code, *flags, status=status).log


def test_images_become_new_files(run, scratch):
    earlier = scratch.write("home/project/image-1.png", "earlier")

    process = run("-c", IMAGES)
    run("-c", IMAGES, "--no-images")

    files = {file.name: file.read_bytes() for file in earlier.parent.iterdir()}
    assert files == {"image-1.png": b"earlier", "image-2.png": PNG, "image-3.svg": b"<svg/>"}
    assert process.stdout == ""
    assert process.log == "cellblock: saved image-2.png\ncellblock: saved image-3.svg\n"


def test_json_is_the_whole_execution(run, scratch):
    code = IMAGES + "display(JSON({'big': 10**30})); print('\\0'); 1 / 0"

    process = run("--json", "--images", "new/plots", "-c", code, status=1)

    result = json.loads(process.stdout)
    assert (result["status"], result["error"]["ename"]) == ("error", "ZeroDivisionError")
    assert result["outputs"][2]["data"]["application/json"] == {"big": 10**30}
    assert (result["stdout"], process.log) == ("\0\n", "")
    assert result["images"] == ["new/plots/image-1.png", "new/plots/image-2.svg"]
    assert (scratch.home / "project" / result["images"][0]).read_bytes() == PNG


def test_a_terminal_gets_colours_but_no_commands(remote, session, run):
    text = "\033[31mred\033[0m\r\033]52;c;eA==\a\033[6n\x9b6n"
    code = f"print({text!r}, end='')"

    shown = remote.on_terminal("exec", "-s", session.id, "-c", code)

    assert shown == "\033[31mred\033[0m\r]52;c;eA==[6n6n"
    assert run("-c", code).stdout == text.replace("\r", "\n")  # as text mode reads it


def test_ctrl_c_keeps_a_sessions_variables(remote, session, run):
    process = remote.spawn("exec", "-s", session.id, "-c", "kept = 7" + WAIT)
    process.wait_until(lambda: process.stdout, "the output")

    os.killpg(process.pid, signal.SIGINT)
    process.finish(-signal.SIGINT)

    assert "KeyboardInterrupt" in process.log
    assert run("-c", "kept").stdout == "7\n"


def test_a_closed_pipe_stops_the_code(remote, session, run):
    code = "import time\nwhile True: print('y', flush=True); time.sleep(0.01)"
    process = remote.spawn("exec", "-s", session.id, "-c", code, stdout=subprocess.PIPE)

    assert process.popen.stdout.readline() == b"y\n"
    process.popen.stdout.close()
    process.finish(125)

    assert process.log == ""
    assert run("-c", "1 + 1").stdout == "2\n"
