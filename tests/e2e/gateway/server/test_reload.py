"""SIGHUP."""

import contextlib
import http.client
import re
import ssl

import pytest
import websocket

from support import KERNEL_ENV, Http, Kernel, wait_for
from support.e2b import Sandbox
from support.v1 import Session

SECRETS = {name: f"{name}-{'x' * 32}" for name in ("alice", "bob", "carol", "second")}
OK = "reloaded the config"
REFUSED = "nothing has changed"


def entry(name, **fields):
    return {"name": name, "token": SECRETS[name]} | fields


def test_a_revoked_token_s_streams_end_and_nobody_else_s_do(serve):
    gateway = serve(config={"tokens": [entry("alice"), entry("bob")]})
    alice, bob, carol = (Http(gateway.url, SECRETS[name]) for name in ("alice", "bob", "carol"))
    sandbox = Sandbox.create(gateway, SECRETS["alice"])
    session = Session(alice, sandbox.id)
    socket = Kernel(alice, session.model["kernel_id"]).channels
    bobs = Kernel.start(bob)
    bobs.execute("x = 1").ok()
    binding = {"path": "a.ipynb", "type": "notebook", "kernel": {"id": bobs.id}}
    bound = bob.post("/api/sessions", binding).expect(201).json["id"]

    with session.events(
        "POST", "/execute", {"code": "import time; time.sleep(600)", "mode": "stream"}
    ) as events:
        assert OK in gateway.reload({"tokens": [entry("bob", max_sessions=1), entry("carol")]})
        with contextlib.suppress(http.client.IncompleteRead, ConnectionError):
            list(events)
    with pytest.raises((websocket.WebSocketConnectionClosedException, ConnectionError)):
        socket.execute("1")
    session.get("").expect(401)
    sandbox.get("/health").expect(401)
    carol.get("/v1/sessions").expect(200)
    assert bobs.execute("x").result == "1"
    assert bob.post("/api/sessions", binding).json["id"] == bound
    bob.post("/v1/sessions", {}).expect(429)

    assert OK in gateway.reload({"tokens": [entry("alice"), entry("bob", token=SECRETS["second"])]})
    assert session.model["state"] == "busy"
    session.post("/interrupt").expect(204)
    with pytest.raises((websocket.WebSocketConnectionClosedException, ConnectionError)):
        bobs.execute("x")
    bob.get("/v1/sessions").expect(401)
    assert Kernel(Http(gateway.url, SECRETS["second"]), bobs.id).execute("x").result == "1"


def test_an_admin_who_is_one_no_longer_is_cut_off(serve):
    gateway = serve(config={"tokens": [entry("alice", admin=True)]})
    alice = Http(gateway.url, SECRETS["alice"])
    with contextlib.closing(alice.connection()) as connection:
        connection.request("GET", "/v1/drain", headers=alice.headers())
        assert connection.getresponse().read()
        gateway.reload({"tokens": [entry("alice")]})
        assert connection.sock.recv(1) == b""
    alice.get("/v1/drain").expect(403)


def test_a_bad_config_changes_nothing_and_says_why(serve):
    gateway = serve(config={"tokens": [entry("alice")]})
    faults = {
        "colour": {"colour": "red"},
        "memory_mb": {"profiles": {"default": {"limits": {"memory_mb": "lots"}}}},
        "same token": {"tokens": [entry("bob", token=gateway.token)]},
        str(gateway.state_dir): {"profiles": {"p": {"mounts": [f"{gateway.state_dir}:/state"]}}},
        "takes a restart": {"tls": {"cert": "a.pem", "key": "b.pem"}},
    }
    for cause, fault in faults.items():
        said = gateway.reload({"log_format": "json", "tokens": [entry("bob")]} | fault)
        assert f" error the config was not reloaded, and {REFUSED}" in said
        assert cause in said
        Http(gateway.url, SECRETS["alice"]).get("/v1/sessions").expect(200)
        Http(gateway.url, SECRETS["bob"]).get("/v1/sessions").expect(401)
    assert b"\ncellblock_config_stale 1\n" in gateway.get("/metrics").body
    assert '"max_sessions" takes effect at the next start' in gateway.reload({"max_sessions": 1})
    assert b"\ncellblock_config_stale 0\n" in gateway.get("/metrics").body


