"""Listing, showing and applying what a session has changed in a `cow` mount."""

import os
import shutil
import signal
import stat
import subprocess
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

import pytest

from cellblock import Change, Client, Conflict
from support import Gateway, Scratch
from support.cli import Cli
from support.files import refused
from support.git import git
from support.limits import on_altered_host
from support.mcp import agent_over_http, agent_over_stdio
from support.tracer import failing_at, killed_at
from support.v1 import Session

ADA = {"Authorization": "Bearer ada-0123456789abcdef"}
LINES = "".join(f"line {n}\n" for n in range(100))
FILES = {
    "long.txt": LINES,
    "same size": "aaaa",
    "no newline": "a\nb",
    "gains newline": "a",
    "crlf": "a\r\nb\r\n",
    "emptied": "a\n",
    "empty": "",
    "binary": b"\0\1\2" * 100,
    "latin": b"caf\xe9\n",
    "script": "#!/bin/sh\n",
    "gone/deep/file": "gone\n",
    "to directory": "file\n",
    "to file/inner": "inner\n",
    "to link": "file\n",
    "to fifo": "file\n",
    "rewritten": "as it was\n",
    "vendored/.git/config": "theirs\n",
}
EDIT = r"""
import os, random, shutil
os.chdir("/project")
def write(name, data):
    os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
    with open(name, "wb") as file:
        file.write(data)

write("long.txt", open("long.txt", "rb").read().replace(b"line 50\n", b"-- fifty\n\\ odd\n"))
before = os.stat("same size")
write("same size", b"bbbb")
os.utime("same size", ns=(before.st_atime_ns, before.st_mtime_ns))
write("no newline", b"a\nc")
write("gains newline", b"a\n")
write("crlf", b"a\r\nc\r\n")
write("emptied", b"")
write("binary", random.Random(1).randbytes(70_000))
write("latin", b"th\xe9\n")
write("rewritten", b"as it was\n")
os.remove("empty")
os.chmod("script", 0o755)
shutil.rmtree("gone")
os.remove("to directory"); write("to directory/inner", b"new\n")
shutil.rmtree("to file"); write("to file", b"new\n")
os.remove("to link"); os.symlink("script", "to link")
os.remove("link"); os.symlink("crlf", "link")
os.remove("to fifo"); os.mkfifo("to fifo")
for name in ["new/empty", 'odd/a "b"\t\\\n', "odd/ é ", "odd/-n", os.fsdecode(b"odd/\xff")]:
    write(name, b"" if name == "new/empty" else b"odd\n")
with open("new/sparse", "wb") as file:
    file.truncate(9 << 20)

for name in [".git/hooks/pre-commit", "vendored/.git/config", "a/.GIT/config", "a/.git. /config",
             "a/git~1/config", "a/.g\u200cit/config", "b/.git", "__pycache__/a.pyc"]:
    write(name, b"planted")
"""
EXPECTED = {
    "added": [
        *("new/empty", "new/sparse", 'odd/a "b"\t\\\n', "odd/ é ", "odd/-n", "odd/\ufffd"),
        *("to directory/inner", "to file"),
    ],
    "modified": [
        *("long.txt", "same size", "no newline", "gains newline", "crlf", "emptied", "binary"),
        *("latin", "script", "to link", "link"),
    ],
    "deleted": ["empty", "gone/deep/file", "to directory", "to file/inner", "to fifo"],
}


def contents(top):
    """Everything in a tree, as git would see it, and its directories."""
    found = {}
    for path in top.rglob("*"):
        mode = path.lstat().st_mode
        data = path.read_bytes() if stat.S_ISREG(mode) else path.is_symlink() and path.readlink()
        found[str(path.relative_to(top))] = (stat.S_IFMT(mode), mode & stat.S_IXUSR, data)
    return found


def fill(scratch, name="project"):
    for file, data in FILES.items():
        scratch.write(f"{name}/{file}", data)
    (scratch.path / name / "link").symlink_to("long.txt")
    return scratch.path / name


