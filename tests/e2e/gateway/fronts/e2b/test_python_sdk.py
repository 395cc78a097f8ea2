"""What only E2B's Python SDK sends or insists on. Its generated client takes one status for each
call, and fails on a reply that lacks a member."""

import uuid

from support import wait_for
from support.e2b import Client, control

STAT = {"name", "type", "path", "size", "mode", "uid", "gid", "atime", "mtime", "ctime"}


def test_a_polled_watcher_has_entries(sandbox):
    def call(method, **body):
        return sandbox.post(f"/filesystem.Filesystem/{method}", body).expect(200).json

    call("MakeDir", path="/tmp/polled")
    watcher = call("CreateWatcher", path="/tmp/polled", includeEntry=True, allowNetworkMounts=True)
    sandbox.execute("import os; os.symlink('..', '/tmp/polled/link')")
    (event,) = call("GetWatcherEvents", **watcher)["events"]
    call("RemoveWatcher", **watcher)
    entry = event["entry"]
    assert (entry["type"], entry["symlinkTarget"]) == ("FILE_TYPE_DIRECTORY", "/tmp")


def test_volumes(e2b):
    api = control(e2b, "guest-token")
    volume = api.post("/volumes", {"name": "py"}).expect(201).json
    assert api.get("/volumes/py").expect(200).json == volume
    control(e2b).get("/volumes/py").expect(404)

    files = Client(e2b, {"Authorization": f"Bearer {volume['token']}"})
    top = "/volumecontent/py"
    assert set(files.post(f"{top}/dir?path=%2Fa&force=false").expect(201).json) == STAT
    assert set(files.request("PUT", f"{top}/file?path=a/b", body=b"1").expect(201).json) == STAT
    files.patch(f"{top}/path?path=a/b", {"uid": 0}).expect(200)
    files.patch(f"{top}/path?path=a/b", {"mode": 0o4755}).expect(400)
    files.delete(f"{top}/path?path=a").expect(204)
    control(e2b, volume["token"]).get("/volumes").expect(401)
    api.delete("/volumes/py").expect(204)


def test_a_build(e2b):
    api = control(e2b, "guest-token")
    build = api.post("/v3/templates", {"name": "team/py:v1"}).expect(202).json
    assert set(build) == {"templateID", "buildID", "public", "names", "tags", "aliases"}
    template = f"/templates/{build['templateID'].replace('@', '%40')}"
    path = f"{template}/builds/{uuid.UUID(build['buildID'])}"

    url = api.get(f"{template}/files/0a").expect(201).json["url"].removeprefix(e2b.url)
    api.request("PUT", url.partition("?")[0], body=b"").expect(401)
    Client(e2b, {}).request("PUT", url, body=b"no archive").expect(204)
    control(e2b).get(f"{path}/status").expect(404)
    step = {"type": "COPY", "args": ["a", "b"], "filesHash": "0a", "force": False}
    api.post(f"/v2{path}", {"fromImage": "e2bdev/base", "steps": [step]}).expect(202)

    wait_for(lambda: api.get(f"{path}/status").json["status"] == "error", "the build to fail")
    status = api.get(f"{path}/status?logsOffset=0").expect(200).json
    assert set(status) == {"templateID", "buildID", "status", "logs", "logEntries", "reason"}
    assert (status["reason"]["step"], status["logEntries"][-1]["level"]) == ("1", "error")
    assert api.get("/volumes").expect(200).json == []
