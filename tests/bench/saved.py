"""Stopping and waking a session with a large frame, beside writing and reading as many bytes."""

import os
import statistics
import time

from .rows import Row, elapsed_ms
from .starts import SETTLE_S, open_api

FRAME = (
    "import numpy, pandas;"
    " frame = pandas.DataFrame(numpy.random.rand(4, {rows}).T, copy=False); 1 + 1"
)


def touch_cache(path, size):
    """In a virtual machine, the first use of a page can cost ten times the write. Each timed write
    comes right after this, so that neither side pays that."""
    with open(path, "wb") as file:
        file.writelines([bytes(2**20)] * (size // 2**20))
    path.unlink()


def time_stop_and_wake(api, code, check, before_stop):
    """Also the size of the saved state."""
    model = api.create()
    with api.deleting(model):
        client = api.client(model)
        assert client.execute(code) == "2"
        time.sleep(SETTLE_S)
        before_stop()
        began = time.perf_counter()
        saved = api.post(f"/{model['id']}/stop")["saved"]
        stop_ms = elapsed_ms(began)
        time.sleep(SETTLE_S)
        began = time.perf_counter()
        assert client.execute(check) == "2"
        return stop_ms, elapsed_ms(began), saved["bytes"]


def time_disk(path, size):
    """Writes until it is on the disk, as a save does, and reads into new memory from the cache."""
    data = os.urandom(2**20) * (size // 2**20)
    touch_cache(path, size)
    began = time.perf_counter()
    with open(path, "wb") as file:
        file.write(data)
        file.flush()
        os.fdatasync(file.fileno())
    write_ms = elapsed_ms(began)
    del data
    began = time.perf_counter()
    data = path.read_bytes()
    read_ms = elapsed_ms(began)
    del data
    path.unlink()
    return write_ms, read_ms


def saved_state(routes, scale):
    rows = scale(2**30 // 32)
    large = []
    with open_api(routes) as api:
        path = api.gateway.state_dir.parent / "plain"
        for _ in range(scale(3)):
            *ours, size = time_stop_and_wake(
                api, FRAME.format(rows=rows), "frame.ndim", lambda: touch_cache(path, rows * 32)
            )
            large.append([*ours, *time_disk(path, size)])

    stop, wake, write, read = map(statistics.median, zip(*large, strict=True))
    yield Row(f"Stop with a frame of {size / 2**20:.0f} MiB (ms)", {"cellblock": stop})
    yield Row("The same, times writing its bytes", {"cellblock": stop / write}, max_value=1.5)
    yield Row("Wake with it, to a result (ms)", {"cellblock": wake})
    yield Row("The same, times reading its bytes", {"cellblock": wake / read}, max_value=1.5)
