"""A kernel that breaks the rules harms its own session only, and its client is told the cause."""

import re
from pathlib import Path

import pytest

from support import BUILD, wait_for

pytestmark = pytest.mark.parametrize("user", ["root", "ordinary"])

DEAF = """
obeys_shutdown = False
for number in (signal.SIGINT, signal.SIGTERM): signal.signal(number, signal.SIG_IGN)
"""


@pytest.fixture(autouse=True)
def bystander(start):
    kernel = start()
    yield
    assert kernel.execute("say(6 * 7)").stdout == "42"
    assert kernel.model["cellblock"]["last_death"] is None


def test_a_bad_message_is_replaced_by_a_notice(start):
    kernel = start(profile="small")

    for code, cause in [
        ("say('bad', key='wrong')", "wrong signature"),
        ("f = frames('stream', {}); f[1] = b''; iopub.send_multipart(f)", "wrong signature"),
        ("f = frames('stream', {}); f[5] = b'{ }'; iopub.send_multipart(f)", "wrong signature"),
        ("publish('stream', b'{\"text\": ')", '"content" is not one JSON object'),
        ("publish('stream', b'{\"a\":' + b'[' * 9999 + b']' * 9999 + b'}')", "not one JSON object"),
        ("publish('', {})", "msg_type"),
        ("say('bad', parent={'pad': 'x' * 9000})", "over 8192 bytes"),
        ("iopub.send(b'bad')", "needs a delimiter"),
        ("publish('comm_msg', {}, *[b''] * 5000)", "over 4096 buffers"),
        ("publish('comm_msg', {}, *[bytes(30000)] * 3)", "message_bytes"),
    ]:
        run = kernel.execute(f"{code}; say('good')").ok()
        assert cause in run.stderr and run.stdout == "good", code


def test_a_forged_reply_fails_its_request(start):
    forgery = "shell.send_multipart([*route, *frames('execute_reply', {'status': 'ok'}, key='x')])"

    reply = start().execute(forgery).reply.content

    assert reply["ename"] == "ReplyLost" and "wrong signature" in reply["evalue"]


def test_json_that_python_lets_through_is_mended(start):
    run = start().execute(r"""publish('novelty', b'{"a": NaN, "b": "\xff", "c": -Infinity}')""")

    assert run.of_type("novelty")[0].content == {"a": None, "b": "\ufffd", "c": None}


@pytest.mark.parametrize(
    "code",
    [
        "say('x' * 100_000)",
        "shell.send_multipart([*route, *frames('execute_reply', {'x': 'x' * 100_000})])",
    ],
)
def test_a_frame_over_the_limit_leaves_no_cell_hanging(start, code):
    kernel = start(profile="small")

    run = kernel.execute(f"n = 7; {code}")

    assert "message_bytes" in run.stderr + run.reply.content.get("evalue", "")
    assert kernel.execute("say(n)").stdout == "7"


def test_a_kernel_that_keeps_forging_is_killed(start):
    kernel = start()

    kernel.execute("for _ in range(200): say('bad', key='wrong')\nhang()")

    wait_for(lambda: kernel.model["cellblock"]["last_death"])
    assert "forged or malformed" in kernel.model["cellblock"]["last_death"]["message"]
    assert kernel.execute("say('new')").stdout == "new"


def test_an_endless_message_cannot_fill_the_hosts_memory(serve, scripted_spec):
    """libzmq either drops the connection or aborts when the shim reaches its cap."""
    if b"__asan_init" in (BUILD / "libexec/cellblock-shim").read_bytes():
        pytest.skip("under ASan the shim's memory has no cap")
    scripted_spec()
    gateway = serve(config={"profiles": {"default": {"limits": {"message_bytes": 65536}}}})
    kernel = gateway.start_kernel("scripted")

    run = kernel.execute("send_endless_message(500)")

    (shim,) = gateway.process.family("cellblock-shim")
    peak_kib = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{shim.pid}/status").read_text())[1]
    assert int(peak_kib) < 256 * 1024
    assert "message_bytes" in run.stderr or "shim ended" in run.reply.content["evalue"]
    assert kernel.execute("say('next')").stdout == "next"


def test_a_flood_to_a_client_that_does_not_read_is_bounded(lab, start):
    kernel = start()
    flood = "for _ in range(150): publish('display_data', b'{\"x\":\"%s\"}' % (b'x' * 1_000_000))"
    cell = kernel.channels.submit(flood)
    kernel.channels.receive("execute_input", parent=cell)
    wait_for(lambda: kernel.model["execution_state"] == "idle")

    run = kernel.channels.collect(cell).ok()

    assert "client_backlog_bytes" in run.stderr
    assert len(run.of_type("display_data")) < 100


def test_requests_that_the_kernel_ignores_do_not_shut_out_cells(start):
    client = start().channels
    ignored = [client.send("ignored_request", channel="control") for _ in range(16384)]
    client.request("ping_request", channel="control")

    assert client.execute("say(1)").ok().stdout == "1"
    assert client.receive("ignored_reply", parent=ignored[0]).content["ename"] == "ReplyLost"


def test_a_cell_past_its_time_is_interrupted_and_then_killed(start):
    kernel = start(profile="hurried")

    polite = kernel.execute("hang()")
    deaf = kernel.execute(f"{DEAF}\nhang()")

    assert polite.reply.content["ename"] == "KeyboardInterrupt" and "time limit" in polite.stderr
    assert "ignored the interrupt" in deaf.reply.content["evalue"]


def test_a_kernel_that_ignores_every_signal_is_still_deleted(lab, start):
    kernel = start()
    cell = kernel.channels.submit(f"{DEAF}\nhang()")
    kernel.channels.receive("stream", parent=cell)

    lab.delete(kernel.path).expect(204)

    assert kernel.channels.collect(cell).status == "aborted"
