"""The commands against a server: finding it, proving who they are, and `ps`, `stop` and `rm`."""

import json
import select
import socket
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest

from support.cli import WAIT, Cli, printed
from support.loopback import Background
from support.v1 import Session


class Stranger(Background, ThreadingHTTPServer):
    """Answers everything with a web page, and notes each request's target and token."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests.append((self.path, self.headers["Authorization"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"<html>")

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url = f"http://127.0.0.1:{self.port}"
        self.requests = []


class Relay(Background, ThreadingTCPServer):
    """Passes bytes to and from a gateway, but hangs up once, in the midst of `marker`."""

    daemon_threads = True

    class Handler(BaseRequestHandler):
        def handle(self):
            with self.server.gateway.socket() as upstream:
                peers = {self.request: upstream, upstream: self.request}
                while data := (source := select.select(peers, [], [])[0][0]).recv(65536):
                    marker = self.server.marker
                    if source is upstream and marker and marker in data:
                        self.server.marker = None
                        self.request.sendall(data[: data.index(marker)])
                        return
                    peers[source].sendall(data)

    def __init__(self, gateway, marker):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.gateway, self.marker = gateway, marker


def test_ps_lists_sessions_stop_stops_them_and_rm_deletes_them(scratch, serve):
    gateway = serve()
    cli = Cli(scratch, gateway)
    named = Session.create(gateway, metadata={"name": "one\033[2J\ntwo"}, profile="strict")
    cli("exec", "-c", "1")
    kept = cli("exec", "--keep-session", "--limit", "memory_mb=300", "-c", "n = 7").log.split()[-1]
    assert cli("exec", "--session", kept[:-1], "-c", "n").stdout == "7\n"

    heading, *rows = (line.split(maxsplit=9) for line in cli("ps").stdout.splitlines())
    assert heading[:4] == ["SESSION", "STATE", "KERNEL", "PROFILE"]
    assert [row[:4] + row[9:] for row in rows] == [
        [named.id, "idle", "python3", "strict", "one[2J"],
        [kept, "idle", "python3", "default", "exec -c"],
    ]
    assert json.loads(cli("ps", "--json").stdout)["sessions"][1]["limits"]["memory_mb"] == 300

    process = cli("stop", "", "../x", named.id[:-1], status=1)
    assert (process.stdout, process.log.count("there is no session")) == (f"{named.id}\n", 2)
    assert named.model["state"] == "stopped"
    assert cli("ps", "--quiet").stdout == f"{kept}\n"
    assert cli("stop", "--all").stdout == f"{kept}\n"
    assert cli("ps", "--all", "--quiet").stdout == f"{named.id}\n{kept}\n"
    assert cli("rm", named.id[:-1]).stdout == f"{named.id}\n"

    log = cli("exec", "-c", "open('a', 'w').close()").log
    writer = Session(gateway, log.split("session ")[1][:36])
    assert writer.model["state"] == "stopped"
    writer.get("/files/a").expect(200)
    assert cli("rm", "--all").stdout == f"{kept}\n{writer.id}\n"
    assert gateway.get("/v1/sessions").json["sessions"] == []


def test_a_notebook_finds_a_servers_files(scratch, serve):
    folder = scratch.write("home/project/a.txt", "mounted").parent
    gateway = serve("--mount", f"{folder}:/data:ro", "--listen", f"unix:{scratch.path}/socket")
    gateway.request("PUT", "/v1/workspaces/w").expect(201)
    gateway.request("PUT", "/v1/workspaces/w/files/a.txt", body=b"uploaded").expect(201)
    cli = Cli(scratch, gateway)
    cli.notebook("print(open('a.txt').read())")

    cli("run", "n.ipynb")
    assert printed(cli.saved()) == ["mounted\n"]
    cli("run", "n.ipynb", "--workspace", "w")
    assert printed(cli.saved()) == ["uploaded\n"]
    assert gateway.get("/v1/sessions").json["sessions"] == []


def test_a_run_whose_session_is_deleted_keeps_its_earlier_cells(scratch, serve):
    folder = scratch.write("home/project/a.txt").parent
    gateway = serve("--mount", f"{folder}:/data")
    cli = Cli(scratch, gateway)
    cli.notebook("print(1)", WAIT)
    process = cli.spawn_until_waiting("run", "n.ipynb")

    cli("rm", "--all")
    process.finish(125)

    assert "saved n.out.ipynb" in process.log
    assert printed(cli.saved())[0] == "1\n"


def test_a_broken_stream_is_taken_up_where_it_broke(remote, gateway):
    with Relay(gateway, b"SECOND") as relay:
        code = "for word in ('first', 'second', 'third'): display(word.upper())"
        process = remote("exec", "--url", f"127.0.0.1:{relay.port}", "-c", code)

    assert relay.marker is None
    assert process.stdout == "'FIRST'\n'SECOND'\n'THIRD'\n"


def test_https_is_verified(cli, scratch, serve):
    cert, key = scratch.path / "cert.pem", scratch.path / "key.pem"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    scratch.run(*request.split(), *names, "-out", cert, "-keyout", key)
    gateway = serve("--tls-cert", cert, "--tls-key", key, "--base-url", "/base")
    token = scratch.write("token", gateway.token + "\n")
    token.chmod(0o600)
    ps = ["ps", "--url", gateway.url + "/"]

    assert "certificate" in cli(*ps, "--token-file", token, status=1).log
    assert "put its token in CELLBLOCK_TOKEN" in cli(*ps, "--ca-file", cert, status=1).log
    assert cli(*ps, "--token-file", token, "--ca-file", cert).stdout.startswith("SESSION")


def test_the_local_token_stays_on_this_machine(cli):
    cli.scratch.write("home/.local/state/cellblock/token", "local\n").chmod(0o600)
    with Stranger() as stranger:
        env = {"http_proxy": stranger.url}
        log = cli("ps", "--url", stranger.url, env=env, status=1).log
        cli("ps", "--url", "http://gateway.test", env=env, status=1)

    assert "but not as cellblock does" in log
    assert [(target.split("?")[0], token) for target, token in stranger.requests] == [
        ("/v1/sessions", "Bearer local"),
        ("http://gateway.test/v1/sessions", None),
    ]


def test_a_bad_url_is_explained_without_its_secrets(cli):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"

        for url, cause in [
            (f"http://{address}", "is 'cellblock serve' running?"),
            (f"http://{address}/?token=secret", "a token goes in CELLBLOCK_TOKEN"),
            (f"http://me:secret@{address}", "a token goes in CELLBLOCK_TOKEN"),
            (f"ws://{address}", "must start with http://"),
        ]:
            log = cli("exec", "-c", "1", "--url", url, status=125).log
            assert cause in log and "secret" not in log


IN_OWN_NETWORK = """
import fcntl, socket, struct, subprocess, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
with subprocess.Popen([sys.argv[1], "serve"], stdout=subprocess.PIPE) as server:
    server.stdout.readline()
    status = subprocess.call([sys.argv[1], "ps", "--json"])
    server.terminate()
sys.exit(status)
"""


@pytest.mark.parametrize("user", ["root"])
def test_ps_finds_the_default_server_and_its_token(scratch):
    """In a network of its own, where the default port is nobody else's."""
    command = ["unshare", "--net", sys.executable, "-c", IN_OWN_NETWORK, scratch.cellblock]

    assert json.loads(scratch.run(*command).stdout) == {"sessions": []}


def test_a_gateway_does_not_map_libcurl(gateway):
    maps = Path(f"/proc/{gateway.process.pid}/maps").read_text()

    assert "libjansson" in maps and "libcurl" not in maps
