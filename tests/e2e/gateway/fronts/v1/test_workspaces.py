"""Files that outlive a session's jail: named workspaces, and those of stopped sessions."""

import secrets

import pytest

from support import Http, wait_for
from support.files import Files, refused, session_files

W = "/v1/workspaces"


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_named_workspace_outlives_its_sessions(serve, user):
    gateway = serve()
    named = Files(gateway, f"{W}/project")
    with session_files(gateway, workspace="project") as first:
        named.put("notes/log", b"uploaded ").expect(201)
        first.run("with open('notes/log', 'a') as log: log.write('appended')")
        assert gateway.get(named.base).expect(200).json["in_use"]
        refused(gateway.delete(named.base), 409, "a running session")

    with session_files(gateway, workspace="project") as second:
        assert second.run("print(open('notes/log').read())") == "uploaded appended"
    assert not gateway.get(named.base).expect(200).json["in_use"]

    gateway.delete(named.base).expect(204)
    for response in gateway.get(named.base), named.get(), named.put("a", b""):
        refused(response, 404, "the workspace does not exist")
    wait_for(lambda: not list(gateway.state_dir.glob("named/admin/*")))


def test_each_owner_has_names_of_its_own(serve):
    token = secrets.token_hex(24)
    admin = serve(config={"tokens": [{"name": "ada", "token": token}]})
    ada = Http(admin.url, token)
    assert ada.get(W).expect(200).json == {"workspaces": [], "next": None}
    for name in "cab":
        assert admin.request("PUT", f"{W}/{name}").expect(201).json["name"] == name
    admin.request("PUT", f"{W}/a").expect(200)
    Files(admin, f"{W}/a").put("private", b"x").expect(201)

    first = admin.get(f"{W}?limit=2").json
    rest = admin.get(f"{W}?after={first['next']}").json
    assert [each["name"] for each in first["workspaces"] + rest["workspaces"]] == list("abc")
    assert rest["next"] is None

    ada.delete(f"{W}/a").expect(404)
    ada.request("PUT", f"{W}/a").expect(201)
    assert Files(ada, f"{W}/a").names() == []
    with session_files(admin) as files:
        refused(Files(ada, files.base).get(), 404, "no session")


@pytest.mark.parametrize("name", ["..", ".hidden", "a b", "../admin", "n" * 129])
def test_a_bad_name_is_refused(gateway, name):
    url = f"{W}/{name.replace('/', '%2F').replace(' ', '%20')}"
    for response in (
        gateway.request("PUT", url),
        gateway.delete(url),
        gateway.get(f"{url}/files"),
        gateway.post("/v1/sessions", {"workspace": name}),
    ):
        refused(response, 400, '"workspace"')


def test_files_are_there_after_the_gateway_has_stopped(scratch, serve):
    state = scratch.path / "state"
    gateway = serve("--state-dir", state)
    base = "/v1/sessions/" + gateway.post("/v1/sessions", {}).expect(201).json["id"]
    Files(gateway, base).put("kept", b"kept").expect(201)
    gateway.stop()
    leftovers = [
        scratch.write(f"state/{name}")
        for name in ("workspaces/.transit-1", "named/admin/.transit-2/file")
    ]

    gateway = serve("--state-dir", state)
    files = Files(gateway, base)
    assert gateway.get(base).json["state"] == "stopped"
    files.put("added", b"added").expect(201)
    assert (files.names(), files.read("kept")) == (["added", "kept"], b"kept")
    assert gateway.get(W).json["workspaces"] == []
    wait_for(lambda: not any(file.exists() for file in leftovers))


def test_a_stopped_sessions_mount_is_not_mistaken_for_its_workspace(scratch, serve):
    project = scratch.write("project/a", "theirs").parent
    flags = ["--state-dir", scratch.path / "state", "--mount", f"{project}:/home/user/project:rw"]
    with serve(*flags) as gateway:
        base = "/v1/sessions/" + gateway.post("/v1/sessions", {}).expect(201).json["id"]
    gateway = serve(*flags)
    assert gateway.get(base).json["state"] == "stopped"
    for path in ("project/b", "projector"):
        Files(gateway, base).put(path, b"ours").expect(201)
    assert sorted(file.name for file in project.iterdir()) == ["a", "b"]
