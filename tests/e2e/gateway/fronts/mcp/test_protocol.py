"""JSON-RPC, revisions and the transports' own rules, with nothing between test and wire."""

import base64
import json
import signal

import pytest

from support import Scratch, wait_for
from support.mcp import META, STATELESS, Pipe, cancellation, request, tool_call
from support.v1 import Session, open_response, read_events

ACCEPT = {"Accept": "application/json, text/event-stream"}
VERSION = "io.modelcontextprotocol/protocolVersion"
ENDLESS = "import time; print('begun', flush=True)\nwhile True: time.sleep(0.01)"

MALFORMED = [
    (b"{", -32700, None),
    (b'{"jsonrpc": "2.0", "id": 1, "method": "\xff"}', -32700, None),
    (b'1, "a": 2', -32700, None),
    (b'{"a":' * 5000 + b"1" + b"}" * 5000, -32700, None),
    (b"7", -32600, None),
    ([request("ping")], -32600, None),
    ({"id": 1, "method": "ping"}, -32600, 1),
    ({"jsonrpc": "2.0", "id": "a"}, -32600, "a"),
    ({"jsonrpc": "2.0", "id": 1, "method": 5}, -32600, 1),
    (request("ping", id=None), -32600, None),
    (request("ping", id="x" * 2000), -32600, None),
    (request("ping", [1]), -32602, 1),
    (request("ping", {"_meta": 1}), -32602, 1),
    (request("ping", {"_meta": {"progressToken": []}}), -32602, 1),
    (request("initialize"), -32602, 1),
    (request("server/discover"), -32602, 1),
]
UNSERVABLE = [
    (request("prompts/list"), -32601, 1),
    (request("tools/call"), -32602, 1),
    (request("tools/call", {"name": "run_code", "arguments": "1"}), -32602, 1),
    (request("resources/read"), -32602, 1),
]


@pytest.fixture(scope="module")
def pipe():
    with Scratch() as scratch, Pipe(scratch) as pipe:
        yield pipe


@pytest.fixture(scope="module")
def session(shared_gateway):
    with Session.create(shared_gateway) as session:
        yield session


def post(gateway, message, **headers):
    body = message if isinstance(message, bytes) else json.dumps(message)
    return gateway.post("/mcp", body=body, headers=ACCEPT | headers)


def mirrors(message):
    name = message["params"].get("name")
    return {"MCP-Protocol-Version": STATELESS, "Mcp-Method": message["method"], "Mcp-Name": name}


def latest(session):
    return session.get("/executions").json["executions"][-1]


@pytest.mark.parametrize("case", range(len(MALFORMED + UNSERVABLE)))
def test_a_bad_message_gets_the_protocols_error(pipe, gateway, case):
    message, code, id = (MALFORMED + UNSERVABLE)[case]
    over_http = post(gateway, message).expect(400 if case < len(MALFORMED) else 200).json
    for response in (pipe.ask(message), over_http):
        assert (response["error"]["code"], response.get("id")) == (code, id)


def test_notifications_and_responses_get_no_answer(pipe, gateway):
    for message in (
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        {"jsonrpc": "2.0", "method": "tools/call", "params": 1},
        {"jsonrpc": "2.0", "id": 1, "result": {}},
        cancellation(99),
    ):
        pipe.send(message)
        assert post(gateway, message).expect(202).body == b""
    pipe.send(b"\r")
    id = 10**30
    assert pipe.ask(request("ping", id=id)) == {"jsonrpc": "2.0", "id": id, "result": {}}


def test_an_oversized_message_is_refused_and_the_next_is_served(pipe, gateway):
    assert "16 MiB" in pipe.ask(b" " * (17 * 2**20))["error"]["message"]
    assert pipe.ask(request("ping"))["result"] == {}
    post(gateway, b"", **{"Content-Length": str(17 * 2**20)}).expect(413)


