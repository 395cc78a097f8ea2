"""A kernel keeps what its shim is too slow to take, as on a machine that is short of CPU."""

import pytest

from support.language_checks import run_with_stopped_shim
from support.languages import languages_path, require_kernel
from support.v1 import Session

# Far more than fits in the sockets' buffers and in ZeroMQ's usual queue.
BURST = """
import os, time
open('waiting', 'w').close()
while not os.path.exists('go'):
    time.sleep(0.01)
for n in range(2000):
    display({'text/plain': f'{n:10000}'}, raw=True)
print(end='', flush=True)
time.sleep(0.2)
open('sent', 'w').close()
"""

LINES = {
    "xpython": """
import os, time
open('waiting', 'w').close()
while not os.path.exists('go'):
    time.sleep(0.01)
for n in range(4000):
    print(f'{n:2000}\\n', end='', flush=True)
time.sleep(0.2)
open('sent', 'w').close()
""",
    "ir": """
made <- file.create("waiting")
while (!file.exists("go")) Sys.sleep(0.01)
for (n in 0:3999) { cat(sprintf("%2000d\\n", n)); flush.console() }
Sys.sleep(0.2)
made <- file.create("sent")
""",
    "deno": """
const nap = (ms) => new Promise((wake) => setTimeout(wake, ms));
Deno.writeTextFileSync("waiting", "");
while (![...Deno.readDirSync(".")].some((entry) => entry.name == "go")) await nap(10);
for (let n = 0; n < 4000; n++) console.log(`${n}`.padStart(2000));
await nap(1000);
Deno.writeTextFileSync("sent", "");
""",
}


@pytest.mark.parametrize("warm", [True, False])
def test_no_output_is_dropped_while_the_shim_stands_still(serve, warm):
    gateway = serve(config={"profiles": {"default": {"warm": warm}}})
    outputs = run_with_stopped_shim(gateway, Session.create(gateway), BURST)["outputs"]
    assert [int(each["data"]["text/plain"]) for each in outputs] == list(range(2000))


@pytest.mark.parametrize("kernel", ["xpython", pytest.param("ir", marks=pytest.mark.long)])
def test_nor_by_r_or_xeus(scratch, serve, kernel):
    gateway = serve(env={"JUPYTER_PATH": languages_path(scratch.jupyter_path)})
    session = Session.create(gateway, kernel=require_kernel(kernel))
    execution = run_with_stopped_shim(gateway, session, LINES[kernel])
    assert execution["stdout"].split() == [str(n) for n in range(4000)]
    if kernel == "xpython":
        assert session.value("'LD_PRELOAD' in os.environ") is False


@pytest.mark.long
def test_a_kernel_that_drops_the_end_of_its_output_does_not_run_for_ever(serve):
    gateway = serve()
    session = Session.create(gateway, kernel=require_kernel("deno"))
    execution = run_with_stopped_shim(gateway, session, LINES["deno"])
    assert execution["status"] == "ok"
    is_whole = execution["stdout"].split() == [str(n) for n in range(4000)]
    assert is_whole or "Output was left out" in execution["stderr"]
    assert session.execute("console.log('next')")["stdout"] == "next\n"
