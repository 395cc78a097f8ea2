"""A path that starts with ~ means the home directory, on every front."""

import json

import pytest

from cellblock import Client
from support.e2b import Sandbox
from support.files import refused
from support.mcp import tool_call
from support.v1 import Session

OCTETS = {"Content-Type": "application/octet-stream"}
TREE = """
import os
sorted(os.path.join(top, name)[2:] for top, _, names in os.walk('.') for name in names)
"""


@pytest.fixture(scope="module")
def sandbox(shared_gateway):
    with Sandbox.create(shared_gateway) as sandbox:
        yield sandbox


@pytest.fixture
def session(gateway, sandbox):
    """The sandbox, as /v1 sees it. It is emptied afterwards."""
    session = Session(gateway, sandbox.id)
    yield session
    for entry in session.files.get().expect(200).json["files"]:
        session.files.delete(entry["path"], "?recursive=true").expect(204)


@pytest.fixture
def files(gateway, session):
    with Client(gateway.url, gateway.token) as client:
        yield client.session(session.id).files


def call(session, tool, **arguments):
    headers = {"MCP-Protocol-Version": "2025-06-18"}
    message = tool_call(tool, session=session.id, **arguments)
    result = session.gateway.post("/mcp", message, headers=headers).expect(200).json["result"]
    assert not result.get("isError"), result
    return result["content"][0]["text"]


def test_files_go_to_the_home_directory(session, sandbox, files):
    assert session.files.put("~/v1.txt", b"1").expect(201).json["path"] == "v1.txt"
    session.files.post("~/v1.txt", action="move", to="~/dir/v1.txt").expect(200)
    assert call(session, "write_file", path="~/mcp.txt", content="2") == "Created mcp.txt: 1 bytes."
    assert files.write("~/python.txt", "3").path == "python.txt"
    sandbox.request("POST", "/files?path=~/e2b.txt", body=b"4", headers=OCTETS).expect(200)

    assert session.value(TREE) == ["dir/v1.txt", "e2b.txt", "mcp.txt", "python.txt"]
    assert session.files.names("~") == [entry.name for entry in files.list("~")]
    assert call(session, "list_files", path="~/dir") == "v1.txt\t1\n"
    assert call(session, "read_file", path="~/python.txt") == "3"
    assert files.read("~//mcp.txt") == b"2"
    refused(session.files.delete("~", "?recursive=true"), 400, "the workspace itself stays")


def test_other_tildes_are_ordinary_and_every_reported_path_leads_back(session, files, scratch):
    names = ["a", "~$a.docx", "~/a", "~a", "~~/~"]
    made = session.execute(f"""
import pathlib
for name in {names}:
    pathlib.Path(name).parent.mkdir(exist_ok=True); pathlib.Path(name).write_text(name)
""")

    assert sorted(files.read_text(path) for path in made["files"]) == names
    assert sorted(session.files.read(path).decode() for path in made["files"]) == names
    assert [entry.path for entry in files.list("./~")] == ["~/~/a"]
    assert files.read("/home/user/~/a") == b"~/a"
    assert files.move("a", "~/~/b").path == "~/~/b"
    files.delete("~/~", recursive=True)
    assert files.upload(scratch.write("~", "odd")).path == "~/~"


def test_a_name_that_is_not_utf8_is_listed_with_a_path_that_leads_to_it(session, files):
    session.value("for name in b'caf\\xe9 %', b'caf? %': open(name, 'wb').write(name)")
    listed = session.files.get().expect(200).json["files"]

    assert [entry.get("url_path") for entry in listed] == [None, "caf%E9%20%25"]
    assert [files.read(entry.path) for entry in files.list()] == [b"caf? %", b"caf\xe9 %"]
    files.delete(files.list()[1].path)


def test_a_command_starts_in_the_home_directory(gateway, session):
    session.files.post("dir", action="mkdir").expect(201)
    with Client(gateway.url, gateway.token) as client:
        commands = client.session(session.id).commands
        assert commands.run("pwd", cwd="~").stdout == "/home/user\n"
        assert commands.run("pwd", cwd="~/dir").stdout == "/home/user/dir\n"
    assert "/home/user/dir\n" in call(session, "run_command", command="pwd", cwd="~/dir")


def test_a_context_starts_in_the_home_directory(session, sandbox):
    session.files.post("dir", action="mkdir").expect(201)
    context = sandbox.post("/contexts", {"cwd": "~/dir"}).expect(200).json
    lines = sandbox.execute("import os; print(os.getcwd())", context_id=context["id"])
    assert context["cwd"] == "/home/user/dir"
    assert "/home/user/dir\\n" in json.dumps(lines)


def test_a_mount_is_guarded_however_a_path_reaches_it(scratch, serve):
    shared = scratch.write("shared/note", "mounted").parent
    session = Session.create(serve("--mount", f"{shared}:~/in/data:ro"))
    assert session.value("open('/home/user/in/data/note').read()") == "mounted"
    session.value("import os; os.symlink('in/data', 'link'); os.symlink('in', 'parent')")
    files = session.files
    files.put("parent/beside", b"").expect(201)
    for response in [
        files.put("~/in/data/other", b""),
        files.put("link/new/other", b""),
        files.post("in/beside", action="move", to="link/beside"),
    ]:
        refused(response, 403, "is in a mount that is read-only")
    assert (files.names("link"), files.read("parent/data/note")) == (["note"], b"mounted")
    for response in [
        files.post("in", action="move", to="out"),
        files.delete("in", "?recursive=true"),
    ]:
        refused(response, 403, "/home/user/in/data is shared from the host")
    files.delete("link").expect(204)
    assert session.value("os.listdir('in/data')") == ["note"]
