"""Our contents manager, in a real jupyter_server."""

import base64
import hashlib
import random
from urllib.parse import quote

import nbformat
import pytest

from cellblock import Client
from support import Scratch
from support.host import TOOLS
from support.jupyter_server import OUR_CONTENTS, WITH_CLIENT_PACKAGE, JupyterServer, gateway_env


def start_front(scratch, gateway, **env):
    env = gateway_env(gateway) | WITH_CLIENT_PACKAGE | env
    return JupyterServer(scratch, TOOLS / "jupyter-server", OUR_CONTENTS, env=env)


@pytest.fixture(scope="module")
def front(shared_gateway):
    with Scratch() as scratch, start_front(scratch, shared_gateway) as front:
        yield front
        assert not [file for file in scratch.home.iterdir() if not file.name.startswith(".")]


@pytest.fixture
def files(gateway, front):
    """The workspace that `front` shows, reached without it."""
    front.get("/api/contents").expect(200)
    return Client(gateway.url, gateway.token).workspace("jupyter").files


def url(path):
    return f"/api/contents/{quote(path)}"


def save(front, path, content, format="text", **model):
    model = {"type": "file", "format": format, "content": content} | model
    return front.request("PUT", url(path), model)


def save_piece(front, path, number, data):
    return save(front, path, base64.b64encode(data).decode(), "base64", chunk=number)


def listing(front, path):
    entries = front.get(url(path)).expect(200).json["content"]
    return {entry["name"]: entry["type"] for entry in entries}


def test_the_browser_and_the_kernels_see_the_same_files(gateway, front):
    front.request("PUT", url("my work"), {"type": "directory"}).expect(201)
    path = front.post(url("my work"), {"type": "notebook"}).expect(201).json["path"]
    save(front, "my work/a.csv", "1,2").expect(201)

    with front.open_notebook(path) as kernel:
        assert kernel.execute("open('a.csv').read()").result == "'1,2'"
        kernel.execute(
            "import os; os.mkdir('out'); open('out/b.bin', 'wb').write(b'\\xff\\x00')\n"
            "open('.hidden', 'w'); os.mkfifo('pipe'); os.symlink('out', 'link')\n"
            "os.symlink('nowhere', 'broken'); os.symlink('/usr', 'outside')"
        ).ok()
    assert listing(front, "my work") == {
        "Untitled.ipynb": "notebook",
        "a.csv": "file",
        "out": "directory",
        "link": "directory",
        "broken": "file",
        "outside": "file",
    }
    assert front.get("/files/my%20work/link/b.bin").expect(200).body == b"\xff\x00"
    assert front.get("/files/my%20work/a.csv", headers={"Range": "bytes=2-"}).body == b"2"
    front.request("HEAD", "/files/my%20work/a.csv").expect(200)
    front.get(url("my work/.hidden")).expect(404)
    front.get(url("my work/outside")).expect(403)
    front.delete(url("my work/outside")).expect(204)


@pytest.mark.parametrize("name", ["é ü.txt", "100%25 #1?.txt"])
def test_a_file_is_saved_copied_renamed_and_deleted(front, files, name):
    save(front, name, "old").expect(201)
    saved = save(front, name, "é\r\n").expect(200).json
    model = front.get(f"{url(name)}?hash=1").expect(200).json
    assert (model["content"], model["size"], model["mimetype"]) == ("é\r\n", 4, "text/plain")
    assert model["hash"] == hashlib.sha256(files.read(name)).hexdigest()
    assert model["last_modified"] == saved["last_modified"]  # or JupyterLab sees a conflict

    copy = front.post(url(""), {"copy_from": name}).expect(201).json["path"]
    front.patch(url(copy), {"path": name}).expect(409)
    files.mkdir("moved")
    front.patch(url(copy), {"path": f"moved/{name}"}).expect(200)
    assert files.read_text(f"moved/{name}") == "é\r\n"
    front.delete(url("moved")).expect(204)
    assert not files.exists("moved")


