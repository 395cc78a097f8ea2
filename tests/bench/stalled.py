"""What a client that has stopped reading costs the gateway, while its cell prints on."""

import re
from contextlib import contextmanager
from pathlib import Path

from support import Gateway, Kernel, wait_for
from support.v1 import Session

from .routes import KERNEL

PRINT = """
for _ in range({megabytes} * 10):
    print('x' * 99_999, flush=True)
open('printed', 'w').close()
"""


@contextmanager
def websocket(session, code):
    kernel = Kernel(session.gateway, session.model["kernel_id"])
    kernel.channels.submit(code)
    yield
    kernel.channels.socket.shutdown()


def event_stream(session, code):
    return session.events("POST", "/execute", {"code": code, "mode": "stream"})


STALLED_CLIENTS = {"WebSocket": websocket, "stream": event_stream}


def megabytes_of(gateway, field):
    status = Path(f"/proc/{gateway.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024 / 1e6


def stall(scratch, client, megabytes):
    """The megabytes by which the gateway's peak exceeded its size before the cell."""
    limits = {"output_bytes": 2 * megabytes * 10**6}
    config = {"profiles": {"default": {"limits": limits}}}
    with Gateway(scratch, config=config) as gateway, Session.create(gateway, kernel=KERNEL) as one:
        one.execute("1 + 1")
        before = megabytes_of(gateway, "VmRSS")
        with client(one, PRINT.format(megabytes=megabytes)):
            wait_for(lambda: one.get("/files/printed").status == 200, timeout=300)
            wait_for(lambda: one.model["state"] == "idle", timeout=300)
            added = megabytes_of(gateway, "VmHWM") - before
        stored = sum(file.stat().st_size for file in gateway.state_dir.glob("store.db*"))
        assert stored > megabytes * 10**6, "the output did not all pass through the gateway"
        return added
