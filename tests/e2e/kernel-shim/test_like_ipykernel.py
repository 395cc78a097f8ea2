"""A warm kernel's messages, beside those of an ipykernel that cellblock has not touched.

Each scenario runs on a warm kernel, on one that has been rolled back, and on jupyter_server's.
"""

import difflib
import itertools
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Gateway, Scratch
from support.debugger import stop_at_a_breakpoint
from support.jupyter_server import JupyterServer
from support.kernel import Kernel
from support.languages import EVIDENCE, languages_path, require_kernel
from support.v1 import Session

# What differs between any two kernels.
INCIDENTAL = [
    (r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", "ID"),
    (r"0x[0-9a-f]{6,}", "ADDRESS"),
    (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "DATE"),
    (r"ipykernel_\d+", "ipykernel_PID"),
    (r"Tip: .*?\\n", ""),
    (r"(In ?\[(\\u001b\[[\d;]*m)*)\d+", r"\1N"),
    (r'"execution_count": \d+', '"execution_count": N'),
]

CELLS = {
    "values": ["1 + 1", "_ * 3", "None", "x = 5;", "'é😀'", "{'a': [1, 2]}", ""],
    "errors": ["1 / 0", "1 = = 2", "raise KeyboardInterrupt", "%nothing"],
    "streams": ["print('a'); print('b', flush=True); 3", "print('e', file=sys.stderr)"],
    "streams, changed": [
        "import io; usual, sys.stdout = sys.stdout, io.StringIO(); print('kept')",
        "kept, sys.stdout = sys.stdout, usual; kept.getvalue()",
        "usual.echo = io.TextIOWrapper(io.BytesIO()); print('twice', flush=True)",
        "echoed, usual.echo = usual.echo, None; echoed.buffer.getvalue()",
    ],
    "displays": [
        "handle = display(HTML('<b>a</b>'), display_id='one'); print('b')",
        "handle.update('c'); clear_output(wait=True)",
    ],
    "magics": [
        "!echo shell",
        "lines = !echo a; echo b\nlines",
        "%%capture held\nprint('hidden')",
        "held.stdout",
        "%%bash\necho bash",
        "%%bash\necho on the same thread",
        "len?",
        "%env ONE=1",
        "%gui asyncio",
        "%gui",
        "get_ipython().set_next_input('next')",
    ],
    "awaiting": [
        "await asyncio.sleep(0.01, 'slept')",
        "go = asyncio.Event()\nasync def later(): await go.wait(); return 7\n"
        "task = asyncio.create_task(later())",
        "go.set(); await task",
        "import contextvars; kept = contextvars.ContextVar('kept'); kept.set(1);",
        "kept.get()",
    ],
    "logging": [
        "import logging; log = logging.Logger('own'); log.addHandler(logging.StreamHandler())",
        "log.warning('careful')",
        "import warnings; warnings.warn_explicit('old', UserWarning, 'file.py', 1)",
    ],
    "multiprocessing": [
        "import multiprocessing\ndef double(n): return 2 * n\n"
        "with multiprocessing.Pool(2) as pool: doubled = pool.map(double, range(4))\ndoubled",
    ],
    "matplotlib": [
        "%matplotlib inline\nimport matplotlib.pyplot as plt\nplt.figure(figsize=(1, 1)).gca();"
    ],
    "matplotlib widget": [
        "%matplotlib widget\nimport matplotlib.pyplot as plt",
        "plt.figure(figsize=(1, 1)).gca();",
        "plt.close('all')\n%matplotlib inline",
    ],
    "no tracing": [
        "import dis\ndef add(n): return n + 1\nadd(1)\n"
        "[each.opname for each in dis.get_instructions(add, adaptive=True)]",
    ],
    "detection": [
        "'ipykernel' in sys.modules, 'IPKernelApp' in get_ipython().config, type(get_ipython())",
        "kernel = get_ipython().kernel; type(kernel), type(sys.stdout), sys.stdout.isatty()",
        "import ipykernel.iostream, ipykernel.kernelbase, json\n"
        "isinstance(sys.stdout, ipykernel.iostream.OutStream), sys.stdout.encoding",
        "kernel is ipykernel.kernelbase.Kernel.instance(), kernel.get_parent()['msg_type']",
        "json.load(open(ipykernel.get_connection_file()))['key'] == kernel.session.key.decode()",
        "kernel.send_response(kernel.iopub_socket, 'stream', {'name': 'stdout', 'text': 'own'});",
    ],
}


def transcript(execution):
    """IOPub's messages in order, and then the reply. A stream may be cut anywhere."""
    found = []
    published = [each for each in execution.messages if each.channel == "iopub"]
    for name, group in itertools.groupby(
        published, key=lambda each: each.type == "stream" and each.content["name"]
    ):
        if name:
            found.append([name, "".join(each.content["text"] for each in group)])
        else:
            found += map(describe, group)
    return [*found, describe(execution.reply)]


def describe(message):
    buffers = [bytes(each).hex() for each in message.buffers]
    return [message.type, sorted(message["header"]), message["metadata"], message.content, buffers]


def ask(client, msg_type, content=None, **options):
    return transcript(client.collect(client.send(msg_type, content, **options)))


def running(client, code):
    """Returns once the cell has printed something."""
    cell = client.submit(code)
    client.receive("stream", parent=cell)
    return cell


def requests(kernel):
    client = kernel.channels
    client.execute("remembered = 1")
    yield ask(client, "kernel_info_request")
    yield ask(client, "inspect_request", {"code": "len", "cursor_pos": 3, "detail_level": 0})
    yield ask(client, "is_complete_request", {"code": "for x in y:"})
    yield ask(client, "comm_info_request", {"target_name": "none"})
    wanted = {"hist_access_type": "tail", "n": 1, "raw": True, "output": False}
    yield client.request("history_request", wanted).content["history"][0][2]
    yield transcript(client.execute("2", silent=True, user_expressions={"a": "remembered"}))


def completion(kernel):
    kernel.execute("remembered = 1")
    yield ask(kernel.channels, "complete_request", {"code": "remem", "cursor_pos": 5})


def prompts(kernel):
    client = kernel.channels
    for code in ("print('before'); input('name? ')", "import getpass; getpass.getpass('word? ')"):
        cell = client.submit(code, allow_stdin=True)
        prompt = client.receive("input_request", parent=cell)
        client.send("input_reply", {"value": "answer"}, channel="stdin", parent=prompt)
        yield describe(prompt), transcript(client.collect(cell))
    yield client.execute("input()").reply.content["ename"]


def interrupts(kernel):
    client = kernel.channels
    for code in (
        "print(flush=True)\nwhile True: pass",
        # Stock ipykernel misses a signal that comes just ahead of a sleep, until that ends.
        "print(flush=True)\nwhile True: time.sleep(0.05)",
        # Nor does it send what was flushed while C code keeps the interpreter's lock.
        "import ctypes; print(flush=True)\nwhile True: ctypes.CDLL(None).usleep(50_000)",
        "import subprocess; print(flush=True)\nwhile True: subprocess.run(['sleep', '1'])",
    ):
        cell = running(client, code)
        kernel.interrupt()
        yield client.collect(cell).reply.content["ename"], transcript(client.execute("1"))


def aborts(kernel):
    client = kernel.channels
    cells = [client.submit("time.sleep(0.5); 1 / 0", stop_on_error=True), client.submit("2")]
    yield [transcript(client.collect(each)) for each in cells]
    client.request("kernel_info_request")
    yield transcript(client.execute("3"))


def subshells(kernel):
    """They, and the control channel, are served while a cell is busy."""
    client = kernel.channels
    cell = running(client, "go = threading.Event(); print(flush=True); go.wait()")
    yield ask(client, "kernel_info_request", channel="control")
    yield sorted(client.request("usage_request", channel="control").content)
    name = client.request("create_subshell_request", channel="control").content["subshell_id"]
    yield ask(client, "list_subshell_request", channel="control")
    for code in ("print(threading.current_thread().name)", "await asyncio.sleep(0, 4)", "go.set()"):
        yield ask(client, "execute_request", {"code": code}, subshell_id=name)
    yield client.collect(cell).status
    for _ in range(2):
        yield ask(client, "delete_subshell_request", {"subshell_id": name}, channel="control")


def widgets(kernel):
    client = kernel.channels
    made = client.execute("""
import ipywidgets
slider, out = ipywidgets.IntSlider(), ipywidgets.Output()
slider.observe(lambda change: print(change.new), 'value')
slider.on_msg(lambda _, content, buffers: slider.send(content, buffers))
with out: print('inside')
slider
""")
    yield transcript(made)
    [shown] = made.of_type("execute_result")
    comm = shown.content["data"]["application/vnd.jupyter.widget-view+json"]["model_id"]

    def tell(data, **options):
        sent = client.send("comm_msg", {"comm_id": comm, "data": data}, **options)
        answers = iter(lambda: client.receive(parent=sent), None)
        return list(map(describe, itertools.takewhile(lambda m: m.state != "idle", answers)))

    yield tell({"method": "custom", "content": {"a": 1}}, buffers=[b"\0\xff" * 50_000])
    yield [each for each in tell({"method": "update", "state": {"value": 3}}) if "stream" in each]
    cell = running(client, "print(flush=True)\nwhile slider.value != 4: await asyncio.sleep(0.01)")
    client.send("comm_msg", {"comm_id": comm, "data": {"method": "update", "state": {"value": 4}}})
    yield client.collect(cell).status, transcript(client.execute("slider.close()"))


def gui_loop(kernel):
    """As Qt's and Tk's do, this one keeps the main thread until a request comes."""
    client = kernel.channels
    cell = client.submit("""
import select, zmq, ipykernel.eventloops as loops
@loops.register_integration('own')
def own_loop(kernel):
    stream = loops.get_shell_stream(kernel)
    kernel.session.send(kernel.iopub_socket, 'entered', {})
    while not stream.flush(limit=1):
        # ipykernel can enter the loop with a request taken and not yet served.
        if not select.select([stream.getsockopt(zmq.FD)], [], [], 1)[0]: return
%gui own
""")
    yield client.collect(cell).status
    for code in ("print('served')", "%gui"):
        client.receive("entered")
        yield transcript(client.execute(code))


def debugger(kernel):
    stop_at_a_breakpoint(kernel.channels)
    yield transcript(kernel.execute("x"))


def cells(codes):
    return lambda kernel: (transcript(kernel.execute(code)) for code in codes)


TALKS = requests, completion, prompts, interrupts, aborts, subshells, widgets, gui_loop, debugger
SCENARIOS = {name: cells(codes) for name, codes in CELLS.items()} | {
    each.__name__: each for each in TALKS
}
SLOW = ("matplotlib", "matplotlib widget", "completion", "debugger")


@pytest.fixture(scope="module")
def scratch():
    with Scratch() as scratch:
        yield scratch


@pytest.fixture(scope="module")
def gateway(scratch):
    config = {"profiles": {"default": {"warm": True, "pool": 0}}}
    env = {"JUPYTER_PATH": languages_path(scratch.jupyter_path)}
    with Gateway(scratch, config=config, env=env) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def kernels(scratch, gateway):
    scratch.kernelspec("stock", [EVIDENCE["python3"], *scratch.ipykernel[1:]])
    with (
        JupyterServer(scratch) as server,
        server.start_kernel("stock") as stock,
        Session.create(gateway) as warm,
        Session.create(gateway) as restored,
    ):
        assert restored.execute("1 / 0", restore_on_failure=True)["restored"]
        found = [
            stock,
            *(Kernel(gateway, each.model["kernels"][0]["id"]) for each in (warm, restored)),
        ]
        for kernel in found:
            kernel.execute("import asyncio, sys, threading, time").ok()
            kernel.execute("from IPython.display import HTML, clear_output").ok()
        loops = [each.execute("type(get_ipython().kernel.iopub_thread).__name__") for each in found]
        assert [each.result for each in loops] == ["'IOPubThread'", "'Channels'", "'Channels'"]
        yield found


def record(scenario, kernel):
    text = json.dumps(list(scenario(kernel)), indent=1, sort_keys=True)
    for pattern, replacement in INCIDENTAL:
        text = re.sub(pattern, replacement, text)
    return text.splitlines()


@pytest.mark.parametrize("are_slow", [False, pytest.param(True, marks=pytest.mark.long)])
def test_the_messages_are_ipykernel_s(kernels, are_slow):
    """One test, so that only one worker starts the three kernels."""
    differences = []
    for name, scenario in SCENARIOS.items():
        if (name in SLOW) != are_slow:
            continue
        with ThreadPoolExecutor(len(kernels)) as pool:
            expected, *ours = pool.map(record, itertools.repeat(scenario), kernels)
        for each in ours:
            differences += difflib.unified_diff(expected, each, name, n=2)
    assert not differences, "\n".join(differences)


def test_an_untested_release_starts_stock_and_the_log_says_why(gateway):
    with Session.create(gateway, kernel=require_kernel("debian")) as session:
        assert session.model["kernels"][0]["started_from"] == "template"
        assert session.value("type(get_ipython().kernel.iopub_thread).__name__") == "IOPubThread"
    assert re.search(r"runs as stock ipykernel: ipykernel 6\S+ has not been tested", gateway.log)


def test_a_warm_kernel_shows_nothing_of_its_rehearsal_and_its_history_outlasts_a_crash(gateway):
    with Session.create(gateway) as session:
        first = "In[:-1], Out, _, __, _i, _i1 == In[1], 'each' in dir(), 'sys' in dir()"
        assert session.value(first) == ([""], {}, "", "", "", True, False, False)
        assert session.execute("import os; os._exit(1)")["status"] == "died"
        assert session.execute("%history ~1/2")["stdout"] == "import os; os._exit(1)\n"
