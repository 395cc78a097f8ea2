"""The console's files, and what a browser holds in place of a token."""

import shutil
import subprocess
from pathlib import Path

import pytest

from support import Http, require, wait_for
from support.cluster import Cluster
from support.console import keep_output_private, printed_link
from support.v1 import Session

ADA = {"name": "ada", "token": "adas-token"}


def sign_in(gateway, **body):
    """The two halves, as the headers that a browser would send."""
    reply = Http(gateway.url).post("/v1/sign-in", body).expect(200)
    return {
        "Cookie": reply.headers["Set-Cookie"].split(";")[0],
        "Cellblock-Console-Key": reply.json["key"],
    }


def ask(gateway, headers, path="/v1/sign-in"):
    return Http(gateway.url).get(path, headers=headers)


def test_only_both_halves_together_stand_for_the_token(gateway):
    halves = sign_in(gateway, token=gateway.token)
    cookie, key = halves.values()
    assert ask(gateway, halves).json == {"name": "admin", "admin": True, "anonymous": False}
    assert gateway.token not in cookie + key
    ask(gateway, {"Cookie": cookie}, f"/api/kernels?console_key={key}").expect(200)

    other = sign_in(gateway, token=gateway.token)["Cookie"]
    ask(gateway, halves | {"Cookie": f"a=b; {other}; {cookie}"}).expect(200)

    name, expiry, mac = key.split(":")
    for change in (
        {"Cookie": None},
        {"Cookie": other},
        {"Cellblock-Console-Key": None},
        {"Cellblock-Console-Key": f"{name}:{int(expiry) + 1}:{mac}"},
        {"Cellblock-Console-Key": f"nobody:{expiry}:{mac}"},
        {"Cellblock-Console-Key": ":"},
        {"Authorization": "Bearer wrong"},
    ):
        ask(gateway, halves | change).expect(401)
    ask(gateway, halves | {"Origin": "http://127.0.0.1:1"}).expect(403)

    browser = Http(gateway.url)
    for body, status in [({}, 400), ({"token": key}, 401), ({"code": ""}, 401)]:
        browser.post("/v1/sign-in", body, headers=halves).expect(status)
    secure = {"Origin": f"https://{gateway.host}"}
    given = browser.post("/v1/sign-in", {"token": gateway.token}, headers=secure).headers
    assert given["Set-Cookie"].endswith("; HttpOnly; SameSite=Strict; Secure")
    assert "Max-Age=0" in browser.delete("/v1/sign-in", headers=halves).headers["Set-Cookie"]


def sign_out(gateway, halves):
    Http(gateway.url).delete("/v1/sign-in", headers=halves).expect(204)


def test_signing_out_ends_every_copy_for_good(serve):
    config = {"state_dir": "state", "token": "own", "tokens": [ADA]}
    gateway = serve(config=config)
    ada = sign_in(gateway, token=ADA["token"])
    oldest, first, *others, kept = (sign_in(gateway, token="own") for _ in range(35))
    sign_out(gateway, first)
    assert [ask(gateway, each).status for each in (oldest, first, kept)] == [200, 401, 200]

    # Only 32 are remembered, so those before them end too.
    for each in others:
        sign_out(gateway, each)
    everyone = [ada, kept, oldest, first, *others]
    host = {"Host": gateway.host}
    expected = [200] * 2 + [401] * 34
    assert [ask(gateway, each).status for each in everyone] == expected
    gateway.crash()
    gateway = serve(config=config)
    assert [ask(gateway, each | host).status for each in everyone] == expected


def test_the_page_has_a_strict_policy_and_its_frame_is_sandboxed(gateway):
    browser = Http(gateway.url)
    page = browser.get("/")
    require(page.status == 200, "the console, which `make console` builds")
    policy = page.headers["Content-Security-Policy"].split("; ")
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} < set(policy)
    frame = browser.get("/console/frame.html").headers["Content-Security-Policy"]
    assert frame.startswith("sandbox allow-scripts; default-src 'none';")

    browser.get("/", headers={"If-None-Match": page.headers["ETag"]}).expect(304)
    browser.get("/console/..%2Fcellblock-jail").expect(404)
    assert b"==== preact/LICENSE" in browser.get("/console/licenses.txt").expect(200).body


def test_no_code_is_printed_where_others_could_read_it(gateway):
    output = Path(f"/proc/{gateway.process.pid}/fd/1").resolve()
    if not all(each.stat().st_mode & 0o005 for each in (output, *output.parents)):
        pytest.skip("the umask or TMPDIR keeps the gateway's output private")
    assert printed_link(gateway) == f"{gateway.url}/"


def test_the_link_works_once_and_a_sign_in_ends_with_its_token(serve, scratch):
    keep_output_private(scratch)
    gateway = serve("--base-url", "/a", config={"tokens": [ADA]})
    moved = Http(gateway.url).get("").expect(302)
    assert moved.headers["Location"] == "/a/"

    code = printed_link(gateway).removeprefix(f"{gateway.url}/#code=")
    admin = sign_in(gateway, code=code)
    Http(gateway.url).post("/v1/sign-in", {"code": code}).expect(401)

    ada = sign_in(gateway, token=ADA["token"])
    ask(gateway, ada, "/v1/drain").expect(403)
    gateway.reload({"tokens": [ADA | {"token": "another-token"}]})
    ask(gateway, ada).expect(401)
    ask(gateway, admin, "/v1/drain").expect(200)

    gateway.reload({"allow_anonymous": True})
    Http(gateway.url).post("/v1/sign-in", {"token": "any"}).expect(409)


def test_without_its_files_the_gateway_says_how_to_get_the_console(serve, scratch):
    built = scratch.cellblock.parent / "libexec"
    libexec = scratch.path / "bin/libexec"
    libexec.mkdir(parents=True)
    scratch.cellblock = shutil.copy(scratch.cellblock, libexec.parent)
    subprocess.run(["cp", "-P", *built.glob("cellblock-*"), libexec], check=True)
    gateway = serve()
    assert b"run `make console`" in gateway.get("/").expect(404).body

    require((built / "console").is_dir(), "the console, which `make console` builds")
    (libexec / "console").symlink_to(built / "console")
    gateway.get("/").expect(200)


@pytest.mark.long
def test_a_sign_in_and_the_overview_span_a_cluster(scratch):
    with Cluster(scratch, "ab") as cluster:
        sessions = [Session.create(cluster.alone(name)) for name in "ab"]
        halves = sign_in(cluster["a"], token=cluster.token) | {"Host": cluster["a"].host}
        for session in sessions:
            session.post("/stop", {"variables": False}).expect(200)
        for node in cluster.nodes.values():
            listed = ask(node, halves, "/v1/overview").expect(200).json["sessions"]
            assert {each["id"] for each in listed} == {each.id for each in sessions}
            assert ask(node, halves, "/v1/overview/stopped").json["count"] == 2
            for session in sessions:
                ask(node, halves, f"{session.path}/timeline").expect(200)

        later = sign_in(cluster["a"], token=cluster.token) | {"Host": cluster["a"].host}
        sign_out(cluster["a"], halves)
        assert [ask(cluster["b"], each).status for each in (halves, later)] == [401, 200]
        cluster["b"].stop()
        sign_out(cluster["a"], later)
        cluster.start("b")
        wait_for(lambda: ask(cluster["b"], later).status == 401, "the node to catch up")
