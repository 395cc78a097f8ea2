"""What the JavaScript SDK does not send: others' tokens, malformed bodies and Python's calls."""

import base64
import gzip
import io
import json
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from support import wait_for
from support.e2b import STREAM, Client, Sandbox, control, frame, read_frame
from support.v1 import Session, open_response

START = "/process.Process/Start"
TRUE = {"process": {"cmd": "true"}}
FORM = "multipart/form-data; boundary=B"
PART = b'--B\r\nContent-Disposition: form-data; name="file"; filename="%b"\r\n\r\n%b\r\n'


def rpc(sandbox, method, **message):
    return sandbox.post(f"/filesystem.Filesystem/{method}", message)


def stream_error(sandbox, path, body, headers=None):
    """The code of a stream that has nothing but its last frame."""
    response = sandbox.post(path, body=body, headers={"Content-Type": STREAM} | (headers or {}))
    assert (response.status, response.headers["Content-Type"]) == (200, STREAM)
    flags, message = read_frame(io.BytesIO(response.body))
    assert flags == 2
    assert message["error"]["message"]
    return message["error"]["code"]


def test_a_token_opens_its_own_sandbox_and_nothing_else(e2b, sandbox):
    with Sandbox.create(e2b, key="guest-token") as other:
        assert other.execute("1 + 1")[0]["text"] == "2"
        for token in (other.access_token, e2b.token, "", None):
            intruder = Client(e2b, sandbox.credentials | {"X-Access-Token": token})
            intruder.post("/execute", {"code": "1"}).expect(401)
            intruder.get("/contexts").expect(401)
            intruder.post("/files?path=a", body=b"").expect(401)
            assert rpc(intruder, "Stat").expect(401).json["code"] == "unauthenticated"
            assert stream_error(intruder, START, frame(TRUE)) == "unauthenticated"
        control(e2b, other.access_token).get(f"/sandboxes/{other.id}").expect(401)
        e2b.get("/v1/sessions", headers={"Authorization": f"token {other.access_token}"}).expect(
            401
        )

        path = f"/sandboxes/{sandbox.id}"
        assert other.control.get(path).expect(404).json["code"] == 404
        other.control.post(f"{path}/connect", {}).expect(404)
        other.control.delete(path).expect(404)
        assert [each["sandboxID"] for each in other.control.get("/v2/sandboxes").json] == [other.id]
        assert other.control.get(f"/sandboxes/{other.id}").json["memoryMB"] == 700
        other.control.post("/sandboxes", {"templateID": "online"}).expect(403)


def test_a_sandbox_is_a_session(e2b):
    client = control(e2b, f"e2b_{e2b.token}")
    asked = {"json": {"metadata": {"a": "b"}}, "headers": {"Idempotency-Key": "once"}}
    model = client.post("/v2/sandboxes", **asked).expect(201).json
    assert client.post("/v2/sandboxes", **asked).expect(201).json == model

    sandbox = Sandbox(e2b, model)
    with Session(e2b, sandbox.id) as session:
        sandbox.execute("n = 7")
        assert session.execute("print(n)")["stdout"] == "7\n"
        assert session.model["metadata"] == {"a": "b"}
        assert sandbox.access_token not in json.dumps(session.model)
    sandbox.get("/health").expect(502)
    client.get(f"/sandboxes/{sandbox.id}").expect(404)


