"""jupyter_server's gateway clients die on binary frames and on messages over 10 MiB."""

import pytest

from support import framing

TORNADO = {"User-Agent": "Tornado/6.5"}
BINARY = "publish('comm_msg', {}, b'\\xff')"
HUGE = "publish('display_data', {'data': 'x' * 11_000_000})"


@pytest.mark.parametrize(("code", "cause"), [(BINARY, "binary buffers"), (HUGE, "10 MiB")])
def test_only_the_stock_client_gets_a_notice_instead(start, code, cause):
    kernel = start()
    stock = kernel.connect(headers=TORNADO)
    ours = kernel.connect(headers=TORNADO | {"Cellblock-Client": "python"})

    run = stock.execute(f"{code}; say('after')").ok()

    assert cause in run.stderr and "cellblock.jupyter.WebSocketConnection" in run.stderr
    assert run.stdout == "after" and not run.of_type("comm_msg", "display_data")
    assert ours.receive(where=lambda message: message.type in ("comm_msg", "display_data"))


def test_a_reply_that_it_cannot_take_becomes_an_error(start):
    client = start().connect(headers=TORNADO)
    message = client.message("echo_request", buffers=[b"\xff"])

    client.socket.send(framing.encode_legacy(message))  # binary in a text frame, as it sends them

    reply = client.receive("echo_reply", parent=message.id).content
    assert reply["ename"] == "ReplyLost" and "binary buffers" in reply["evalue"]


def test_the_client_that_names_no_channel_is_spared_too(start):
    client = start().channels
    message = client.message("execute_request", {"code": BINARY})
    del message["channel"]

    run = client.collect(client.send_message(message))

    assert "binary buffers" in run.stderr
    assert all(each["msg_id"] == each.id and each["msg_type"] == each.type for each in run.messages)
