"""The CPU that a server spends to pass a kernel's output on. Every byte is checked."""

import hashlib
import json
import statistics
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

from .routes import Served
from .rows import Row, summary, turns
from .wires import JsonWire, WebSocketWire

PRINT_MANY = "for number in range({count}): print(number, flush=True)"
# A jail's kernel would join that many flushes.
SEND_MANY = """
kernel = get_ipython().kernel
for number in range({count}):
    kernel.send_response(kernel.iopub_socket, 'stream', dict(name='stdout', text=f'{{number}}\\n'))
"""
DISPLAY_LARGE = """
import hashlib, random
text = random.randbytes({size} // 2).hex()
display({{'text/plain': text}}, raw=True)
print(hashlib.sha256(text.encode()).hexdigest())
"""


def relays_of(route):
    server = route.server.process
    shims = server.family("cellblock-shim")
    return [psutil.Process(server.pid), *shims]


def cpu_s(processes):
    """From the scheduler, which counts nanoseconds where /proc/PID/stat counts ticks."""
    files = [
        file for each in processes for file in Path(f"/proc/{each.pid}/task").glob("*/schedstat")
    ]
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def relay(route, client, code):
    """The CPU seconds, and the contents of the output messages."""
    processes = relays_of(route)
    before = cpu_s(processes)
    contents = client.outputs_of(code)
    return cpu_s(processes) - before, [json.loads(each) for each in contents]


def cost_of_messages_us(route, client, count):
    spent_s, outputs = relay(route, client, SEND_MANY.format(count=count))
    assert "".join(each["text"] for each in outputs) == "".join(f"{n}\n" for n in range(count))
    return spent_s / len(outputs) * 1e6


def cost_of_large_output_s(route, client, size):
    spent_s, (shown, *printed) = relay(route, client, DISPLAY_LARGE.format(size=size))
    text = shown["data"]["text/plain"]
    assert len(text) == size
    assert hashlib.sha256(text.encode()).hexdigest() == "".join(e["text"] for e in printed).strip()
    return spent_s


def relay_in(framing, wire_class, routes, scale):
    served = [route for route in routes if isinstance(route, Served)]
    small = {route.name: [] for route in served}
    large = {route.name: [] for route in served}
    with ExitStack() as stack:
        clients = [
            (route, stack.enter_context(route.kernel({"KERNEL_PROFILE": "verbose"}, wire_class)))
            for route in served
        ]
        for route, client in turns(clients, scale(5)):
            small[route.name].append(cost_of_messages_us(route, client, scale(5000)))
            large[route.name].append(cost_of_large_output_s(route, client, scale(50) * 10**6))
    for title, samples, gain in [
        (f"CPU per message, {framing} (µs)", small, 8),
        (f"CPU to relay {scale(50)} MB, {framing} (s)", large, 2),
    ]:
        medians = {name: statistics.median(values) for name, values in samples.items()}
        yield Row(title, medians, min_gain_on_peer=gain)


def relaying(routes, scale):
    yield from relay_in("JSON framing", JsonWire, routes, scale)
    yield from relay_in("v1 framing", WebSocketWire, routes, scale)


def cost_of_prints_s(route, client, count):
    processes = {psutil.Process(route.server.process.pid), *route.server.process.family()}
    before = cpu_s(processes)
    contents = client.outputs_of(PRINT_MANY.format(count=count))
    spent_s = cpu_s(processes) - before
    assert "".join(json.loads(each)["text"] for each in contents).split() == [
        str(n) for n in range(count)
    ]
    return spent_s


def prints(routes, scale):
    """Unlike `relaying`, this counts the kernel too."""
    served = [route for route in routes if isinstance(route, Served)]
    samples = {route.name: [] for route in served}
    with ExitStack() as stack:
        clients = [(route, stack.enter_context(route.kernel())) for route in served]
        time.sleep(1)  # for the pool to refill
        for route, client in turns(clients, scale(5)):
            samples[route.name].append(cost_of_prints_s(route, client, scale(5000)))
    title = f"CPU for {scale(5000):,} flushed prints (s)"
    yield Row(title, summary(samples, statistics.median), min_gain_on_peer=10)
