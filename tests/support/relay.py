"""A TCP relay in front of a test's gateway, which breaks connections on request."""

import select
import socket
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from .loopback import Background


class Relay(Background, ThreadingTCPServer):
    """Each item of `cuts` ends one connection, just before those bytes come from the gateway."""

    daemon_threads = True

    class Handler(BaseRequestHandler):
        def handle(self):
            self.server.connections += 1
            with suppress(OSError), self.server.gateway.socket() as gateway:
                self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while self.pass_on(gateway):
                    continue

        def pass_on(self, gateway):
            source = select.select([self.request, gateway], [], [])[0][0]
            data, cuts = source.recv(65536), self.server.cuts
            if source is gateway and cuts and cuts[0] in data:
                self.request.sendall(data.partition(cuts.pop(0))[0])
                return False
            (self.request if source is gateway else gateway).sendall(data)
            return bool(data)

    def __init__(self, gateway):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.gateway = gateway
        self.url = f"http://127.0.0.1:{self.port}"
        self.cuts = []
        self.connections = 0
