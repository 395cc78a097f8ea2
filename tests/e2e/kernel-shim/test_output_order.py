"""A Python cell's output is whole and in order, and an interrupt ends the right cell, however its
ipykernel was started."""

import itertools
import random

import pytest

from support import Gateway, Scratch
from support.languages import languages_path, require_kernel
from support.v1 import Session

PRELUDE = """
import concurrent.futures, ctypes, multiprocessing, os, signal, subprocess, sys, threading, time
def in_child(function, *arguments):
    child = multiprocessing.get_context('fork').Process(target=function, args=arguments)
    child.start()
    child.join()
"""

# Each writes the line {0}.
WRITERS = [
    ("stdout", "print('{0}')"),
    ("stderr", "print('{0}', file=sys.stderr)"),
    ("stdout", "os.system('echo {0}')"),
    ("stderr", "os.system('echo {0} > /dev/stderr')"),
    ("stdout", "subprocess.run(['echo', '{0}'], stdout=sys.stdout)"),
    ("stderr", "subprocess.run(['echo', '{0}'], stdout=sys.stderr)"),
    ("stdout", "ctypes.PyDLL(None).write(1, b'{0}\\n', len('{0}') + 1)"),
    ("stdout", "in_child(print, '{0}')"),
    ("display", "display({{'text/plain': '{0}\\n'}}, raw=True)"),
]


@pytest.fixture(scope="module")
def gateway():
    with Scratch() as scratch:
        scratch.kernelspec("cold", ["/usr/bin/env", *scratch.ipykernel])
        env = {"JUPYTER_PATH": languages_path(scratch.jupyter_path)}
        with Gateway(scratch, env=env) as gateway:
            yield gateway


@pytest.fixture(scope="module", params=["python3", "cold", "debian"])
def kernel(gateway, request):
    name = require_kernel("debian") if request.param == "debian" else request.param
    with gateway.start_kernel(name) as kernel:
        kernel.execute(PRELUDE).ok()
        yield kernel


def joined(pieces):
    groups = itertools.groupby(pieces, key=lambda piece: piece[0])
    return [(kind, "".join(text for _, text in group)) for kind, group in groups]


def shown(execution):
    """What came before the idle status."""
    messages = itertools.takewhile(lambda each: each.state != "idle", execution.ok().messages)
    return joined(
        (each.content["name"], each.content["text"])
        if each.type == "stream"
        else ("display", each.content["data"]["text/plain"])
        for each in messages
        if each.type in ("stream", "display_data")
    )


@pytest.fixture(params=[5, pytest.param(200, marks=pytest.mark.long)])
def repeats(request):
    return range(request.param)


def test_the_last_line_s_child_is_heard(kernel, repeats):
    for _ in repeats:
        for code in ("os.system('echo hi')", "subprocess.run(['echo', 'hi'])"):
            assert shown(kernel.execute(code)) == [("stdout", "hi\n")]
        code = "print('a'); os.system('echo b'); print('c')"
        assert shown(kernel.execute(code)) == [("stdout", "a\nb\nc\n")]


def test_every_kind_of_writer_keeps_its_place(kernel, repeats):
    for seed in repeats:
        writers = list(enumerate(random.Random(seed).sample(WRITERS, len(WRITERS))))
        code = "\n".join(line.format(n) for n, (_, line) in writers)
        assert shown(kernel.execute(code)) == joined((kind, f"{n}\n") for n, (kind, _) in writers)


def test_a_child_s_two_streams_come_in_the_order_that_they_began(kernel, repeats):
    both = [("stdout", "a\n"), ("stderr", "b\n")]
    for _ in repeats:
        assert shown(kernel.execute("os.system('echo a; echo b >&2')")) == both
        assert shown(kernel.execute("os.system('echo b >&2; echo a')")) == both[::-1]


def test_a_character_may_come_in_pieces(kernel, repeats):
    code = "for byte in '€😀'.encode(): os.write(1, bytes([byte])); sys.stdout.flush()"
    for _ in repeats:
        assert shown(kernel.execute(code)) == [("stdout", "€😀")]
    assert shown(kernel.execute(r"os.write(1, b'caf\xe9')")) == [("stdout", "caf\ufffd")]


def test_a_thread_writes_under_the_cell_that_started_it(kernel, repeats):
    start = """
go = threading.Event()
thread = threading.Thread(target=lambda: (go.wait(), print(end='late'), display(1)))
thread.start()
"""
    for _ in repeats:
        first = kernel.execute(start).ok().reply.parent_id
        assert shown(kernel.execute("go.set(); thread.join(); print('own')")) == [
            ("stdout", "own\n")
        ]
        assert kernel.channels.receive("stream", parent=first).content["text"] == "late"
        kernel.channels.receive("display_data", parent=first)


def test_a_pool_s_thread_writes_under_the_cell_that_gave_it_work(kernel):
    kernel.execute("""
import multiprocessing.pool
executor, pool = concurrent.futures.ThreadPoolExecutor(1), multiprocessing.pool.ThreadPool(1)
executor.submit(int).result()
""").ok()
    code = "executor.submit(print, 'a').result(); pool.apply(print, 'b'); pool.close()"
    assert shown(kernel.execute(code)) == [("stdout", "a\nb\n")]


def test_much_output_is_whole(kernel):
    lines = "".join(f"{n}\n" for n in range(1, 30_001))
    assert kernel.execute("os.system('seq 30000')").ok().stdout.split("\n") == (lines).split("\n")
    assert kernel.execute("for n in range(30000): print(n + 1)").ok().stdout.split("\n") == (
        lines
    ).split("\n")
    assert kernel.execute("in_child(print, 'x' * 100_000)").ok().stdout.split("\n") == (
        "x" * 100_000 + "\n"
    ).split("\n")


