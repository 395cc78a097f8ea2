"""The first and later starts of an environment, beside `uv run --with` and a stock kernel."""

import statistics
import time
import uuid
from contextlib import closing

from jupyter_client import write_connection_file

from support import KERNEL_ENV, Gateway
from support.package_index import PackageIndex

from .routes import Client
from .rows import Row, elapsed_ms, summary
from .starts import SETTLE_S, Api
from .wires import ZeroMqWire

TEMPLATE_S = 4  # the first start leaves its template still being built
MODULES = 200
MODULE = "".join(f"def f{n}(x):\n    return [x + {n} for _ in range(3)]\n" for n in range(100))


def publish(index):
    """A wheel of 20,000 functions that nobody has fetched before."""
    name = f"made_{uuid.uuid4().hex}"
    files = {f"{name}/m{n}.py": MODULE for n in range(MODULES)}
    index.wheel(name, files=files | {f"{name}/__init__.py": "VALUE = 2"})
    return name


def time_uv(scratch, index, name):
    path = str(scratch.path / f"{uuid.uuid4()}.json")
    _, connection = write_connection_file(path, ip="127.0.0.1", key=uuid.uuid4().hex.encode())
    python, *words = (word.replace("{connection_file}", path) for word in scratch.ipykernel)
    argv = [KERNEL_ENV / "bin/uv", "run", "--no-project", "--python", python, "--with", name]
    began = time.perf_counter()
    process = scratch.spawn(*argv, f"--default-index={index.url}/simple", "python", *words)
    with closing(ZeroMqWire(connection)) as wire:
        client = Client(wire)
        client.send("kernel_info_request", {})
        while not wire.iopub_is_live(timeout_ms=50):
            assert process.popen.poll() is None, process.log
            client.send("kernel_info_request", {})
        assert client.execute(f"import {name}; {name}.VALUE") == "2"
        took_ms = elapsed_ms(began)
    for member in reversed(process.family()):
        member.kill()
    process.wait()
    return took_ms


def time_session(api, name):
    began = time.perf_counter()
    model = api.create(packages=[name])
    with api.deleting(model):
        assert api.client(model).execute(f"import {name}; {name}.VALUE") == "2"
        return elapsed_ms(began)


def packages(routes, scale):
    scratch = next(route.server.scratch for route in routes if route.name == "cellblock")
    first, second = ({"cellblock": [], "direct": []} for _ in range(2))
    with (
        PackageIndex() as index,
        Gateway(scratch, config={"profiles": {"default": index.profile}}, as_shipped=True) as own,
        own.socket() as socket,
        socket.makefile("rwb") as connection,
    ):
        api = Api(own, connection)
        for _ in range(scale(5)):
            name = publish(index)
            for samples in (first, second):
                time.sleep(SETTLE_S if samples is first else TEMPLATE_S)
                samples["cellblock"].append(time_session(api, name))
                time.sleep(SETTLE_S)
                samples["direct"].append(time_uv(scratch, index, name))
    yield Row("New packages, first start (ms)", summary(first, statistics.median))
    yield Row("The same packages, second start (ms)", summary(second, statistics.median))
