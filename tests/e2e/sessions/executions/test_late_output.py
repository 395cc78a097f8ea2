"""Output that comes after its cell has finished waits for room on the disk, as any other does."""

import errno

import pytest

from support import wait_for
from support.limits import serve_on_small_disk
from support.v1 import Session

# It is too large for whatever room the store has left in its own files.
PRINT_LATER = """
import os, threading, time
kernel = get_ipython().kernel
def later(parent):
    for cue in ('a', 'b'):
        while not os.path.exists(cue):
            time.sleep(0.01)
        content = {'name': 'stdout', 'text': cue * 2_000_000}
        kernel.session.send(kernel.iopub_socket, 'stream', content, parent=parent)
threading.Thread(target=later, args=[kernel.get_parent()]).start()
"""

FINISH_WHEN_FULL = """
while not os.path.exists('full'):
    time.sleep(0.01)
print('x' * 2_000_000)
"""


@pytest.mark.parametrize("user", ["root"])
def test_late_output_waits_for_room(scratch, serve):
    gateway, disk = serve_on_small_disk(scratch, serve, size_mb=40, reserve_mb=0)
    session = Session.create(gateway)
    workspace = disk / "state/workspaces" / session.id
    stored = session.execute(PRINT_LATER)["id"]
    unstored = session.detach(PRINT_LATER + FINISH_WHEN_FULL)
    wait_for(lambda: session.execution(unstored)["status"] == "running")

    with open(disk / "filler", "ab", buffering=0) as filler, pytest.raises(OSError) as full:
        while True:
            filler.write(bytes(1 << 16))
    assert full.value.errno == errno.ENOSPC
    (workspace / "full").touch()
    wait_for(lambda: b'executions_total{status="ok"} 2' in gateway.get("/metrics").body)
    (workspace / "a").touch()
    wait_for(lambda: gateway.log.count("record an execution") >= 2)

    (workspace / "b").touch()
    (disk / "filler").unlink()
    late = "a" * 2_000_000 + "b" * 2_000_000
    wait_for(lambda: session.execution(stored)["stdout"] == late)
    wait_for(lambda: session.execution(unstored)["stdout"] == "x" * 2_000_000 + "\n" + late)
    assert not session.execution(stored)["truncated"]
