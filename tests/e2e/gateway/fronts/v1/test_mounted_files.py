"""The file routes reach a mount, and can do there what the jail can."""

import os

import pytest

from cellblock import Client, Forbidden
from support.files import Files, refused
from support.mcp import agent_over_http
from support.v1 import Session


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_mount_is_reached_within_its_access(scratch, serve, user):
    shared = scratch.write("shared/sealed/a", "sealed").parent.parent
    data = scratch.write("data/in/note", "theirs").parent.parent
    single = scratch.write("single/file", "one line")
    canary = scratch.write("outside/canary", "secret")
    mounts = [f"{shared}:~/in/shared", f"{shared}/sealed:~/in/shared/sealed:ro"]
    mounts += [f"{data}:/mnt/data:ro", f"{single}:/mnt/file"]
    gateway = serve(config={"profiles": {"default": {"mounts": mounts}}})
    session = Session.create(gateway)
    files = session.files
    links = {"data": "/mnt/data", "in/shared/up": "../../own", "in/shared/out": str(canary)}
    session.value(f"import os\nfor name, to in {links}.items(): os.symlink(to, name)")

    assert files.put("in/shared/new/b", b"ours").expect(201).json["path"] == "in/shared/new/b"
    files.post("in/shared/new/b", action="move", to="~/in/shared/b").expect(200)
    files.delete("in/shared/new").expect(204)
    files.put("in/shared/up", b"home").expect(201)
    files.put("/mnt/file", b"two").expect(200)
    seen = session.value("[open(name).read() for name in ('in/shared/b', 'own', '/mnt/file')]")
    assert seen == ["ours", "home", "two"]
    assert sorted(os.listdir(shared)) == ["b", "out", "sealed", "up"]
    assert ((shared / "b").stat().st_uid, single.read_text()) == (scratch.uid, "two")

    assert files.read("/mnt/data/in/note") == files.read("data/in/note") == b"theirs"
    [entry] = files.get("mnt/data/in", "?absolute=true").expect(200).json["files"]
    assert entry["path"] == "/mnt/data/in/note"
    assert files.read("/own") == b"home"
    files.get("mnt/data/in/note").expect(404)

    for response, status, reason in [
        (files.put("/mnt/data/b", b""), 403, "read-only"),
        (files.put("data/new/b", b""), 403, "read-only"),
        (files.put("in/shared/sealed/a", b""), 403, "read-only"),
        (files.delete("/mnt/data/in", "?recursive=true"), 403, "read-only"),
        (files.post("/mnt/data/new", action="mkdir"), 403, "read-only"),
        (files.post("data/in/note", action="chmod", mode="777"), 403, "read-only"),
        (files.post("data/new", action="link", target="a"), 403, "read-only"),
        (files.post("/mnt/file", action="link", target="a", overwrite=True), 403, "is shared"),
        (files.post("in/shared", action="chmod", mode="777"), 403, "keeps its mode"),
        (files.post("in/shared/out", action="chmod", mode="777"), 403, "leads out"),
        (files.post("own", action="move", to="/mnt/data/new/own"), 403, "read-only"),
        (files.post("own", action="move", to="in/shared/new/own"), 409, "into or out of a mount"),
        (files.delete("in", "?recursive=true"), 403, "/home/user/in/shared is shared"),
        (files.delete("/mnt/file"), 403, "/mnt/file is shared"),
        (files.get("in/shared/out"), 403, "leads out"),
        (files.put("in/shared/out", b""), 403, "leads out"),
        (files.get("proc", "?absolute=true"), 403, "permissions"),
    ]:
        refused(response, status, reason)
    assert (os.listdir(data), canary.read_text()) == (["in"], "secret")
    assert not (shared / "new").exists()

    # The way to a mount is the jail's own, with nothing of the host's folders beside it.
    listed = files.get("mnt", "?absolute=true").expect(200).json["files"]
    assert [each["path"] for each in listed] == ["/mnt/data", "/mnt/file"]

    with Client(gateway.url, gateway.token) as client:
        own = client.session(session.id).files
        assert [info.path for info in own.list("/mnt/data")] == ["/mnt/data/in"]
        with pytest.raises(Forbidden):
            own.write("/mnt/data/b", "")
    with agent_over_http(gateway) as agent:
        assert agent.ok("read_file", path="/mnt/data/in/note", session=session.id) == "theirs"
        assert "read-only" in agent.fails(
            "write_file", path="/mnt/data/b", content="", session=session.id
        )


@pytest.mark.parametrize("user", ["root"])
def test_root_lends_a_client_only_the_rights_of_the_folders_owner(scratch, serve, user):
    folders = {owner: scratch.write(f"of-{owner}/closed", "secret").parent for owner in (0, 4321)}
    for owner, folder in folders.items():
        os.chown(folder, owner, owner)
        os.chown(folder / "closed", 4322, 0 if owner else 4322)
        (folder / "closed").chmod(0o660)
    mounts = [f"{folder}:/{folder.name}" for folder in folders.values()]
    gateway = serve(config={"profiles": {"default": {"mounts": mounts}}})
    files = Files(gateway, Session.create(gateway).path)
    for owner, folder in folders.items():
        refused(files.get(f"/{folder.name}/closed"), 403, "permissions")
        files.put(f"/{folder.name}/new/file", b"").expect(201)
        assert {(each.stat().st_uid, each.stat().st_gid) for each in folder.glob("new/*")} == {
            (owner, owner)
        }
        files.put(f"in-the-workspace-{owner}", b"").expect(201)
