"""How the Python client reaches a gateway, and what it does when the connection breaks."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

import cellblock
from cellblock import Client
from support import wait_for
from support.loopback import ADDRESS, Origin
from support.relay import Relay


@pytest.fixture
def relay(gateway):
    with Relay(gateway) as relay:
        yield relay


@pytest.fixture
def relayed(gateway, relay, session, connect):
    """The shared session, reached through the relay."""
    with connect(relay.url, gateway.token) as client:
        yield client.session(session.id)


def round_trip(client):
    files = client.workspace("w").create().files
    files.write("a", bytes(range(256)) * 4000)
    return files.read("a") == bytes(range(256)) * 4000


def test_https_under_a_base_url(scratch, serve, connect):
    cert, key = scratch.path / "cert.pem", scratch.path / "key.pem"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    scratch.run(*request.split(), *names, "-out", cert, "-keyout", key)
    gateway = serve("--tls-cert", cert, "--tls-key", key, "--base-url", "/team/a")

    trust = ssl.create_default_context(cafile=cert)
    assert round_trip(connect(gateway.url, gateway.token, tls=trust))
    with pytest.raises(cellblock.ConnectionFailed, match="CERTIFICATE_VERIFY_FAILED"):
        connect(gateway.url, gateway.token).kernels()


def test_a_unix_socket_named_by_the_environment(scratch, serve, connect, monkeypatch):
    gateway = serve("--listen", f"unix:{scratch.path}/gateway.sock")
    monkeypatch.setenv("CELLBLOCK_URL", gateway.url)
    monkeypatch.setenv("CELLBLOCK_TOKEN", gateway.token)
    assert round_trip(connect())


def test_the_local_token_is_only_for_the_default_address(scratch, serve, monkeypatch):
    gateway = serve("--state-dir", scratch.path / "state/cellblock", env={"CELLBLOCK_TOKEN": None})
    monkeypatch.setenv("XDG_STATE_HOME", str(scratch.path / "state"))
    monkeypatch.delenv("CELLBLOCK_TOKEN", raising=False)
    monkeypatch.delenv("CELLBLOCK_URL", raising=False)
    with pytest.raises(cellblock.Unauthorized):
        Client(gateway.url).kernels()
    monkeypatch.setattr("cellblock.client.DEFAULT_URL", gateway.url)
    assert round_trip(Client())


@pytest.mark.parametrize("url", ["gateway:9888", "ftp://a", "http://", "unix:", "http://a?token=b"])
def test_a_bad_url_is_refused(url):
    with pytest.raises(ValueError, match="the URL must"):
        Client(url, "token")


def test_a_gateway_that_is_not_there_fails_without_retries(connect):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(cellblock.ConnectionFailed, match=f"cannot reach the gateway at {url}"):
            connect(url, "token", reconnect_s=3600).kernels()


def test_proxy_settings_are_ignored(gateway, relay, connect, monkeypatch):
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, relay.url)
    monkeypatch.setenv("no_proxy", "")
    assert connect(gateway.url, gateway.token).profiles()
    assert relay.connections == 0


def test_refusals_carry_their_cause(serve):
    gateway = serve(config={"max_memory_mb": 2048})
    client = Client(gateway.url, gateway.token)
    with pytest.raises(cellblock.InvalidRequest, match="memory") as invalid:
        client.create_session(limits={"memory": 1})
    assert (invalid.value.status, invalid.value.reason) == (400, "invalid_request")
    with client.create_session(), pytest.raises(cellblock.Unavailable) as full:
        client.create_session()
    assert full.value.retry_after_s > 0


def test_requests_share_a_connection(relay, relayed):
    relayed.files.write("shared", "abc")
    assert relayed.files.read("shared") == b"abc"
    relayed.files.delete("shared")
    assert relayed.execute("1").ok
    assert relay.connections == 1


def test_threads_share_a_client(session):
    with ThreadPoolExecutor(8) as threads:
        texts = threads.map(lambda n: session.execute(f"print({n})").stdout, range(24))
        assert list(texts) == [f"{n}\n" for n in range(24)]


def test_a_cell_whose_answer_is_lost_runs_once(relay, relayed):
    relayed.notebook.replace({"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": []})
    relayed.execute("runs = 0")
    relay.cuts += [b"HTTP/1.1", b'"stdout"']
    execution = relayed.execute("runs += 1; print(runs)")
    assert (execution.stdout, relay.cuts) == ("1\n", [])

    relay.cuts += [b"HTTP/1.1"]
    assert (relayed.notebook.run_cell(execution.cell_id).stdout, relay.cuts) == ("2\n", [])
    relay.cuts += [b"HTTP/1.1"]
    assert [run.stdout for run in relayed.notebook.run([execution.cell_id])] == ["3\n"]
    assert (relayed.execute("print(runs)").stdout, relay.cuts) == ("3\n", [])


def test_a_command_whose_answer_is_lost_is_not_repeated(relay, relayed):
    relay.cuts.append(b"HTTP/1.1")
    with pytest.raises(cellblock.ConnectionLost):
        relayed.commands.run("echo ran >> once.txt")
    assert relayed.files.read("once.txt") == b"ran\n"
    relayed.files.delete("once.txt")


@pytest.mark.parametrize("kind", ["execution", "command"])
def test_a_broken_stream_loses_and_repeats_nothing(relay, relayed, kind):
    code = "import time\nfor n in range(20): print(f'<{n}>', flush=True); time.sleep(0.01)"
    if kind == "execution":
        work = relayed.start(code)
    else:
        work = relayed.commands.start(["python", "-c", code])
    relay.cuts += [b"<3>", b"<11>", b"event: done"]
    events = list(work.events())
    assert "".join(event.text for event in events) == "".join(f"<{n}>\n" for n in range(20))
    assert (events[-1].name, relay.cuts) == ("done", [])


def test_a_download_that_is_cut_short_leaves_no_file(relay, relayed, tmp_path):
    relayed.files.write("cut.txt", "start, MIDDLE, end")
    relay.cuts.append(b"MIDDLE")
    with pytest.raises(cellblock.ConnectionLost, match="11 bytes early"):
        relayed.files.download("cut.txt", tmp_path)
    assert not list(tmp_path.iterdir())


def test_it_gives_up_on_a_connection_that_keeps_breaking(gateway, relay, connect):
    relay.cuts += [b"HTTP/1.1"] * 1000
    with pytest.raises(cellblock.ConnectionLost, match="gave up"):
        connect(relay.url, gateway.token, reconnect_s=0.2).kernels()
    assert relay.connections > 1


def test_a_wait_outlasts_keep_alives_and_a_restart_of_the_gateway(scratch, serve):
    flags = ["--listen", f"unix:{scratch.path}/socket", "--state-dir", scratch.path / "state"]
    config = {"token": "fixed-token", "keepalive_s": 0.1}
    gateway = serve(*flags, config=config)
    client = Client(gateway.url, gateway.token, reconnect_s=120)
    session = client.create_session()
    assert session.execute("import time; time.sleep(0.4); print('slow')").stdout == "slow\n"

    events = session.start("print('on', flush=True); time.sleep(600)").events()
    next(events)
    gateway.stop()
    serve(*flags, config=config)
    assert list(events)[-1].name == "done"
    wait_for(lambda: session.refresh().state == "stopped")
    assert session.execute("time.__name__").text == "'time'"


def test_answers_that_are_200_but_not_results():
    pages = {
        "/v1/sessions/late": b'\n\n{"message": "no room", "reason": "disk_full"}',
        "/v1/sessions/page": b"<html>Sign in</html>",
        "/v1/sessions/other": b'{"hello": "world"}',
    }
    with Origin() as origin, Client(f"http://{ADDRESS}:{origin.port}", "token") as client:
        origin.pages = pages
        with pytest.raises(cellblock.DiskFull, match=r"no room \(507 disk_full\)"):
            client.session("late")
        with pytest.raises(cellblock.Error, match=r"not a cellblock gateway's.*Sign in"):
            client.session("page")
        with pytest.raises(cellblock.Error, match="not what was asked for"):
            client.session("other")
