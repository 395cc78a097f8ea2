"""Where the gateway listens, whom it lets in, and what it makes of its settings."""

import stat

import pytest
import websocket

from support import Http

ANONYMOUS = {"Authorization": None}


def runs_a_cell(gateway):
    return gateway.start_kernel("scripted").execute("say(1)").stdout == "1"


def test_a_base_url_holds_every_route(serve, scripted_spec):
    scripted_spec()
    gateway = serve("--base-url", "/user/ada/")

    assert runs_a_cell(gateway)  # the moment that the gateway says it is up
    Http(f"http://{gateway.host}", gateway.token).get("/api/kernels").expect(404)


def test_tls(scratch, serve, scripted_spec):
    scripted_spec()
    cert, key = scratch.path / "cert.pem", scratch.path / "key.pem"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    scratch.run(*request.split(), *names, "-out", cert, "-keyout", key)
    gateway = serve("--tls-cert", cert, "--tls-key", key)

    assert gateway.url.startswith("https://") and runs_a_cell(gateway)
    assert Http(f"http://{gateway.host}").get("/api").json["reason"] == "tls_required"


def test_a_unix_socket(scratch, serve, scripted_spec):
    scripted_spec()
    path = scratch.path / "gateway.sock"
    gateway = serve("--listen", f"unix:{path}")

    assert runs_a_cell(gateway)
    gateway.get("/api/kernels", headers=ANONYMOUS).expect(401)
    gateway.stop()
    assert not path.exists()


def test_every_route_but_the_version_needs_the_token(lab, python):
    assert lab.get("/api", headers=ANONYMOUS).expect(200).json["version"]
    for line in [
        "GET /api/status",
        "GET /api/kernelspecs",
        "GET /api/kernelspecs/python3",
        "GET /kernelspecs/python3/logo-64x64.png",
        *(
            f"{method} /api/{name}"
            for method in ("GET", "POST")
            for name in ("kernels", "sessions")
        ),
        *(f"{method} /api/sessions/x" for method in ("GET", "PATCH", "DELETE")),
        *(f"{method} {python.path}" for method in ("GET", "DELETE")),
        *(f"POST {python.path}/{action}" for action in ("interrupt", "restart")),
        f"GET {python.path}/channels",
    ]:
        for header in (None, "token ", f"token {lab.token[:-1]}", f"Basic {lab.token}"):
            lab.request(*line.split(), headers={"Authorization": header}).expect(401)


def test_the_ways_to_present_a_token(lab, python):
    lab.get("/api/kernels", headers={"Authorization": f"Bearer {lab.token}"}).expect(200)
    lab.get(f"/api/kernels?token={lab.token}", headers=ANONYMOUS).expect(200)
    python.connect(headers=ANONYMOUS, query=f"&token={lab.token}").close()
    with pytest.raises(websocket.WebSocketBadStatusException, match="401"):
        python.connect(headers=ANONYMOUS)


def test_a_token_is_made_once_and_never_shown(serve):
    options = {"env": {"CELLBLOCK_TOKEN": None}}
    first = serve("--log-level", "debug", **options)
    first.get(f"/api/kernels?token={first.token}").expect(200)
    first.stop()

    assert len(first.token) >= 32 and first.token not in first.log + first.process.stdout
    assert stat.S_IMODE((first.state_dir / "token").stat().st_mode) == 0o600
    assert serve("--state-dir", first.state_dir, **options).token == first.token


def test_the_environments_token_outranks_the_configs(serve):
    serve(config={"token": "from-config"}).get("/api/kernels").expect(200)
    gateway = serve(config={"token": "from-config"}, env={"CELLBLOCK_TOKEN": "from-env"})

    gateway.get("/api/kernels").expect(200)
    gateway.get("/api/kernels", headers={"Authorization": "token from-config"}).expect(401)


def test_anonymous_access_comes_with_a_warning(serve):
    gateway = serve(config={"allow_anonymous": True})

    gateway.get("/api/kernels", headers=ANONYMOUS).expect(200)
    assert "allow_anonymous" in gateway.log


def test_foreign_hosts_and_origins_are_refused(lab, python):
    for headers, reason in [
        ({"Host": "other.example"}, "bad_host"),
        ({"Host": "localhost.other.example"}, "bad_host"),
        ({"Origin": "http://other.example"}, "bad_origin"),
        ({"Origin": "http://127.0.0.1:1"}, "bad_origin"),
        ({"Origin": "null"}, "bad_origin"),
    ]:
        assert lab.get("/api/kernels", headers=headers).expect(403).json["reason"] == reason
        with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
            python.connect(headers=headers)
    lab.get("/api/kernels", headers={"Origin": f"http://{lab.host}"}).expect(200)


def test_listed_hosts_and_origins_are_let_in(serve):
    origin = "https://app.example"
    gateway = serve(config={"allow_hosts": ["gate.example"], "allow_origins": [origin]})
    headers = {"Host": "GATE.example:443", "Origin": origin}

    answer = gateway.get("/api/kernels", headers=headers).expect(200)
    preflight = gateway.request("OPTIONS", "/api/kernels", headers=headers | ANONYMOUS).expect(204)

    assert answer.headers["Access-Control-Allow-Origin"] == origin
    assert "DELETE" in preflight.headers["Access-Control-Allow-Methods"]
    gateway.get("/api/kernels", headers=headers | ANONYMOUS).expect(401)


@pytest.mark.parametrize(
    ("config", "flags", "cause"),
    [
        ('{"lisen": ""}', [], 'unknown key "lisen"'),
        ('{\n"max_sessions": 1,\n}', [], "line 3"),
        ('{"max_sessions": "2"}', [], '"max_sessions" must be a whole number'),
        ('{"profiles": {"a": {"limits": {"cpus": 0}}}}', [], 'profile "a": "limits": "cpus"'),
        ('{"token": "two words"}', [], "without spaces"),
        ("{}", ["--mount", "nowhere:/data"], "No such file"),
        ("{}", ["--mount", ".:data"], "HOST:JAIL"),
        ("{}", ["--mount", ".:/data"], "would expose"),  # the home holds the state directory
        ("{}", ["--tls-cert", "cert.pem"], '"key" is missing'),
        ("{}", ["--base-url", "/a b"], "plain path"),
    ],
)
def test_a_bad_setting_stops_the_start(scratch, config, flags, cause):
    file = scratch.write("config.json", config)
    file.chmod(0o600)
    command = [scratch.cellblock, "serve", "--listen", "127.0.0.1:0", "--config", file]

    assert cause in scratch.run(*command, *flags, status=1).log


def test_two_gateways_cannot_share_a_state_directory(scratch, serve):
    flags = ["--listen", "127.0.0.1:0", "--state-dir", serve().state_dir]

    assert "another cellblock" in scratch.run(scratch.cellblock, "serve", *flags, status=1).log
