"""What a kernel offers still works in one that was forked or rolled back."""

from support import Kernel
from support.debugger import stop_at_a_breakpoint


def connect(session):
    return Kernel(session.gateway, session.model["kernel_id"]).connect()


def run_in_a_subshell(client, code):
    subshell = client.request("create_subshell_request", channel="control").content["subshell_id"]
    content = {"code": code, "silent": False}
    return client.collect(client.send("execute_request", content, subshell_id=subshell)).ok()


def test_the_debugger_works_on_both_sides_though_it_has_been_used(session):
    with connect(session) as client:
        stop_at_a_breakpoint(client)
    for each in (session.fork(), session):
        assert each.value("x") == 42
        with connect(each) as client:
            stop_at_a_breakpoint(client)


SET_UP = """
%matplotlib inline
import asyncio, multiprocessing
from concurrent.futures import ThreadPoolExecutor
threads = ThreadPoolExecutor(1)
count = multiprocessing.Value('i', 0)
def bump(): count.value += 1
def in_a_process():
    before = count.value
    child = multiprocessing.get_context('fork').Process(target=bump); child.start(); child.join()
    return count.value - before
def through_a_server():
    child = multiprocessing.get_context('forkserver').Process(); child.start(); child.join()
    return child.exitcode
async def in_a_program():
    child = await asyncio.create_subprocess_exec('echo', 'hi', stdout=-1)
    return (await child.communicate())[0]
"""
USE = """
import matplotlib.pyplot as plt; plt.plot([1, 2])
print(threads.submit(abs, -7).result(30), in_a_process(), through_a_server(), await in_a_program())
"""


def use_everything(session):
    execution = session.execute(USE)
    assert (execution["stdout"], execution["stderr"]) == ("7 1 0 b'hi\\n'\n", ""), execution["text"]
    assert "image/png" in execution["outputs"][-1]["data"]
    with connect(session) as client:
        assert run_in_a_subshell(client, "print(count.value > 0)").stdout == "True\n"


def test_plots_subshells_executors_and_multiprocessing_carry_on(session):
    session.value(SET_UP)
    use_everything(session)
    session.post("/checkpoints", {"name": "a"}).expect(201)
    use_everything(session.fork())
    assert session.value("count.value") == 1
    session.roll_back("a")
    use_everything(session)


def test_a_jupyter_client_stays_attached_through_a_roll_back(session):
    session.value("n = 7")
    session.post("/checkpoints", {"name": "a"}).expect(201)
    with connect(session) as client:
        cell = client.submit("n = 0; print(flush=True)\nwhile True: pass")
        client.receive("stream", parent=cell)
        session.roll_back("a")

        assert client.collect(cell).status == "aborted"
        assert client.execute("n").result == "7"


# Each thread takes a number from the jail's pids.
LAST_PID = """
import os, threading
def last_pid(at_least=0):
    while True:
        thread = threading.Thread(target=int)
        thread.start()
        thread.join()
        if thread.native_id >= at_least:
            return thread.native_id
"""


def test_a_roll_back_in_a_fork_never_takes_an_ancestors_pid(session):
    """pyzmq would then send a large message through the ancestor's dead context, and abort."""

    def pid_after_roll_back(each):
        each.roll_back("a")
        return each.value("os.getpid()")

    print_much = "print('x' * 200_000, flush=True); 1"
    session.value(f"{LAST_PID}last_pid(200)")
    session.post("/checkpoints", {"name": "a"}).expect(201)
    ancestor = pid_after_roll_back(session)
    session.value(print_much)
    child = session.fork()
    child.post("/checkpoints", {"name": "a"}).expect(201)
    last = child.value("last_pid()")
    step = pid_after_roll_back(child) - last

    assert child.value(f"last_pid({ancestor - step})") == ancestor - step
    assert pid_after_roll_back(child) > ancestor
    assert child.value(print_much) == 1
