"""Tokens, health, pools and nodes, through /v1 and the command line."""

import json

import pytest
import websocket

from support import Http, wait_for
from support.cluster import Cluster
from support.e2b import Sandbox, control
from support.gateway import STARTS_COLD
from support.jupyter_sockets import JsonSocket, JupyterTerminal
from support.limits import findings

CONFIG = {"state_dir": "state", "token": "own", "tokens": [{"name": "fixed", "token": "in-file"}]}


def cellblock(gateway, *words, **options):
    env = {"CELLBLOCK_URL": gateway.url, "CELLBLOCK_TOKEN": gateway.token}
    return gateway.scratch.run(gateway.scratch.cellblock, *words, env=env, **options).stdout


def make(gateway, name, **rights):
    return gateway.post("/v1/tokens", {"name": name} | rights).expect(201).json["token"]


def status_with(gateway, token):
    return Http(gateway.url, token).get("/api/me").status


def assert_cut(socket):
    with socket, pytest.raises((websocket.WebSocketConnectionClosedException, ConnectionError)):
        while True:
            socket.socket.recv_data()


def test_tokens_are_made_kept_and_revoked(scratch, serve):
    state = scratch.path / "state"  # beside the config
    gateway = serve(config=CONFIG)
    flags = ["--profile", "strict", "--max-sessions", "1"]
    secret = cellblock(gateway, "token", "create", "ada", *flags).strip()
    gone, taken = make(gateway, "gone"), make(gateway, "taken")
    gateway.delete("/v1/tokens/gone").expect(204)
    gateway.crash()

    gateway = serve(config=CONFIG)
    ada = Http(gateway.url, secret)
    assert status_with(gateway, gone) == 401
    assert [ada.get("/v1/profiles").json[key] for key in ["default", "max_sessions"]] == [
        "strict",
        1,
    ]
    rows = [line.split()[:2] for line in cellblock(gateway, "token", "list").splitlines()[1:]]
    assert rows == [["admin", "config"], ["fixed", "config"], ["ada", "api"], ["taken", "api"]]
    assert gateway.get("/v1/tokens/ada").json["created_by"] == "admin"
    stored = b"".join(path.read_bytes() for path in state.iterdir() if path.is_file())
    assert b"token_create" in stored
    assert secret.encode() not in stored + gateway.log.encode()

    for path in ["tokens", "nodes", "health", "pools"]:
        ada.get(f"/v1/{path}").expect(403)
    ada.post("/v1/tokens", {"name": "mine"}).expect(403)
    for bad in [{"name": "../x"}, {"name": "admin"}, {"token": "chosen"}, {"profiles": ["none"]}]:
        gateway.post("/v1/tokens", {"name": "new"} | bad).expect(400)
    for name in ["ada", "fixed"]:
        gateway.post("/v1/tokens", {"name": name}).expect(409)
    for name, status in {"admin": 409, "fixed": 409, "gone": 404}.items():
        gateway.delete(f"/v1/tokens/{name}").expect(status)
    capped = Http(gateway.url, make(gateway, "capped", admin=True, max_sessions=1))
    capped.post("/v1/tokens", {"name": "free"}).expect(403)
    capped.delete("/v1/tokens/capped").expect(204)

    # A name that the config takes does not come back when the config gives it up.
    gateway.reload(CONFIG | {"tokens": [{"name": "taken", "token": "by-file"}]})
    assert [status_with(gateway, each) for each in [secret, taken, "by-file"]] == [200, 401, 200]
    gateway.reload(CONFIG)
    assert [status_with(gateway, each) for each in [secret, taken, "by-file"]] == [200, 401, 401]

    ada.post("/api/terminals").expect(200)
    sockets = [JupyterTerminal(ada, "1"), JsonSocket(ada, "/api/events/subscribe")]
    cellblock(gateway, "token", "revoke", "ada")
    for socket in sockets:
        assert_cut(socket)
    heir = Http(gateway.url, make(gateway, "ada"))
    assert status_with(gateway, secret) == 401
    assert [each["name"] for each in heir.get("/api/terminals").json] == ["1"]


