"""Code uses secrets that it never holds, and the proxy can go through a company's."""

import base64
import json
import re
import resource
import secrets
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from cellblock import Client
from support import Gateway, Scratch, wait_for
from support.api_host import ApiHost, CompanyProxy, make_certificate, use_tls
from support.cli import Cli
from support.cluster import Cluster
from support.e2b import Sandbox, control
from support.gateway import STARTS_COLD
from support.git import GitServer, commit
from support.host import KERNEL_ENV, require
from support.images import c_libraries, unpacked_shell
from support.kernelspec import IPYKERNEL
from support.languages import languages_path, require_kernel
from support.loopback import ADDRESS, NameServer
from support.mcp import agent_over_stdio
from support.v1 import Session

VALUE = "sk-" + secrets.token_hex(16) + "/+"
OPERATORS = "op-" + secrets.token_hex(16)
PASSWORD = "pw:" + secrets.token_hex(8)
PLACEHOLDER = "cellblock-secret-API_KEY-placeholder"
MASKED = "Bearer " + "*" * len(VALUE)
SECRETS = {"API_KEY": {"value": VALUE, "hosts": ["api.example.test"]}}

HELPERS = """
import os, requests
def get(url, **headers):
    return requests.get(url, headers={"Authorization": "Bearer " + os.environ["API_KEY"]} | headers)
"""


class World:
    """Hosts with a certificate that only the proxy trusts, and the settings to reach them."""

    def __init__(self, stack):
        self.scratch = stack.enter_context(Scratch())
        self.certificate = make_certificate(self.scratch.path)
        self.api = stack.enter_context(use_tls(ApiHost(), self.certificate))
        self.plain = stack.enter_context(ApiHost())
        self.company = stack.enter_context(CompanyProxy(f"ada:{PASSWORD}"))
        self.url = f"https://api.example.test:{self.api.port}"
        self.network = {
            "nameservers": [f"{ADDRESS}:{stack.enter_context(NameServer()).port}"],
            "allow": ["*.example.test:*", "*.elsewhere.test:*", f"{ADDRESS}:*"],
            "allow_private": [ADDRESS],
            "ca_file": self.certificate[0],
        }

    def config(self, scratch):
        ca_file = scratch.write("roots.pem", self.certificate[0].read_text())
        return {"profiles": {"default": {"network": self.network | {"ca_file": str(ca_file)}}}}

    def fetch(self, session, url=None, member="text"):
        return session.value(f"{HELPERS}get({url or self.url!r}).{member}")

    def check_use(self, session):
        self.api.seen.clear()
        assert self.fetch(session) == MASKED
        assert self.api.last_key == f"Bearer {VALUE}"


@pytest.fixture(scope="module")
def world():
    with ExitStack() as stack:
        yield World(stack)


@pytest.fixture(scope="module")
def gateway(world):
    value_file = world.scratch.write("private/key", f"\ufeff{OPERATORS}\r\n".encode())
    value_file.chmod(0o600)
    company = f"{ADDRESS}:{world.company.port}"
    upstream = {"url": f"http://ada:{PASSWORD.replace(':', '%3A')}@{company}"}
    profiles = {
        "default": {"network": world.network},
        "operator": {
            "network": world.network,
            "secrets": {"API_KEY": {"value_file": value_file, "hosts": ["api.example.test"]}},
            "pool": 1,
        },
        "company": {
            "network": world.network | {"upstream": upstream | {"except": ["near.example.test"]}}
        },
        "stranger": {
            "network": world.network | {"upstream": f"http://{company}", "allow_private": []}
        },
        "unchecked": {
            "network": world.network
            | {"upstream": {"url": f"http://{company}", "check_names": False}, "allow_private": []}
        },
    }
    config = {"profiles": profiles, "log_level": "debug", "audit": {"code": True}}
    with Gateway(world.scratch, config=config) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def session(gateway):
    with Session.create(gateway, secrets=SECRETS) as session:
        session.value(HELPERS)
        yield session


def shell(session, command):
    result = session.post("/commands", {"command": command}).expect(200).json
    assert result["exit_code"] == 0, result
    return result["stdout"]


def check_nowhere(gateway, value=VALUE):
    """In no file of its state, and not in its log."""
    forms = re.compile(b"%b|PRIVATE KEY" % re.escape(value.encode()))
    for path in gateway.state_dir.rglob("*"):
        if path.is_file():
            assert not forms.search(path.read_bytes()), path
    assert value not in gateway.log


