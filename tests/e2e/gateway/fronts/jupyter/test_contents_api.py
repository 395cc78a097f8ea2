"""/api/contents and /files, beside jupyter_server's own."""

import base64
import hashlib
import json
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from support.host import TOOLS
from support.http import Http
from support.jupyter_server import JupyterServer
from support.jupyter_sockets import JsonSocket, JupyterTerminal


class Contents(Http):
    """A client for a new workspace of `gateway`."""

    def __init__(self, gateway):
        super().__init__(gateway.url, gateway.token)
        self.name = uuid.uuid4().hex
        self.folder = gateway.state_dir / "named/admin" / self.name
        self.get("/api/contents").expect(200)

    def headers(self, overrides=None):
        return super().headers({"Cellblock-Workspace": self.name} | (overrides or {}))

    def put(self, path, model):
        return self.request("PUT", f"/api/contents/{path}", model)

    def model(self, path):
        return self.get(f"/api/contents/{path}").expect(200).json


@pytest.fixture
def contents(lab):
    client = Contents(lab)
    yield client
    lab.delete(f"/v1/workspaces/{client.name}").expect(204)


def text(content, **more):
    return {"type": "file", "format": "text", "content": content} | more


def binary(content, **more):
    return {
        "type": "file",
        "format": "base64",
        "content": base64.b64encode(content).decode(),
    } | more


def notebook(*cells):
    metadata = {"z": {"b": 1, "a": [0.1, 10**30]}, "a": 1.0, "signature": "old"}
    content = {"nbformat": 4, "nbformat_minor": 5, "metadata": metadata, "cells": list(cells)}
    return {"type": "notebook", "format": "json", "content": content}


def code(source, *outputs, **metadata):
    cell = {"id": "c1", "cell_type": "code", "source": source, "execution_count": 1}
    return cell | {"outputs": list(outputs), "metadata": metadata}


BUNDLE = {"text/html": "<b>\né</b>", "image/png": "AAAA\n", "application/json": ["a", "b"]}
DISPLAY = {"output_type": "display_data", "data": BUNDLE, "metadata": {}}
STREAM = {"output_type": "stream", "name": "stdout", "text": "1\r2\n\0 3"}
MARKDOWN = {"id": "m1", "cell_type": "markdown", "metadata": {}, "source": ["# A\n", "b"]}
ATTACHING = MARKDOWN | {"attachments": {"a.txt": {"text/plain": "x\ny"}}}

