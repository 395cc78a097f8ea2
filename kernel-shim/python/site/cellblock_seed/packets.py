"""One JSON object, with descriptors, per datagram: the Python side of protocol/base/packet.h."""

from __future__ import annotations

import json
import os
import socket
from typing import Any

MAX_BYTES = 128 * 1024
MAX_DESCRIPTORS = 8

Packet = dict[str, Any]


def send(channel: socket.socket, packet: Packet) -> None:
    channel.send(json.dumps(packet).encode(), socket.MSG_NOSIGNAL)


def receive(channel: socket.socket) -> tuple[Packet, list[int]]:
    data, fds, _, _ = socket.recv_fds(channel, MAX_BYTES, MAX_DESCRIPTORS)
    if not data:
        raise EOFError
    for fd in fds:
        os.set_inheritable(fd, False)
    return json.loads(data), fds
