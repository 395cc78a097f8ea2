"""Every front, through a node that does not own the session."""

import base64
import hashlib
import json
import random
import threading
from contextlib import closing

import psutil
import pytest

from support import Kernel, wait_for
from support.cluster import nodes_seen_by, tag_of
from support.e2b import Client, Sandbox, control
from support.mcp import cancellation, request, tool_call
from support.v1 import Session, open_response

MB = 1_000_000
UNKNOWN = "00000000-0000-4000-8000-000000000000"


def mcp(node, message, query=""):
    return node.post(f"/mcp{query}", message, headers={"Mcp-Session-Id": "one"})


def tool(node, name, query="", **arguments):
    result = mcp(node, tool_call(name, **arguments), query).expect(200).json["result"]
    assert not result.get("isError"), result
    return result


def test_ids_start_with_their_node_s_tag(cluster, far):
    assert far.id[:8] == far.model["kernel_id"][:8] == tag_of("b")
    seen = nodes_seen_by(cluster["c"])
    assert {name: node["tag"] for name, node in seen.items()} == {n: tag_of(n) for n in "abc"}


def test_a_session_has_one_state_from_every_node(cluster, far):
    far.execute("count = 0")
    for expected, node in enumerate(cluster.nodes.values(), 1):
        assert Session(node, far.id).execute("count += 1; count")["text"].strip() == str(expected)


def test_connections_between_nodes_are_kept(cluster, far):
    def ports():
        own = psutil.Process(cluster["a"].process.pid).net_connections()
        return {
            each.laddr.port for each in own if each.raddr and each.raddr.port == cluster["b"].port
        }

    far.get("").expect(200)
    before = ports()
    for _ in range(20):
        far.get("").expect(200)
    assert before and len(ports() - before) <= 1  # the watch on the nodes may have needed one


def test_events_arrive_while_the_cell_runs(far):
    code = "import time; print('early', flush=True)\nwhile True: time.sleep(0.01)"
    with far.events("POST", "/execute", {"code": code, "mode": "stream"}) as events:
        assert any("early" in json.dumps(event.data) for event in events)
        far.post("/interrupt").expect(204)
        assert list(events)[-1].data["status"] == "interrupted"


@pytest.mark.parametrize("chunked", [False, True])
def test_a_file_goes_up_and_comes_down(far, chunked):
    data = random.randbytes(5 * MB)
    body = iter([data[:70_000], data[70_000:]]) if chunked else data
    path = "/files/a%20b+%C3%A9%25.bin"
    assert far.gateway.request("PUT", far.path + path, body=body).status in (200, 201)
    assert far.get(path).expect(200).body == data
    assert far.get(path, headers={"Range": "bytes=5-9"}).expect(206).body == data[5:10]
    head = far.gateway.request("HEAD", far.path + path).expect(200)
    assert head.headers["Content-Length"] == str(len(data))
    assert far.execute("import os; os.path.getsize('a b+é%.bin')")["text"].strip() == str(len(data))


def test_a_slow_reader_slows_the_owner_and_fills_no_buffer(cluster, far):
    far.execute("open('sparse', 'wb').truncate(400_000_000)")
    owner = psutil.Process(cluster["b"].process.pid)
    before = owner.io_counters().read_chars
    with open_response(far.gateway, "GET", f"{far.path}/files/sparse") as response:
        response.read(MB)
        for _ in range(200):
            far.get("").expect(200)
        assert owner.io_counters().read_chars - before < 60 * MB
    wait_for(lambda: not any(file.path.endswith("sparse") for file in owner.open_files()))


def test_a_paused_owner_slows_an_upload(cluster, far):
    with closing(far.gateway.connection()) as connection:
        connection.putrequest("PUT", f"{far.gateway.base}{far.path}/files/never")
        for header in far.gateway.headers({"Content-Length": str(400 * MB)}).items():
            connection.putheader(*header)
        with cluster["b"].suspended():
            connection.endheaders()
            connection.sock.settimeout(0.5)
            with pytest.raises(TimeoutError):
                for _ in range(60):
                    connection.sock.sendall(bytes(MB))
    far.get("/files/never").expect(404)


@pytest.mark.parametrize("v1", [False, True])
def test_a_websocket_carries_large_messages_and_its_close(cluster, far, v1):
    kernel = Kernel(cluster["c"], far.model["kernel_id"])
    channels = kernel.connect(v1=v1)
    text = "x" * (3 * MB)
    assert channels.execute(f"print('{text}')").stdout == text + "\n"
    assert kernel.model["connections"] == 1
    channels.close()
    wait_for(lambda: kernel.model["connections"] == 0)


