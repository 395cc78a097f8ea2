"""Clients that are slow, away or silent."""

import time

import pytest

from support import wait_for

long = pytest.mark.long


def leave(kernel, client):
    before = kernel.model["connections"]
    client.close()
    wait_for(lambda: kernel.model["connections"] < before)


def wait_until_done(observer, cell):
    observer.receive("status", parent=cell, where=lambda message: message.state == "idle")


def test_a_returning_client_gets_what_it_missed(start):
    kernel = start("by-message")
    client = kernel.connect()
    cell = client.submit("try: hang()\nexcept KeyboardInterrupt: say('missed')")
    client.receive("stream", parent=cell)
    leave(kernel, client)

    stranger = kernel.connect()
    assert stranger.receive().state == "busy"
    kernel.interrupt()
    wait_until_done(stranger, cell)

    assert kernel.connect(session_id=client.session_id).collect(cell).ok().stdout == "missed"
    assert {message.channel for message in stranger.pending} == {"iopub"}


def test_restarting_is_not_replayed(start):
    kernel = start()
    client = kernel.connect()
    leave(kernel, client)
    kernel.execute("os._exit(1)")
    kernel.execute("").ok()

    client = kernel.connect(session_id=client.session_id)
    client.execute("").ok()

    states = [message.state for message in client.pending]
    assert "busy" in states and "restarting" not in states


def test_a_second_connection_of_one_session_replaces_the_first(python, client):
    with python.connect(session_id=client.session_id) as newer:
        with pytest.raises(ConnectionError, match="1000: a newer connection"):
            client.receive("nothing")
        assert newer.execute("1").result == "1"


def test_replay_can_be_turned_off_and_a_backlog_is_bounded(serve, scripted_spec):
    scripted_spec()
    code = "for i in range(200): publish('display_data', {'i': i, 'data': 'x' * 5000})"

    def missed(**config):
        kernel = serve(config=config).start_kernel("scripted")
        client = kernel.connect()
        leave(kernel, client)
        kernel.execute(code).ok()
        client = kernel.connect(session_id=client.session_id)
        client.execute("").ok()
        return [message for message in client.pending if message.type in ("stream", "display_data")]

    assert missed(replay_s=0) == []
    notice, *kept = missed(client_backlog_bytes=65536)
    assert "client_backlog_bytes" in notice.content["text"]
    assert 0 < len(kept) < 14
    assert [message.content["i"] for message in kept] == list(range(200 - len(kept), 200))


@pytest.mark.parametrize(
    "lines", [2000, pytest.param(50_000, marks=[long, pytest.mark.timeout(600)])]
)
def test_a_slow_reader_gets_every_line_in_order(python, client, lines):
    cell = client.submit(f"for i in range({lines}): print(i, flush=True)\nprint('END')")
    client.receive("execute_input", parent=cell)
    wait_for(lambda: python.model["execution_state"] == "idle", timeout=500)

    assert client.collect(cell).stdout.split() == [*map(str, range(lines)), "END"]


def test_output_past_the_limit_keeps_its_head_and_tail(start):
    run = start(profile="small").execute("for i in range(2000): say(f'{i}\\n')\nsay('END')").ok()

    whole = "".join(f"{i}\n" for i in range(2000)) + "END"
    assert run.stdout == whole[:1000] + whole[-1000:]
    assert "output_bytes" in run.stderr and f"{len(whole) - 2000} bytes of stdout" in run.stderr


@pytest.mark.parametrize(
    ("ping_s", "unread_s"),
    [(0.01, 3), pytest.param(20, 300, marks=[long, pytest.mark.timeout(400)])],
)
def test_a_socket_left_unread_keeps_its_kernel(serve, scripted_spec, ping_s, unread_s):
    scripted_spec()
    limits = {"idle_s": unread_s - 1}
    config = {"ping_interval_s": ping_s, "profiles": {"default": {"limits": limits}}}
    kernel = serve(config=config).start_kernel("scripted")
    kernel.execute("n = 7").ok()
    kernel.channels.submit("for _ in range(20): publish('display_data', {'x': 'x' * 1_000_000})")

    time.sleep(unread_s)  # Doing nothing for this long is what is being tested.

    assert kernel.execute("say(n)").stdout == "7"
