"""Who may reach a port, and what its server can learn or do by being visited."""

import json
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import pytest
import websocket

from support import wait_for
from support.cli import Cli
from support.debugger import stop_at_a_breakpoint
from support.e2b import control
from support.http import Http
from support.previews import Visitor, start_app
from support.v1 import Session

BROWSING = {"Sec-Fetch-Mode": "navigate", "Accept": "text/html"}


def answer_with(visit, *headers, path="/raw"):
    raw = "".join(f"{line}\r\n" for line in ["HTTP/1.1 302 Found", *headers, ""])
    return visit(path, "POST", raw.encode()).expect(302).headers


def with_cookie(visit):
    return visit.but({"Cookie": visit.query}, query="")


def test_a_link_grants_its_own_port_and_nothing_else(app):
    visit = Visitor.by_link(app, 8000)
    host = visit.headers["Host"]
    assert host == f"8000-{app.id}.localhost:{app.gateway.port}"
    assert visit("/v1/sessions").json["target"] == "/v1/sessions"
    assert visit("/base/healthz").json["target"] == "/base/healthz"
    visit.but({"Host": host.upper()})().expect(200)

    expiry, signature, name = visit.query.split("=")[1].split(".")
    stranger = app.id[:-12] + "0" * 12
    for other in [
        visit.but(query=""),
        visit.but({"Host": host.replace("8000", "8001", 1)}),
        visit.but({"Host": host.replace(app.id, stranger)}),
        visit.but(query=f"cellblock_preview={int(expiry) + 1}.{signature}.{name}"),
        visit.but(query=f"cellblock_preview={expiry}.{signature}.guest"),
        visit.but(query=f"cellblock_preview={expiry}.{signature}.nobody"),
        visit.but(query=f"cellblock_preview={'9' * 30}.."),
        visit.but({"Authorization": "token wrong"}, query=""),
    ]:
        assert other().expect(401).headers["Cellblock-Preview-Error"] == "unauthorized"
    app.get(f"/ports/8000/?{visit.query}", headers={"Authorization": None}).expect(401)
    app.get("", headers={"Authorization": f"token {visit.query.split('=')[1]}"}).expect(401)

    guest = Session(Http(app.gateway.url, "guest-token"), app.id)
    guest.post("/previews", {"port": 8000}).expect(404)
    guest.get("/ports").expect(404)
    guest.gateway.delete(f"{app.path}/previews").expect(404)
    Visitor.by_path(guest, 8000)().expect(404)
    visit.but(guest.gateway.headers(), query="")().expect(404)
    visit.but(app.gateway.headers(), query="")().expect(200)


def test_a_link_is_made_from_what_was_asked_for(app):
    link = app.post("/previews", {"port": 8000, "path": "/é 100%/a%20b?x=1#top"}).expect(201).json
    url = urlsplit(link["url"])
    assert (url.path, url.fragment) == ("/%C3%A9%20100%25/a%20b", "top")
    assert list(parse_qs(url.query)) == ["x", "cellblock_preview"]
    for wrong in ({"port": 0}, {"port": None}, {"expires_s": 604801}, {"path": "@a"}, {"x": 1}):
        app.post("/previews", {"port": 8000} | wrong).expect(400)
    log = app.gateway.state_dir / "audit.log"
    wait_for(lambda: link["expires_at"] in log.read_text())
    assert parse_qs(url.query)["cellblock_preview"][0] not in log.read_text() + app.gateway.log


def test_the_command_prints_and_revokes_links(app, scratch):
    cli = Cli(scratch, app.gateway)
    every = cli("preview", app.id[:8]).stdout.splitlines()
    assert [link.partition("-")[0] for link in every[:2]] == ["http://8000", "http://8001"]
    url = urlsplit(cli("preview", app.id, "8001", "--expires", "600").stdout.strip())
    visit = Visitor(app.gateway, {"Host": url.netloc}, query=url.query)
    assert 0 < int(visit().headers["Set-Cookie"].split("Max-Age=")[1].split(";")[0]) <= 602
    cli("preview", "--revoke", app.id)
    visit().expect(401)


def test_a_browser_trades_the_link_for_a_cookie_that_other_pages_cannot_use(app):
    visit = Visitor.by_link(app, 8000)
    own = f"http://{visit.headers['Host']}"
    moved = visit("//a.invalid/?x", headers=BROWSING).expect(303)
    assert moved.headers["Location"] == f"{own}//a.invalid/?x"
    cookie, *attributes = moved.headers["Set-Cookie"].split("; ")
    assert {"HttpOnly", "SameSite=Lax"} < set(attributes)

    visit = visit.but({"Cookie": f"cellblock_preview=tossed; {cookie}"}, query="")
    other = own.replace(app.id, app.id[:-12] + "0" * 12)
    for headers, status in [
        ({"Origin": own}, 200),
        ({"Origin": own.replace("8000", "8001", 1)}, 200),
        ({"Origin": "null", "Sec-Fetch-Site": "same-origin"}, 200),
        (BROWSING | {"Sec-Fetch-Site": "cross-site"}, 200),
        ({"Origin": other}, 403),
        ({"Origin": "null"}, 403),
        (BROWSING | {"Origin": other, "Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Mode": "no-cors", "Referer": other}, 403),
    ]:
        assert visit(headers=headers).status == status, headers
    with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
        visit.socket(origin=other)


