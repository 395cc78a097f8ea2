"""Whole folders, into a workspace and out of it."""

import json
import os
import stat
import uuid

import pytest

import cellblock
from support.loopback import ADDRESS, Origin

ODD = os.fsdecode(b"caf\xe9")


@pytest.fixture
def files(gateway, connect):
    with connect(gateway.url, gateway.token) as client:
        workspace = client.workspace(str(uuid.uuid4())).create()
        yield workspace.files
        workspace.delete()


@pytest.fixture(autouse=True)
def usual_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


def tree(top):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return stat.S_IMODE(path.stat().st_mode), path.is_file() and path.read_bytes()

    return {str(path.relative_to(top)): describe(path) for path in top.rglob("*")}


def test_a_folder_comes_back_as_it_went(files, tmp_path):
    top = tmp_path / "project"
    for name in ["bin", "empty/deeper", "sealed", "~"]:
        (top / name).mkdir(parents=True)
    for name in ["bin/run", "key", "sealed/a", "~/~", ODD, "a b%#?\n", *map(str, range(20))]:
        (top / name).write_bytes(os.fsencode(name))
    (top / "large").write_bytes(os.urandom(1_500_000))
    (top / "nothing").touch()
    for name, mode in [("bin/run", 0o755), ("key", 0o600), ("sealed", 0o555), ("empty", 0o700)]:
        (top / name).chmod(mode)
    for name, target in [("bin/up", "../key"), ("here", "."), ("broken", "no"), ("odd", ODD)]:
        (top / name).symlink_to(target)

    assert files.upload(top).path == "project"
    assert files.stat("project/bin/run").mode == 0o755
    assert files.download("project", tmp_path / "copy") == tmp_path / "copy"
    assert tree(tmp_path / "copy") == tree(top)

    # At the top of the workspace, "~" is still a name.
    files.delete("project", recursive=True)
    files.upload(top, "", exclude=["sealed/", "[0-9]*", "bin/run"])
    (tmp_path / "all").mkdir()
    assert files.download("", tmp_path / "all", exclude="large") == tmp_path / "all"
    left_out = {"sealed", "sealed/a", "bin/run", "large", *map(str, range(20))}
    assert tree(tmp_path / "all") == {k: v for k, v in tree(top).items() if k not in left_out}


def test_a_copy_is_merged_and_goes_through_no_link(files, tmp_path):
    mine, canary = tmp_path / "mine", tmp_path / "canary"
    (mine / "d").mkdir(parents=True)
    canary.mkdir()
    for name in ("a", "d/b"):
        (mine / name).write_text("new")
    files.write("other/a", "canary")
    files.write("p/kept", "kept")
    files.link("p/a", "../other/a")
    files.link("p/d", "../other")
    files.upload(mine, "p")
    assert [entry.name for entry in files.list("other")] == ["a"]
    assert files.read("other/a") == b"canary"

    target = tmp_path / "p"
    target.mkdir()
    (target / "own").write_text("own")
    (target / "a").symlink_to(canary / "a")
    (target / "d").symlink_to(canary)
    assert files.download("p", tmp_path) == files.download("p/.", target) == target
    texts = {name: entry[1] for name, entry in tree(target).items()}
    assert texts == {"a": b"new", "d": False, "d/b": b"new", "kept": b"kept", "own": b"own"}
    assert tree(canary) == {}


def test_what_cannot_be_copied_safely_is_left_out_and_named(files, tmp_path):
    out = {"abs": "/etc", "up": "..", "d/up": "../../x", "by": "same/..", "near": "/home/user/pp"}
    for name, target in (out | {"same": ".", "d/abs": "/home/user/p/a"}).items():
        files.link(f"p/{name}", target)
    files.write("p/a", "", mode=0o777)
    with pytest.warns(UserWarning, match="lead out") as caught:
        files.download("p", tmp_path)
    assert all(repr(name) in str(caught[0].message) for name in out)
    expected = {"a": (0o755, b""), "d": (0o755, False), "d/abs": "../a", "same": "."}
    assert tree(tmp_path / "p") == expected

    os.mkfifo(tmp_path / "p/pipe")
    with pytest.warns(UserWarning, match="no file, directory or link: 'pipe'"):
        files.upload(tmp_path / "p", "q")
    assert [entry.name for entry in files.list("q")] == ["a", "d", "same"]


def test_a_failure_is_raised_and_leaves_no_draft(files, tmp_path):
    for n in range(12):
        files.write(f"p/{n}", "new")
    (tmp_path / "p/3/own").mkdir(parents=True)
    with pytest.raises(IsADirectoryError):
        files.download("p", tmp_path)
    assert (tmp_path / "p/3/own").is_dir()
    assert not list(tmp_path.rglob(".cellblock-*"))


@pytest.mark.parametrize("name", ["../escaped", "..", "a/b", ""])
def test_a_listing_cannot_name_a_place_outside(tmp_path, name):
    def entry(name, kind):
        return {"name": name, "path": name, "type": kind, "size": 0, "modified_at": ""}

    with Origin() as origin, cellblock.Client(f"http://{ADDRESS}:{origin.port}", "") as client:
        listing = {"files": [entry(name, "directory")], "next": None}
        top = json.dumps(entry("p", "directory")).encode()
        origin.pages = {
            "/v1/workspaces/w/files/p?stat=true&follow=true": top,
            "/v1/workspaces/w/files/p": json.dumps(listing).encode(),
        }
        with pytest.raises(cellblock.Error, match="cannot be the name of a file"):
            client.workspace("w").files.download("p", tmp_path)
    assert tree(tmp_path) == {}
