"""Stand-ins for an API that wants a key, and for a company's proxy."""

import base64
import gzip
import hashlib
import json
import select
import socket
import ssl
import subprocess
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

from .loopback import ADDRESS, Background


def make_certificate(folder, name="host"):
    """One that signs itself, for *.example.test and ADDRESS. The second file is its key."""
    files = folder / f"{name}.pem", folder / f"{name}.key"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    request += f" -subj /CN={name} -addext subjectAltName=DNS:*.example.test,IP:{ADDRESS}"
    argv = [*request.split(), "-out", files[0], "-keyout", files[1]]
    subprocess.run(argv, check=True, capture_output=True)
    return files


def use_tls(server, certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate)
    context.set_alpn_protocols(["http/1.1"])
    server.socket = context.wrap_socket(
        server.socket, server_side=True, do_handshake_on_connect=False
    )
    server.handle_error = lambda *_: None  # some clients are meant to refuse it
    return server


class ApiHost(Background, ThreadingHTTPServer):
    """Echoes the Authorization header in several ways. `seen` has each request's headers."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            self.server.seen.append(self.headers)
            self.server.peers.append(self.client_address)
            self.key = self.headers.get("Authorization", "").encode()
            getattr(self, self.path.strip("/") or "echo")()

        do_POST = do_GET

        def answer(self, body, status=200, **headers):
            self.send_response(status)
            for name, value in {"Content_Length": len(body), **headers}.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(body)

        def echo(self):
            self.answer(self.key, X_Echo=self.key.decode())

        def mirror(self):
            self.answer(self.rfile.read(int(self.headers["Content-Length"])))

        def encoded(self):
            self.answer(json.dumps({"key": base64.b64encode(b"a" + self.key).decode()}).encode())

        def packed(self):
            self.answer(gzip.compress(self.key * 10_000), Content_Encoding="gzip")

        def trickle(self):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
            for byte in self.key:
                self.wfile.write(b"1\r\n%c\r\n" % byte)
            self.wfile.write(b"0\r\n\r\n")

        def part(self):
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            body = self.key[first : last + 1]
            span = f"bytes {first}-{first + len(body) - 1}/{len(self.key)}"
            self.answer(body, 206, Content_Range=span)

        def away(self):
            self.answer(b"", 302, Location=f"https://other.example.test:{self.server.port}/")

        def socket(self):
            nonce = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
            self.send_response(101)
            self.send_header("Connection", "Upgrade")
            self.send_header("Upgrade", "websocket")
            proof = base64.b64encode(hashlib.sha1(nonce.encode()).digest()).decode()
            self.send_header("Sec-WebSocket-Accept", proof)
            self.end_headers()
            self.rfile.read(6)  # an empty message
            rest = self.key[12:]
            self.wfile.write(b"\x01\x0c%b\x80%c%b" % (self.key[:12], len(rest), rest))
            self.close_connection = True

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__((ADDRESS, 0), self.Handler)
        self.seen, self.peers = [], []

    @property
    def last_key(self):
        return self.seen[-1]["Authorization"]


class CompanyProxy(Background, ThreadingTCPServer):
    """Wants `login`, takes every name for ADDRESS, and notes each request's line in `lines`."""

    daemon_threads = True

    class Handler(StreamRequestHandler):
        rbufsize = 0

        def handle(self):
            head = list(iter(lambda: self.rfile.readline().strip(), b""))
            method, target, version = head[0].decode().split()
            login = b"Proxy-Authorization: Basic " + base64.b64encode(self.server.login.encode())
            self.server.lines.append(f"{method} {target}")
            if login not in head:
                self.wfile.write(b"HTTP/1.1 407 Who?\r\nContent-Length: 0\r\n\r\n")
                return
            if method == "TRACE":
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + b"\n".join(head))
                return
            url = urlsplit(f"//{target}" if method == "CONNECT" else target)
            with socket.create_connection((ADDRESS, url.port)) as origin, suppress(OSError):
                if method == "CONNECT":
                    self.wfile.write(b"HTTP/1.0 200 Go on\r\n\r\n")
                else:
                    head[0] = f"{method} {url.path} {version}".encode()
                    origin.sendall(b"\r\n".join([*head, b"", b""]))
                other = {origin: self.connection, self.connection: origin}
                while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    def __init__(self, login):
        super().__init__((ADDRESS, 0), self.Handler)
        self.login, self.lines = login, []