def listed(session, query=""):
    changes = session.get(f"/changes{query}").expect(200).json["changes"]
    return {change["path"]: change["kind"] for change in changes}


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_git_and_apply_both_give_what_the_session_has(scratch, serve):
    project = fill(scratch)
    (project / "crlf").chmod(0o640)
    (project / "binary").chmod(0o4755)
    twin = Path(shutil.copytree(project, scratch.path / "twin", symlinks=True))
    before = contents(project)
    session = Session.create(serve("--mount", f"{project}:/project:cow"))
    assert (listed(session), session.get("/changes?format=diff").expect(200).body) == ({}, b"")

    session.value(EDIT)
    expected = {f"/project/{name}": kind for kind, names in EXPECTED.items() for name in names}
    assert listed(session) == expected
    patch = session.get("/changes?format=diff").expect(200).body
    assert "@@ -48,7 +48,8 @@\n line 47\n" in patch.decode() and b" line 46\n" not in patch
    assert contents(project) == before

    git(twin, "apply", input=patch)
    session.post("/stop").expect(200)
    applied = session.post("/changes/apply").expect(200).json["changes"]
    assert {change["path"]: change["kind"] for change in applied} == expected
    assert contents(project) == contents(twin)
    assert (project / "vendored/.git/config").read_text() == "theirs\n"
    assert (project / "same size").read_text() == "bbbb"
    assert (project / "no newline").read_text() == "a\nc"
    modes = [stat.S_IMODE((project / name).stat().st_mode) for name in ("crlf", "binary", "script")]
    assert modes == [0o640, 0o755, 0o755]
    assert {path.lstat().st_uid for path in project.rglob("*")} == {scratch.uid}
    assert listed(session) == {}

    git(twin, "apply", "--reverse", input=patch)
    assert contents(twin) == before


@pytest.fixture(scope="module")
def shared():
    with Scratch() as scratch:
        folders = [scratch.write(f"{name}/kept").parent for name in ("project", "other")]
        mounts = [f"{folders[0]}:/project:cow", f"{folders[1]}:~/other:cow"]
        config = {
            "profiles": {"default": {"mounts": mounts[:1]}, "two": {"mounts": mounts}},
            "tokens": [{"name": "ada", "token": ADA["Authorization"].split()[1]}],
        }
        with Gateway(scratch, config=config) as gateway:
            yield gateway


@pytest.fixture
def project(shared):
    project = shared.scratch.path / "project"
    subprocess.run(["find", project, "-mindepth", "1", "-delete"], check=True)
    for name in ("a", "b", "sub/c", "folder/d"):
        shared.scratch.write(project / name, f"{name}\n")
    return project


def test_a_conflict_changes_nothing(shared, project):
    outside = shared.scratch.write("outside/c", "sub/c\n").parent
    with Session.create(shared) as session:
        files = session.files
        files.delete("/project/b").expect(204)
        files.delete("/project/folder", "?recursive=true").expect(204)
        for name in ("a", "new", "sub/c", "made/e", "folder", "harmless"):
            files.put(f"/project/{name}", b"the session's\n")

        for name in ("a", "b", "new", "folder/theirs"):
            (project / name).write_text("the host's\n")
        shutil.rmtree(project / "sub")
        for name in ("sub", "made"):
            (project / name).symlink_to(outside)
        before = contents(project)

        refused(session.post("/changes/apply"), 409, "/project/a, /project/b, /project/folder")
        for name in ("a", "b", "new", "sub", "made", "folder"):
            refusal = session.post("/changes/apply", {"paths": ["harmless", f"/project/{name}"]})
            refused(refusal, 409, f"/project/{name}")
        for paths in (["harmless", "nonesuch"], [".git"], ["../etc"], [""], "a"):
            session.post("/changes/apply", {"paths": paths}).expect(400)
        assert session.post("/changes/apply", {"paths": []}).expect(200).json == {"changes": []}
        assert (contents(project), os.listdir(outside)) == (before, ["c"])
        assert (outside / "c").read_text() == "sub/c\n"

        session.post("/changes/apply", {"paths": ["harmless"]}).expect(200)
        assert set(contents(project)) == {*before, "harmless"}
        assert "/project/harmless" not in listed(session)


