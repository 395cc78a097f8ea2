"""The server that the tests run in a jail, on threads of its kernel."""

import base64
import hashlib
import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

PIECE = bytes(range(256)) * 256
state = {"sent": 0, "closed": set(), "seen": []}
gate = threading.Semaphore(0)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def pieces(self):
        if "Transfer-Encoding" in self.headers:
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size)
                self.rfile.readline()
            self.rfile.readline()
        left = int(self.headers.get("Content-Length", 0))
        while left and (piece := self.rfile.read(min(left, len(PIECE)))):
            left -= len(piece)
            yield piece

    def answer(self, body, status=200, headers=()):
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def on_echo(self):
        digest = hashlib.sha256()
        for piece in self.pieces():
            digest.update(piece)
        seen = {"method": self.command, "target": self.path, "headers": self.headers.items()}
        self.answer(json.dumps(seen | {"sha256": digest.hexdigest()}).encode())

    def on_late(self):
        gate.acquire()
        self.on_echo()

    def on_raw(self):
        """The request's body is the answer, byte for byte."""
        self.wfile.write(b"".join(self.pieces()))

    def on_refuse(self):
        self.answer(b"too much", 413)

    def on_page(self):
        query = parse_qs(urlsplit(self.path).query)
        self.answer(query.get("html", [""])[0].encode(), headers=[("Content-Type", "text/html")])

    def on_events(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: 1\n\n")
        if "wait" in self.path:
            gate.acquire()
            self.wfile.write(b"data: 2\n\n")
        else:
            self.rfile.read()
            state["closed"].add(self.headers["X-Tag"])

    def on_flood(self):
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        self.connection.settimeout(0.2)
        state["sent"] = 0
        with suppress(TimeoutError):
            while state["sent"] < 2**28:
                state["sent"] += self.connection.send(PIECE[state["sent"] % 256 :])
        state["closed"].add(self.headers["X-Tag"])

    def on_socket(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest())
        self.wfile.write(
            b"HTTP/1.1 101 Go on\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Accept: " + accept + b"\r\n\r\n\x81\x05hello"
        )
        while len(head := self.rfile.read(2)) == 2:
            more = self.rfile.read({126: 2, 127: 8}.get(head[1] & 127, 0))
            size = int.from_bytes(more, "big") or head[1] & 127
            mask = int.from_bytes((self.rfile.read(4) * (size // 4 + 1))[:size], "big")
            data = (int.from_bytes(self.rfile.read(size), "big") ^ mask).to_bytes(size, "big")
            self.wfile.write(bytes([head[0], head[1] & 127]) + more + data)
        state["closed"].add(self.headers["X-Tag"])

    def serve(self):
        state["seen"].append(f"{self.path}\n{self.headers}")
        name = self.path.partition("?")[0].rpartition("/")[2]
        getattr(self, f"on_{name}", self.on_echo)()

    do_GET = do_HEAD = do_POST = do_PUT = do_OPTIONS = do_PROPFIND = serve


def listen(port, address="127.0.0.1"):
    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        request_queue_size = 512

    threading.Thread(target=Server((address, port), Handler).serve_forever, daemon=True).start()