def test_jupyter_clients_find_a_session_and_a_notebook_from_any_node(cluster, far):
    far.execute("shared = 42")
    with Kernel.start(cluster["c"], env={"KERNEL_SESSION_ID": far.id}) as joined:
        assert joined.execute("shared").result == "42"

    body = {"path": "a b&c.ipynb", "type": "notebook"}
    made = cluster.alone("c").post("/api/sessions", body).expect(201).json["id"]
    for node in cluster.nodes.values():
        assert node.post("/api/sessions", body).expect(201).json["id"] == made
        assert [each["id"] for each in node.get("/api/sessions").json] == [made]
        assert node.get("/api/status").json["kernels"] == len(node.get("/api/kernels").json) == 2
    cluster["a"].delete(f"/api/sessions/{made}").expect(204)


def test_mcp_has_one_default_session_and_finds_named_ones(cluster, far):
    query = "?name=a%26b"
    tool(cluster["a"], "run_code", query, code="seen = []")
    for name, node in cluster.nodes.items():
        result = tool(node, "run_code", query, code=f"seen.append('{name}'); ''.join(seen)")
    assert "abc" in result["content"][0]["text"]
    tool(cluster["b"], "close_session", query)

    execution = far.execute("6 * 7")["id"]
    assert "42" in tool(cluster["c"], "run_code", code="_", session=far.id)["content"][0]["text"]
    uri = f"cellblock://sessions/{far.id}/executions/{execution}/outputs/0"
    [content] = mcp(cluster["c"], request("resources/read", {"uri": uri})).json["result"][
        "contents"
    ]
    assert base64.b64decode(content["blob"]) == b"42"


def test_an_mcp_cancellation_reaches_the_call_from_a_third_node(cluster, far):
    code = "import time; open('began', 'w'); time.sleep(600)"
    call = tool_call("run_code", request_id=7, code=code, session=far.id)
    caller = threading.Thread(target=mcp, args=(cluster["a"], call))
    caller.start()
    wait_for(lambda: far.get("/files/began").status == 200)
    mcp(cluster["c"], cancellation(7)).expect(202)
    caller.join()
    assert far.execute("1")["status"] == "ok"


def test_e2b_by_path_by_header_and_by_signature(cluster):
    model = control(cluster["a"]).post("/v2/sandboxes", {}).expect(201).json
    entry = cluster.other_than(cluster.owner(model["sandboxID"]))
    with Sandbox(entry, model) as sandbox:
        assert "42" in json.dumps(sandbox.execute("open('note', 'w').write('hi'); 6 * 7"))
        sandbox.control.get(f"/sandboxes/{sandbox.id}").expect(200)
        listed = sandbox.control.get("/v2/sandboxes").expect(200).json
        assert [each["sandboxID"] for each in listed] == [sandbox.id]

        digest = hashlib.sha256(f"note:read::{sandbox.access_token}".encode()).digest()
        signature = base64.b64encode(digest).decode().rstrip("=").replace("+", "%2B")
        stranger = Client(entry, {"Authorization": None})
        assert stranger.get(f"/files?path=note&signature=v1_{signature}").expect(200).body == b"hi"
        stranger.get(f"/files?path=other&signature=v1_{signature}").expect(401)
        assert control(entry, "wrong").get(f"/sandboxes/{sandbox.id}").json["code"] == 401


def test_a_retry_with_an_idempotency_key_finds_the_first_result_on_any_node(cluster):
    for owner in "ab":
        key = {"Idempotency-Key": f"once on {owner}"}
        made = cluster.alone(owner).post("/v1/sessions", {}, headers=key).expect(201).json["id"]
        with Session(cluster["c"], made):
            for node in cluster.nodes.values():
                assert node.post("/v1/sessions", {}, headers=key).expect(201).json["id"] == made
            cluster["c"].post("/v1/sessions", {"metadata": {"a": 1}}, headers=key).expect(409)


def test_a_snapshot_is_found_from_any_node_and_has_one_home(cluster, far):
    far.post("/snapshots", {"name": "kept"}).expect(201)
    with Session.create(cluster["c"], snapshot="kept") as session:
        assert cluster.owner(session.id) == "b"
    with Session.create(cluster.alone("c")) as other:
        Session(cluster["a"], other.id).post("/snapshots", {"name": "kept"}).expect(409)
    assert [each["name"] for each in cluster["a"].get("/v1/snapshots").json["snapshots"]] == [
        "kept"
    ]
    cluster["c"].delete("/v1/snapshots/kept").expect(204)
    cluster["a"].post("/v1/sessions", {"snapshot": "kept"}).expect(404)


