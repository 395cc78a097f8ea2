"""The control protocol (protocol/ipc/control.h), spoken to a real shim that has no jail."""

import json
import os
import socket
import struct
from typing import NamedTuple

import pytest

from support import BUILD, framing
from support.host import TIMEOUT_S

HEADER = struct.Struct("=IHHIIQQ")
ACKNOWLEDGE, START_KERNEL, STOP_KERNEL, MESSAGE = 1, 3, 4, 6
HELLO, KERNEL_EXITED, REQUEST_ABANDONED, KERNEL_ENDED = 1, 4, 5, 6


class Event(NamedTuple):
    number: int
    type: int
    target: int
    client: int = 0
    body: dict | None = None


class Link:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(TIMEOUT_S)
        self.socket.connect(str(path))
        self.reader = self.socket.makefile("rb")
        self.hello = self.receive()

    def send(self, number, kind, body, target=0, client=0):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.socket.sendall(HEADER.pack(len(body), kind, 0, target, 0, number, client) + body)

    def acknowledge(self, number):
        self.send(0, ACKNOWLEDGE, {"through": number})

    def stop(self, number, target):
        """A kernel that never started ends at once, so this causes exactly one event."""
        self.send(number, STOP_KERNEL, {"restart": False}, target)

    def receive(self):
        length, kind, _, target, _, number, client = HEADER.unpack(self.reader.read(HEADER.size))
        return Event(number, kind, target, client, json.loads(self.reader.read(length) or "null"))

    def close(self):
        self.reader.close()
        self.socket.close()


@pytest.fixture
def linger_ms():
    return 1000 * TIMEOUT_S


@pytest.fixture
def shim(scratch, linger_ms):
    settings = {
        "host_id": 60706 if os.geteuid() == 0 else 0,
        "message_bytes": 65536,
        "output_bytes": 1000,
        "linger_ms": linger_ms,
    }
    command = [BUILD / "libexec/cellblock-shim", "test", json.dumps(settings)]
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(scratch.path / "shim.sock"))
        listener.listen()
        return scratch.spawn("sh", "-c", 'exec "$@" 3<&0 <&2', "sh", *command, stdin=listener)


@pytest.fixture
def connect(scratch, shim):
    return lambda: Link(scratch.path / "shim.sock")


def test_events_are_numbered_and_kept_until_acknowledged(connect):
    first = connect()
    assert first.hello == Event(
        0, HELLO, 0, body={"version": 1, "last_request": 0, "last_event": 0}
    )
    first.acknowledge(0)
    for number in (1, 2, 3):
        first.stop(number, target=10 * number)
    events = [first.receive() for _ in range(3)]
    assert events == [Event(number, KERNEL_ENDED, 10 * number) for number in (1, 2, 3)]
    first.acknowledge(1)
    first.stop(4, target=40)
    events.append(first.receive())
    first.close()

    second = connect()
    second.acknowledge(0)
    assert second.hello.body == {"version": 1, "last_request": 4, "last_event": 4}
    assert [second.receive() for _ in range(3)] == events[1:]

    third = connect()
    third.acknowledge(3)
    assert third.receive() == events[3]
    assert second.reader.read() == b""


def test_repeated_and_unknown_requests_are_ignored(connect):
    first = connect()
    first.acknowledge(0)
    first.stop(1, target=10)
    assert first.receive() == Event(1, KERNEL_ENDED, 10)

    second = connect()
    second.acknowledge(1)
    second.stop(1, target=10)
    second.send(2, 999, {})
    second.stop(3, target=30)

    assert second.receive() == Event(2, KERNEL_ENDED, 30)


def test_a_held_message_outlasts_a_failed_start_and_is_abandoned_at_the_end(connect):
    link = connect()
    header = {"msg_id": "1", "msg_type": "execute_request"}
    parts = {"header": header, "parent_header": {}, "metadata": {}, "content": {}}
    link.acknowledge(0)

    link.send(1, MESSAGE, framing.encode_v1(parts | {"channel": "shell"}), target=1, client=77)
    link.send(2, START_KERNEL, {"argv": ["k"], "env": [], "cwd": "/"}, target=1)
    exited = link.receive()
    assert (exited.type, exited.body["error"]) == (KERNEL_EXITED, "the jail has ended")
    assert link.receive() == Event(2, KERNEL_ENDED, 1)

    link.stop(3, target=1)
    assert link.receive() == Event(3, REQUEST_ABANDONED, 1, 77, header)


@pytest.mark.parametrize("linger_ms", [0])
def test_a_frame_over_the_limit_ends_the_link_and_then_the_shim(connect, shim):
    connect().socket.sendall(HEADER.pack(2**31, MESSAGE, 0, 1, 0, 1, 0))

    shim.finish(0)
    assert "over the size limit" in shim.log