def test_changes_follow_forks_rollbacks_and_earlier_applies(shared, project):
    with Client(shared.url, shared.token) as client, client.create_session() as session:
        assert session.files.mounts() == {"/project": "cow"}
        session.checkpoint("start")
        with session.fork() as fork:
            fork.files.write("/project/a", "the fork's\n")
            assert session.changes() == []
            for text in ("first\n", "second\n"):
                session.files.write("/project/a", text)
                assert session.apply("a") == [Change("/project/a", "modified")]
            with pytest.raises(Conflict):
                fork.apply()
            assert fork.diff().endswith("@@ -1 +1 @@\n-a\n+the fork's\n")
        session.roll_back("start")
        assert session.diff("a").endswith("-second\n+a\n")
    assert (project / "a").read_text() == "second\n"


@pytest.mark.long
def test_a_fork_that_shares_a_large_view_has_its_own_changes(shared, project):
    (project / "large").write_bytes(b"x" * (8 << 20))
    with Session.create(shared) as session, session.fork() as fork:
        fork.files.put("/project/sub/c", b"the fork's").expect(200)
        fork.value("import os; os.rename('/project/folder', '/project/moved')")
        changes = {"folder/d": "deleted", "moved/d": "added", "sub/c": "modified"}
        assert listed(fork) == {f"/project/{name}": kind for name, kind in changes.items()}
        fork.post("/stop").expect(200)
        assert len(fork.post("/changes/apply").expect(200).json["changes"]) == 3
        assert listed(session) == {}
    assert sorted(os.listdir(project)) == ["a", "b", "large", "moved", "sub"]


def test_two_mounts_are_applied_together_and_shown_apart(shared, project):
    other = shared.scratch.path / "other"
    with Session.create(shared, profile="two") as session:
        session.files.put("/project/a", b"one\n").expect(200)
        session.files.put("other/new", b"two\n").expect(201)
        refused(session.get("/changes?format=diff"), 409, "name one as the path")
        assert b"+++ b/new\n" in session.get("/changes?format=diff&path=other").expect(200).body
        assert listed(session, "?path=/project") == {"/project/a": "modified"}

        (other / "new").write_text("theirs")
        refused(session.post("/changes/apply"), 409, "/home/user/other/new")
        assert (project / "a").read_text() == "a\n"
        (other / "new").unlink()
        session.post("/changes/apply").expect(200)
        assert ((project / "a").read_text(), (other / "new").read_text()) == ("one\n", "two\n")


def test_only_an_admin_applies_and_no_model_unasked(shared, project):
    model = shared.post("/v1/sessions", {}, headers=ADA).expect(201).json
    with Session(shared, model["id"]) as session, agent_over_http(shared) as agent:
        session.files.put("/project/a", b"ada's\x1b[2K\n", headers=ADA).expect(200)
        session.files.put("/project/big", LINES.encode() * 40, headers=ADA).expect(201)
        session.files.put("/project/blob", b"\0", headers=ADA).expect(201)
        session.get("/changes", headers=ADA).expect(200)
        refused(session.post("/changes/apply", headers=ADA), 403, "only an admin")

        names = [tool.name for tool in agent.list_tools().tools]
        assert "show_changes" in names and "apply_changes" not in names
        assert "has not allowed" in agent.fails("apply_changes", session=session.id)
        page = agent.ok("show_changes", session=session.id)
        assert page.startswith("In /project:\ndiff --git a/a b/a\n") and "offset 24000" in page
        rest = agent.ok("show_changes", session=session.id, offset=24000)
        assert rest.endswith("Binary files /dev/null and b/blob differ\n")
        assert (project / "a").read_text() == "a\n"

        cli, start = Cli(shared.scratch, shared), session.id[:8]
        assert cli("diff", start, "a").stdout.endswith("-a\n+ada's\x1b[2K\n")
        assert "+ada's^[[2K" in cli.on_terminal("diff", start, "a")
        assert cli("apply", start, "a").stdout == "modified /project/a\n"
        assert cli("diff", "-l", start).stdout == "added    /project/big\nadded    /project/blob\n"
        (project / "big").touch()
        assert "nothing was applied" in cli("apply", start, status=1).log