# Each is sent to both servers.
SCRIPT = [
    ("GET", "", None),
    *[("POST", "", {"type": kind}) for kind in ["notebook", "file", "directory"] * 2],
    ("POST", "", None),
    ("POST", "Untitled%20Folder", {"ext": ".py"}),
    ("POST", "Untitled%20Folder", {"ext": ".ipynb"}),
    ("POST", "missing", {"type": "file"}),
    ("POST", "untitled", {"type": "file"}),
    ("PUT", "d", {"type": "directory"}),
    ("PUT", "d", {"type": "directory"}),
    ("PUT", "untitled", {"type": "directory"}),
    ("PUT", "d/%C3%A9%20%25.txt", text('\ufeffa\r\n\0"é\U0001f600')),
    ("GET", "d/%C3%A9%20%25.txt?hash=1", None),
    ("GET", "d/%C3%A9%20%25.txt?format=base64", None),
    ("GET", "d/%C3%A9%20%25.txt?content=0&hash=1", None),
    ("PUT", "d/raw", binary(b"\xff\x00" * 100)),
    ("PUT", "d/raw", binary(b"\xfe\x01" * 100)),
    ("PUT", "d/raw", {"type": "file", "format": "text"}),
    ("PUT", "d/raw", {"format": "text", "content": "x"}),
    ("PUT", "d/raw", {"type": "file", "content": "x"}),
    ("PUT", "d/raw", {"copy_from": "untitled"}),
    ("PUT", "d/empty.ipynb", {"name": "empty.ipynb"}),
    ("PUT", "d/x.pyc", text("")),
    ("PUT", "~", text("tilde")),
    ("PUT", ".hidden", text("")),
    *[("GET", f"d/raw{query}", None) for query in ["", "?format=text", "?type=directory"]],
    *[("GET", f"d/raw{query}", None) for query in ["?format=x", "?content=2", "?type=other"]],
    *[("GET", path, None) for path in ["d?type=file", "d?content=0", "d", "no", ".hidden", "~"]],
    ("PUT", "d/n.ipynb", notebook(code("a\nb", STREAM), ATTACHING)),
    ("GET", "d/n.ipynb?hash=1", None),
    ("PUT", "d/n.ipynb", notebook(code("c", DISPLAY, trusted=False))),
    ("GET", "d/n.ipynb?hash=1", None),
    ("GET", "d/n.ipynb?type=file", None),
    ("POST", "d/n.ipynb/trust", None),
    ("GET", "d/n.ipynb", None),
    ("PUT", "d/n.ipynb", notebook(code("d", DISPLAY, trusted=True))),
    ("GET", "d/n.ipynb", None),
    ("GET", "d/raw?type=notebook", None),
    ("GET", "d/n.ipynb/checkpoints", None),
    ("POST", "d/n.ipynb/checkpoints/checkpoint", None),
    ("GET", "d/n.ipynb", None),
    ("GET", "d/raw/checkpoints", None),
    ("POST", "d/raw/checkpoints", None),
    ("PATCH", "d/raw", {"path": "moved.bin"}),
    ("GET", "moved.bin/checkpoints", None),
    ("DELETE", "moved.bin/checkpoints/checkpoint", None),
    ("DELETE", "moved.bin/checkpoints/checkpoint", None),
    ("PATCH", "moved.bin", {"path": "d/raw"}),
    *[("PATCH", "untitled", {"path": to}) for to in ["untitled1", "no/such", ".x", "untitled"]],
    ("PATCH", "no", {"path": "other"}),
    *[("POST", "d", {"copy_from": each}) for each in ["d/n.ipynb", "d/n-Copy1.ipynb", "~", "no"]],
    ("POST", "", {"copy_from": "d"}),
    ("GET", "d-Copy1", None),
    ("PUT", "big.txt", text("one ", chunk=1)),
    ("PUT", "big.txt", binary(b"two ", chunk=2)),
    ("PUT", "big.txt", text("three", chunk=-1)),
    ("GET", "big.txt", None),
    ("PUT", "big.ipynb", notebook() | {"chunk": 1}),
    *[("DELETE", path, None) for path in ["d/n.ipynb", "d/n.ipynb", "d-Copy1", "", ".hidden"]],
    ("GET", "d/n.ipynb/checkpoints", None),
    ("GET", "d", None),
    ("GET", "", None),
]


def comparable(model):
    """Without what differs by the moment, or by the host's table of media types."""
    if isinstance(model, list):
        return sorted(map(comparable, model), key=str)
    for key in {"created", "last_modified"} & set(model):
        model[key] = datetime.fromisoformat(model[key]).tzinfo
    if model.get("type") == "directory" and model["content"]:
        model["content"] = sorted(map(comparable, model["content"]), key=lambda m: m["name"])
    if model.get("format") == "base64":
        model["content"] = base64.b64decode(model["content"])
    if model.get("name", "").endswith((".ipynb", ".bin", ".pyc")):
        del model["mimetype"]
    return model