@pytest.mark.parametrize(
    ("asked", "agreed"),
    [
        ("2024-11-05", "2024-11-05"),
        ("2025-03-26", "2025-03-26"),
        ("2025-06-18", "2025-06-18"),
        (STATELESS, "2025-11-25"),
        ("1999-01-01", "2025-11-25"),
    ],
)
def test_older_clients_get_only_what_their_revision_has(pipe, gateway, session, asked, agreed):
    hello = request("initialize", {"protocolVersion": asked})
    assert pipe.ask(hello)["result"]["protocolVersion"] == agreed
    assert post(gateway, hello).json["result"]["protocolVersion"] == agreed

    code = "display({'image/svg+xml': '<svg/>'}, raw=True)"
    call = tool_call("run_code", code=code, session=session.id)
    over_http = post(gateway, call, **{"MCP-Protocol-Version": agreed}).json
    for response in (pipe.ask(tool_call("run_code", code=code)), over_http):
        result, is_recent = response["result"], agreed >= "2025-06-18"
        assert ("structuredContent" in result) == is_recent
        assert (result["content"][-1]["type"] == "resource_link") == is_recent
        assert "resultType" not in result


def test_the_stateless_revision_needs_no_handshake(pipe, gateway):
    for method in ("server/discover", "tools/list", "resources/list", "resources/templates/list"):
        message = request(method, {"_meta": META})
        response = post(gateway, message, **mirrors(message)).expect(200)
        result = response.json["result"]
        assert result == pipe.ask(message)["result"]
        is_own = method == "server/discover"  # its instructions tell of the token's profile
        assert (result["cacheScope"], result["ttlMs"] > 0) == (
            ("private", False) if is_own else ("public", True)
        )
        assert result["resultType"] == "complete" and "Mcp-Session-Id" not in response.headers

    future = request("tools/list", {"_meta": META | {VERSION: "2099-01-01"}})
    headers = mirrors(future) | {"MCP-Protocol-Version": "2099-01-01"}
    for response in (pipe.ask(future), post(gateway, future, **headers).expect(400).json):
        error = response["error"]
        assert (error["code"], error["data"]["requested"]) == (-32022, "2099-01-01")
        assert error["data"]["supported"][:2] == [STATELESS, "2025-11-25"]


def test_headers_must_mirror_a_stateless_request(gateway, session):
    call = tool_call("list_files", meta=META, session=session.id)
    encoded = f"=?base64?{base64.b64encode(b'list_files').decode()}?="
    assert not post(gateway, call, **mirrors(call) | {"Mcp-Name": encoded}).json["result"][
        "isError"
    ]
    for name in mirrors(call):
        for value in (None, "2025-11-25", "=?base64?=", "=?base64?!?="):
            response = post(gateway, call, **mirrors(call) | {name: value}).expect(400)
            assert response.json["error"]["code"] == -32020

    for params in ({}, {"_meta": {VERSION: STATELESS}}):
        bare = request("tools/list", params)
        assert post(gateway, bare, **mirrors(bare)).expect(400).json["error"]["code"] == -32602
    unknown = request("nothing", {"_meta": META})
    assert post(gateway, unknown, **mirrors(unknown)).expect(404).json["error"]["code"] == -32601
    gateway.get("/mcp").expect(405)
    gateway.post("/mcp?name=%FF", request("ping")).expect(400)


def test_closing_a_stateless_stream_interrupts_the_cell(gateway, session):
    call = tool_call("run_code", meta=META | {"progressToken": 5}, code=ENDLESS, session=session.id)
    with open_response(gateway, "POST", "/mcp", call, ACCEPT | mirrors(call)) as response:
        events = (event.data["params"] for event in read_events(response) if event.name)
        assert next(e for e in events if e["message"] == "begun")["progressToken"] == 5
    assert session.finished(latest(session)["id"])["status"] == "interrupted"