def test_a_notebook_is_trusted_only_as_this_server_saved_it(front, files):
    output = nbformat.v4.new_output("display_data", {"text/html": "<b>mine</b>"})
    cell = nbformat.v4.new_code_cell("1", outputs=[output], metadata={"trusted": True})
    notebook = nbformat.v4.new_notebook(cells=[cell])
    save(front, "n.ipynb", notebook, "json", type="notebook").expect(201)
    nbformat.validate(nbformat.reads(files.read_text("n.ipynb"), 4))
    assert front.get(url("n.ipynb")).json["content"]["cells"][0] == cell

    files.write("n.ipynb", files.read_text("n.ipynb").replace("mine", "a kernel's"))
    assert front.get(url("n.ipynb")).json["content"]["cells"][0]["metadata"] == {"trusted": False}


def test_a_checkpoint_is_restored_and_follows_its_file(front, files):
    save(front, "c.txt", "first").expect(201)
    assert front.get(url("c.txt/checkpoints")).expect(200).json == []
    checkpoint = front.post(url("c.txt/checkpoints")).expect(201).json
    save(front, "c.txt", "second").expect(200)
    front.patch(url("c.txt"), {"path": "d.txt"}).expect(200)
    assert front.get(url("d.txt/checkpoints")).json == [checkpoint]
    front.post(url(f"d.txt/checkpoints/{checkpoint['id']}")).expect(204)
    assert files.read("d.txt") == b"first"
    front.delete(url("d.txt")).expect(204)
    assert not files.exists(".ipynb_checkpoints/d-checkpoint.txt")


def test_a_file_sent_in_pieces_appears_whole_or_not_at_all(front, files):
    pieces = [random.Random(n).randbytes(900_000) for n in range(3)]
    files.write("large", "old")
    save_piece(front, "large", 1, b"abandoned").expect(200)
    for number in (1, 2):
        save_piece(front, "large", number, pieces[number - 1]).expect(200)
    assert files.read("large") == b"old"
    assert save_piece(front, "large", -1, pieces[2]).expect(200).json["size"] == 2_700_000

    save_piece(front, "large", 1, b"a").expect(200)
    assert "does not follow" in save_piece(front, "large", 3, b"c").expect(400).json["message"]
    save_piece(front, "large", -1, b"d").expect(400)
    assert files.read("large") == b"".join(pieces)


def test_bad_requests_name_their_cause(front, files):
    files.write("bad/n.ipynb", "{")
    files.write("bad/binary", b"\xff")
    for answer, status, cause in [
        (front.get(url("bad/n.ipynb")), 400, "is unreadable"),
        (front.get(url("bad/binary") + "?format=text"), 400, "not UTF-8"),
        (front.get(url("bad") + "?type=file"), 400, "is a directory"),
        (save(front, "bad/binary", "***", "base64"), 400, "base64"),
        (save(front, "bad/binary", "a", "rot13"), 400, "format"),
        (save(front, "bad/n.ipynb", [1], "json", type="notebook"), 400, "not a notebook"),
        (front.post(url("bad/none/checkpoints")), 404, "none"),
    ]:
        assert cause in answer.expect(status).json["message"]
    assert (files.read("bad/binary"), files.read("bad/n.ipynb")) == (b"\xff", b"{")
    assert not files.exists("bad/.ipynb_checkpoints")


def test_a_person_joins_an_agents_session(scratch, gateway):
    session = Client(gateway.url, gateway.token).create_session()
    session.execute("answer = 42; open('report.txt', 'w').close()").check()
    with start_front(scratch, gateway, KERNEL_SESSION_ID=session.id) as front:
        assert listing(front, "") == {"report.txt": "file"}
        with front.open_notebook("look.ipynb") as kernel:
            assert kernel.execute("answer").result == "42"
        assert session.execute("answer").text.strip() == "42"
    session.delete()
