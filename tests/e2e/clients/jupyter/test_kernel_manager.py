"""nbclient, papermill and nbconvert on a gateway that wants a token, with our kernel manager."""

import base64
import sys

import nbformat
import pytest

from support import ROOT
from support.host import TOOLS
from support.jupyter_server import WITH_CLIENT_PACKAGE, gateway_env
from support.notebook import notebook_stdout, write_notebook

MANAGER = "cellblock.jupyter.KernelManager"
PAPERMILL = f"""
import papermill, sys
papermill.execute_notebook(*sys.argv[1:], kernel_manager_class={MANAGER!r})
"""
NBCONVERT = ["--to=notebook", "--execute", f"--ExecutePreprocessor.kernel_manager_class={MANAGER}"]
COMMANDS = {
    "nbclient": [sys.executable, ROOT / "examples/run_notebook.py", "in.ipynb", "out.ipynb"],
    "papermill": [sys.executable, "-c", PAPERMILL, "in.ipynb", "out.ipynb"],
    "nbconvert": [TOOLS / "jupyter-nbconvert", *NBCONVERT, "in.ipynb", "--output=out.ipynb"],
}


@pytest.fixture
def run(scratch):
    def run(gateway, *sources, tool="nbclient", kernel="python3", status=0, **env):
        write_notebook(scratch.home / "in.ipynb", *sources, kernel=kernel)
        env = gateway_env(gateway) | WITH_CLIENT_PACKAGE | env
        return scratch.run(*COMMANDS[tool], env=env, status=status)

    return run


@pytest.mark.parametrize("tool", COMMANDS)
def test_a_notebook_runs_on_its_own_kernel_in_its_own_folder(tool, run, serve, scratch, jail_probe):
    scratch.kernelspec("other", env={"WHICH": "other"})
    scratch.write("home/a.txt", "beside")
    gateway = serve("--mount", f"{scratch.home}:/project:ro")
    code = "print(os.environ['WHICH'], open('a.txt').read())"
    run(gateway, jail_probe, code, tool=tool, kernel="other")
    assert notebook_stdout(scratch.home / "out.ipynb") == "JAILED\nother beside\n"
    assert gateway.get("/api/kernels").json == []


def test_binary_and_large_messages_are_saved_whole(run, gateway, scratch):
    run(
        gateway,
        "import ipywidgets; ipywidgets.Image(value=bytes(range(256)))",
        "display({'text/plain': 'x' * 20_000_000}, raw=True)",
    )
    notebook = nbformat.read(scratch.home / "out.ipynb", as_version=4)
    widgets = notebook.metadata.widgets["application/vnd.jupyter.widget-state+json"]["state"]
    (buffer,) = (buffer for widget in widgets.values() for buffer in widget.get("buffers", []))
    assert base64.b64decode(buffer["data"]) == bytes(range(256))
    assert notebook.cells[1].outputs[0].data["text/plain"] == "x" * 20_000_000


def test_a_cell_may_outlast_the_liveness_check_and_the_connect_timeout(run, gateway, scratch):
    run(gateway, "import time; time.sleep(2.5); print('done')", JUPYTER_GATEWAY_CONNECT_TIMEOUT=2)
    assert notebook_stdout(scratch.home / "out.ipynb") == "done\n"


def test_a_crash_ends_the_run(run, gateway):
    log = run(gateway, "import os; os._exit(3)", "print('unreached')", status=1).log
    assert "KernelDied: it exited with code 3" in log


def test_a_gateway_that_vanishes_ends_the_run(serve, scratch):
    gateway = serve("--mount", f"{scratch.home}:/project:rw")
    write_notebook(scratch.home / "in.ipynb", "open('started', 'w'); import time; time.sleep(1000)")
    process = scratch.spawn(*COMMANDS["nbclient"], env=gateway_env(gateway) | WITH_CLIENT_PACKAGE)
    process.wait_until((scratch.home / "started").exists, "the cell to start")
    gateway.crash()
    process.finish(status=1)
    assert "DeadKernelError" in process.log


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"JUPYTER_GATEWAY_AUTH_TOKEN": "wrong"}, "token"),
        ({"JUPYTER_GATEWAY_URL": None}, "set JUPYTER_GATEWAY_URL"),
        ({"kernel": "absent"}, "absent"),
    ],
)
def test_a_mistake_is_named(run, gateway, options, complaint):
    log = run(gateway, "1", status=1, **options).log
    assert complaint in log.strip().splitlines()[-1]
