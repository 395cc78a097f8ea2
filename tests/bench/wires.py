"""Minimal transports that do the same work per message, so that neither is favoured.

Each sends a shell request as its four JSON parts, and receives a message as its four JSON parts.
"""

import hmac
import json
import os
import struct
from itertools import accumulate, pairwise
from socket import IPPROTO_TCP, TCP_QUICKACK

import zmq

from support import V1, Channels
from support.host import TIMEOUT_S

DELIMITER = b"<IDS|MSG>"


class ZeroMqWire:
    def __init__(self, connection):
        self._key = connection["key"].encode()
        self._shell = self._connect(zmq.DEALER, connection["shell_port"])
        self._iopub = self._connect(zmq.SUB, connection["iopub_port"])
        self._iopub.subscribe(b"")
        self._sockets = [(self._iopub, zmq.POLLIN), (self._shell, zmq.POLLIN)]

    @staticmethod
    def _connect(kind, port):
        socket = zmq.Context.instance().socket(kind)
        socket.linger = 0
        socket.reconnect_ivl = 2  # milliseconds; the default of 100 would pad start times
        socket.connect(f"tcp://127.0.0.1:{port}")
        return socket

    def _sign(self, parts):
        return hmac.digest(self._key, b"".join(parts), "sha256").hex().encode()

    def iopub_is_live(self, timeout_ms):
        return bool(self._iopub.poll(timeout_ms))

    def send(self, parts):
        self._shell.send_multipart([DELIMITER, self._sign(parts), *parts])

    def receive(self):
        (socket, _), *_ = zmq.zmq_poll(self._sockets, TIMEOUT_S * 1000)
        frames = socket.recv_multipart()
        start = frames.index(DELIMITER) + 2
        parts = frames[start : start + 4]
        assert frames[start - 1] == self._sign(parts)
        return parts

    def close(self):
        self._shell.close()
        self._iopub.close()


class WebSocketWire:
    """The v1 framing. websocket-client does the handshake only: its frame code is slow."""

    v1 = True

    def __init__(self, http, kernel_id, quick_ack):
        self._quick_ack = quick_ack
        self._channels = Channels(http, kernel_id, v1=self.v1)
        assert (self._channels.socket.getsubprotocol() == V1) == self.v1
        self._socket = self._channels.socket.sock
        self._reader = self._socket.makefile("rb")

    def send(self, parts):
        parts = [b"shell", *parts]
        offsets = accumulate(map(len, parts), initial=8 * 7)
        self._send_frame(0x2, struct.pack("<7Q", 6, *offsets) + b"".join(parts))

    def receive(self):
        if self._quick_ack:
            self._socket.setsockopt(IPPROTO_TCP, TCP_QUICKACK, 1)
        data = self._receive_message()
        offsets = struct.unpack_from("<5Q", data, 16)
        return [data[start:end] for start, end in pairwise(offsets)]

    def _send_frame(self, opcode, payload):
        size = len(payload)
        length = bytes([0x80 | size]) if size < 126 else struct.pack(">BH", 0x80 | 126, size)
        key = os.urandom(4)
        mask = int.from_bytes((key * (size // 4 + 1))[:size], "big")
        masked = (int.from_bytes(payload, "big") ^ mask).to_bytes(size, "big")
        self._socket.sendall(bytes([0x80 | opcode]) + length + key + masked)

    def _receive_message(self):
        fragments = []
        while True:
            first, size = self._reader.read(2)
            if size >= 126:
                size = int.from_bytes(self._reader.read(2 if size == 126 else 8), "big")
            payload = self._reader.read(size)
            if first & 0xF == 0x9:
                self._send_frame(0xA, payload)
                continue
            assert first & 0xF != 0x8, f"closed: {payload}"
            fragments.append(payload)
            if first & 0x80:
                return b"".join(fragments)

    def close(self):
        self._reader.close()
        self._channels.close()


class JsonWire(WebSocketWire):
    """The default framing, which is the one that jupyter_server speaks to a gateway."""

    PARTS = ("header", "parent_header", "metadata", "content")
    v1 = False

    def send(self, parts):
        message = dict(zip(self.PARTS, map(json.loads, parts), strict=True), channel="shell")
        self._send_frame(0x1, json.dumps(message).encode())

    def receive(self):
        message = json.loads(self._receive_message())
        return [json.dumps(message[part]).encode() for part in self.PARTS]
