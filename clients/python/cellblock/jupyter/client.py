"""jupyter_client's interface to a kernel, over the gateway's WebSocket."""

import contextlib
import json
import ssl
import threading
from typing import Any

import websocket
from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.jsonutil import json_default
from jupyter_server.services.kernels.connection.base import (
    deserialize_binary_message,
    serialize_binary_message,
)

from ._gateway import channels_url, request_options
from .channel import Channel, Message


def _open_socket(url: str) -> websocket.WebSocket:
    options = request_options()
    tls = {
        "ca_certs": options.get("ca_certs"),
        "certfile": options.get("client_cert"),
        "keyfile": options.get("client_key"),
    }
    if not options["validate_cert"]:
        tls |= {"cert_reqs": ssl.CERT_NONE, "check_hostname": False}
    socket = websocket.create_connection(
        url,
        header=options["headers"],
        timeout=options["connect_timeout"],
        sslopt=tls,
        suppress_origin=True,
        skip_utf8_validation=True,  # slow, and json.loads checks again
    )
    socket.settimeout(None)  # a cell may be silent for as long as it likes
    return socket


class KernelClient(AsyncKernelClient):
    """What `KernelManager.client()` returns."""

    def __init__(self, kernel_id: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._kernel_id = kernel_id
        self._socket: websocket.WebSocket | None = None
        self._reader: threading.Thread | None = None
        self._channels = {
            name: Channel(name, self._send) for name in ("shell", "iopub", "stdin", "control")
        }

    shell_channel = property(lambda self: self._channels["shell"])
    iopub_channel = property(lambda self: self._channels["iopub"])
    stdin_channel = property(lambda self: self._channels["stdin"])
    control_channel = property(lambda self: self._channels["control"])

    @property
    def channels_running(self) -> bool:
        return self._reader is not None and self._reader.is_alive()

    def start_channels(self, *_: bool, **__: bool) -> None:
        """Opens the WebSocket, which always carries every channel."""
        self._socket = _open_socket(channels_url(self._kernel_id, self.session.session))
        self._reader = threading.Thread(target=self._read, args=[self._socket], daemon=True)
        self._reader.start()

    def stop_channels(self) -> None:
        if self._socket is not None and self._reader is not None:
            with contextlib.suppress(OSError):
                self._socket.abort()  # wakes the reader
            self._reader.join()
            self._socket.shutdown()
            self._socket = None

    async def _async_is_alive(self) -> bool:
        """The gateway restarts a crashed kernel, and closes the socket of one that has gone."""
        return self.channels_running

    is_alive = _async_is_alive

    def _send(self, message: Message) -> None:
        if self._socket is None:
            raise RuntimeError("the channels are not running: call start_channels first")
        if message.get("buffers"):
            self._socket.send_bytes(serialize_binary_message(message))
        else:
            self._socket.send_text(json.dumps(message, default=json_default))

    def _read(self, socket: websocket.WebSocket) -> None:
        with contextlib.suppress(websocket.WebSocketException, OSError):
            while True:
                opcode, data = socket.recv_data()
                if opcode == websocket.ABNF.OPCODE_CLOSE:
                    return
                is_binary = opcode == websocket.ABNF.OPCODE_BINARY
                self._route(deserialize_binary_message(data) if is_binary else json.loads(data))

    def _route(self, message: Message) -> None:
        header = message["header"]
        message.update(msg_id=header["msg_id"], msg_type=header["msg_type"])
        message.setdefault("buffers", [])
        self._channels[message["channel"]].deliver(message)