def test_a_view_counts_towards_the_disk_limit(shared, project):
    with Session.create(shared, limits={"disk_mb": 4}) as session:
        session.files.put("/project/one", bytes(3 << 20)).expect(201)
        for path in ("/project/two", "two"):
            refused(session.files.put(path, bytes(2 << 20)), 507, "disk_mb")


def test_without_a_server_an_agent_applies_if_allowed_and_the_rest_is_saved(scratch):
    project = scratch.write("project/a", "a\n").parent
    with agent_over_stdio(scratch, "--mount", f"{project}:/project:cow", "--allow-apply") as agent:
        agent.ok("run_command", command="echo one > a; echo two > b", cwd="/project")
        assert agent.ok("apply_changes", paths=["a"]).startswith("modified /project/a\n")
    assert {file.name: file.read_text() for file in project.iterdir()} == {"a": "one\n"}
    [patch] = scratch.home.glob(".local/state/cellblock/local/*/changes/*")
    git(project, "apply", patch)
    assert (project / "b").read_text() == "two\n"

    code = "import os; os.remove('/project/a')"
    log = Cli(scratch)("exec", "--mount", f"{project}:/project:cow", "-c", code).log
    assert (project / "a").exists()
    scratch.run("sh", "-c", log.splitlines()[-1])
    assert os.listdir(project) == ["b"]


@pytest.mark.parametrize("user", ["root"])
def test_a_full_disk_changes_nothing(scratch, serve):
    disk = scratch.path / "disk"
    disk.mkdir()
    on_altered_host(scratch, f"mount -t tmpfs -o size=1m disk {disk} && echo old > {disk}/a")
    gateway = serve("--mount", f"{disk}:/project:cow")
    project = Path(f"/proc/{gateway.process.pid}/root{disk}")
    session = Session.create(gateway)
    session.files.put("/project/a", b"new\n").expect(200)
    session.files.put("/project/big/file", b"x" * (2 << 20)).expect(201)

    refused(session.post("/changes/apply"), 507, "the disk is full")
    assert {file.name: file.read_text() for file in project.iterdir()} == {"a": "old\n"}
    session.post("/changes/apply", {"paths": ["a"]}).expect(200)


def test_without_tokens_nobody_applies(serve):
    gateway = serve(config={"allow_anonymous": True})
    refused(Session.create(gateway).post("/changes/apply"), 403, "allow_anonymous")


RENAMES = 24  # at least, in an apply of EDIT


@pytest.mark.parametrize("user", ["root"])
@pytest.mark.parametrize(
    ("call", "number"),
    [("renameat", RENAMES - 1)]
    + [pytest.param("renameat", n, marks=pytest.mark.long) for n in range(1, RENAMES, 3)]
    + [pytest.param("linkat", 2, marks=pytest.mark.long)]
    + [pytest.param("fdatasync", 2, marks=pytest.mark.long)],
)
def test_an_apply_that_fails_or_is_killed_half_way_is_undone(scratch, serve, call, number):
    project = fill(scratch)
    flags = ["--state-dir", scratch.path / "state", "--mount", f"{project}:/project:cow"]
    gateway = serve(*flags)
    session = Session.create(gateway)
    session.value(EDIT)
    before, changes = contents(project), listed(session)
    with failing_at(gateway, "renameat", RENAMES - 1, "ENOSPC"):
        session.post("/changes/apply").expect(507)
    assert contents(project) == before

    with killed_at(gateway, call, number), suppress(OSError, HTTPException):
        session.post("/changes/apply")
    assert gateway.process.wait() == -signal.SIGKILL
    gateway.crash()
    assert contents(project) != before

    session = Session(serve(*flags), session.id)
    assert (contents(project), listed(session)) == (before, changes)
    session.post("/changes/apply").expect(200)
    assert (project / "to directory/inner").read_text() == "new\n"
