"""A client's mistakes get an error that names the cause."""

import json
import struct

import pytest
import websocket

from support import framing

NO_SUCH = "00000000-0000-0000-0000-000000000000"
HEADER = {"msg_id": "1", "msg_type": "kernel_info_request"}
MESSAGE = {"header": HEADER, "parent_header": {}, "metadata": {}, "content": {}, "channel": "shell"}


@pytest.mark.parametrize(
    ("line", "body", "status", "cause"),
    [
        ("POST /api/kernels", b"{", 400, "line 1"),
        ("POST /api/kernels", b"[]", 400, "JSON object"),
        ("POST /api/kernels", b'{"name": "\xff"}', 400, "invalid JSON"),
        ("POST /api/kernels", b"[" * 100_000, 400, "depth"),
        ("POST /api/kernels", b" " * 1_100_000, 413, "1048576"),
        ("POST /api/kernels", {"name": 3}, 400, '"name" must be a string'),
        ("POST /api/kernels", {"name": "../nope"}, 404, "installed: "),
        ("POST /api/kernels", {"env": {"KERNEL_A": 1}}, 400, "KERNEL_A"),
        ("POST /api/kernels", {"env": {"KERNEL_A": "\0"}}, 400, "NUL"),
        ("POST /api/kernels", {"env": {"KERNEL_A=B": ""}}, 400, "cannot name a variable"),
        ("POST /api/kernels", {"env": {"KERNEL_A": "x" * 100_000}}, 413, "variables"),
        ("POST /api/kernels", {"env": {"KERNEL_PROFILE": "nope"}}, 400, 'profile "nope"'),
        ("POST /api/sessions", {"type": "notebook"}, 400, '"path" is missing'),
        ("POST /api/sessions", {"path": "x" * 5000, "type": "t"}, 400, "4096"),
        ("POST /api/sessions", {"path": "x", "type": "t", "kernel": {"id": "y"}}, 404, "no kernel"),
        (f"PATCH /api/sessions/{NO_SUCH}", {}, 404, "no session"),
        (f"POST /api/kernels/{NO_SUCH}/restart", None, 404, "no kernel"),
        (f"GET /api/kernels/{NO_SUCH}/channels", None, 404, "no kernel"),
        ("GET /api/kernels/%ff%0d%0a", None, 404, "no kernel"),
        ("GET /kernelspecs/scripted/kernel.py", None, 404, "no resource"),
        ("GET /kernelspecs/scripted/..%2Fscripted%2Fkernel.json", None, 404, "no resource"),
        ("PUT /api/kernels", None, 405, "GET, POST"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request(lab, line, body, status, cause):
    body = json.dumps(body) if isinstance(body, dict) else body

    problem = lab.request(*line.split(), body=body).expect(status).json

    assert cause in problem["message"] and problem["reason"]


def test_what_is_not_http_or_not_an_upgrade(lab, python):
    with lab.socket() as connection:
        connection.sendall(b"\0nonsense\r\n\r\n")
        assert connection.recv(4096).startswith(b"HTTP/1.1 400 ")
    assert lab.get(f"{python.path}/channels").json["reason"] == "invalid_upgrade"


@pytest.mark.parametrize(
    ("v1", "frame", "cause"),
    [
        (False, b"", "not one JSON object"),
        (False, b'{"header": ', "not one JSON object"),
        (False, {"header": {}}, "msg_id"),
        (False, {"header": HEADER | {"pad": "x" * 9000}}, "over 8192 bytes"),
        (False, {"content": 3}, '"content" is not one JSON object'),
        (False, {"channel": "é" * 40}, "unknown channel"),
        (False, {"channel": "iopub"}, "only a kernel"),
        (False, struct.pack(">II", 2**24 - 1, 8), "at most 4096 buffers"),
        (False, struct.pack(">III", 2, 12, 99) + b"{}", "offsets"),
        (True, b"{}", "offset count"),
        (True, struct.pack("<7Q", 6, *[2**63] * 6), "offsets"),
        (True, {"buffers": [b""] * 5000}, "over 4096 buffers"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_frame_closes_that_socket_alone(python, client, v1, frame, cause):
    if isinstance(frame, dict):
        frame = (framing.encode_v1 if v1 else framing.encode_legacy)(MESSAGE | frame)

    with python.connect(v1=v1) as offender:
        offender.socket.send(frame, websocket.ABNF.OPCODE_BINARY)
        with pytest.raises(ConnectionError, match=f"1007: .*{cause}"):
            offender.receive("nothing")

    assert client.execute("1").result == "1"


def test_a_message_over_the_limit_is_refused(start):
    client = start(profile="small").channels

    refusal = client.execute("#" * 70_000).reply.content
    assert refusal["ename"] == "RequestRefused" and "message_bytes" in refusal["evalue"]

    client.submit("#" * 200_000)
    with pytest.raises(ConnectionError, match="1009"):
        client.receive("nothing")


def test_a_request_that_the_kernel_drops_is_answered(client):
    reply = client.request("execute_request", {"no code": True}).content

    assert reply["ename"] == "ReplyLost"