def test_the_server_sees_none_of_the_gateway_s_credentials(app):
    token = app.gateway.token
    link = Visitor.by_link(app, 8000)
    own = f"http://{link.headers['Host']}"
    secrets = {
        "Authorization": f"Bearer {token}",
        "X-API-Key": f"e2b_{token}",
        "Cellblock-Console-Key": "secret",
        "Cookie": f"cellblock-9888=secret; theme=dark; __Host-cellblock=secret; {link.query}",
        "Referer": f"{app.gateway.url}/?token={token}",
        "X-Forwarded-For": "secret",
    }
    by_path = Visitor.by_path(app, 8000).but(secrets)
    target = f"/?%74oken={token}&a&console_key=secret&token={token}"
    for seen, cookie in ((by_path(target), None), (link.but(secrets)("/?a"), "theme=dark")):
        assert seen.json["target"] == "/?a"
        assert dict(seen.json["headers"]).get("Cookie") == cookie
        for secret in (token, "secret", "cellblock_preview"):
            assert secret not in seen.body.decode()
    assert by_path.but({"Authorization": None})(f"/?token={token}").json["target"] == "/"
    assert link.but(query="")(f"/?token={token}").json["target"] == "/"
    link(f"/?token={token}", headers=BROWSING).expect(400)

    sent = {"Authorization": "Bearer own", "Referer": f"{own}/a?b&{link.query}", "Origin": own}
    seen = dict(link(headers=sent).json["headers"])
    assert seen.items() >= (sent | {"Referer": f"{own}/a?b", "Host": link.headers["Host"]}).items()


def test_a_server_speaks_for_its_own_host_name_alone(app):
    lines = [
        "Set-Cookie: a=1; dOmain = localhost; Path=/x",
        "Set-Cookie: cellblock_preview=1",
        "Set-Cookie: =__Host-cellblock-1=1",
        'Clear-Site-Data: "*"',
        "X-Accel-Redirect: /internal",
        "Cellblock-Preview-Error: forged",
        "Access-Control-Allow-Origin: *",
        "Content-Security-Policy: report-uri http://a.invalid",
        "Refresh: 0; url=http://a.invalid",
    ]
    by_link = answer_with(with_cookie(Visitor.by_link(app, 8000)), *lines)
    by_path = answer_with(Visitor.by_path(app, 8000), *lines)
    assert by_link.get_all("Set-Cookie") == ["a=1; Path=/x"]
    assert by_path.get_all("Content-Security-Policy") == ["sandbox; default-src 'none'"]
    for name in ("Set-Cookie", "Access-Control-Allow-Origin", "Refresh"):
        assert name in by_link and name not in by_path
    for name in ("Clear-Site-Data", "X-Accel-Redirect", "Cellblock-Preview-Error"):
        assert name not in by_link and name not in by_path


def test_a_redirect_never_takes_a_token_beyond_the_server(app):
    visit = Visitor.by_path(app, 8000)
    for given, expected in {
        "/v1/sessions?a=/../b#c": "/v1/sessions?a=/../b#c",
        "next/": "/dir/next/",
        "?page=2": "/dir/raw?page=2",
        "../../../../files": "/files",
        "http://localhost:8000/a": "/a",
        "http://127.0.0.1:8000?a": "/?a",
        "http://localhost:8000@a.invalid/": None,
        "/%2e%2E/": None,
        "\\\\a.invalid": None,
        "/\t/a.invalid": None,
        "//a.invalid/": None,
        f"{app.gateway.url}/v1/sessions": None,
    }.items():
        headers = answer_with(visit, f"Location: {given}", path="/dir/raw")
        assert headers["Location"] == (expected and visit.prefix + expected), given
        assert ("Cellblock-Location" in headers) == (expected is None)

    link = Visitor.by_link(app, 8000)
    with_token = link.but(app.gateway.headers(), query="")
    assert answer_with(link, "Location: http://a.invalid/")["Location"] == "http://a.invalid/"
    assert answer_with(link, "Location: http://localhost:8000//a")["Location"] == "/a"
    assert "Location" not in answer_with(with_token, "Location: http://a.invalid/")


