"""A quiet session's round trip, alone and beside one that takes all that `strict` allows."""

from support import wait_for

from .routes import KERNEL, time_cells

CELLS = 300

# Comm messages are not output, so no limit on output spares the gateway from these.
NOISE = """
import subprocess, sys, time
from comm import create_comm
spin = 'import time\\nend = time.time() + 50\\nwhile time.time() < end: pass'
spinners = [subprocess.Popen([sys.executable, '-c', spin]) for _ in range(4)]
try:
    flood, end = create_comm('flood'), time.time() + 50
    while time.time() < end:
        flood.send({'text': 'x' * 50000})
        print('x' * 1000, flush=True)
finally:
    for spinner in spinners:
        spinner.kill()
        spinner.wait()
"""


def time_beside_noise(gateway, client, count):
    with gateway.start_kernel(KERNEL, env={"KERNEL_PROFILE": "strict"}) as noisy:
        noisy.channels.submit(NOISE)
        noisy.channels.receive("comm_msg")
        noisy.channels.socket.shutdown()
        wait_for(lambda: noisy.model["cellblock"]["usage"]["cpu_s"] > 2)
        samples = time_cells(client, count)
        assert noisy.model["execution_state"] == "busy", "the noise ended early"
        noisy.interrupt()
        return samples


def sample_alone_and_beside(route, scale):
    """Milliseconds, from turns that alternate so that drift hits both alike."""
    alone, beside = [], []
    with route.kernel() as client:
        time_cells(client, 20)
        for _ in range(scale(3)):
            alone += time_cells(client, scale(CELLS))
            beside += time_beside_noise(route.server, client, scale(CELLS))
    return alone, beside