def outcome(response):
    if response.status >= 400:
        words = [word for word in ["bad type", "bad format"] if word.encode() in response.body]
        return response.status, words
    model = comparable(response.json) if response.body else None
    return response.status, response.headers["Location"], model


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def test_both_servers_give_the_same_answers_and_files(contents, scratch):
    root = scratch.write("root/x").parent
    (root / "x").unlink()
    flags = [f"--ServerApp.root_dir={root}", "--FileContentsManager.delete_to_trash=False"]
    flags += ["--FileContentsManager.always_delete_dir=True"]
    with JupyterServer(scratch, TOOLS / "jupyter-server", *flags) as theirs:
        servers = [contents, theirs]
        sockets = [JsonSocket(server, "/api/events/subscribe") for server in servers]
        for method, path, body in SCRIPT:
            answers = [
                outcome(each.request(method, f"/api/contents/{path}", body)) for each in servers
            ]
            assert answers[0] == answers[1], (method, path, body)
        assert files_in(contents.folder) == files_in(root)

        for action in ["save", "rename", "copy", "delete"]:
            events = [
                next(e for e in iter(s.receive, None) if e["action"] == action) for s in sockets
            ]
            assert events[0] == events[1]
        for socket in sockets:
            socket.socket.shutdown()

        for path in ["big.txt", "Untitled.ipynb", "big.txt?download=1", "d", "no", ".hidden"]:
            ours, reference = (each.get(f"/files/{path}") for each in servers)
            assert ours.status == reference.status, path
            assert ours.status != 200 or ours.body == reference.body

        asked = "/api/me?permissions=%7B%22contents%22:[%22read%22]%7D"
        ours, reference = (each.get(asked).expect(200).json for each in servers)
        assert ours["identity"].keys() == reference["identity"].keys()
        assert ours["permissions"]["contents"] == reference["permissions"]["contents"]
        assert [each.get("/api/me?permissions=[]").status for each in servers] == [400, 400]

        for server in servers:
            model = server.post("/api/terminals", {"cwd": "d"}).expect(200).json
            assert model["name"] == "1" and datetime.fromisoformat(model["last_activity"])
            with JupyterTerminal(server, "1") as terminal:
                assert terminal.output("cat ../big.txt") == "one two three"
            assert [each["name"] for each in server.get("/api/terminals").json] == ["1"]
            server.delete("/api/terminals/1").expect(204)
            server.get("/api/terminals/1").expect(404)


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_large_files_are_saved_whole_or_not_at_all(contents):
    words = 'é\U0001f600"\n' * 150_000
    contents.put("a.txt", text(words)).expect(201)
    model = contents.model("a.txt?hash=1")
    assert (model["content"], model["hash"]) == (words, hashlib.sha256(words.encode()).hexdigest())

    (contents.folder / "a.txt").chmod(0o755)
    pieces = [os.urandom(300_000) for _ in range(3)]
    for number, piece in enumerate(pieces[:2], 1):
        contents.put("a.txt", binary(piece, chunk=number)).expect(200)
    assert files_in(contents.folder) == {"a.txt": words.encode()}
    contents.put("a.txt", binary(pieces[2], chunk=-1)).expect(200)
    assert base64.b64decode(contents.model("a.txt")["content"]) == b"".join(pieces)
    assert (contents.folder / "a.txt").stat().st_mode & 0o777 == 0o755

    # A lost or repeated chunk would leave a file that only looks whole.
    contents.put("a.txt", text("end", chunk=-1)).expect(400)
    contents.put("a.txt", text("1", chunk=1)).expect(200)
    contents.put("a.txt", text("3", chunk=3)).expect(400)
    contents.put("a.txt", text("end", chunk=-1)).expect(400)
    for bad in [text(1), binary(b"") | {"content": "@"}, notebook() | {"content": {}}]:
        contents.put("a.txt", bad).expect(400)
    contents.request("PUT", "/api/contents/a.txt", body=b'{"type": "fi').expect(400)
    contents.put("no/a.txt", text("")).expect(404)
    contents.put("left.txt", text("unfinished", chunk=1)).expect(201)
    assert files_in(contents.folder) == {"a.txt": b"".join(pieces)}

    with ThreadPoolExecutor(8) as pool:
        made = pool.map(lambda _: contents.post("/api/contents", {"type": "notebook"}), range(8))
        assert len({each.expect(201).json["name"] for each in made}) == 8


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_copies_and_checkpoints_are_as_private_as_their_sources(contents):
    def mode(path):
        return (contents.folder / path).stat().st_mode & 0o777

    for folder in ["d", "d/inner"]:
        contents.put(folder, {"type": "directory"}).expect(201)
    contents.put("d/key", text("public")).expect(201)
    contents.post("/api/contents/d/key/checkpoints").expect(201)
    for path, private in {"d": 0o750, "d/inner": 0o700, "d/key": 0o600}.items():
        (contents.folder / path).chmod(private)
    contents.post("/api/contents/d/key/checkpoints/checkpoint").expect(204)
    contents.put("d/key", text("secret")).expect(200)
    contents.post("/api/contents/d/key/checkpoints").expect(201)
    assert mode("d/key") == mode("d/.ipynb_checkpoints/key-checkpoint") == 0o600

    contents.post("/api/contents", {"copy_from": "d"}).expect(201)
    assert [mode(f"d-Copy1/{name}") for name in ["", "inner", "key"]] == [0o750, 0o700, 0o600]


def test_a_notebooks_values_pass_unchanged(contents):
    values = '[0.1, 1e999, 123456789012345678901234567890, -0.0, 1.50, "\\ud800\\u0000"]'
    body = json.dumps(notebook(code(["a\n", "b"], values=None))).replace("null", values)
    contents.request("PUT", "/api/contents/n.ipynb", body=body).expect(201)
    answer = contents.get("/api/contents/n.ipynb").body.decode()
    assert values.replace(" ", "") in "".join(answer.split())
    assert json.loads(answer)["content"]["cells"][0]["source"] == "a\nb"

    file = contents.folder / "n.ipynb"
    clean = contents.model("n.ipynb")["content"]["cells"][0]["source"]
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert contents.model("n.ipynb")["content"]["cells"][0]["source"] == clean

    old = {"cell_type": "code", "input": ["1\n", "2"], "outputs": [], "metadata": {}}
    file.write_text(json.dumps({"nbformat": 3, "metadata": {}, "worksheets": [{"cells": [old]}]}))
    assert contents.model("n.ipynb")["content"]["cells"][0]["source"] == "1\n2"

    odd = [1, {"metadata": 2, "source": [3], "outputs": [4, {"data": 5, "text": {}}]}]
    contents.put("n.ipynb", notebook(*odd)).expect(200)
    assert contents.model("n.ipynb")["content"]["cells"] == [1, odd[1] | {"metadata": {}}]


