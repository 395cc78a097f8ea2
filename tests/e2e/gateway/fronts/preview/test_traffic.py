"""What passes between a client and a server in a jail."""

import hashlib
import http.client
import json
import os
import secrets
import selectors
from contextlib import ExitStack, closing

import pytest

from support import wait_for
from support.previews import Visitor

OK = b"HTTP/1.1 200 OK\r\n"


@pytest.fixture(params=["path", "link"])
def visit(request, app):
    return getattr(Visitor, f"by_{request.param}")(app, 8000)


def tagged(app, visit):
    """A visitor, and a test of whether the server has finished with its connection."""
    tag = secrets.token_hex(8)
    return visit.but({"X-Tag": tag}), lambda: app.value(f"{tag!r} in state['closed']")


def test_a_request_arrives_as_it_was_sent(visit):
    target = "/a%2Fb//c%20d/../e/?raw&x=1+2%26&&token=own&x="
    seen = visit(target, "PROPFIND", b"body", {"X-Own": "caf\xe9"}).expect(200).json
    assert (seen["method"], seen["target"]) == ("PROPFIND", target)
    assert dict(seen["headers"])["X-Own"] == "caf\xe9"
    assert seen["sha256"] == hashlib.sha256(b"body").hexdigest()
    assert visit("/", "OPTIONS").json["method"] == "OPTIONS"
    head = visit("/", "HEAD").expect(200)
    assert int(head.headers["Content-Length"]) > 0

    data = os.urandom(3_000_000)
    for body in (data, iter([data[:1], data[1:]])):
        assert visit("/", "PUT", body).json["sha256"] == hashlib.sha256(data).hexdigest()
    assert visit("/raw", "POST", OK + b"\r\n" + data).body == data


def test_one_connection_carries_answers_of_every_framing(visit):
    answers = [
        (OK + b"Content-Length: 2\r\n\r\nabHTTP/1.1 200 Forged\r\n\r\n", 200, b"ab"),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n1;x\r\na\r\n0\r\nLate: 1\r\n\r\n", 200, b"a"),
        (b"HTTP/1.0 404 Not here\r\n\r\nuntil the end", 404, b"until the end"),
        (b"HTTP/1.1 103 Hints\r\nLink: <a>\r\n\r\n" + OK + b"Content-Length: 0\r\n\r\n", 200, b""),
        (b"HTTP/1.1 304 Same\r\nContent-Length: 5\r\n\r\nextra", 304, b""),
        (b"HTTP/1.1 204 None\r\n\r\n", 204, b""),
    ]
    with closing(visit.connect()) as connection:
        for raw, status, body in answers:
            visit.send(connection, "/raw", "POST", raw)
            response = connection.getresponse()
            assert (response.status, response.read()) == (status, body)
            assert not response.will_close


def test_a_broken_answer_is_never_passed_for_a_whole_one(visit):
    for raw in [
        b"",
        b"SSH-2.0-OpenSSH\r\n",
        OK + b"Half: ",
        OK + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        OK + b"Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        OK + b"A b: c\r\n\r\n",
        OK + b"A: b\0c\0d\r\n\r\n",
        OK + b"A: b\r\n" * 101 + b"\r\n",
        OK + b"A: " + b"b" * 33_000 + b"\r\n\r\n",
        b"HTTP/1.1 100 Continue\r\n\r\n" * 2000 + OK + b"\r\n",
        b"HTTP/1.1 101 Unasked\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n",
        b"HTTP/1.1 999 Odd\r\n\r\n",
    ]:
        reply = visit("/raw", "POST", raw)
        assert (reply.status, reply.headers["Cellblock-Preview-Error"]) == (502, "bad_response"), (
            raw
        )
    for framing in (
        b"Content-Length: 9\r\n\r\nab",
        b"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n",
    ):
        with pytest.raises(http.client.IncompleteRead):
            visit("/raw", "POST", OK + framing)