def test_python_uses_a_secret_that_it_cannot_see(world, gateway, session):
    world.check_use(session)
    model = session.model
    assert model["secrets"] == {"API_KEY": {"hosts": ["api.example.test"]}}
    assert model["kernels"][0]["started_from"] == "template" or STARTS_COLD
    assert session.value("os.environ['API_KEY']") == PLACEHOLDER
    assert world.fetch(session, member="headers['X-Echo']") == MASKED

    files = shell(session, "cat /proc/[0-9]*/{environ,cmdline} /run/cellblock-trust/* || true")
    assert VALUE not in files
    assert "PRIVATE KEY" not in files
    system = Path("/etc/ssl/certs/ca-certificates.crt")
    assert not system.exists() or system.read_text() in shell(session, "cat $SSL_CERT_FILE")

    audit = gateway.state_dir / "audit.log"
    wait_for(lambda: "with the secret API_KEY" in audit.read_text())
    check_nowhere(gateway)
    soft, hard = resource.prlimit(gateway.process.popen.pid, resource.RLIMIT_CORE)
    assert soft == (1 if hard else 0)


def test_programs_trust_the_session_s_authority(world, session):
    for program in ("curl", "node"):
        require(shutil.which(program, path="/usr/bin:/usr/local/bin"), program)
    headers = "{headers: {authorization: 'Bearer ' + process.env.API_KEY}}"
    for command in (
        f'curl -sS --http2 --compressed -H "Authorization: Bearer $API_KEY" {world.url}',
        f'curl -sS --http1.0 -H "Authorization: Bearer $API_KEY" {world.url}/trickle',
        f"node -e \"fetch('{world.url}', {headers}).then(r => r.text()).then(console.log)\"",
        f"node -e \"https.get('{world.url}', {headers}, r => r.pipe(process.stdout))\"",
    ):
        world.api.seen.clear()
        assert shell(session, command).strip() == MASKED, command
        assert world.api.last_key == f"Bearer {VALUE}"

    echo = shell(session, f'curl -sS -u "ada:$API_KEY" {world.url}')
    assert world.api.last_key == "Basic " + base64.b64encode(f"ada:{VALUE}".encode()).decode()
    assert re.fullmatch(r"Basic YWRhOn\*+.{0,3}", echo)


def test_node_goes_through_the_proxy_without_secrets_too(world, gateway):
    require(shutil.which("node", path="/usr/bin:/usr/local/bin"), "node")
    script = f"fetch('{world.url}').then(r => console.log(String(r.status)))"
    command = f'NODE_EXTRA_CA_CERTS=host.pem node -e "{script}"'
    with Session.create(gateway) as session:
        shell(session, f"echo '{world.certificate[0].read_text()}' > host.pem")
        assert shell(session, command) == "200\n"
        assert session.value(f"import subprocess; subprocess.getoutput({command!r})") == "200"


def test_git_clones_and_fetches_a_private_repository(world, gateway, tmp_path):
    head = commit(tmp_path / "private", **{"a.txt": "hello"})
    with use_tls(GitServer(tmp_path, f"ada:{VALUE}"), world.certificate) as server:
        place = f"api.example.test:{server.port}/private/.git"
        git = {"url": f"https://ada:{PLACEHOLDER}@{place}"}
        with Session.create(gateway, secrets=SECRETS, git=git) as session:
            assert shell(session, "cat a.txt") == "hello"
            assert head in shell(session, f"git ls-remote https://ada:$API_KEY@{place}")


def test_an_echo_is_masked_however_it_comes(world, session):
    assert world.fetch(session, f"{world.url}/trickle") == MASKED
    assert world.fetch(session, f"{world.url}/packed", f"text == {MASKED!r} * 10_000")
    assert re.fullmatch(
        r".{10,11}\*+.{0,3}", world.fetch(session, f"{world.url}/encoded", "json()")["key"]
    )
    pieces = session.value(
        f"[get('{world.url}/part', Range=f'bytes={{at}}-{{at + 4}}').text for at in (3, 8)]"
    )
    assert pieces == ["rer *", "*****"]


