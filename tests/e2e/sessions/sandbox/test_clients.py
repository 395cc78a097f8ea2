"""Each token is kept to its own sessions, profiles and caps."""

import json

import pytest
from websocket import WebSocketBadStatusException

from support import Http, Kernel


def ids(client, path):
    return [model["id"] for model in client.get(path).expect(200).json]


def bind(client, path, **kernel):
    body = {"path": path, "type": "notebook", "kernel": kernel}
    return client.post("/api/sessions", body)


def test_a_stranger_cannot_tell_that_a_kernel_exists(lab):
    alice, bob = lab.client("alice"), lab.client("bob")
    with Kernel.start(alice) as kernel:
        binding = bind(alice, "shared.ipynb", id=kernel.id).expect(201).json["id"]
        session = f"/v1/sessions/{kernel.model['cellblock']['session_id']}"
        requests = [
            ("GET", kernel.path, None),
            ("POST", f"{kernel.path}/interrupt", None),
            ("POST", f"{kernel.path}/restart", None),
            ("GET", f"/api/sessions/{binding}", None),
            ("PATCH", f"/api/sessions/{binding}", {"name": "renamed"}),
            ("POST", "/api/sessions", {"path": "b", "type": "file", "kernel": {"id": kernel.id}}),
            ("GET", session, None),
            ("PUT", f"{session}/files/a", {}),
            ("GET", f"{session}/files/a", None),
        ]
        for request in requests:
            bob.request(*request).expect(404)
            assert alice.request(*request).status < 300
        bob.delete(kernel.path).expect(404)
        bob.delete(session).expect(404)
        assert session.split("/")[-1].encode() not in bob.get("/v1/sessions").expect(200).body
        bob.delete(f"/api/sessions/{binding}").expect(404)
        with pytest.raises(WebSocketBadStatusException, match="404"):
            Kernel(bob, kernel.id).connect()
        assert kernel.execute("1 + 1").result == "2"

        assert ids(alice, "/api/kernels") == [kernel.id]
        assert ids(bob, "/api/kernels") == ids(bob, "/api/sessions") == []
        assert [each.get("/api/status").json["kernels"] for each in (alice, bob)] == [1, 0]
        for admin in (lab.gateway, lab.client("deputy")):
            assert kernel.id in ids(admin, "/api/kernels")
            admin.get(f"/api/sessions/{binding}").expect(200)


def test_each_token_has_its_own_paths(one_lab):
    alice, bob = one_lab.client("alice"), one_lab.client("bob")
    with Kernel.start(alice) as kernel:
        hers = bind(alice, "Untitled.ipynb", id=kernel.id).json
        assert bind(alice, "Untitled.ipynb").json["id"] == hers["id"]
        assert hers["id"] not in ids(one_lab.gateway, "/api/sessions")

        his = bind(bob, "Untitled.ipynb").expect(201).json
        with Kernel(bob, his["kernel"]["id"]) as own:
            assert own.id != kernel.id
            assert own.model["cellblock"]["profile"] == "strict"
            bob.patch(f"/api/sessions/{his['id']}", {"kernel": {"id": kernel.id}}).expect(404)


def test_a_token_is_kept_to_its_profiles(one_lab):
    answer = one_lab.client("bob").post("/api/kernels", {"env": {"KERNEL_PROFILE": "default"}})
    assert 'profile "default"' in answer.expect(403).json["message"]


def assert_capped(client, profile, status, cap):
    answer = client.post("/api/kernels", {"env": {"KERNEL_PROFILE": profile}}).expect(status)
    assert cap in answer.json["message"]
    assert int(answer.headers["Retry-After"]) > 0


def test_a_tokens_caps_answer_429(one_lab):
    carol = one_lab.client("carol")
    assert_capped(carol, "default", 429, "max_memory_mb")
    for _ in range(2):
        with Kernel.start(carol, env={"KERNEL_PROFILE": "strict"}):
            assert_capped(carol, "strict", 429, "max_sessions")


@pytest.mark.parametrize(("cap", "value"), [("max_memory_mb", 1000), ("max_sessions", 1)])
def test_an_overall_cap_answers_503(serve, cap, value):
    gateway = serve(config={cap: value})
    with gateway.start_kernel(env={"KERNEL_PROFILE": "strict"}):
        assert_capped(gateway, "strict", 503, cap)