def test_streams_flow_as_they_are_written_and_end_with_the_client(app, visit):
    with visit.open("/events?wait") as events:
        assert events.read(9) == b"data: 1\n\n"
        app.value("gate.release()")
        assert events.read() == b"data: 2\n\n"
    visit, is_closed = tagged(app, visit)
    with visit.open("/events") as events:
        assert events.read(9) == b"data: 1\n\n"
    wait_for(is_closed)

    visit, is_closed = tagged(app, visit)
    with closing(visit.socket()) as socket:
        data = os.urandom(2_000_000)
        socket.send_binary(data)
        assert socket.recv() == data
    wait_for(is_closed)


def test_a_slow_side_slows_the_other(app):
    visit, is_closed = tagged(app, Visitor.by_path(app, 8000))
    with visit.open("/flood") as response:
        wait_for(is_closed)
        sent = app.value("state['sent']")
        assert sent < 2**27, "it was all taken, though the client read nothing"
        assert response.read() == (bytes(range(256)) * (sent // 256 + 1))[:sent]

    with closing(visit.connect()) as connection:
        visit.send(connection, "/late", "POST", headers={"Content-Length": str(2**28)})
        connection.sock.settimeout(0.2)
        with pytest.raises(TimeoutError):
            for _ in range(2**7):
                connection.sock.sendall(bytes(2**20))
    app.value("gate.release()")


def test_a_server_may_answer_before_it_has_read_the_body(app):
    visit = Visitor.by_path(app, 8000)
    for visitor, status in ((visit, 413), (Visitor.by_path(app, 8009), 502)):
        assert visitor("/refuse", "POST", bytes(5_000_000)).status == status


def test_ports_are_listed_and_reached_on_either_loopback_but_never_a_kernel_s(app):
    has_ipv6 = app.value("import os; os.path.exists('/proc/net/if_inet6')")
    addresses = {8002: "0.0.0.0"} | ({8003: "::1", 8004: "::"} if has_ipv6 else {})
    app.value(f"for each in {addresses}.items(): listen(*each)\nlisten(8005, '127.0.0.2')")
    listed = app.get("/ports").expect(200).json["ports"]
    assert listed == [{"port": port} for port in (8000, 8001, *addresses)]
    for port in addresses:
        assert dict(Visitor.by_path(app, port)("").json["headers"])["Host"] == f"localhost:{port}"

    info = json.loads(app.value("import ipykernel; ipykernel.get_connection_info()"))
    own = [port for key, port in info.items() if key.endswith("_port")]
    assert len(own) == 5
    for port in (*own, 3128):
        assert Visitor.by_link(app, port)().expect(403).json["reason"] == "forbidden"
        Visitor.by_path(app, port)().expect(403)
    for port in ("0", "08000", "65536", "http"):
        Visitor.by_path(app, port)().expect(400)


def test_a_port_where_nothing_listens_says_so(app):
    visit = Visitor.by_link(app, 8009)
    assert visit().expect(502).json["reason"] == "not_listening"
    visit = visit.but({"Cookie": visit.query, "Accept": "text/html"}, query="")
    page = visit().expect(502)
    assert b"listens on port 8009" in page.body
    assert (page.headers.get_content_type(), page.headers["Refresh"]) == ("text/html", "2")


def test_a_burst_of_requests_is_held_to_256(app):
    app.value("deaf = socket.create_server(('127.0.0.1', 8006), backlog=512)")
    visit = Visitor.by_path(app, 8006)
    with ExitStack() as stack:
        answered = stack.enter_context(selectors.DefaultSelector())
        connections = [stack.enter_context(closing(visit.connect())) for _ in range(300)]
        with app.gateway.suspended():  # so that they reach the shim in one burst
            for connection in connections:
                visit.send(connection, "/")
                answered.register(connection.sock, selectors.EVENT_READ, connection)
        wait_for(lambda: len(answered.select(0)) >= 300 - 256)
        refusals = [key.data.getresponse() for key, _ in answered.select(0)]
        assert len(refusals) < 300 - 250  # a few of other tests' may still be closing
        assert {(each.status, each.headers["Retry-After"]) for each in refusals} == {(503, "1")}
    wait_for(lambda: Visitor.by_path(app, 8000)().status == 200)
    app.value("deaf.close()")
