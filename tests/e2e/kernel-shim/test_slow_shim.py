"""A kernel keeps what its shim is too slow to take, as on a machine that is short of CPU."""

import pytest

from support import wait_for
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


@pytest.mark.parametrize("warm", [True, False])
def test_no_output_is_dropped_while_the_shim_stands_still(serve, warm):
    gateway = serve(config={"profiles": {"default": {"warm": warm}}})
    session = Session.create(gateway)
    home = gateway.state_dir / "workspaces" / session.id
    [shim] = gateway.process.family("cellblock-shim")
    running = session.detach(BURST)
    wait_for((home / "waiting").exists)

    shim.suspend()
    try:
        (home / "go").touch()
        wait_for((home / "sent").exists)
    finally:
        shim.resume()
    outputs = session.finished(running)["outputs"]
    assert [int(each["data"]["text/plain"]) for each in outputs] == list(range(2000))