def test_health_is_what_doctor_finds_and_pools_and_nodes_are_listed(scratch, serve):
    gateway = serve(config={"profiles": {"default": {"pool": 1}}})
    report = gateway.get("/v1/health").expect(200).json
    text, states = findings(scratch)
    assert report["ok"]
    assert {each["name"]: each["on"] for each in report["findings"]} == {
        name: state == "on" for name, state in states.items()
    }
    assert all(advice.splitlines()[0] in text for advice in report["advice"])
    assert gateway.get("/v1/sessions?state=all").json["sessions"] == []
    gateway.get("/v1/health?profile=none").expect(400)

    def pools():
        listed = gateway.get("/v1/pools").expect(200).json["pools"]
        return [(each["profile"], each["kernel"], each["size"], each["ready"]) for each in listed]

    if not STARTS_COLD:
        wait_for(lambda: pools() == [("default", "python3", 1, 1)], "the pool to fill")
    assert cellblock(gateway, "drain").startswith("draining;")
    [node] = json.loads(cellblock(gateway, "nodes", "--json"))["nodes"]
    assert (node["name"], node["draining"], node["has_room"]) == (None, True, False)
    assert cellblock(gateway, "drain", "--cancel").startswith("not draining;")
    gateway.request("PUT", "/v1/drain?node=other", {}).expect(404)
    assert not gateway.get("/v1/nodes").json["nodes"][0]["draining"]


def test_a_cluster_shares_tokens_and_each_tokens_workspace(scratch):
    with Cluster(scratch, "ab") as cluster:
        secret, doomed = make(cluster["a"], "ada"), make(cluster["b"], "doomed")
        ada = {name: Http(cluster[name].url, secret) for name in "ab"}
        ada["a"].post("/api/contents", {"type": "notebook"}).expect(201)
        ada["b"].post("/api/terminals").expect(200)
        sockets = [JupyterTerminal(each, "1") for each in ada.values()]
        assert sockets[0].output("ls") == "Untitled.ipynb"
        body = {"path": "Untitled.ipynb", "type": "notebook"}
        kernel = ada["a"].post("/api/sessions", body).expect(201).json["kernel"]
        session = ada["b"].get(f"/v1/sessions/{kernel['cellblock']['session_id']}").json
        assert session["workspace"] == "jupyter"
        assert len(ada["b"].get("/v1/workspaces").json["workspaces"]) == 1
        ada["b"].delete(f"/api/kernels/{kernel['id']}").expect(204)
        kernel = ada["b"].post("/api/kernels", {"path": "Untitled.ipynb"}).expect(201).json
        session = ada["a"].get(f"/v1/sessions/{kernel['cellblock']['session_id']}").json
        assert session["workspace"] == "jupyter"
        ada["a"].delete(f"/api/kernels/{kernel['id']}").expect(204)

        cluster["b"].delete("/v1/tokens/ada").expect(204)
        assert [status_with(cluster[name], secret) for name in "ab"] == [401, 401]
        for socket in sockets:
            assert_cut(socket)

        cellblock(cluster["a"], "drain", "b")
        nodes = cluster["a"].get("/v1/nodes").json["nodes"]
        assert {node["name"]: node["draining"] for node in nodes} == {"a": False, "b": True}
        assert [cluster["a"].get(f"/v1/health?node={n}").status for n in "abc"] == [200, 503, 404]

        # A node that was away never honours what was revoked meanwhile.
        cluster["b"].stop()
        revoked = cluster["a"].delete("/v1/tokens/doomed").expect(204)
        assert revoked.headers["Cellblock-Silent-Nodes"] == "b"
        late = make(cluster["a"], "late")
        cluster.start("b")
        assert [status_with(cluster["b"], each) for each in [doomed, late]] == [401, 200]
        Http(cluster["b"].url).post("/cluster/tokens", {}).expect(403)


def test_a_replaced_token_takes_its_sandboxes_tokens_with_it(gateway):
    old = Sandbox.create(gateway, make(gateway, "replaced"))
    gateway.delete("/v1/tokens/replaced").expect(204)
    key = make(gateway, "replaced")

    old.post("/execute", {"code": "1"}).expect(401)
    model = control(gateway, key).post(f"/sandboxes/{old.id}/connect", {"timeout": 60}).json
    with Sandbox(gateway, model, key) as sandbox:
        sandbox.post("/execute", {"code": "1"}).expect(200)
    gateway.delete("/v1/tokens/replaced").expect(204)
