"""A session that starts from a git repository."""

import json
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from cellblock import Client
from support import Gateway, Scratch, wait_for
from support.files import Files, refused
from support.git import GitServer, commit, git
from support.loopback import ADDRESS
from support.mcp import agent_over_http
from support.v1 import Session

SECRET = "s3cr/t pass$word"


@pytest.fixture(scope="module")
def lab():
    with Scratch() as scratch, GitServer(scratch.path / "git", f"ada:{SECRET}") as server:
        project = server.root / "project"
        first = commit(project, a="first")
        git(project, "tag", "--annotate", "--message=One", "v1")
        for branch in ("fix/it", "pull"):
            git(project, "checkout", "-b", branch, "v1")
            commit(project, a=branch)
        git(project, "checkout", "main")
        git(project, "update-ref", "refs/pull/1/head", "pull")
        git(project, "branch", "-D", "pull")
        commit(project, a="main", **{"greeting.py": "word = 'hello'"})
        shutil.copytree(project, server.root / "private")
        git(server.root, "init", "empty")

        network = {"allow": [server.host], "allow_private": [ADDRESS]}
        config = {"audit": {"code": True}, "log_level": "debug"}
        with Gateway(scratch, config=config | {"profiles": {"default": {"network": network}}}) as g:
            yield SimpleNamespace(gateway=g, server=server, first=first, at=f"http://{server.host}")
        server.released.set()


def sessions_of(gateway):
    return gateway.get("/v1/sessions").json["sessions"]


def test_a_ref_is_a_branch_a_tag_or_a_commit(lab):
    for ref, text, head in [
        (None, "main", "main...origin/main"),
        ("fix/it", "fix/it", "fix/it...origin/fix/it"),
        ("v1", "first", "HEAD (no branch)"),
        (lab.first[:10], "first", "HEAD (no branch)"),
        ("refs/pull/1/head", "pull", "HEAD (no branch)"),
    ]:
        with (
            Client(lab.gateway.url, lab.gateway.token) as client,
            client.create_session(git={"url": f"{lab.at}/project", "ref": ref}) as session,
        ):
            assert list(session.commands.list()) == []
            assert session.files.read_text("a") == text
            assert session.commands.run("git status -sb").stdout == f"## {head}\n"
            if not ref:
                assert session.execute("import greeting; greeting.word").text == "'hello'"
    with Session.create(lab.gateway, git={"url": f"{lab.at}/empty"}) as session:
        session.files.get(".git/HEAD").expect(200)


def test_a_failure_gives_the_reason_and_leaves_no_session(lab):
    url = f"{lab.at}/project"
    for body, reason in [
        ({"git": {"url": f"{lab.at}/nonesuch"}}, "not found"),
        ({"git": {"url": url, "ref": "nonesuch"}}, "couldn't find remote ref nonesuch"),
        ({"git": {"url": url}, "network": {"allow": []}}, "403"),
        ({"git": {"url": f"{lab.at}/private"}}, "could not read Username"),
        ({"git": {"url": "ext::touch ran"}}, "transport 'ext' not allowed"),
        ({"git": {"url": "--upload-pack=touch ran"}}, '"url" must be'),
        ({"git": {"url": url, "ref": "--orphan=a"}}, '"ref" must name'),
        ({"git": {"url": url, "ref": "main:refs/heads/a"}}, '"ref" must name'),
        ({"git": {"url": f"http://a:b%0Ahost=c@{lab.server.host}/a"}}, "not plain text"),
        ({"git": {"url": f"http://ada:pass/word@{lab.server.host}/a"}}, "percent-encode"),
        ({"git": {"ref": "main"}}, '"url"'),
        ({"git": {"url": url, "depth": 1}}, "depth"),
        ({"git": url}, '"git"'),
    ]:
        refused(lab.gateway.post("/v1/sessions", body), 400, reason)
        assert sessions_of(lab.gateway) == []


def test_credentials_are_used_and_kept_nowhere(lab):
    url = f"http://ada:s3cr%2Ft%20pass$word@{lab.server.host}/private"
    wrong = lab.gateway.post("/v1/sessions", {"git": {"url": url.replace("ada", "bob")}})
    refused(wrong, 400, "Authentication failed")
    with Session.create(lab.gateway, git={"url": url}) as session:
        assert f"url = {lab.at}/private".encode() in session.files.read(".git/config")
        audit = lab.gateway.state_dir / "audit.log"
        wait_for(lambda: audit.read_text().count(f'"url":"{lab.at}/private"') >= 2)
        search = ["grep", "--recursive", "--files-with-matches", "--no-messages", "-e"]
        for text, is_there in (("s3cr", False), ("/private", True)):
            found = subprocess.run([*search, text, lab.gateway.state_dir], capture_output=True)
            assert bool(found.stdout) == is_there, found.stdout
        assert "s3cr" not in lab.gateway.log + json.dumps([wrong.json, session.model])


def test_a_named_workspace_loses_nothing(lab):
    files = Files(lab.gateway, "/v1/workspaces/kept")
    lab.gateway.request("PUT", files.base).expect(201)
    files.put("a", b"mine").expect(201)
    body = {"git": {"url": f"{lab.at}/project"}, "workspace": "kept"}
    refused(lab.gateway.post("/v1/sessions", body), 409, "would be overwritten")
    names = {entry["name"] for entry in files.get().json["files"]}
    assert (names - {".cache"}, files.read("a")) == ({"a"}, b"mine")

    files.post("a", action="move", to="b").expect(200)
    with Session.create(lab.gateway, **body):
        assert files.names() == ["a", "b", "greeting.py"]
        refused(lab.gateway.post("/v1/sessions", body), 409, "holds a repository already")


def test_a_retry_gets_no_half_made_session(lab):
    body, key = {"git": {"url": f"{lab.at}/slow"}}, {"Idempotency-Key": "once"}
    connection = lab.gateway.connection()
    connection.request("POST", "/v1/sessions", json.dumps(body), lab.gateway.headers(key))
    wait_for(lab.server.reached.is_set)
    refused(lab.gateway.post("/v1/sessions", body, headers=key), 503, "still cloning")
    connection.close()
    wait_for(lambda: sessions_of(lab.gateway) == [])


def test_an_agent_starts_from_a_repository(lab):
    with agent_over_http(lab.gateway) as agent:
        assert "not found" in agent.fails("new_session", git_url=f"{lab.at}/nonesuch")
        assert sessions_of(lab.gateway) == []
        agent.ok("new_session", git_url=f"{lab.at}/project", git_ref="v1")
        [model] = sessions_of(lab.gateway)
        assert agent.ok("read_file", path="a", session=model["id"]) == "first"
        agent.ok("close_session", session=model["id"])
