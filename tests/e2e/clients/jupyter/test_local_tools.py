"""Tools that know nothing of gateways, given a jail by `cellblock install-kernelspec`."""

import io
import platform
import re
import sys
from pathlib import Path

import pexpect
import psutil
import pytest

from support import wait_for
from support.host import TIMEOUT_S, TOOLS
from support.jupyter_server import WITH_CLIENT_PACKAGE, gateway_env
from support.notebook import notebook_stdout, write_notebook
from support.process import SANITIZER_REPORT

KERNEL = "cellblock-python3"
FUTEX = {"x86_64": "202", "aarch64": "98"}[platform.machine()]


@pytest.fixture
def install(scratch):
    return lambda *flags: scratch.run(scratch.cellblock, "install-kernelspec", *flags)


def test_the_probe_can_tell_the_host_from_a_jail(scratch, jail_probe):
    assert scratch.run(sys.executable, "-c", jail_probe).stdout == "EXPOSED\n"


@pytest.mark.parametrize("is_warm", [False, True], ids=["installed", "warm"])
def test_jupyter_kernel_test_passes(scratch, install, gateway, is_warm):
    install()
    env = gateway_env(gateway) | WITH_CLIENT_PACKAGE if is_warm else {}
    suite = Path(__file__).with_name("kernel_conformance.py")
    log = scratch.run(sys.executable, suite, env=env).log
    assert int(re.search(r"^Ran (\d+) tests", log, re.MULTILINE)[1]) >= 12
    assert re.search(r"^OK \(skipped=1\)$", log, re.MULTILINE), "only history ranges are skipped"


def test_papermill_runs_in_a_jail_that_holds_its_folder(scratch, install, jail_probe):
    install("--mount", ".:/project:rw")
    project = scratch.write("project/in.txt", "ab").parent
    code = "from pathlib import Path; Path('out.txt').write_text(Path('in.txt').read_text() * n)"
    write_notebook(project / "in.ipynb", jail_probe, code)
    arguments = ["in.ipynb", "out.ipynb", "--kernel", KERNEL, "-p", "n", "3"]
    scratch.run(TOOLS / "papermill", *arguments, cwd=project)
    assert notebook_stdout(project / "out.ipynb") == "JAILED\n"
    assert (project / "out.txt").read_text() == "ababab"


RESTART = f"""
from jupyter_client.manager import start_new_kernel
manager, client = start_new_kernel(kernel_name={KERNEL!r})
client.execute_interactive("open('a', 'w').write('kept');")
manager.restart_kernel()
client.wait_for_ready()
client.execute_interactive("print(open('a').read())")
manager.shutdown_kernel()
"""


def test_files_outlast_a_restart_and_a_shutdown(scratch, install):
    install()
    process = scratch.run(sys.executable, "-c", RESTART)
    assert process.stdout == "kept\n"
    (folder,) = set(re.findall(r"stay in (\S+) until", process.log))
    assert Path(folder, "a").read_text() == "kept"


def test_papermill_fails_when_the_kernel_dies(scratch, install):
    install()
    notebook = write_notebook(scratch.home / "n.ipynb", "import os; os._exit(3)", kernel=KERNEL)
    log = scratch.run(TOOLS / "papermill", notebook, "out.ipynb", status=None).log
    assert "Kernel died" in log


def test_jupyter_execute_runs_in_a_jail(scratch, install, jail_probe):
    install()
    notebook = write_notebook(scratch.home / "n.ipynb", jail_probe, kernel=KERNEL)
    scratch.run(TOOLS / "jupyter", "execute", "--inplace", notebook)
    assert notebook_stdout(notebook) == "JAILED\n"


def press_ctrl_c_if_waiting(console):
    """jupyter_console's handler takes locks that its main thread holds at other times."""
    process = psutil.Process(console.pid)
    process.suspend()
    try:
        wait_for(lambda: process.status() == psutil.STATUS_STOPPED)
        call = Path(f"/proc/{console.pid}/syscall").read_text().split()
        is_waiting = call[0] == FUTEX and call[4] == "0x0"  # with no time limit
        if is_waiting:
            console.sendintr()
        return is_waiting
    finally:
        process.resume()


@pytest.mark.filterwarnings("ignore:.*forkpty:DeprecationWarning")
def test_jupyter_console_runs_in_a_jail_and_takes_input_and_ctrl_c(scratch, install, jail_probe):
    install()
    arguments = ["console", "--simple-prompt", "--kernel", KERNEL]
    options = {"env": scratch.env, "cwd": scratch.home, "timeout": TIMEOUT_S, "encoding": "utf-8"}
    with pexpect.spawn(str(TOOLS / "jupyter"), arguments, **options) as console:
        console.logfile_read = transcript = io.StringIO()

        def enter(number, code, expected):
            console.expect_exact(f"In [{number}]")
            console.sendline(code)
            console.expect_exact(expected)

        enter(1, jail_probe, "JAILED")
        enter(2, "input('name'.upper()).upper()", "NAME")
        console.sendline("ada")
        console.expect_exact("ADA")
        enter(3, "import time; print('asleep'.upper(), flush=True); time.sleep(1000)", "ASLEEP")
        wait_for(lambda: press_ctrl_c_if_waiting(console))
        console.expect_exact("KeyboardInterrupt")
        enter(4, "exit", pexpect.EOF)
    assert console.exitstatus == 0
    assert not SANITIZER_REPORT.search(transcript.getvalue())
