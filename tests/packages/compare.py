"""Each use gives in a jail, in a fork and after a rollback what it gives in plain Jupyter."""

import inspect
import json
import os
import sys
from pathlib import Path

import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from packages import data, numeric, system
from support import IPYKERNEL, Gateway, Scratch, require
from support.scratch import SYSTEM_PATH
from support.v1 import Session

PACKAGES_ENV = Path(os.environ.get("PACKAGES_ENV") or Path(sys.prefix).parent / "packages")
USE_TIMEOUT_S = 150
MARK = "result: "
USES = {
    name.removeprefix("use_"): function
    for module in (data, numeric, system)
    for name, function in vars(module).items()
    if name.startswith("use_")
}


def call_of(use):
    call = f"{'await ' * inspect.iscoroutinefunction(use)}{use.__name__}()"
    return f"print('\\n{MARK}' + __import__('json').dumps({call}))"


def result_in(stdout, otherwise):
    lines = [line for line in stdout.splitlines() if line.startswith(MARK)]
    return json.loads(lines[-1].removeprefix(MARK)) if lines else f"FAILED: {otherwise}"


@pytest.fixture(scope="module")
def gateway():
    python = (PACKAGES_ENV / "bin").resolve() / "python"
    require(python.exists(), f"{PACKAGES_ENV}, which `make test-packages` fills")
    with Scratch() as scratch:
        scratch.kernelspec("python3", [python, *IPYKERNEL[1:]])
        config = {"profiles": {"default": {"pool": 0}}}
        with Gateway(scratch, config=config, as_shipped=True) as gateway:
            yield gateway


def run_in_plain_jupyter(gateway, use, home):
    specs = KernelSpecManager(kernel_dirs=[str(gateway.scratch.jupyter_path / "kernels")])
    manager = KernelManager(kernel_name="python3", kernel_spec_manager=specs)
    env = {"HOME": str(home), "LANG": "C.UTF-8", "PATH": f"{PACKAGES_ENV}/bin:{SYSTEM_PATH}"}
    contents = []
    manager.start_kernel(cwd=home, env=env)
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(USE_TIMEOUT_S)
        reply = client.execute_interactive(
            f"{inspect.getsource(use)}\n{call_of(use)}",
            timeout=USE_TIMEOUT_S,
            output_hook=lambda message: contents.append(message["content"]),
        )["content"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["status"] == "ok", "\n".join(reply["traceback"])
    stdout = "".join(each["text"] for each in contents if each.get("name") == "stdout")
    return result_in(stdout, "plain Jupyter printed no result")


def run(session, code):
    execution_id = session.detach(code, timeout_s=USE_TIMEOUT_S)
    while (execution := session.execution(execution_id, 30))["status"] in ("queued", "running"):
        pass
    failure = f"{execution['status']}: {execution['stderr'][-500:]}{execution['text'][-300:]}"
    return result_in(execution["stdout"], failure)


def run_in_jails(gateway, use):
    """Yields each place and its result. The fork and the checkpoint follow a first use, and so
    inherit its threads, processes and files."""
    first = f"{inspect.getsource(use)}\n{call_of(use)}"
    with Session.create(gateway, limits={"cpus": 1}) as session:
        yield "on one CPU", run(session, first)
    with Session.create(gateway) as session:
        yield "in a jail", run(session, first)
        session.post("/checkpoints", {"name": "used"}).expect(201)
        with session.fork() as fork:
            yield "in a fork", run(fork, call_of(use))
        yield "in the fork's parent", run(session, call_of(use))
        session.roll_back("used")
        yield "after a rollback", run(session, call_of(use))


@pytest.mark.timeout(7 * USE_TIMEOUT_S)
@pytest.mark.parametrize("name", USES)
def test_it_gives_what_plain_jupyter_gives(gateway, tmp_path, name):
    expected = run_in_plain_jupyter(gateway, USES[name], tmp_path)
    assert expected and not str(expected).startswith("FAILED")

    wrong = [
        f"{place}: {result}"
        for place, result in run_in_jails(gateway, USES[name])
        if result != expected
    ]
    if wrong:
        pytest.fail("\n".join([f"in plain Jupyter: {expected}", *wrong]), pytrace=False)


SIZES = """
import duckdb, joblib, pathlib, psutil, subprocess
pathlib.Path("Main.java").write_text('''class Main { public static void main(String[] words) {
    var java = Runtime.getRuntime();
    System.out.print(java.availableProcessors() + " " + java.maxMemory()); }}''')
java_cpus, java_heap = map(int, subprocess.check_output(["java", "Main.java"]).split())
settings = "select current_setting('threads'), current_setting('memory_limit')"
([java_cpus, joblib.cpu_count(), psutil.cpu_count()], java_heap <= 150 << 20,
 psutil.virtual_memory().total >> 20, duckdb.sql(settings).fetchone())
"""


def test_programs_size_themselves_to_the_session(gateway):
    with Session.create(gateway, limits={"cpus": 1, "memory_mb": 600}) as session:
        assert session.value(SIZES) == ([1, 1, 1], True, 600, (1, "480.0 MiB"))