def test_replies_have_what_the_python_sdk_requires(sandbox):
    identity = {"sandboxID", "templateID", "clientID", "envdVersion"}
    info = identity | {"startedAt", "endAt", "cpuCount", "memoryMB", "diskSizeMB", "state"}
    path = f"/sandboxes/{sandbox.id}"
    assert sandbox.control.post(f"{path}/connect", {}).expect(200).json.keys() >= identity
    assert sandbox.control.get(path).expect(200).json.keys() >= info
    assert sandbox.control.get("/v2/sandboxes").expect(200).json[0].keys() >= info

    nulls = {"context_id": None, "language": None, "env_vars": None}
    [printed, *_] = sandbox.execute("print('\\u2028\\x85😀')", **nulls)
    assert printed["text"] == "\u2028\x85😀\n"
    assert printed["timestamp"] == pytest.approx(time.time_ns(), abs=600e9)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/sandboxes", b"{"),
        ("/sandboxes", b'{"timeout": 86401}'),
        ("/sandboxes", b'{"metadata": {"a": 1}}'),
        ("/sandboxes", b'{"envVars": {"A": 1}}'),
        ("/v2/sandboxes?metadata=%25zz", None),
        ("/v2/sandboxes?state=asleep", None),
        ("/v2/sandboxes?startedAfter=today", None),
        ("/v2/sandboxes?nextToken=x", None),
    ],
)
def test_bad_control_requests(e2b, path, body):
    response = control(e2b).request("POST" if body else "GET", path, body=body)
    assert response.expect(400).json["code"] == 400


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"\0\0", "invalid_argument"),
        (frame(TRUE)[:-1], "invalid_argument"),
        (frame(TRUE) + frame(TRUE), "invalid_argument"),
        (frame(TRUE, flags=1), "invalid_argument"),
        (frame(TRUE, flags=2), "invalid_argument"),
        (frame(b"{"), "invalid_argument"),
        (frame({"process": {"cmd": 1}}), "invalid_argument"),
        (frame({"data": {"input": {"stdin": "AA=="}}}), "invalid_argument"),
        (struct.pack(">BI", 0, 2**32 - 1), "resource_exhausted"),
    ],
)
@pytest.mark.parametrize("path", [START, "/process.Process/StreamInput"])
def test_malformed_frames(sandbox, path, body, code):
    assert stream_error(sandbox, path, body) == code


def test_other_faults_of_a_call(sandbox):
    body = frame(TRUE)
    assert stream_error(sandbox, START, b"") == "invalid_argument"
    assert stream_error(sandbox, START, body, {"Connect-Timeout-Ms": "x"}) == "invalid_argument"
    assert stream_error(sandbox, START, body, {"Connect-Content-Encoding": "br"}) == "unimplemented"
    assert stream_error(sandbox, START, body, {"E2b-Sandbox-Id": "gone"}) == "unavailable"
    sandbox.post(START, body=body, headers={"Content-Type": "application/connect+proto"}).expect(
        415
    )
    sandbox.post(START, TRUE).expect(415)

    headers = {"Content-Type": "application/json"}
    broken = sandbox.post("/process.Process/List", body=b"[", headers=headers)
    assert broken.expect(400).json["code"] == "invalid_argument"
    assert rpc(sandbox, "Stat", path=1).expect(400).json["code"] == "invalid_argument"


