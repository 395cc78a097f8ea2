"""Connections that a client opens to a gateway of the test's own, and then only holds."""

from contextlib import ExitStack, closing, contextmanager


@contextmanager
def holding(client, count):
    """Makes one request on each of `count` connections, and yields their statuses."""
    with ExitStack() as stack:
        statuses = []
        for _ in range(count):
            connection = stack.enter_context(closing(client.connection()))
            connection.request("GET", "/api/kernels", headers=client.headers())
            response = connection.getresponse()
            response.read()
            statuses.append(response.status)
        yield statuses


@contextmanager
def loitering(client, count):
    """Begins a request on each of `count` connections, and shows no token."""
    with ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(client.socket()).sendall(b"GET /api/kernels HTTP/1.1\r\n")
        yield