def test_one_connection_carries_many_requests_and_large_bodies(world, session):
    code = f"""
body = os.urandom(3_000_000)
with requests.Session() as kept:
    answers = [kept.post("{world.url}/mirror", each).content for each in (body, b"a", body)]
answers == [body, b"a", body]"""
    assert session.value(code)
    assert len(set(world.api.peers[-3:])) == 1


def test_the_value_goes_to_no_other_site(world, session):
    other = f"other.example.test:{world.api.port}"
    world.api.seen.clear()
    assert session.value(f"get({world.url!r}, Host={other!r}).status_code") == 403
    assert world.api.seen == []

    # Its TLS is not ended, so the jail meets a certificate that it does not trust.
    assert "CERTIFICATE_VERIFY_FAILED" in session.execute(f"get('{world.url}/away')")["text"]
    command = f'curl -skL --location-trusted -H "Authorization: $API_KEY" {world.url}/away'
    assert shell(session, command) == PLACEHOLDER
    assert [each["Authorization"] for each in world.api.seen[-2:]] == [VALUE, PLACEHOLDER]


def test_a_host_must_prove_its_name_and_be_allowed(world, gateway, tmp_path):
    wish = {"API_KEY": {"value": VALUE, "hosts": ["*.example.test", "*.elsewhere.test", ADDRESS]}}
    with (
        use_tls(ApiHost(), make_certificate(tmp_path, "impostor")) as impostor,
        Session.create(gateway, secrets=wish) as session,
    ):
        assert world.fetch(session, f"https://{ADDRESS}:{world.api.port}") == MASKED
        assert world.fetch(session, f"http://{ADDRESS}:{world.plain.port}") == MASKED
        assert world.plain.last_key == f"Bearer {VALUE}"

        world.api.seen.clear()
        assert "not trusted" in world.fetch(session, f"https://api.example.test:{impostor.port}")
        assert "mismatch" in world.fetch(session, f"https://a.elsewhere.test:{world.api.port}")
        session.gateway.request("PUT", f"{session.path}/network", {"allow": []}).expect(200)
        assert "may not reach" in session.execute(f"get({world.url!r})")["text"]
        assert impostor.seen == world.api.seen == []


def test_a_profile_s_secret_reaches_spares_and_jupyter(world, gateway):
    with Session.create(gateway, profile="operator") as first:
        assert first.model["secrets"] == {"API_KEY": {"hosts": ["api.example.test"]}}
    spare = wait_for(lambda: re.search(r"\[(.*?)\] a spare python3 is ready", gateway.log))[1]
    with gateway.start_kernel(env={"KERNEL_PROFILE": "operator"}) as kernel:
        assert kernel.model["cellblock"]["session_id"] == spare
        echo = kernel.execute(f"{HELPERS}print(get({world.url!r}).text)").ok().stdout
    assert echo == f"Bearer {'*' * len(OPERATORS)}\n"
    assert world.api.last_key == f"Bearer {OPERATORS}"
    wish = {"OTHER": {"value": VALUE, "hosts": ["*.example.test:1"]}}
    gateway.post("/v1/sessions", {"profile": "operator", "secrets": wish}).expect(403)
    check_nowhere(gateway, OPERATORS)


@pytest.mark.long
def test_a_template_that_has_read_its_roots_is_passed_over(world, scratch, serve):
    """aiohttp, which the tests' own Python has, reads them as it is imported."""
    scratch.kernelspec("tools", [sys.executable, *IPYKERNEL[1:]])
    config = world.config(scratch)
    config["profiles"]["default"]["preload"] = ["aiohttp"]
    code = f"""
import aiohttp
async with aiohttp.ClientSession(trust_env=True) as client:
    answer = await client.get({world.url!r})
answer.status"""
    with Session.create(serve(config=config), kernel="tools", secrets=SECRETS) as session:
        assert session.value(code) == 200
        assert STARTS_COLD or "SSL_CERT_FILE" in session.model["kernels"][0]["cold_reason"]