def test_new_connections_get_a_new_certificate(scratch, serve):
    def issue(name):
        cert, key = scratch.path / f"{name}.pem", scratch.path / f"{name}.key"
        request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        scratch.run(*request.split(), *names, "-out", cert, "-keyout", key)
        return {"cert": cert, "key": key}

    old, new = issue("old"), issue("new")
    gateway = serve(config={"tls": old})
    with contextlib.closing(gateway.connection()) as earlier:
        assert "does not match" in gateway.reload({"tls": new | {"key": old["key"]}})
        gateway.get("/healthz").expect(200)
        assert OK in gateway.reload({"tls": new})
        Http(gateway.url, ca_file=new["cert"]).get("/healthz").expect(200)
        with pytest.raises(ssl.SSLCertVerificationError):
            gateway.get("/healthz")
        earlier.request("GET", "/healthz")
        assert earlier.getresponse().status == 200


def test_new_sessions_get_new_profiles_and_running_ones_keep_theirs(scratch, serve):
    shared = scratch.write("shared/token", SECRETS["alice"])
    shared.chmod(0o600)
    before = {"env": {"EDITION": "old"}, "mounts": [f"{shared.parent}:/shared:ro"]}
    gateway = serve(config={"profiles": {"default": before}})
    running = Session.create(gateway)
    ask = "import os; print(os.environ['EDITION'], os.path.exists('/shared'))"

    after = {"profiles": {"default": {"env": {"EDITION": "new"}}, "added": {}}}
    said = gateway.reload(after | {"tokens": [{"name": "alice", "token_file": shared}]})
    assert REFUSED in said
    assert running.id in said

    assert OK in gateway.reload(after)
    assert Session.create(gateway).execute(ask)["stdout"] == "new False\n"
    gateway.get("/v1/kernels?profile=added").expect(200)
    running.post("/restart").expect(200)
    assert running.execute(ask)["stdout"] == "old True\n"


def test_templates_and_spares_go_with_their_profiles(scratch, serve):
    venv = scratch.path / "venv"
    python = KERNEL_ENV / "bin/python"
    scratch.run(python, "-m", "venv", "--without-pip", "--system-site-packages", venv)
    scratch.kernelspec("python3", [str(venv / "bin/python"), *scratch.ipykernel[1:]])

    def config(edition, **others):
        default = {"warm": True, "pool": 1, "env": {"EDITION": edition}}
        return {"log_level": "debug", "profiles": {"default": default} | others}

    def await_spares(count):
        wait_for(lambda: len(re.findall("a spare .* is ready", gateway.log)) >= count)

    def start(**body):
        session = Session.create(gateway, **body)
        [kernel] = session.model["kernels"]
        edition = session.execute("import os; print(os.getenv('EDITION'), end='')")["stdout"]
        return session, (kernel["started_from"], edition), kernel["cold_reason"]

    gateway = serve(config=config("old"))
    await_spares(1)
    old = [each for each in gateway.process.family() if each.pid != gateway.process.pid]
    assert OK in gateway.reload(config("new"))
    wait_for(lambda: not any(each.is_running() for each in old))
    await_spares(2)
    assert start()[1] == ("pool", "new")

    # A session that can write to the installation rules out templates for as long as it may run.
    writing = {"mounts": [f"{venv}:/packages:rw"], "warm": False}
    assert OK in gateway.reload(config("exposed", writing=writing))
    writer = Session.create(gateway, profile="writing")
    assert OK in gateway.reload(config("still"))
    _, origin, reason = start(env={"A": "1"})
    assert origin == ("cold", "still")
    assert "sessions can write to" in reason

    gateway.delete(writer.path).expect(204)
    wait_for(lambda: gateway.get("/v1/drain").json["sessions"] == 2)
    assert OK in gateway.reload(config("safe"))
    assert start(env={"A": "1"})[1] == ("template", "safe")
