"""A `cow` mount gives each session its own copy of a folder."""

import os

import pytest

from support import wait_for
from support.dynasty import Dynasty
from support.layers import BULK_BYTES, SEEING, remains
from support.trees import describe
from support.v1 import Session

EDIT = """
os.chdir('/project')
os.rename('src', 'lib'); os.remove('gone'); Path('lib/a').write_text('mine')
log = open('log', 'wb'); log.write(b'one'); log.flush()
"""


def make_project(scratch, size):
    project = scratch.write("project/gone", "gone").parent
    scratch.write("project/src/a", "theirs")
    scratch.write("project/bulk", b"x" * size)
    os.link(project / "src/a", project / "also-a")
    (project / "link").symlink_to("src/a")
    return project


def start(gateway, **body):
    session = Session.create(gateway, **body)
    session.value(SEEING)
    return session


@pytest.mark.parametrize(
    ("user", "size"),
    [
        pytest.param("root", 1, marks=pytest.mark.long),
        ("root", BULK_BYTES),
        pytest.param("ordinary", BULK_BYTES, marks=pytest.mark.long),
    ],
)
def test_a_view_goes_with_its_session(scratch, serve, user, size):
    project = make_project(scratch, size)
    profiles = {"default": {"warm": False, "mounts": [f"{project}:/project:cow"]}}
    dynasty = Dynasty(serve, profiles=profiles)
    gateway, original = dynasty.first, describe(project)
    session = start(gateway)
    assert session.value("seen('/project')") == original
    assert session.value("is_overlay('/project')") == (user == "root" and size > 1)
    edited = session.value(EDIT + "seen('.')")
    assert session.value("open('also-a').read()") == "mine"
    assert describe(project) == original

    other = start(gateway, workspace="named")
    assert len(list(dynasty.state_dir.glob("layers/*"))) == 1
    assert other.value("seen('/project')") == original
    (project / "src/a").write_text("newer")
    (project / "bulk").unlink()
    assert other.value("seen('/project')") == original
    original = describe(project)

    fork = session.fork()
    assert fork.not_carried == []
    assert fork.value("seen('.')") == edited
    assert fork.value("log.write(b'two'); log.flush(); open('log').read()") == "onetwo"
    assert session.value("seen('.')") == edited

    session.post("/checkpoints", {"name": "a"}).expect(201)
    session.value("shutil.rmtree('lib'); Path('new').touch()")
    dynasty.succeed()
    assert session.roll_back("a")["not_carried"] == []
    assert session.value("seen('.')") == edited

    session.post("/snapshots", {"name": "kept"}).expect(201)
    session.post("/stop").expect(200)
    assert session.value("seen('.')") == edited
    assert start(gateway).value("seen('/project')") == original == describe(project)
    gateway.delete(session.path).expect(204)
    assert start(gateway, snapshot="kept").value("seen('/project')") == edited

    for model in gateway.get("/v1/sessions").json["sessions"]:
        gateway.delete(f"/v1/sessions/{model['id']}").expect(204)
    wait_for(lambda: not list(dynasty.state_dir.glob("views/*")), "the views to go")
    gateway.delete("/v1/snapshots/kept").expect(204)
    wait_for(lambda: not remains(dynasty.state_dir), "the layers to go")
    dynasty.close()


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_what_a_view_may_hold(scratch, serve):
    project = make_project(scratch, BULK_BYTES)
    closed = scratch.write("project/closed", "closed")
    closed.chmod(0)
    gateway = serve(
        "--mount", f"{project}:~/project:cow", "--mount", f"{project}/src:~/project/src:ro"
    )
    foreign = scratch.write("project/foreign", "another user's")
    os.chown(foreign, 39999, 39999)
    foreign.chmod(0o600)
    changed_at = closed.stat().st_ctime_ns

    refusal = gateway.post("/v1/sessions", {"limits": {"disk_mb": 4}}).expect(507)
    assert "disk_mb" in refusal.json["message"]
    session = start(gateway, limits={"disk_mb": 8})
    assert session.value("sorted(os.listdir('project'))") == [
        "also-a",
        "bulk",
        "gone",
        "link",
        "src",
    ]
    assert closed.stat().st_ctime_ns == changed_at
    assert "Read-only" in session.execute("Path('project/src/a').write_text('')")["text"]
    wait_for(lambda: session.model["usage"]["disk_mb"] >= 5, "the view to count")
    outcome = session.execute(
        "Path('project/more').write_bytes(bytes(7 << 20)); os.read(os.pipe()[0], 1)"
    )
    assert "disk_mb" in outcome["text"]


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_command_line_takes_one(scratch):
    project = make_project(scratch, 1)
    code = "open('/p/src/a', 'a').write('!'); print(open('/p/also-a').read()); open('.git/x', 'w')"
    script = scratch.write("project/script.py", code)
    (project / ".git").mkdir()
    scratch.hand_over()
    original = describe(project)
    flags = ("--mount", f"{project}:/p:cow", "--files", "rw")
    done = scratch.run(scratch.cellblock, "exec", *flags, script, cwd=project)
    assert done.stdout == "theirs!\n"
    assert describe(project) == original

    single = f"{project}/gone:/p:cow"
    refused = scratch.run(scratch.cellblock, "exec", "--mount", single, "-c", "1", status=None)
    assert "only a folder" in refused.log