def test_bad_secrets_are_refused_without_their_values(gateway):
    good = SECRETS["API_KEY"]
    for body, reason in (
        ({"secrets": {"A": good | {"hosts": ["*"]}}}, "a host of its own"),
        ({"secrets": {"A": good | {"hosts": []}}}, "1 to 16 hosts"),
        ({"secrets": {"A": good | {"value": f"{VALUE}\r\nHost: a"}}}, "printable ASCII"),
        ({"secrets": {"A": good | {"value": "abc"}}}, "would spoil responses"),
        ({"secrets": {"A": good | {"header": "host"}}}, "cannot be host"),
        ({"secrets": {"A": VALUE}}, "expected an object"),
        ({"secrets": {VALUE: good}}, "that of a variable"),
        ({"secrets": {"A": good}, "env": {"A": "1"}}, "too"),
    ):
        answer = gateway.post("/v1/sessions", body).expect(400).body.decode()
        assert reason in answer
        assert VALUE not in answer

    for broken in (b'"sk-short\\q"', b'"a" "sk-short"', b'"sk-short\n"'):
        body = b'{"secrets": {"A": {"value": %b}}}' % broken
        answer = gateway.post("/v1/sessions", body=body).expect(400).body.decode()
        assert "line" in answer and "short" not in answer


def test_the_python_client_gives_them(world, gateway):
    code = f"{HELPERS}print(get({world.url!r}).text)"
    with Client(gateway.url, gateway.token) as client:
        with client.create_session(secrets=SECRETS, allow_hosts=["api.example.test:*"]) as session:
            assert session.execute(code).stdout == f"{MASKED}\n"
        assert client.execute(code, secrets=SECRETS).stdout == f"{MASKED}\n"
    assert world.api.last_key == f"Bearer {VALUE}"


@pytest.mark.long
@pytest.mark.parametrize("user", ["ordinary", "root"])
@pytest.mark.parametrize("own_roots", [None, "file", "link"])
def test_an_image_trusts_the_authority(world, scratch, serve, own_roots):
    """Its Python and its C library are the default kernel's and the host's."""
    root = unpacked_shell(scratch.path / "image")
    for info, data in c_libraries():
        (root / info.name).write_bytes(data)
    system = root / "etc/ssl/certs/ca-certificates.crt"
    system.parent.mkdir(parents=True)
    own = make_certificate(scratch.path, "own")[0].read_text()
    if own_roots:
        (root / "etc/roots.pem" if own_roots == "link" else system).write_text(own)
    if own_roots == "link":
        system.symlink_to("/etc/roots.pem")
    config = world.config(scratch)
    config["profiles"]["default"] |= {"root": root, "mounts": [f"{KERNEL_ENV}:{KERNEL_ENV}:ro"]}
    with Session.create(serve(config=config), secrets=SECRETS) as session:
        command = {"argv": [str(IPYKERNEL[0]), "-c", f"{HELPERS}print(get({world.url!r}).text)"]}
        result = session.post("/commands", command).expect(200).json
        assert result["stdout"] == f"{MASKED}\n", result
        assert world.api.last_key == f"Bearer {VALUE}"
        assert (own in shell(session, "cat $SSL_CERT_FILE")) == bool(own_roots)


def test_a_one_shot_call_can_have_a_header_set(world, gateway):
    wish = {"A": SECRETS["API_KEY"] | {"value": f"Bearer {VALUE}", "header": "Authorization"}}
    code = f"import requests; print(requests.get({world.url!r}, auth=('a', 'b')).text)"
    answer = gateway.post("/v1/execute", {"code": code, "secrets": wish}).expect(200).json
    assert answer["stdout"] == f"{MASKED}\n"
    assert world.api.seen[-1].get_all("Authorization") == [f"Bearer {VALUE}"]


@pytest.mark.parametrize("user", ["ordinary", pytest.param("root", marks=pytest.mark.long)])
def test_secrets_outlast_a_crash_a_fork_and_sleep_but_stay_out_of_snapshots(world, scratch, serve):
    config = world.config(scratch)
    first = serve(config=config)
    assert (first.state_dir / "secrets.key").exists()
    key = {"Idempotency-Key": "one"}
    session_id = (
        first.post("/v1/sessions", {"secrets": SECRETS}, headers=key).expect(201).json["id"]
    )
    Session(first, session_id).value(f"{HELPERS}kept = os.environ['API_KEY']")
    first.crash()

    gateway = serve("--state-dir", first.state_dir, config=config)
    session = Session(gateway, session_id)
    world.check_use(session)
    with session.fork() as fork:
        world.check_use(fork)
    session.post("/snapshots", {"name": "one"}).expect(201)
    assert session.post("/stop").expect(200).json["secrets"] == session.model["secrets"] != {}
    world.check_use(session)

    with Session.create(gateway, snapshot="one") as bare:
        assert bare.model["secrets"] == {}
        assert bare.value("kept, {'API_KEY', 'SSL_CERT_FILE'} & {*os.environ} or 0") == (
            PLACEHOLDER,
            0,
        )
    with Session.create(gateway, snapshot="one", secrets=SECRETS) as given:
        world.check_use(given)
        check_nowhere(gateway)

    (gateway.state_dir / "secrets.key").unlink()
    with session.fork() as fork:
        assert fork.execute(f"get({world.url!r})")["status"] == "error"
    assert "it goes without its secrets" in gateway.log


