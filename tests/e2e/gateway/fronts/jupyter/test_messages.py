"""What passes between a client and ipykernel."""

import json
import os

import pytest

from support.debugger import stop_at_a_breakpoint

ECHO_TARGET = """
import comm
def opened(channel, _):
    channel.on_msg(lambda m: channel.send(m["content"]["data"], buffers=m["buffers"]))
comm.get_comm_manager().register_target("echo", opened)
"""


def test_a_cell_gives_its_outputs_in_order(either_client):
    run = either_client.execute("print('é', flush=True); display('shown'); 6 * 7").ok()

    published = [message.state or message.type for message in run.messages]
    published.remove("execute_reply")
    assert published[:2] == ["busy", "execute_input"]
    assert published[-3:] == ["display_data", "execute_result", "idle"]
    assert (run.stdout, run.result) == ("é\n", "42")


def test_a_display_is_updated(client):
    first, update = client.execute("display(1, display_id=True).update(2)").outputs

    assert (first.type, update.type) == ("display_data", "update_display_data")
    assert update.content["transient"] == first.content["transient"]
    assert update.content["data"] == {"text/plain": "2"}


def test_completion_and_inspection(client):
    completion = client.request("complete_request", {"code": "%timei", "cursor_pos": 6})
    inspection = client.request("inspect_request", {"code": "len", "cursor_pos": 3})

    assert "%timeit" in completion.content["matches"]
    assert "number of items" in inspection.content["data"]["text/plain"]


@pytest.mark.parametrize("size", [0, 256, 20_000_000])
def test_comm_buffers_come_back_exactly(either_client, size):
    buffers = [os.urandom(size), b"", b"\0\xff"]
    comm = {"comm_id": either_client.session_id, "data": {"size": size}}
    either_client.execute(ECHO_TARGET).ok()

    either_client.send("comm_open", comm | {"target_name": "echo"})
    sent = either_client.send("comm_msg", comm, buffers=buffers)
    echo = either_client.receive("comm_msg", parent=sent)

    assert echo.content == comm
    assert echo.buffers == buffers


def test_awkward_values_arrive_as_valid_json(either_client):
    code = """
print("\\udcff|\\0|")
display({"application/json": {"big": 10**30, "nan": float("nan")}}, raw=True)
"""
    run = either_client.execute(code).ok()

    (shown,) = run.of_type("display_data")
    assert run.stdout == "\ufffd|\0|\n"
    assert shown.content["data"]["application/json"]["big"] == 10**30
    json.dumps(shown.content, allow_nan=False)


def test_only_the_asking_client_is_prompted(python, either_client):
    with python.connect() as other:
        cell = either_client.submit("input('name?')", allow_stdin=True)
        prompt = either_client.receive("input_request", parent=cell)
        either_client.send("input_reply", {"value": "Ada"}, channel="stdin", parent=prompt)

        assert prompt.content["prompt"] == "name?"
        assert either_client.collect(cell).result == "'Ada'"
        other.receive("status", parent=cell, where=lambda message: message.state == "idle")
        assert {message.channel for message in other.pending} == {"iopub"}


def test_each_client_gets_its_own_replies_and_all_output(python):
    clients = [python.connect(v1=index % 2 == 0) for index in range(4)]
    request = {"code": "", "silent": False, "user_expressions": {}}

    for index, each in enumerate(clients):  # Some clients count from 1, so ids collide.
        content = request | {"code": f"print({index})", "user_expressions": {"me": str(index)}}
        each.send("execute_request", content, msg_id="1")

    for index, each in enumerate(clients):
        reply = each.receive("execute_reply")
        text = ""
        while len(text.split()) < len(clients):
            text += each.receive("stream").content["text"]
        each.request("kernel_info_request")
        assert reply.content["user_expressions"]["me"]["data"]["text/plain"] == str(index)
        assert sorted(text.split()) == ["0", "1", "2", "3"]
        assert "execute_reply" not in [message.type for message in each.pending]
        each.close()


def test_a_failing_cell_aborts_the_one_queued_behind_it(client):
    failing = client.submit("input(); 1 / 0", allow_stdin=True, stop_on_error=True)
    queued = client.submit("never_set = 5")
    client.send(
        "input_reply", {"value": ""}, channel="stdin", parent=client.receive("input_request")
    )

    assert client.collect(failing).reply.content["ename"] == "ZeroDivisionError"
    assert client.collect(queued).status == "aborted"
    assert client.execute("'never_set' in dir()").result == "False"


def test_a_subshell_runs_while_the_main_shell_is_busy(python, client):
    subshell = client.request("create_subshell_request", channel="control").content["subshell_id"]
    main = client.submit("import threading; go = threading.Event(); print(flush=True); go.wait()")
    client.receive("stream", parent=main)

    def beside(code):
        content = {"code": code, "silent": False}
        return client.collect(client.send("execute_request", content, subshell_id=subshell))

    assert beside("1 + 1").result == "2"
    assert python.model["execution_state"] == "busy"
    beside("go.set()").ok()
    client.collect(main).ok()
    assert python.model["execution_state"] == "idle"
    client.request("delete_subshell_request", {"subshell_id": subshell}, channel="control")


def test_the_debugger_stops_at_a_breakpoint(start):
    stop_at_a_breakpoint(start("python3").channels)


@pytest.mark.parametrize("v1", [False, True])
def test_unknown_types_pass_both_ways(start, v1):
    client = start().connect(v1=v1)
    content = {"big": 10**30, "text": "\0é"}

    for channel in ("shell", "control"):
        reply = client.request("novel_request", content, channel=channel, buffers=[b"\xff"], own=1)
        assert (reply.channel, reply.content["echo"]) == (channel, content)
        assert (reply["parent_header"]["own"], reply.buffers) == (1, [b"\xff"])
    (news,) = client.execute("publish('novelty', {'a': 1})").of_type("novelty")
    assert news.content == {"a": 1}


def test_a_request_without_channel_or_version_is_answered(client):
    header = {"msg_id": "bare", "msg_type": "kernel_info_request", "session": "s"}

    client.socket.send_text(json.dumps({"header": header}))

    assert client.receive("kernel_info_reply", parent="bare").channel == "shell"