def test_the_path_route_shows_no_page_and_lends_no_script(app):
    visit = Visitor.by_path(app, 8000).but({"Authorization": None})
    for browsing in (BROWSING, {"Accept": "text/html"}):
        moved = visit(f"/page?a&token={app.gateway.token}", headers=browsing).expect(303)
        host = f"8000-{app.id}.localhost:{app.gateway.port}"
        assert moved.headers["Location"].startswith(f"http://{host}/page?a&cellblock_preview=")
    visit = Visitor.by_path(app, 8000)
    visit(headers={"Sec-Fetch-Dest": "serviceworker"}).expect(403)
    visit(headers={"Origin": f"http://{host}"}).expect(403)
    visit(headers={"Host": "a.invalid"}).expect(403)


def test_a_link_ends_with_its_time_or_when_revoked_and_so_do_its_connections(app):
    brief = Visitor.by_link(app, 8000, expires_s=1)
    lasting = Visitor.by_link(app, 8000)
    with closing(lasting.socket()) as linked, closing(Visitor.by_path(app, 8000).socket()) as own:
        with brief.open("/events") as events:  # a slow machine may see it expire first
            assert events.status == 401 or not events.fp.read().endswith(b"0\r\n\r\n")
        wait_for(lambda: brief().status == 401)
        assert with_cookie(brief)().json["reason"] == "link_expired"

        app.gateway.delete(f"{app.path}/previews").expect(204)
        with pytest.raises(websocket.WebSocketConnectionClosedException):
            linked.recv()
        own.send("still")
        assert own.recv() == "still"
    Visitor.by_link(app, 8000)().expect(200)
    lasting().expect(401)


@pytest.mark.timeout(300)
def test_a_hostile_page_in_a_real_browser(app, node, browser):
    links = [app.post("/previews", {"port": port}).json["url"] for port in (8000, 8001)]
    app.value("state['seen'].clear()")
    node(
        "hostile.cjs",
        BROWSER=browser,
        LINKS=json.dumps(links),
        SESSION_URL=app.gateway.url + app.path,
        TOKEN=app.gateway.token,
    )
    seen = "".join(app.value("state['seen']"))
    assert app.gateway.token not in seen and "cellblock_preview" not in seen


def test_another_domain_no_token_and_a_cold_kernel(serve):
    config = {
        "preview_domain": "https://Preview.invalid",
        "allow_anonymous": True,
        "profiles": {"default": {"warm": False}},  # a whole ipykernel opens a port more
    }
    session = Session.create(serve(config=config))
    session.value(start_app(8000))
    wait_for(lambda: session.get("/ports").json == {"ports": [{"port": 8000}]})
    link = session.post("/previews", {"port": 8000}).json["url"]
    assert link.startswith(f"https://8000-{session.id}.preview.invalid/?")
    visit = Visitor.by_link(session, 8000)
    cookie = visit(headers=BROWSING).expect(303).headers["Set-Cookie"]
    assert cookie.startswith("__Host-cellblock_preview=") and cookie.endswith("; Secure")
    visit = visit.but(query="")
    assert dict(visit().json["headers"])["X-Forwarded-Proto"] == "https"
    visit(headers={"Origin": "https://a.invalid"}).expect(403)
    assert visit(headers={"Host": f"8000-{session.id}.localhost"}).json["reason"] == "bad_host"


@pytest.mark.parametrize("warm", [True, pytest.param(False, marks=pytest.mark.long)])
def test_a_kernel_s_debugger_is_out_of_reach(app, serve, warm):
    gateway = app.gateway if warm else serve(config={"profiles": {"default": {"warm": False}}})
    with gateway.start_kernel() as kernel:
        stop_at_a_breakpoint(kernel.channels)
        session = Session(gateway, kernel.model["cellblock"]["session_id"])
        port = session.value("int(get_ipython().kernel.debugger.debugpy_client.debugpy_port)")
        assert session.get("/ports").json == {"ports": []}
        assert Visitor.by_link(session, port)().json["reason"] == "not_listening"


@pytest.mark.long
@pytest.mark.parametrize(
    ("scheme", "traffic", "status"),
    [("https", None, 401), ("https", "by_id", 502), ("http", "none", 401)],
)
def test_a_sandbox_s_id_is_enough_only_if_the_config_says_so(serve, scheme, traffic, status):
    config = {"preview_domain": f"{scheme}://a.invalid", "e2b_public_traffic": traffic}
    gateway = serve(config=config)
    model = control(gateway).post("/v2/sandboxes", {}).expect(201).json
    assert model["domain"] == "a.invalid"
    reply = Visitor(gateway, {"Host": f"8000-{model['sandboxID']}.a.invalid"})().expect(status)
    assert ("by_id" in reply.json["message"]) == (traffic is None)


def test_a_domain_must_be_one(scratch):
    for domain in ("", "127.0.0.1", "*.a.invalid", "a.invalid:0", "https://a.invalid/path"):
        config = scratch.write("config.json", json.dumps({"preview_domain": domain}))
        refusal = scratch.run(scratch.cellblock, "doctor", "--config", config, status=1)
        assert '"preview_domain" must be a domain name' in refusal.log