def test_the_command_line_takes_a_value_from_its_environment(world, gateway, scratch):
    code = f"{HELPERS}print(get({world.url!r}).text)"
    argv = ("exec", "--secret", "API_KEY=a.test,api.example.test", "-c", code)
    cli = Cli(scratch, gateway)
    assert cli(*argv, env={"API_KEY": VALUE}).stdout == f"{MASKED}\n"
    assert "with the value in the variable NAME" in cli(*argv, status=2).log


def test_e2b_s_rules_set_headers(world, gateway):
    def rule(**headers):
        return [{"transform": {"headers": headers}}]

    rules = {
        "api.example.test": rule(Authorization=f"Bearer {VALUE}", Accept="Bearer"),
        "*.example.test": rule(Authorization="the wider rule's"),
    }
    with Sandbox.create(gateway, network={"rules": rules}) as sandbox:
        lines = sandbox.execute(f"import requests; print(requests.get({world.url!r}).text)")
        assert MASKED in "".join(line.get("text", "") for line in lines)
        assert (world.api.last_key, world.api.seen[-1]["Accept"]) == (f"Bearer {VALUE}", "Bearer")
        assert VALUE not in sandbox.control.get(f"/sandboxes/{sandbox.id}").body.decode()
        sandbox.control.request("PUT", f"/sandboxes/{sandbox.id}/network", {"rules": rules}).expect(
            501
        )
    stored = {"a.test": rule(Authorization="${e2b.secrets.key}")}
    control(gateway).post("/v2/sandboxes", {"network": {"rules": stored}}).expect(501)


@pytest.mark.long
def test_e2b_s_own_sdk_gives_rules(world, gateway, node):
    env = dict.fromkeys(("E2B_API_URL", "E2B_SANDBOX_URL"), gateway.url)
    env |= {"E2B_API_KEY": gateway.token, "SCENARIO": "rules", "URL": world.url, "VALUE": VALUE}
    assert "passed" in node("../../gateway/fronts/e2b/rules.cjs", **env).stdout
    assert world.api.last_key == world.api.seen[-1]["X-Access"] == f"Bearer {VALUE}"


@pytest.mark.long
def test_an_agent_s_server_takes_one_too(world, scratch):
    scratch.env["API_KEY"] = VALUE
    flags = ("--secret", "API_KEY=api.example.test")
    with agent_over_stdio(scratch, *flags, config=world.config(scratch)) as agent:
        assert MASKED in agent.run(f"{HELPERS}print(get({world.url!r}).text)")


def test_no_jail_may_hold_a_profile_s_secret(scratch):
    scratch.write("shared/key", VALUE).chmod(0o600)
    for settings in (
        {"secrets": SECRETS},
        {"secrets": {"A": {"value_file": "key", "hosts": ["a.test"]}}},
        {"network": {"upstream": f"http://ada:{PASSWORD}@{ADDRESS}:1"}},
    ):
        profile = settings | {"mounts": [".:/data:ro"]}
        config = scratch.write("shared/config.json", json.dumps({"profiles": {"a": profile}}))
        argv = ("serve", "--config", config, "--listen", "127.0.0.1:0")
        assert "would expose" in scratch.run(scratch.cellblock, *argv, status=1).log


def test_secrets_move_to_another_node(world, scratch):
    with Cluster(scratch, "ab", world.config(scratch)) as cluster:
        session = Session.create(cluster.alone("a"), secrets=SECRETS)
        cluster["a"].request("PUT", "/v1/drain", {"move": True}).expect(200)
        wait_for(lambda: cluster["a"].get("/v1/drain").json["move"]["finished"], "the move")
        world.check_use(Session(cluster.alone("b"), session.id))
        keys = {(node.state_dir / "secrets.key").read_text() for node in cluster.nodes.values()}
        assert len(keys) == 2
        check_nowhere(cluster["b"])


