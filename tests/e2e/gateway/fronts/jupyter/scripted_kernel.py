"""A tiny kernel whose cells run among this module's names, so that they can misuse its sockets.

It starts several times faster than ipykernel. Usage: scripted_kernel.py CONNECTION_FILE
"""

import contextlib
import hmac
import json
import os
import signal
import socket
import sys
import threading
import time
import uuid

import zmq

FRAME_WITH_MORE = b"\x03" + (32768).to_bytes(8, "big") + bytes(32768)

with open(sys.argv[1]) as file:
    CONNECTION = json.load(file)
context = zmq.Context()
request = {}  # the header of the request that the shell is handling
route = []  # and its routing frames
beating = threading.Event()
interrupts = []  # the interrupt_request messages so far
obeys_shutdown = True


def bind(kind, name):
    bound = context.socket(kind)
    bound.sndhwm = 0
    bound.bind(f"tcp://{CONNECTION['ip']}:{CONNECTION[f'{name}_port']}")
    return bound


shell, control, stdin, hb = (bind(zmq.ROUTER, name) for name in ("shell", "control", "stdin", "hb"))
iopub = bind(zmq.PUB, "iopub")


def frames(msg_type, content, parent=None, key=CONNECTION["key"]):
    """A signed message. `content` may be bytes, which are sent as they are."""
    header = {"msg_id": uuid.uuid4().hex, "msg_type": msg_type, "session": "s", "version": "5.3"}
    parts = [header, parent or request, {}, content]
    parts = [part if isinstance(part, bytes) else json.dumps(part).encode() for part in parts]
    signature = hmac.new(key.encode(), b"".join(parts), "sha256").hexdigest()
    return [b"<IDS|MSG>", signature.encode(), *parts]


def publish(msg_type, content, *buffers, **options):
    iopub.send_multipart([*frames(msg_type, content, **options), *buffers])


def say(text, **options):
    publish("stream", {"name": "stdout", "text": str(text)}, **options)


def hang():
    """Says "hanging", and waits until a signal ends the wait."""
    say("hanging")
    while True:
        time.sleep(0.01)


def send_endless_message(megabytes):
    """libzmq holds a message back until its last frame, so this speaks ZMTP 3.0 by hand."""
    stdin.close(0)
    while True:
        try:
            listener = socket.create_server((CONNECTION["ip"], CONNECTION["stdin_port"]))
            break
        except OSError:
            time.sleep(0.01)
    while megabytes:
        peer, _ = listener.accept()
        with peer, contextlib.suppress(ConnectionError):  # The shim redials once after a break.
            greet(peer)
            while megabytes:
                peer.sendall(32 * FRAME_WITH_MORE)
                megabytes -= 1


def greet(peer):
    ready = b"\x05READY\x0bSocket-Type\0\0\0\x06ROUTER"
    peer.sendall((b"\xff" + bytes(8) + b"\x7f\x03\x00NULL").ljust(64, b"\0"))
    peer.recv(64, socket.MSG_WAITALL)
    peer.sendall(bytes([4, len(ready)]) + ready)


def receive(source):
    parts = source.recv_multipart()
    at = parts.index(b"<IDS|MSG>")
    return parts[:at], json.loads(parts[at + 2]), json.loads(parts[at + 5]), parts[at + 6 :]


def answer(target, to, header, content, *buffers):
    msg_type = header["msg_type"].removesuffix("_request") + "_reply"
    target.send_multipart([*to, *frames(msg_type, content, header), *buffers])


def serve_control():
    while True:
        to, header, content, buffers = receive(control)
        if header["msg_type"] == "ignored_request":
            continue
        if header["msg_type"] == "shutdown_request" and obeys_shutdown:
            os._exit(0)
        if header["msg_type"] == "interrupt_request":
            interrupts.append(header)
            os.kill(os.getpid(), signal.SIGINT)
        answer(control, to, header, {"status": "ok", "echo": content}, *buffers)


def serve_heartbeat():
    while True:
        ping = hb.recv_multipart()
        beating.wait()
        hb.send_multipart(ping)


def run(code):
    publish("execute_input", {"code": code, "execution_count": 1})
    try:
        exec(code, globals())
    except BaseException as error:
        return {"status": "error", "ename": type(error).__name__, "evalue": str(error)}
    return {"status": "ok"}


def serve_shell():
    global request, route
    while True:
        route, request, content, buffers = receive(shell)
        publish("status", {"execution_state": "busy"})
        if request["msg_type"] == "execute_request":
            answer(shell, route, request, run(content["code"]))
        else:
            answer(shell, route, request, {"status": "ok", "echo": content}, *buffers)
        publish("status", {"execution_state": "idle"})


beating.set()
for task in (serve_control, serve_heartbeat):
    threading.Thread(target=task, daemon=True).start()
serve_shell()
