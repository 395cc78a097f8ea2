"""Starting, interrupting, restarting, crashing and stopping."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Kernel, wait_for

long = pytest.mark.long
CHILD = """
import subprocess
child = subprocess.Popen(["sleep", "600"])
print("waiting", flush=True)
child.wait()
"""


def await_state(client, state):
    return client.receive("status", where=lambda message: message.state == state)


def hang(kernel, before=""):
    cell = kernel.channels.submit(f"{before}\nhang()")
    kernel.channels.receive("stream", parent=cell)
    return cell


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("scripted", 10),
        ("python3", 1),
        pytest.param("python3", 200, marks=[long, pytest.mark.timeout(1800)]),
    ],
)
def test_a_cell_sent_at_a_start_or_restart_is_never_lost(start, name, times):
    kernel = start(name)
    code = "assert 'seen' not in dir(); seen = 1; " + (
        "say(1)" if name == "scripted" else "print(1)"
    )

    assert kernel.execute(code).stdout.strip() == "1"
    for _ in range(times):
        assert kernel.restart()["id"] == kernel.id
        assert kernel.execute(code).stdout.strip() == "1"


def test_a_cell_sent_during_a_restart_runs_in_the_new_kernel(start):
    kernel = start()
    kernel.execute("old = True; obeys_shutdown = False").ok()
    with ThreadPoolExecutor() as pool:
        restarts = [pool.submit(kernel.restart) for _ in range(3)]
        wait_for(lambda: kernel.model["execution_state"] == "restarting")

        assert kernel.execute("say('old' in dir())").stdout == "False"
        assert all(restart.result()["id"] == kernel.id for restart in restarts)


def test_a_restart_answers_the_cells_that_it_cuts_short(start):
    kernel = start()
    cells = [hang(kernel, "signal.signal(signal.SIGINT, signal.SIG_IGN)")]
    cells.append(kernel.channels.submit("say('never')"))
    kernel.channels.request("ping_request", channel="control")

    kernel.restart()

    assert [kernel.channels.collect(cell).status for cell in cells] == ["aborted", "aborted"]
    assert kernel.model["cellblock"]["last_death"] is None


@pytest.mark.parametrize(
    ("name", "count", "config"),
    [
        ("scripted", 8, {"max_starting": 1, "max_waiting": 2}),
        pytest.param("python3", 100, {}, marks=[long, pytest.mark.timeout(600)]),
    ],
)
def test_a_crowd_of_starts_is_served_or_told_to_retry(serve, scripted_spec, name, count, config):
    scripted_spec()
    gateway = serve(config=config)

    with ThreadPoolExecutor(count) as pool:
        answers = list(
            pool.map(lambda _: gateway.post("/api/kernels", {"name": name}), range(count))
        )

    started = [answer.json["id"] for answer in answers if answer.status == 201]
    assert len(started) >= (3 if config else count)
    assert {model["id"] for model in gateway.get("/api/kernels").json} == set(started)
    for answer in answers:
        assert answer.status == 201 or answer.expect(503).headers["Retry-After"] == "1"
    for kernel_id in started:
        with Kernel(gateway, kernel_id) as kernel:
            kernel.execute("1").ok()


def test_an_interrupt_spares_an_idle_kernel_and_stops_a_child(python, client):
    client.execute("kept = 7").ok()
    cell = client.submit(CHILD)
    client.receive("stream", parent=cell)

    python.interrupt()
    assert client.collect(cell).reply.content["ename"] == "KeyboardInterrupt"
    # Python loses the child's status if the interrupt lands just as wait() has reaped it.
    wait_for(lambda: client.execute("child.poll()").result in ("-2", "0"), "the child to end")

    python.interrupt()
    client.collect(client.send("kernel_info_request"))
    assert client.execute("kept").result == "7"


@pytest.mark.parametrize(("name", "messages"), [("scripted", "0"), ("by-message", "1")])
def test_an_interrupt_takes_the_way_that_the_spec_names(start, name, messages):
    kernel = start(name)
    cell = hang(kernel)
    assert kernel.model["execution_state"] == "busy"

    kernel.interrupt()

    assert kernel.channels.collect(cell).reply.content["ename"] == "KeyboardInterrupt"
    assert kernel.execute("say(len(interrupts))").stdout == messages


def test_a_silent_heartbeat_shows_in_the_model(start):
    kernel = start()
    kernel.execute("beating.clear()").ok()
    wait_for(lambda: not kernel.model["cellblock"]["responsive"])

    kernel.execute("beating.set()").ok()

    wait_for(lambda: kernel.model["cellblock"]["responsive"])
    assert kernel.model["cellblock"]["last_death"] is None


def test_a_crash_in_a_cell_is_explained_there(start):
    kernel = start("python3")
    client = kernel.channels
    crash = client.submit("input(); import ctypes; ctypes.string_at(0)", allow_stdin=True)
    queued = client.submit("1")
    client.send(
        "input_reply", {"value": ""}, channel="stdin", parent=client.receive("input_request")
    )

    (error,) = client.collect(crash).of_type("error")

    assert error.content["ename"] == "KernelDied" and "SIGSEGV" in error.content["evalue"]
    assert client.collect(queued).status == "aborted"
    assert "SIGSEGV" in await_state(client, "restarting").content["cause"]
    after = client.execute("1 + 1")
    assert (after.result, after.stderr) == ("2", "")
    assert kernel.model["cellblock"]["last_death"]["reason"] == "signal"


def test_a_crash_between_cells_is_explained_under_the_next(start):
    kernel = start()
    kernel.execute("signal.signal(signal.SIGINT, lambda *_: os._exit(3))").ok()

    kernel.interrupt()

    await_state(kernel.channels, "restarting")
    assert "its variables are gone: it exited with code 3" in kernel.execute("").ok().stderr
    assert kernel.execute("").stderr == ""


def test_cells_may_crash_a_kernel_any_number_of_times(start):
    kernel = start()
    for _ in range(7):
        kernel.execute("").ok()
        assert kernel.execute("os._exit(1)").reply.content["ename"] == "KernelDied"


def test_a_kernel_that_keeps_crashing_is_given_up(serve, scripted_spec):
    scripted_spec(prelude="import os\nif os.path.exists('broken'): raise SystemExit('no libfoo')")
    gateway = serve()
    kernel = gateway.start_kernel("scripted")

    kernel.execute("open('broken', 'w'); os._exit(1)")

    assert "no libfoo" in await_state(kernel.channels, "dead").content["cause"]
    with pytest.raises(ConnectionError, match="1000"):
        kernel.channels.receive("nothing")
    gateway.get(kernel.path).expect(404)


def test_a_kernel_that_cannot_start_says_why(scratch, serve):
    scratch.kernelspec("exits", ["/bin/sh", "-c", "echo no module named x >&2; exit 9"])
    scratch.kernelspec("absent", ["/usr/bin/no-such-kernel"])
    scratch.kernelspec("mute", ["/bin/sleep", "600"])
    patient, hasty = serve(), serve(config={"start_timeout_s": 0.5})

    for gateway, name, cause in [
        (patient, "exits", "exited with code 9; its last output was: no module named x"),
        (patient, "absent", "no-such-kernel"),
        (hasty, "mute", "start_timeout_s"),
    ]:
        answer = gateway.post("/api/kernels", {"name": name})
        assert answer.status >= 400 and cause in answer.json["message"]
        assert gateway.get("/api/kernels").json == []
        wait_for(lambda gateway=gateway: len(gateway.process.family()) == 1)


def test_a_start_that_its_client_abandons_is_undone(scratch, serve):
    scratch.kernelspec("mute", ["/bin/sleep", "600"])
    gateway = serve()
    head = f"POST /api/kernels?token={gateway.token} HTTP/1.1\r\nHost: localhost\r\n"

    with gateway.socket() as connection:
        connection.sendall(f'{head}Content-Length: 15\r\n\r\n{{"name":"mute"}}'.encode())
        wait_for(lambda: gateway.process.family("sleep"))

    wait_for(lambda: len(gateway.process.family()) == 1, timeout=20)
    assert gateway.get("/api/kernels").json == []


@pytest.mark.parametrize(("helper", "cause"), [("shim", "shim ended"), ("init", "SIGKILL")])
def test_a_killed_helper_costs_a_restart_and_no_files(serve, scripted_spec, helper, cause):
    scripted_spec()
    gateway = serve()
    kernel = gateway.start_kernel("scripted")
    cell = hang(kernel, "with open('kept', 'w') as file: file.write('work')")
    queued = kernel.channels.submit("say('never')")
    kernel.channels.request("ping_request", channel="control")

    (process,) = gateway.process.family(f"cellblock-{helper}")
    process.kill()

    assert cause in await_state(kernel.channels, "restarting").content["cause"]
    assert kernel.execute("say(open('kept').read())").stdout == "work"
    replies = [message for message in kernel.channels.pending if message.type == "execute_reply"]
    assert [reply.parent_id for reply in replies] == [cell, queued]
    assert cause in replies[0].content["evalue"] and replies[1].content["status"] == "aborted"


def test_only_an_idle_kernel_without_clients_is_culled(lab, start):
    connected = start(profile="brief")
    connected.execute("").ok()
    busy = start(profile="brief")
    hang(busy)
    busy.channels.close()
    idle = start(profile="brief")

    wait_for(lambda: "saved" in idle.model["cellblock"])

    assert busy.model["execution_state"] == "busy"
    connected.execute("").ok()


def test_connected_kernels_can_be_culled_too(serve, scripted_spec):
    scripted_spec()
    profiles = {"default": {"limits": {"idle_s": 2}}}
    gateway = serve(config={"cull_connected": True, "profiles": profiles})
    kernel = gateway.start_kernel("scripted")

    kernel.channels.request("kernel_info_request")

    wait_for(lambda: "saved" in kernel.model["cellblock"])

    assert "idle_s" in gateway.log
    kernel.execute("").ok()


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_kernel_with_no_files_leaves_nothing_and_a_stop_only_the_workspace(serve, scripted_spec):
    scripted_spec()
    gateway = serve()
    litter = "os.makedirs('a/b'); os.chmod('a', 0); os.system('setsid sleep 600 &')"

    def leftovers():
        return [*gateway.state_dir.glob("run/*"), *gateway.state_dir.glob("workspaces/*")]

    with gateway.start_kernel("scripted") as kernel:
        kernel.execute(litter).ok()
        assert leftovers()
    wait_for(lambda: not leftovers() and len(gateway.process.family()) == 1)

    kernel = gateway.start_kernel("scripted")
    workspace = gateway.state_dir / "workspaces" / kernel.model["cellblock"]["session_id"]
    hang(kernel, litter)
    gateway.stop(signal.SIGINT)
    with pytest.raises(ConnectionError):
        await_state(kernel.channels, "dead")
    assert leftovers() == [workspace]


def test_a_killed_gateway_leaks_no_kernel(serve, scripted_spec):
    scripted_spec()
    first = serve(config={"linger_s": 0})
    first.start_kernel("scripted")

    first.crash()
    wait_for(lambda: not first.process.family())
    second = serve("--state-dir", first.state_dir)

    assert second.get("/api/kernels").json == []
    wait_for(lambda: not list(first.state_dir.glob("run/*")))


def test_a_kernel_that_is_shutting_down_refuses_a_cell_but_not_kernel_info(gateway):
    """@jupyterlab/services asks for it unbidden, and a refusal ends a Node.js program."""
    kernel = gateway.start_kernel()
    client = kernel.channels
    client.execute("import atexit, time; atexit.register(time.sleep, 60)").ok()

    with ThreadPoolExecutor() as pool:
        deleted = pool.submit(gateway.delete, kernel.path)
        client.receive("shutdown_reply")
        asked = client.send("kernel_info_request")
        assert client.execute("1").reply.content["ename"] == "RequestRefused"
        assert not [message for message in client.pending if message.parent_id == asked]
        deleted.result().expect(204)
