"""Stand-ins for the internet. They listen on a loopback address that NO_PROXY leaves out."""

import socket
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler, UDPServer

ADDRESS = "127.0.0.2"


class Background:
    """Serves from a thread for the length of a `with` block."""

    port = property(lambda self: self.server_address[1])

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Origin(Background, ThreadingHTTPServer):
    """Serves `pages`, which maps paths to bytes, and notes each path asked for in `requests`."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            self.server.requests.append(self.path)
            page = self.server.pages.get(self.path)
            self.send_response(404 if page is None else 200)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(page or b"")))
            self.end_headers()
            self.wfile.write(page or b"")

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__((ADDRESS, 0), self.Handler)
        self.pages = {"/": b"hello"}
        self.requests = []


class NameServer(Background, UDPServer):
    """Says that every name is at ADDRESS, and notes each in `names`."""

    class Handler(BaseRequestHandler):
        def handle(self):
            query, server = self.request
            labels, at = [], 12
            if len(query) <= at:
                return
            while query[at]:
                labels.append(query[at + 1 : at + 1 + query[at]].decode().lower())
                at += 1 + query[at]
            self.server.names.append(".".join(labels))
            wants_ipv4 = query[at + 1 : at + 3] == b"\0\1"
            head = query[:2] + struct.pack("!5H", 0x8180, 1, wants_ipv4, 0, 0)
            record = struct.pack("!3HIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(ADDRESS)
            server.sendto(head + query[12 : at + 5] + record * wants_ipv4, self.client_address)

    def __init__(self):
        super().__init__((ADDRESS, 0), self.Handler)
        self.names = []