def test_what_a_kernel_writes_gains_nothing(contents, scratch):
    canary = scratch.write("canary", "secret")
    folder = contents.folder
    contents.put("n.ipynb", notebook(code("1", DISPLAY, trusted=True))).expect(201)
    (folder / "n.ipynb").write_text(
        json.dumps(notebook(code("2", DISPLAY, trusted=True))["content"])
    )
    assert contents.model("n.ipynb")["content"]["cells"][0]["metadata"] == {"trusted": False}

    (folder / "out").symlink_to(canary)
    (folder / "in").symlink_to("/home/user/n.ipynb")
    os.mkfifo(folder / "fifo")
    (folder / "page.html").write_text("<script>alert(1)</script>")
    (folder / "model/checkpoints/1").mkdir(parents=True)
    with open(folder / "sparse.ipynb", "w") as file:
        file.truncate(1 << 40)
    listed = {each["name"]: each["size"] for each in contents.model("")["content"]}
    assert listed.keys() == {"n.ipynb", "out", "in", "page.html", "model", "sparse.ipynb"}
    assert listed["in"] == listed["n.ipynb"]
    for path, status in {"out": 403, "fifo": 409, "../canary": 404}.items():
        assert contents.get(f"/api/contents/{path}").status == status
        assert contents.get(f"/files/{path}").status == status
    contents.put("out", text("changed")).expect(403)
    contents.post("/api/contents", {"copy_from": "out"}).expect(403)
    contents.post("/api/contents", {"copy_from": "sparse.ipynb"}).expect(507)
    contents.get("/api/contents/sparse.ipynb").expect(413)
    contents.get("/api/contents/sparse.ipynb?type=file&content=0&hash=1").expect(413)
    assert canary.read_text() == "secret"

    (folder / ".ipynb_checkpoints/page-checkpoint.html").symlink_to("../n.ipynb")
    contents.post("/api/contents/page.html/checkpoints").expect(201)
    assert contents.model("n.ipynb")["type"] == "notebook"
    assert contents.model("model/checkpoints/1")["type"] == "directory"
    assert contents.model(".ipynb_checkpoints?hidden=1")["content"]

    page = contents.get("/files/page.html").expect(200)
    assert page.headers["Content-Type"] == "text/html"
    assert page.headers["Content-Security-Policy"].startswith("sandbox; default-src 'none'")
    assert (
        contents.get("/files/page.html?download=1").headers["Content-Disposition"] == "attachment"
    )
    assert contents.get("/files/page.html", headers={"Range": "bytes=1-6"}).body == b"script"
    contents.get("/files/page.html", headers={"Authorization": None}).expect(401)


def test_mounts_in_the_home_show_and_tokens_are_apart(scratch, serve):
    shared = scratch.write("shared/a.txt", "host").parent
    mounts = [f"{shared}:/home/user/{mode}:{mode}" for mode in ["rw", "ro", "cow"]]
    tokens = [{"name": "ada", "token": "hers"}]
    gateway = serve(config={"profiles": {"default": {"mounts": mounts}}, "tokens": tokens})
    listed = gateway.get("/api/contents").json["content"]
    assert {each["name"]: each["writable"] for each in listed} == {
        "rw": True,
        "ro": False,
        "cow": False,
    }
    for mode, status in {"rw": 200, "ro": 403, "cow": 403}.items():
        gateway.request("PUT", f"/api/contents/{mode}/a.txt", text(mode)).expect(status)
    gateway.request("PUT", "/api/contents/rw/b.txt", text("1", chunk=1)).expect(201)
    gateway.request("PUT", "/api/contents/rw/b.txt", text("2", chunk=-1)).expect(200)
    assert files_in(shared) == {"a.txt": b"rw", "b.txt": b"12"}
    gateway.post("/api/contents", {"copy_from": "ro/a.txt"}).expect(201)
    assert gateway.get("/v1/workspaces/jupyter/files/a.txt").body == b"rw"
    Http(gateway.url, "hers").get("/api/contents/a.txt").expect(404)
    gateway.request("PUT", "/api/contents/left", text("unfinished", chunk=1)).expect(201)