@pytest.mark.parametrize(
    ("content_type", "encoding", "body", "complaint"),
    [
        ("multipart/form-data", None, b"", "needs a boundary"),
        (FORM, None, b"", "closing boundary"),
        (FORM, None, b"--B--", 'no part named "file"'),
        (FORM, None, PART % (b"kept", b"half"), "closing boundary"),
        (FORM, None, PART % (b"", b"new") + b"--B--", "filename"),
        (FORM, None, PART % (b"kept\\", b"new") + b"--B--", "closing quote"),
        (FORM, None, PART % (b"kept\0", b"new") + b"--B--", "NUL"),
        (FORM, None, b"--B\r\nA: b\r\n\r\n\r\n--B--", "no Content-Disposition"),
        (FORM, None, b"--Bad\r\n\r\n", "follows a boundary"),
        (FORM, None, b"--B\r\n" + b"a" * 20_000, "too long"),
        ("application/octet-stream", "gzip", b"plain text", "not gzip"),
        (
            "application/octet-stream",
            "gzip",
            gzip.compress(b"new", mtime=0)[:-1],
            "within its gzip",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_malformed_upload_changes_nothing(sandbox, content_type, encoding, body, complaint):
    sandbox.post("/files?path=kept", body=b"old").expect(200)
    headers = {"Content-Type": content_type, "Content-Encoding": encoding}
    path = "/files?path=kept" if encoding else "/files"
    error = sandbox.post(path, body=body, headers=headers).expect(400).json
    assert (error["code"], complaint in error["message"]) == (400, True), error
    assert sandbox.get("/files?path=kept").body == b"old"


def test_files_are_reached_in_a_mount(scratch, serve):
    project = scratch.write("project/a", "theirs").parent
    gateway = serve("--mount", f"{project}:/home/user/project:rw", "--mount", f"{project}:/in:ro")
    with Sandbox.create(gateway) as sandbox:
        sandbox.post("/files?path=project/b", body=b"ours").expect(200)
        assert sandbox.get("/files?path=/in/b").expect(200).body == b"ours"
        assert (
            "read-only" in sandbox.post("/files?path=/in/a", body=b"").expect(403).json["message"]
        )


def test_a_form_as_python_escapes_it(sandbox):
    field = b'--B \r\ncontent-disposition: form-data; name="note"\r\n\r\nignored\r\n'
    body = b"preamble\r\n" + field + PART % (rb"a\\b%22", b"\r\n--") + b"--B--\r\nepilogue"
    [entry] = sandbox.post("/files", body=body, headers={"Content-Type": FORM}).expect(200).json
    assert entry["name"] == 'a\\b"'
    assert sandbox.get("/files?path=a%5Cb%22").body == b"\r\n--"


def test_a_file_has_the_same_time_as_in_v1(e2b, sandbox):
    sandbox.execute("import os; open('future', 'w').close(); os.utime('future', (0, 2**60))")
    entry = rpc(sandbox, "Stat", path="~/future").expect(200).json["entry"]
    own = e2b.get(f"/v1/sessions/{sandbox.id}/files/future?stat=true").expect(200).json
    assert entry["modifiedTime"] == own["modified_at"] > "2038"


def test_a_polled_watcher(sandbox):
    rpc(sandbox, "MakeDir", path="polled").expect(200)
    watcher = rpc(sandbox, "CreateWatcher", path="polled").expect(200).json
    sandbox.execute("import os; os.mkdir('polled/a'); os.rmdir('polled/a')")
    assert rpc(sandbox, "GetWatcherEvents", **watcher).expect(200).json["events"] == [
        {"name": "a", "type": "EVENT_TYPE_CREATE"},
        {"name": "a", "type": "EVENT_TYPE_REMOVE"},
    ]
    assert rpc(sandbox, "GetWatcherEvents", **watcher).expect(200).json["events"] == []

    more = [rpc(sandbox, "CreateWatcher", path="polled").expect(200).json for _ in range(15)]
    assert rpc(sandbox, "CreateWatcher").expect(429).json["code"] == "resource_exhausted"
    for each in [watcher, *more]:
        rpc(sandbox, "RemoveWatcher", **each).expect(200)
    rpc(sandbox, "GetWatcherEvents", **watcher).expect(404)


def test_a_watcher_that_falls_behind_says_so(sandbox):
    queue = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    sandbox.execute("import os; os.makedirs('flood/0'); os.mkdir('flood/1')")
    watcher = rpc(sandbox, "CreateWatcher", path="flood").expect(200).json
    sandbox.execute(f"for n in range({queue + 1}): os.utime(f'flood/{{n % 2}}')")
    while (response := rpc(sandbox, "GetWatcherEvents", **watcher)).status == 200:
        assert response.json["events"]
    assert response.expect(429).json["code"] == "resource_exhausted"


def test_a_watch_follows_no_link_out_of_the_jail(sandbox, scratch):
    outside = scratch.write("outside/canary").parent
    sandbox.execute(f"import os; os.mkdir('linked'); os.symlink({str(outside)!r}, 'linked/out')")
    assert rpc(sandbox, "CreateWatcher", path="linked/out").json["code"] == "not_found"
    watcher = rpc(sandbox, "CreateWatcher", path="linked", recursive=True).expect(200).json
    scratch.write("outside/another")
    assert rpc(sandbox, "GetWatcherEvents", **watcher).expect(200).json["events"] == []
    rpc(sandbox, "RemoveWatcher", **watcher).expect(200)
    assert len(rpc(sandbox, "ListDir", path="linked", depth=5).json["entries"]) == 1


def open_stream(sandbox, path, message, headers=None):
    connection = sandbox.connection()
    headers = sandbox.headers({"Content-Type": STREAM} | (headers or {}))
    connection.request("POST", path, frame(message), headers)
    return closing(connection)


def test_streamed_input_and_tags(sandbox):
    lines = [b"%d\n" % number * 50_000 for number in range(20)]
    with open_stream(sandbox, START, {"process": {"cmd": "wc"}, "tag": "count"}) as connection:
        output = connection.getresponse()
        assert read_frame(output)[1]["event"]["start"]["pid"] > 0

        selector = {"process": {"tag": "count"}}
        data = [{"data": {"input": {"stdin": base64.b64encode(line).decode()}}} for line in lines]
        frames = map(frame, [{"start": selector}, {"keepalive": {}}, *data])
        fed = sandbox.post(
            "/process.Process/StreamInput", body=frames, headers={"Content-Type": STREAM}
        )
        assert fed.expect(200).body == frame(b"{}") + frame(b"{}", flags=2)
        sandbox.post("/process.Process/CloseStdin", selector).expect(200)

        events = [message["event"] for _, message in iter(lambda: read_frame(output), (2, {}))]
    [counts] = [base64.b64decode(event["data"]["stdout"]) for event in events if "data" in event]
    assert counts.split() == [b"1000000", b"1000000", b"2500000"]
    assert events[-1] == {"end": {"exitCode": 0, "exited": True, "status": "exit status 0"}}


def test_silence_restarts_and_the_audit_log(serve, scratch):
    log = scratch.path / "audit.jsonl"
    config = {"keepalive_s": 0.02, "state_dir": "state", "audit": {"path": log}}
    gateway = serve(config=config)
    sandbox = Sandbox.create(gateway)
    with open_response(
        sandbox, "POST", "/execute", {"code": "import time; time.sleep(600)"}
    ) as run:
        assert json.loads(run.readline()) == {"type": "keepalive"}
    watch = "/filesystem.Filesystem/WatchDir"
    with open_stream(sandbox, watch, {}, {"Connect-Timeout-Ms": "1000"}) as connection:
        response = connection.getresponse()
        assert read_frame(response) == (0, {"start": {}})
        keepalives = 0
        while (last := read_frame(response)) == (0, {"keepalive": {}}):
            keepalives += 1
        assert (keepalives > 0, last[1]["error"]["code"]) == (True, "deadline_exceeded")

    sandbox.post("/files?path=kept", body=b"yes").expect(200)
    sandbox.control.post(f"/sandboxes/{sandbox.id}/pause", {"memory": False}).expect(204)
    running = Sandbox.create(gateway)
    rpc(running, "CreateWatcher").expect(200)
    gateway.stop()
    events = {json.loads(line)["event"] for line in log.read_text().splitlines()}
    assert events >= {"session_start", "execute", "execution_cancel", "file_change"}

    gateway = serve(config=config, env={"CELLBLOCK_TOKEN": gateway.token})
    client = control(gateway)
    listed = client.get("/v2/sandboxes").expect(200).json
    states = {each["sandboxID"]: each["state"] for each in listed}
    assert states == {sandbox.id: "paused", running.id: "paused"}
    model = client.post(f"/sandboxes/{sandbox.id}/connect", {"timeout": 1}).expect(200).json
    assert model["envdAccessToken"] == sandbox.access_token
    wait_for(lambda: client.get(f"/sandboxes/{sandbox.id}").status == 404)
    assert gateway.get(f"/v1/sessions/{sandbox.id}/files/kept").expect(200).body == b"yes"


def test_forks_that_cannot_be_made(serve):
    gateway = serve(config={"max_sessions": 3})
    strict = Sandbox.create(gateway, templateID="strict")
    strict.control.post(f"/sandboxes/{strict.id}/fork", {}).expect(403)

    parent = Sandbox.create(gateway)
    made, refused = (
        parent.control.post(f"/sandboxes/{parent.id}/fork", {"count": 2}).expect(201).json
    )
    assert Sandbox(gateway, made["sandbox"]).execute("1 + 1")[0]["text"] == "2"
    assert (refused["error"]["code"], "max_sessions" in refused["error"]["message"]) == (503, True)


def test_a_frozen_sandbox_sleeps_after_idle_s_and_says_what_it_lost(serve):
    gateway = serve(config={"profiles": {"brief": {"limits": {"idle_s": 1}}}})
    sandbox = Sandbox.create(gateway, templateID="brief")
    session = Session(gateway, sandbox.id)
    sandbox.execute("a = 'kept'")
    session.post("/commands", {"argv": ["sleep", "600"], "mode": "detach"}).expect(202)
    sandbox.control.post(f"/sandboxes/{sandbox.id}/pause", {}).expect(204)
    wait_for(lambda: session.model["state"] == "stopped")

    sandbox.control.post(f"/sandboxes/{sandbox.id}/connect", {}).expect(200)
    notice, result, *_ = sandbox.execute("a")
    assert (notice["type"], "without the command" in notice["text"]) == ("stderr", True)
    assert result["text"] == "kept"
    assert sandbox.execute("1")[0]["type"] == "result"


def test_a_sandbox_follows_its_session_through_stops_and_restarts(e2b):
    sandbox = Sandbox.create(e2b)
    path = f"/sandboxes/{sandbox.id}"
    with Session(e2b, sandbox.id) as session:
        sandbox.control.post(f"{path}/pause", {"memory": False}).expect(204)
        session.post("/restart", {"kernel": "absent"}).expect(400)
        assert sandbox.control.get(path).expect(200).json["state"] == "paused"
        session.post("/restart").expect(200)
        assert sandbox.control.get(path).expect(200).json["state"] == "running"

        session.post("/stop").expect(200)
        assert sandbox.control.get(path).expect(200).json["state"] == "paused"
        sandbox.get("/health").expect(204)

        session.post("/stop", {"variables": False}).expect(200)
        session.post("/restart").expect(200)
        sandbox.control.get(path).expect(404)


def test_auto_resume_waits_for_the_session_to_stop(e2b):
    with Sandbox.create(e2b, autoResume={"enabled": True}) as sandbox, ThreadPoolExecutor() as pool:
        path = f"/sandboxes/{sandbox.id}"
        sandbox.execute("import atexit, time; n = atexit.register(time.sleep, 1)")
        pausing = pool.submit(sandbox.control.post, f"{path}/pause", {"memory": False})
        wait_for(lambda: sandbox.control.get(path).json["state"] == "paused")
        upload = pool.submit(sandbox.post, "/files?path=a", body=b"sent")
        assert sandbox.execute("'n' in dir()")[0]["text"] == "False"
        pausing.result().expect(204)
        upload.result().expect(200)
        assert sandbox.get("/files?path=a").expect(200).body == b"sent"


def test_a_pause_through_v1_shows(e2b, sandbox):
    session = Session(e2b, sandbox.id)
    session.post("/pause", {}).expect(200)
    sandbox.get("/health").expect(502)
    session.post("/resume", {}).expect(200)
    sandbox.get("/health").expect(204)