def test_an_older_request_is_cancelled_only_by_its_own_clients_notice(gateway, session):
    hello = request("initialize", {"protocolVersion": "2025-11-25"})
    own, other = ({"Mcp-Session-Id": post(gateway, hello).headers["Mcp-Session-Id"]} for _ in "ab")
    code = ENDLESS.replace("True", "not __import__('os').path.exists('go')") + "\nprint('alive')\n"
    call = tool_call(
        "run_code", meta={"progressToken": 1}, code=code + ENDLESS, session=session.id, wait_s=600
    )
    with open_response(gateway, "POST", "/mcp", call, ACCEPT | own):
        wait_for(lambda: "begun" in latest(session)["stdout"])
    post(gateway, cancellation(1), **other).expect(202)
    post(gateway, tool_call("write_file", path="go", content="", session=session.id)).expect(200)
    wait_for(lambda: "alive\nbegun" in latest(session)["stdout"])

    post(gateway, cancellation(1), **own).expect(202)
    assert session.finished(latest(session)["id"])["status"] == "interrupted"


def test_a_cancelled_command_is_killed_and_its_stream_ends_unanswered(gateway, session):
    command = "echo begun; sleep 600"
    call = tool_call("run_command", meta={"progressToken": 1}, command=command, session=session.id)
    with open_response(gateway, "POST", "/mcp", call, ACCEPT) as response:
        post(gateway, cancellation(1)).expect(202)
        assert not any(event.name and "id" in event.data for event in read_events(response))
    wait_for(lambda: session.get("/commands").json["commands"][-1]["status"] == "killed")


def test_a_silent_call_is_kept_alive(serve):
    gateway = serve(config={"keepalive_s": 0.02})
    call = tool_call("run_command", command="sleep 600")
    with open_response(gateway, "POST", "/mcp", call, ACCEPT) as response:
        events = read_events(response)
        assert next(events).name is None
        gateway.stop()
        assert next(event for event in events if event.name).data["result"]["isError"]


def test_cancelling_on_stdio_interrupts_and_gets_no_response(pipe):
    pipe.send(tool_call("run_code", "long", meta={"progressToken": "t"}, code=ENDLESS))
    pipe.send(tool_call("run_code", "queued", code="queued_ran = True"))
    while pipe.receive()["params"]["message"] != "begun":
        continue
    pipe.send(cancellation("queued"))
    pipe.send(cancellation("long"))
    pipe.send(tool_call("run_code", "next", code="'queued_ran' in dir()"))
    response = next(message for message in iter(pipe.receive, None) if "id" in message)
    assert (response["id"], response["result"]["content"][0]["text"]) == ("next", "False")


def test_calls_under_way_are_limited(pipe):
    started = pipe.ask(tool_call("run_command", command="sleep 600", wait_s=0))
    id = started["result"]["content"][0]["text"].split("with id ")[1].split()[0]
    for number in range(257):
        pipe.send(tool_call("get_result", number, id=id, wait_s=600))
    refusal = pipe.receive()
    assert refusal["id"] == 256 and "256 calls" in refusal["result"]["content"][0]["text"]
    for number in range(256):
        pipe.send(cancellation(number))
    assert pipe.ask(tool_call("interrupt", id=id))["result"]["isError"]


def test_a_script_can_pipe_requests_in(scratch):
    """Far more is answered than the backlog holds, and the last line has no ending."""
    messages = [request("tools/list", id=n) for n in range(1000)]
    messages.append(tool_call("run_code", 1000, code="6 * 7"))
    requests = scratch.write("requests", "\n".join(map(json.dumps, messages)))
    script = '"$0" mcp <"$1" | (sleep 0.3; cat)'
    process = scratch.run("bash", "-o", "pipefail", "-c", script, scratch.cellblock, requests)
    responses = [json.loads(line) for line in process.stdout.splitlines()]
    assert [response["id"] for response in responses] == list(range(1001))
    assert responses[-1]["result"]["content"][0]["text"] == "42"


@pytest.mark.parametrize("ending", ["pipes closed", "SIGTERM"])
def test_nothing_outlives_the_client(scratch, ending):
    with Pipe(scratch) as pipe:
        pipe.send(tool_call("run_code", code=ENDLESS, wait_s=600))
        assert pipe.ask(request("ping", id=2))["id"] == 2
        if ending == "SIGTERM":
            pipe.process.stop(signal.SIGTERM)
    assert not list(scratch.home.glob(".local/state/cellblock/local/*"))
