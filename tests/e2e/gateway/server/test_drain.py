"""The probes, and draining."""

import signal

from support import Http, wait_for
from support.v1 import Session

ALICE = "alice-" + "a" * 32


def test_probes_need_no_token_and_answer_to_any_host(gateway):
    stranger = Http(gateway.url)
    headers = {"Host": "pod.invalid:9888"}
    assert stranger.get("/healthz", headers=headers).expect(200).json == {"status": "ok"}
    assert stranger.get("/readyz", headers=headers).expect(200).json == {"status": "ready"}
    stranger.request("HEAD", "/healthz").expect(200)
    for path in ("/v1/drain", "/nowhere"):
        assert gateway.get(path, headers=headers).expect(403).json["reason"] == "bad_host"


def test_a_draining_gateway_serves_its_sessions_and_exits_after_the_last(serve):
    gateway = serve(config={"max_sessions": 1, "tokens": [{"name": "alice", "token": ALICE}]})
    session = Session.create(gateway)
    full = gateway.get("/readyz").expect(503).json
    assert full["reason"] == "unavailable"
    assert "max_sessions" in full["message"]

    Http(gateway.url).request("PUT", "/v1/drain").expect(401)
    for method in ("GET", "PUT", "DELETE"):
        Http(gateway.url, ALICE).request(method, "/v1/drain").expect(403)
    gateway.request("PUT", "/v1/drain", {"exit": "yes"}).expect(400)
    assert not gateway.get("/v1/drain").json["draining"]

    state = gateway.request("PUT", "/v1/drain", {"exit": True}).expect(200).json
    assert state == {"draining": True, "exit": True, "sessions": 1}
    assert gateway.get("/readyz").expect(503).json["reason"] == "draining"
    gateway.get("/healthz").expect(200)
    for path, body in (("/v1/sessions", {}), ("/v1/execute", {"code": "1"}), ("/api/kernels", {})):
        assert "draining" in gateway.post(path, body).expect(503).json["message"]
    assert session.execute("print(6 * 7)")["stdout"] == "42\n"

    assert gateway.delete("/v1/drain").json == {"draining": False, "exit": False, "sessions": 1}
    gateway.request("PUT", "/v1/drain", {"exit": True}).expect(200)
    gateway.delete(session.path).expect(204)
    assert gateway.process.wait() == 0


def test_signals_begin_and_end_a_drain(serve):
    gateway = serve()
    gateway.process.popen.send_signal(signal.SIGUSR1)
    wait_for(lambda: gateway.get("/readyz").status == 503)
    assert gateway.get("/v1/drain").json == {"draining": True, "exit": False, "sessions": 0}
    gateway.process.popen.send_signal(signal.SIGUSR2)
    wait_for(lambda: gateway.get("/readyz").status == 200)