def test_no_token_reaches_a_log_or_a_command_line(lab):
    near_miss = lab.tokens["alice"][:-1]
    anonymous = Http(lab.gateway.url)
    anonymous.get(f"/api/kernels?token={lab.tokens['alice']}").expect(200)
    anonymous.get(f"/api/kernels?token={near_miss}").expect(401)
    Http(lab.gateway.url, near_miss).get("/api/kernels").expect(401)
    lab.audit(event="auth_failed", reason="wrong_token", peer="127.0.0.1")

    arguments = [each.cmdline() for each in lab.gateway.process.family()]
    written = lab.gateway.log + json.dumps([lab.audit(), arguments])
    assert "GET /api/kernels" in written
    assert "cellblock-shim" in written
    for token in (near_miss, lab.gateway.token, *lab.tokens.values()):
        assert token not in written


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_slow_requests_are_cut_off(serve):
    gateway = serve(config={"request_timeout_s": 0.3})
    head = f"POST /api/kernels HTTP/1.1\r\nHost: localhost\r\nAuthorization: token {gateway.token}"
    for unfinished in (head, f"{head}\r\nContent-Length: 9\r\n\r\n{{"):
        with gateway.socket() as connection:
            connection.sendall(unfinished.encode())
            assert connection.makefile("rb").read().startswith(b"HTTP/1.1 408")

    # A byte now and then buys no more time.
    with gateway.socket(timeout=0.05) as connection:
        connection.sendall(f"{head}\r\nX-Slow: ".encode())
        for _ in range(600):
            try:
                answer = connection.recv(12)
                break
            except TimeoutError:
                connection.sendall(b"x")
        assert answer == b"HTTP/1.1 408"
    gateway.get("/api/kernels").expect(200)


ALICE = {"name": "alice", "token": "secret-a"}


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ({"tokens": [{"name": "alice"}]}, 'either "token" or "token_file"'),
        ({"tokens": [ALICE, {"name": "bob", "token": "secret-a"}]}, "the same token"),
        ({"tokens": [ALICE], "token": "secret-a"}, "the same token"),
        ({"tokens": [ALICE, ALICE]}, "used twice"),
        ({"tokens": [ALICE | {"name": "admin"}]}, "the gateway's own token"),
        ({"tokens": [ALICE | {"name": "../a"}]}, '"name" has'),
        ({"tokens": [ALICE | {"profiles": ["none"]}]}, 'no profile "none"'),
        ({"tokens": [ALICE | {"profiles": []}]}, '"profiles" is empty'),
        ({"tokens": [ALICE], "allow_anonymous": True}, "allow_anonymous"),
        ({"tokens": [{"name": "a", "token_file": "../keys/open"}]}, "others can read"),
        ({"tokens": [{"name": "a", "token_file": "../keys/none"}]}, "No such file"),
        ({"tokens": [ALICE], "profiles": {"p": {"mounts": [".:/x"]}}}, "would expose"),
        (
            {
                "tokens": [{"name": "a", "token_file": "../keys/closed"}],
                "profiles": {"p": {"root": "../keys"}},
            },
            "would expose",
        ),
        ({"audit": {"path": "log"}, "profiles": {"p": {"mounts": [".:/x"]}}}, "would expose"),
        ({"audit": {"path": "none/log"}}, "the audit log"),
        ({"profiles": {"p": {"network": {"allow": ["a b"]}}}}, '"a b"'),
        ({"profiles": {"p": {"devices": ["/dev/../etc"]}}}, "not a device"),
        ({"profiles": {"p": {"root": "/"}}}, "not the directory of an image"),
    ],
)
def test_an_unsafe_config_is_refused(scratch, config, complaint):
    scratch.write("keys/open", "secret-b").chmod(0o644)
    scratch.write("keys/closed", "secret-c").chmod(0o600)
    file = scratch.write("etc/config.json", json.dumps(config))
    argv = [scratch.cellblock, "serve", "--listen", "127.0.0.1:0", "--config", file]
    log = scratch.run(*argv, status=1).log
    assert complaint in log
    assert "secret-" not in log
