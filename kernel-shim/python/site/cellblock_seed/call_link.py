"""Carries one cell's calls of host functions, and their answers, on the kernel's stdin socket.

A socket belongs to one thread, and an interrupt must not land between a message's frames. So a
thread of its own does the work, from the first call to the cell's end. The cell's prompts need the
same socket, and take the same way. sessions/executions/host_calls.h describes the messages.
"""

from __future__ import annotations

import collections
import contextlib
import hmac
import json
import os
import signal
import sys
import threading
import uuid
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import zmq

from cellblock_seed import linux, output

# As in sessions/executions/host_calls.c.
_MAX_OPEN, _MAX_OPEN_BYTES = 64, 16 << 20
_SHIM = b"cellblock"  # as in kernel-shim/shim/channel_socket.c
_DELIMITER = b"<IDS|MSG>"
_END_OF_INPUT = "\x04"
_ENDED = b'{"error":{"ename":"NotOffered","evalue":"the cell that was offered it has ended"}}'


class Call:
    def __init__(self, members: bytes, done: Callable[[bytes], Any]) -> None:
        self.members = members  # of its JSON object
        self.done = done  # takes the answer's content, in the link's thread
        self.number = 0  # until it is sent
        self.is_withdrawn = False


class Link:
    def __init__(self, kernel: Any, header: dict[str, Any]) -> None:
        self._kernel, self._session, self._socket = kernel, kernel.session, kernel.stdin_socket
        self._parent = self._session.pack(header)
        self._prefix = uuid.uuid4().hex  # of its messages' ids, which answers name as their parent
        self._lock = threading.RLock()  # of the next five
        self._threads: list[threading.Thread] = []
        self._bell = -1
        self._is_started = self._is_closed = False
        self._jobs: collections.deque[Callable[[], None]] = collections.deque()

        self._turn = (
            threading.RLock()
        )  # of the socket and the rest: the thread's, then the closer's
        self._waiting: collections.deque[Call] = collections.deque()
        self._open: dict[str, Call] = {}
        self._open_bytes = self._count = 0
        self._prompts: list[Callable[[str], None]] = []

    def open(self) -> None:
        self._kernel._input_request = self._prompt

    def close(self) -> None:
        vars(self._kernel).pop("_input_request", None)
        with self._lock:
            self._is_closed = True
            if self._bell >= 0:
                os.write(self._bell, output.ONE)
        for thread in self._threads:
            if thread.ident:
                thread.join()
        with self._turn:
            self._fail_all()
            bell, self._bell = self._bell, -1
            if bell >= 0:
                os.close(bell)

    def begin(self, call: Call) -> None:
        if not self._post(lambda: self._waiting.append(call), starts=True):
            call.done(_ENDED)

    def withdraw(self, call: Call) -> None:
        call.is_withdrawn = True
        self._post(lambda: self._give_up(call))

    def _prompt(self, prompt: str, ident: Any, parent: Any, password: bool = False) -> str:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        answers: SimpleQueue[str] = SimpleQueue()
        content = {"prompt": prompt, "password": password}

        def ask() -> None:
            self._prompts.append(answers.put)
            self._session.send(self._socket, "input_request", content, parent, ident=ident)

        def forget() -> None:
            with contextlib.suppress(ValueError):
                self._prompts.remove(answers.put)

        try:
            answer = answers.get() if self._post(ask, starts=True) else _END_OF_INPUT
        finally:
            self._post(forget)
        if answer == _END_OF_INPUT:
            raise EOFError
        return answer

    def _post(self, job: Callable[[], None], starts: bool = False) -> bool:
        with self._lock:
            if self._is_closed or not (self._is_started or starts):
                return False
            if not self._is_started:
                self._start()
            self._jobs.append(job)
            os.write(self._bell, output.ONE)
        return True

    def _start(self) -> None:
        """After an interrupt here, nobody knows if the thread began. So a second may follow."""
        if self._bell < 0:
            self._bell = linux.event_file(0, False)
            os.set_inheritable(self._bell, False)
        self._threads.append(threading.Thread(target=self._run, name="Host functions", daemon=True))
        self._threads[-1].start()
        self._is_started = True

    def _run(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGURG))
        with self._turn:
            sources = [(self._socket, zmq.POLLIN), (self._bell, zmq.POLLIN)]
            try:
                while not self._is_closed:
                    for source, _ in zmq.zmq_poll(sources, -1):
                        if source is self._socket:
                            self._take(self._socket.recv_multipart())
                        else:
                            os.read(self._bell, len(output.ONE))
                    self._do_jobs()
                    self._send_waiting()
            finally:
                with self._lock:
                    self._is_closed = True
                self._fail_all()

    def _fail_all(self) -> None:
        self._do_jobs()
        while self._open:
            self._open.popitem()[1].done(_ENDED)
        while self._waiting:
            self._waiting.pop().done(_ENDED)
        while self._prompts:
            self._prompts.pop()(_END_OF_INPUT)

    def _do_jobs(self) -> None:
        while self._jobs:
            self._jobs.popleft()()

    def _send(self, kind: str, number: int, content: bytes) -> None:
        header = f'{{"msg_id":"{self._prefix}_{number}","msg_type":"cellblock_{kind}"}}'
        parts = [header.encode(), self._parent, b"{}", content]
        output.send_frames(self._socket, [_SHIM, _DELIMITER, self._session.sign(parts), *parts])

    def _announce(self, call: Call) -> None:
        self._send("call", call.number, b'{"id":%d,%s}' % (call.number, call.members))

    def _send_waiting(self) -> None:
        while self._waiting and len(self._open) < _MAX_OPEN and self._open_bytes < _MAX_OPEN_BYTES:
            call = self._waiting.popleft()
            if call.is_withdrawn:
                continue
            self._count = call.number = self._count + 1
            self._open[f"{self._prefix}_{call.number}"] = call
            self._open_bytes += len(call.members)
            self._announce(call)

    def _settle(self, message_id: str) -> Call | None:
        call = self._open.pop(message_id, None)
        self._open_bytes -= len(call.members) if call else 0
        return call

    def _give_up(self, call: Call) -> None:
        if self._settle(f"{self._prefix}_{call.number}"):
            self._send("call_withdrawn", call.number, b'{"id":%d}' % call.number)

    def _take(self, frames: list[bytes]) -> None:
        signature, *parts = frames[frames.index(_DELIMITER) + 1 :][:5]
        if not hmac.compare_digest(signature, self._session.sign(parts)):
            return
        kind = json.loads(parts[0]).get("msg_type")
        if kind == "cellblock_answer":
            if call := self._settle(json.loads(parts[1])["msg_id"]):
                call.done(parts[3])
        elif kind == "cellblock_calls_request":
            self._send("calls_reply", 0, b"{}")
            for call in self._open.values():
                self._announce(call)
        elif kind == "input_reply" and self._prompts:
            self._prompts.pop(0)(json.loads(parts[3]).get("value", ""))