def test_the_proxy_goes_through_a_company_s(world, gateway):
    lines, plain = world.company.lines, f"example.test:{world.plain.port}/"
    wish = SECRETS | {"OPEN": {"value": OPERATORS, "hosts": ["http://open.example.test"]}}
    with Session.create(gateway, profile="company", secrets=wish) as session:
        world.check_use(session)
        assert lines[-1] == f"CONNECT api.example.test:{world.api.port}"
        command = f"curl -sk -H Authorization:a https://b.example.test:{world.api.port}"
        assert shell(session, command) == "a"
        assert world.fetch(session, f"http://b.{plain}") == f"Bearer {PLACEHOLDER}"
        assert lines[-1] == f"GET http://b.{plain}"
        assert world.fetch(session, f"http://near.{plain}", "status_code") == 200
        assert "near" not in lines[-1]
        assert re.search(r"Basic \*+\n", shell(session, f"curl -s -X TRACE http://b.{plain}"))

        # That is a network which others can read.
        assert "only over https" in world.fetch(session, f"http://api.{plain}")
        assert "only over https" in shell(session, f'curl -sp -H "A: $API_KEY" http://api.{plain}')
        shell(session, f'curl -s -H "Authorization: $OPEN" http://open.{plain}')
        assert world.plain.last_key == OPERATORS
    check_nowhere(gateway, PASSWORD)


def test_a_company_s_proxy_opens_no_private_address(world, gateway):
    def refusal(session, host):
        return shell(session, f"curl -sv https://{host}:{world.api.port} 2>&1 || true")

    with Session.create(gateway, profile="stranger") as session:
        assert "allow_private" in refusal(session, "a.example.test")
    with Session.create(gateway, profile="unchecked") as session:
        assert "allow_private" in refusal(session, ADDRESS)
        assert "answered 407" in refusal(session, "a.example.test")


@pytest.mark.long
def test_other_clients_and_languages(world, scratch, serve):
    config = world.config(scratch)
    config["profiles"]["default"]["mounts"] = [f"{sys.prefix}:{sys.prefix}:ro"]
    config["profiles"]["default"]["warm"] = False
    env = {
        "JUPYTER_PATH": languages_path(scratch.path / "specs"),
        "SSL_CERT_FILE": config["profiles"]["default"]["network"].pop("ca_file"),
    }
    gateway = serve(config=config, env=env)
    headers = "{'Authorization': 'Bearer ' + os.environ['API_KEY']}"
    socket_url = world.url.replace("https", "wss") + "/socket"
    scripts = (
        f"import httpx; print(httpx.get('{world.url}', headers={headers}).text)",
        f"from urllib.request import *; r = Request('{world.url}', None, {headers});"
        "print(urlopen(r).read().decode())",
        f"import websocket; s = websocket.create_connection('{socket_url}', header={headers});"
        "s.send(''); print(s.recv())",
    )
    with Session.create(gateway, secrets=SECRETS) as session:
        for script in scripts:
            assert shell(session, f'{sys.executable} -c "import os; {script}"') == f"{MASKED}\n"
        index = world.url.replace("//", "//ada:$API_KEY@")
        shell(session, f"pip download --no-deps --index-url {index} echo || true")
        assert world.api.last_key == "Basic " + base64.b64encode(f"ada:{VALUE}".encode()).decode()
        if shutil.which("wget"):
            command = f'wget -qO- --header "Authorization: Bearer $API_KEY" {world.url}'
            assert shell(session, command) == MASKED
        for kernel, code in (
            (
                "deno",
                "const headers = {authorization: 'Bearer ' + Deno.env.get('API_KEY')};"
                f"console.log(await (await fetch('{world.url}', {{headers}})).text())",
            ),
            (
                "ir",
                "key <- c(Authorization = paste('Bearer', Sys.getenv('API_KEY')));"
                f"cat(readLines(url('{world.url}', headers = key), warn = FALSE))",
            ),
        ):
            execution = session.execute(code, kernel=require_kernel(kernel))
            assert execution["stdout"].strip() == MASKED, execution["text"]