def test_sessions_go_to_their_named_workspace(cluster):
    for name in "abc":
        cluster.alone(name).request("PUT", f"/v1/workspaces/on-{name}").expect(201)
    cluster["a"].request("PUT", "/v1/workspaces/on-c/files/note", body=b"kept").expect(201)
    reply = cluster["b"].post("/v1/execute", {"workspace": "on-c", "code": "open('note').read()"})
    assert "kept" in reply.expect(200).json["text"]
    with Kernel.start(cluster["a"], env={"KERNEL_WORKSPACE": "on-c"}) as kernel:
        assert cluster.owner(kernel.id) == "c"

    cluster["a"].request("PUT", "/v1/workspaces/new").expect(201)
    cluster["b"].request("PUT", "/v1/workspaces/new").expect(200)
    cluster["c"].get("/v1/workspaces/on-a", headers={"Authorization": "token guest-token"}).expect(
        404
    )


@pytest.mark.parametrize("limit", [1, 2, 4, 5000])
def test_pages_cover_every_node_once(cluster, limit):
    guest = {"Authorization": "token guest-token"}
    names = {f"{node}{number}" for node in "abc" for number in range(2)}
    for name in names:
        cluster.alone(name[0]).request("PUT", f"/v1/workspaces/{name}", headers=guest)

    found, after = [], ""
    while after is not None:
        entry = cluster["abc"[len(found) % 3]]
        page = entry.get(f"/v1/workspaces?limit={limit}&after={after}", headers=guest).expect(200)
        assert len(page.json["workspaces"]) <= limit and page.json["silent_nodes"] == []
        found += [each["name"] for each in page.json["workspaces"]]
        after = page.json["next"]
    assert sorted(found) == sorted(names)


def test_the_command_line_lists_the_sessions_of_other_nodes(cluster, far):
    env = {"CELLBLOCK_URL": cluster["c"].url, "CELLBLOCK_TOKEN": cluster.token}
    assert far.id in cluster.scratch.run(cluster.scratch.cellblock, "ps", env=env).stdout


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/v1/sessions?limit=0", 400, "limit"),
        ("/v1/sessions?limit=1001", 400, "1 to 1000"),
        ("/v1/workspaces?limit=5001", 400, "1 to 5000"),
        ("/v1/sessions?after=12", 400, "after"),
        (f"/v1/sessions?after={tag_of('b')}-x", 400, "after"),
        ("/v1/sessions?state=odd", 400, "state"),
        ("/v1/sessions/nonsense", 404, "no session"),
        (f"/v1/sessions/{UNKNOWN}", 404, "no session"),
        (f"/api/kernels/{tag_of('b')}{UNKNOWN[8:]}", 404, "no kernel"),
        ("/v1/workspaces/.odd", 400, "name"),
        ("/cluster/node?nonce=1", 403, "share the token"),
    ],
)
def test_bad_requests_name_their_cause(cluster, path, status, cause):
    assert cause in cluster["a"].get(path).expect(status).json["message"]


@pytest.mark.parametrize("path", ["/v1/sessions", "/api/kernels", "/api/sessions", "/mcp"])
@pytest.mark.parametrize("body", [b"[", b'{"env": 3, "kernel": [], "workspace": {}, "params": 1}'])
def test_a_malformed_body_is_refused_by_its_front(cluster, path, body):
    cluster["a"].post(path, body=body).expect(400)


def test_the_owner_judges_the_client_s_own_token_and_origin(cluster, far):
    far.get("", headers={"Authorization": "token guest-token"}).expect(404)
    far.get("", headers={"Origin": "https://other.invalid"}).expect(403)
    allowed = far.get("", headers={"Origin": "https://app.invalid"}).expect(200)
    assert allowed.headers.get_all("Access-Control-Allow-Origin") == ["https://app.invalid"]
    assert allowed.headers.get_all("Access-Control-Expose-Headers") == ["*"]
    cluster.alone("b").get(far.path, headers={"Authorization": None}).expect(401)
    cluster["a"].get("/cluster/nodes", headers={"Authorization": "token guest-token"}).expect(403)


def test_a_request_is_passed_on_once_at_most(cluster, far):
    cluster.alone("a").get(far.path).expect(404)
    hop = {"Cellblock-Hop": tag_of("b")}
    assert cluster["a"].get("/api/kernels", headers=hop).expect(421).json["reason"] == "misdirected"