def test_a_signal_s_exception_loses_and_repeats_nothing(kernel):
    code = """
def fail(*_): raise TimeoutError
signal.signal(signal.SIGALRM, fail)
for n in range(100):
    print(f'<{n}>', end='')
    try:
        signal.setitimer(signal.ITIMER_REAL, (n + 1) / 200_000)
        while True: os.write(1, b'.'); print('.', end='', flush=True)
    except TimeoutError: pass
"""
    assert kernel.execute(code).ok().stdout.replace(".", "") == "".join(
        f"<{n}>" for n in range(100)
    )
    assert shown(kernel.execute("os.write(1, b'a'); print('b')")) == [("stdout", "ab\n")]


def test_what_was_flushed_is_sent_before_the_interpreter_is_held_up(kernel):
    hold = "while True: ctypes.PyDLL(None).sleep(1)"
    cell = kernel.channels.submit(f"sys.setswitchinterval(1000); print(flush=True)\n{hold}")
    assert kernel.channels.receive("stream", parent=cell).content["text"] == "\n"
    kernel.interrupt()
    kernel.channels.collect(cell)
    kernel.execute("sys.setswitchinterval(0.005)").ok()


def test_a_child_that_runs_past_the_end_of_its_cell_does_not_end_it(kernel):
    code = """
child = os.fork()
if child: time.sleep(0.2); os.kill(child, 9); os.waitpid(child, 0); print('parent')
"""
    assert shown(kernel.execute(code))[-1] == ("stdout", "parent\n")


def test_an_interrupt_ends_c_code_and_a_child(kernel):
    for code in (
        "import re; print(flush=True); re.match('(a*)*b', 'a' * 60)",
        "subprocess.run('echo; exec sleep 1000', shell=True)",
    ):
        cell = kernel.channels.submit(code)
        kernel.channels.receive("stream", parent=cell)
        kernel.interrupt()
        assert kernel.channels.collect(cell).reply.content["ename"] == "KeyboardInterrupt"


def test_an_interrupt_for_no_cell_spares_the_next(kernel, repeats):
    for _ in repeats:
        kernel.interrupt()
        kernel.execute("sum(range(100_000))").ok()


def test_an_interrupt_that_does_not_break_a_system_call_still_ends_the_cell(kernel):
    """Here another thread takes the signal. One that comes just before the call does the same."""
    cell = kernel.channels.submit("""
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
try: print(flush=True); time.sleep(1000)
finally: signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
""")
    kernel.channels.receive("stream", parent=cell)
    kernel.interrupt()
    assert kernel.channels.collect(cell).reply.content["ename"] == "KeyboardInterrupt"


def test_an_interrupt_while_a_warm_kernel_prepares_a_cell_is_kept(gateway):
    hook = """
import asyncio, signal
def hook(cell):
    if 'doomed' in cell.raw_cell: signal.raise_signal(signal.SIGINT)
get_ipython().events.register('pre_run_cell', hook)
"""
    with gateway.start_kernel("python3") as kernel:
        kernel.execute(hook).ok()
        assert kernel.execute("doomed = 1").reply.content["ename"] == "KeyboardInterrupt"
        assert kernel.execute("'doo' + 'med' in dir()").ok().result == "False"
        ended = kernel.execute("doomed = await asyncio.sleep(1000)")
        assert ended.reply.content["ename"] == "CancelledError"


@pytest.mark.parametrize("count", [1, 20, 5000])
def test_all_that_was_flushed_is_shown_once_if_the_kernel_then_dies(gateway, count, repeats):
    flood = f"for n in range({count}): print(n, flush=True)"
    lines = [str(n) for n in range(count)]
    with Session.create(gateway) as session:
        assert session.execute(flood)["stdout"].split() == lines
    for _ in repeats[::5]:
        with Session.create(gateway) as session:
            assert session.model["kernels"][0]["started_from"] != "cold"
            died = session.execute(f"import os\n{flood}\nos._exit(1)")
            assert died["status"] == "died"
            assert died["stdout"].split() == lines


def test_a_flood_s_end_is_shown_once_while_c_code_keeps_the_interpreter(gateway):
    code = """
import ctypes, sys
sys.setswitchinterval(1000)
for n in range(3000): print(n, 'é', flush=True)
try:
    print('end', flush=True)
    while True: ctypes.PyDLL(None).sleep(1)
except KeyboardInterrupt: print('after')
"""
    with gateway.start_kernel("python3") as kernel:
        cell, text = kernel.channels.submit(code), ""
        while "end" not in text:
            text += kernel.channels.receive("stream", parent=cell).content["text"]
        assert text == "".join(f"{n} é\n" for n in range(3000)) + "end\n"
        kernel.interrupt()
        assert kernel.channels.collect(cell).stdout.strip() == "after"


@pytest.mark.long
def test_a_flood_in_a_kernel_that_a_cell_started_does_not_show_in_the_cell(gateway):
    code = """
from jupyter_client.manager import KernelManager
import sys
manager = KernelManager()
manager.format_kernel_cmd = lambda **_: [
    sys.executable, '-m', 'ipykernel_launcher', '-f', manager.connection_file]
manager.start_kernel()
client = manager.blocking_client()
client.wait_for_ready(60)
flood = 'for n in range(3000): print(n, flush=True)'
print(client.execute_interactive(flood, output_hook=id)['content']['status'])
manager.shutdown_kernel(now=True)
"""
    with Session.create(gateway) as session:
        assert session.execute(code)["stdout"] == "ok\n"
