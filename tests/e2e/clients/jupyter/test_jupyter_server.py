"""jupyter_server in front of the gateway, with its own relay class and with ours."""

import hashlib
import random

import pytest
import websocket

from support import Scratch, wait_for
from support.host import TOOLS
from support.jupyter_server import OUR_CLASS, WITH_CLIENT_PACKAGE, JupyterServer, gateway_env
from support.v1 import Session

LARGE = 20_000_000
SHOW_IMAGE_WIDGET = "import ipywidgets; display(ipywidgets.Image(value=bytes(range(256))))"
ECHO_TARGET = """
import comm, hashlib
def echo(channel, message):
    digests = [hashlib.sha256(buffer).hexdigest() for buffer in message["buffers"]]
    channel.send(message["content"]["data"] | {"digests": digests}, buffers=message["buffers"])
comm.get_comm_manager().register_target("echo", echo)
"""


def start_front(scratch, gateway, *flags):
    env = gateway_env(gateway) | WITH_CLIENT_PACKAGE
    return JupyterServer(scratch, TOOLS / "jupyter-server", *flags, env=env)


@pytest.fixture(scope="module")
def stock_front(shared_gateway):
    with Scratch() as scratch, start_front(scratch, shared_gateway) as front:
        yield front


@pytest.fixture(scope="module")
def our_front(shared_gateway):
    with Scratch() as scratch, start_front(scratch, shared_gateway, OUR_CLASS) as front:
        yield front


def open_echo(channels, data, buffers=()):
    channels.execute(ECHO_TARGET).ok()
    content = {"comm_id": "echo", "target_name": "echo", "data": data}
    return channels.send("comm_open", content, buffers=buffers)


@pytest.mark.parametrize(
    "code", [SHOW_IMAGE_WIDGET, f"display({{'text/plain': 'x' * {LARGE}}}, raw=True)"]
)
def test_stock_gets_a_notice_for_what_it_cannot_carry(gateway, stock_front, code):
    with stock_front.start_kernel() as kernel:
        execution = kernel.execute(f"{code}\nprint('after')").ok()
        assert "cellblock" in execution.stderr
        assert execution.stdout == "after\n"
        assert kernel.execute("6 * 7").result == "42"


def test_buffers_that_stock_sends_as_text_reach_the_kernel(gateway, stock_front):
    with stock_front.start_kernel() as kernel:
        kernel.execute(
            "import comm; seen = []\n"
            "comm.get_comm_manager().register_target('keep', lambda _, m: seen.append(m))"
        ).ok()
        content = {"comm_id": "keep", "target_name": "keep", "data": {}}
        kernel.channels.send("comm_open", content, buffers=[bytes(range(256))])
        assert kernel.execute("bytes(seen[0]['buffers'][0]) == bytes(range(256))").result == "True"


@pytest.mark.parametrize("v1", [False, True], ids=["legacy", "v1"])
def test_our_class_carries_binary_and_large_messages_exactly(gateway, our_front, v1):
    buffers = [random.Random(1).randbytes(LARGE), b"", bytes(range(256))]
    text = random.Random(2).randbytes(LARGE // 2).hex()
    with our_front.start_kernel() as kernel:
        channels = kernel.connect(v1=v1)

        widget = channels.execute(SHOW_IMAGE_WIDGET).ok()
        assert [bytes(range(256))] in [message.buffers for message in widget.of_type("comm_open")]
        assert widget.stderr == ""

        echo = channels.receive("comm_msg", parent=open_echo(channels, {}, buffers))
        assert echo.content["data"]["digests"] == [hashlib.sha256(b).hexdigest() for b in buffers]
        assert echo.buffers == buffers

        echo = channels.receive("comm_msg", parent=open_echo(channels, {"text": text}))
        assert echo.content["data"]["text"] == text

        (output,) = channels.execute(f"display({{'text/plain': 'x' * {LARGE}}}, raw=True)").outputs
        assert output.content["data"]["text/plain"] == "x" * LARGE


def test_our_class_hangs_up_on_the_gateway_when_the_browser_leaves(gateway, our_front):
    with our_front.start_kernel() as kernel:

        def connections():
            return gateway.get(kernel.path).expect(200).json["connections"]

        kernel.execute("1").ok()
        assert connections() == 1
        kernel.channels.close()
        wait_for(lambda: connections() == 0, "the front to hang up")


def test_our_class_tells_the_browser_when_the_gateway_goes(serve, scratch):
    gateway = serve()
    with start_front(scratch, gateway, OUR_CLASS) as front:
        kernel = front.start_kernel()
        kernel.execute("1").ok()
        gateway.stop()
        with pytest.raises(ConnectionError):
            kernel.channels.receive("no_such_message")
        with pytest.raises(websocket.WebSocketBadStatusException, match="502"):
            kernel.connect()
        front.process.kill()  # jupyter_server never exits if it cannot delete its kernels


def test_a_notebook_in_a_mount_starts_in_its_own_folder(serve, scratch, jail_probe):
    scratch.write("home/a.csv", "top")
    scratch.write("home/sub/a.csv", "sub")
    gateway = serve("--mount", f"{scratch.home}:/project:rw")
    with start_front(scratch, gateway) as front:
        kernel = front.open_notebook("sub/n.ipynb")
        assert kernel.execute(jail_probe).stdout == "JAILED\n"
        assert kernel.execute("open('a.csv').read()").result == "'sub'"
        kernel.execute("from pathlib import Path; Path('b.csv').write_text('made')").ok()
        assert (scratch.home / "sub/b.csv").read_text() == "made"


def test_the_front_serves_the_gateways_kernelspecs_and_logos(gateway, stock_front):
    spec = stock_front.get("/api/kernelspecs").expect(200).json["kernelspecs"]["python3"]
    logo = stock_front.get(spec["resources"]["logo-64x64"]).expect(200)
    assert logo.body.startswith(b"\x89PNG")


def test_quitting_the_server_keeps_what_its_kernels_wrote(scratch, serve):
    gateway = serve()
    scratch.write("home/thesis/n.ipynb")
    with start_front(scratch, gateway) as front:
        kernel = front.open_notebook("thesis/n.ipynb")
        kernel.execute("open('a', 'w').write('kept')").ok()
        kernel.channels.close()

    (model,) = gateway.get("/v1/sessions").json["sessions"]
    assert model["state"] == "stopped"
    assert model["metadata"] == {"name": f"Jupyter: {scratch.home}/thesis"}
    assert Session(gateway, model["id"]).get("/files/a").body == b"kept"
