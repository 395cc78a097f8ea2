import base64

import pytest

from support import wait_for
from support.v1 import Session, open_response, read_events

BYTES = bytes(range(256))
FILES = {
    "data/in.txt": "tée\r\n",
    "in.bin": {"base64": base64.b64encode(BYTES).decode()},
    "none": "",
}
READ = "print([open(name, 'rb').read() for name in ('data/in.txt', 'in.bin', 'none')])"
WRITE = "open('out.bin', 'wb').write(open('in.bin', 'rb').read()[::-1])"


def once(gateway, code, **body):
    execution = gateway.post("/v1/execute", {"code": code} | body).expect(200).json
    return execution, Session(gateway, execution["session_id"])


def test_input_files_are_there_and_go_with_the_session(gateway):
    execution, session = once(gateway, READ, files=FILES)
    assert execution["stdout"] == repr([FILES["data/in.txt"].encode(), BYTES, b""]) + "\n"
    assert execution["files"] == []
    session.get("").expect(404)


def test_written_files_can_be_fetched_unless_declined(gateway):
    body = {"code": WRITE + "; 1 / 0", "files": FILES, "mode": "stream"}
    with open_response(gateway, "POST", "/v1/execute", body) as response:
        execution = list(read_events(response))[-1].data
    session = Session(gateway, execution["session_id"])
    assert execution["files"] == ["out.bin"]
    assert session.get("/files/out.bin").expect(200).body == BYTES[::-1]
    wait_for(lambda: session.model["state"] == "stopped")
    assert session.get("/files/out.bin").expect(200).body == BYTES[::-1]
    gateway.delete(session.path).expect(204)

    once(gateway, WRITE, files=FILES, keep_files=False)[1].get("").expect(404)


def test_a_named_workspace_keeps_the_files_in_place_of_the_session(gateway):
    execution, session = once(gateway, WRITE, files=FILES, workspace="one-call")
    assert execution["files"] == ["out.bin"]
    session.get("").expect(404)
    assert gateway.get("/v1/workspaces/one-call/files/out.bin").expect(200).body == BYTES[::-1]
    wait_for(lambda: gateway.delete("/v1/workspaces/one-call").status == 204)


def test_a_retry_writes_no_files_and_runs_nothing(gateway):
    body = {"code": "open('log', 'a').write(' once')", "files": {"log": "given"}}

    def send(body):
        return gateway.post("/v1/execute", body, headers={"Idempotency-Key": "with files"})

    send(body | {"files": {"a": "", "a/b": ""}}).expect(409)  # which leaves the key unused
    first, again = send(body).expect(200).json, send(body).expect(200).json
    session = Session(gateway, first["session_id"])
    assert (again["id"], again["files"]) == (first["id"], ["log"])
    assert session.get("/files/log").expect(200).body == b"given once"
    send(body | {"files": {"log": "other"}}).expect(409)
    gateway.delete(session.path).expect(204)


@pytest.mark.parametrize(
    ("files", "status", "cause"),
    [
        ({"a": 1}, 400, "must be text"),
        ({"a": {"base64": "*"}}, 400, "base64"),
        ({"../a": ""}, 400, ".."),
        ({"a": "", "a/b": ""}, 409, "a/b"),
        ({str(n): "" for n in range(1001)}, 413, "1000"),
    ],
)
def test_bad_input_files_leave_no_session(gateway, files, status, cause):
    body = {"code": "1", "files": files, "metadata": {"name": "bad input"}}
    message = gateway.post("/v1/execute", body).expect(status).json["message"]
    assert message.startswith('"files"') and cause in message
    assert b"bad input" not in gateway.get("/v1/sessions?state=all").expect(200).body
