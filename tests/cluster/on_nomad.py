"""The jobs of packaging/nomad, run by Nomad on three clients, and used through Traefik alone."""

import json
import os
import random
import re
import secrets
import shutil
import signal
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from support import Http, Scratch, require, wait_for
from support.cluster import tag_of
from support.host import NODE_MODULES, TOOLS
from support.jupyter_server import JupyterServer, gateway_env
from support.mcp import agent_over_http
from support.nomad import Nomad, unroutable_packets
from support.process import SANITIZER_REPORT
from support.v1 import Session

pytestmark = pytest.mark.timeout(600)
NAMES = ["one", "two", "three"]
CONFIG = {"profiles": {name: {"preload": [], "pool": 0} for name in ("default", "strict")}}
WAIT_FOR_GO = """
import os, time
print('before', flush=True)
open('began', 'w').close()
while not os.path.exists('go'):
    time.sleep(0.05)
print(secret)
"""


class Deployment(Http):
    """The cluster at its one address."""

    def __init__(self, nomad):
        super().__init__("http://127.0.0.1:9888", secrets.token_hex(24))
        self.nomad = nomad
        self.scratch = nomad.scratch
        self.places = {
            "program": self.scratch.cellblock,
            # The clients share this machine's disk, and Nomad fills in the name of each.
            "state_dir": f"{self.scratch.path}/${{node.unique.name}}/state",
        }

    def start(self):
        self.nomad.command("var", "put", "nomad/jobs/cellblock", f"token={self.token}")
        self.nomad.run_job("keeper", **self.places)
        self.release("1")
        self.nomad.run_job("traefik", program=self.scratch.path / "traefik")
        self.settle()

    def release(self, name):
        config = json.dumps(CONFIG)
        self.nomad.run_job("cellblock", **self.places, config=config, release=name, stagger="8s")

    def settle(self):
        """Waits until the proxy has led to every node, and each of them sees all."""
        entries = set()

        def is_whole():
            with suppress(ConnectionError):
                reply = self.get("/cluster/nodes")
                nodes = reply.json["nodes"] if reply.status == 200 else []
                if [node["answers"] for node in nodes] == [True] * len(NAMES):
                    entries.add(nodes[0]["name"])
            return entries == set(NAMES)

        wait_for(is_whole, "three nodes behind the proxy")

    def processes(self, *words):
        """The programs of ours whose arguments start with `words`, by their node's name."""
        found = {}
        for process in (each for agent in self.nomad.agents for each in agent.family()):
            with suppress(psutil.Error):
                argv = process.cmdline()
                if argv[: len(words) + 1] == [str(self.scratch.cellblock), *words]:
                    state = Path(argv[argv.index("--state-dir") + 1])
                    found.setdefault(state.parent.name, []).append(process)
        return found

    def gateways(self):
        """A child looks like its gateway until it has run its own program."""
        found = self.processes("serve")
        return {name: min(each, key=psutil.Process.create_time) for name, each in found.items()}


@pytest.fixture(scope="module")
def cluster():
    with Scratch("ordinary") as scratch:
        nomad = Nomad(scratch, NAMES)
        try:
            deployment = Deployment(nomad)
            deployment.start()
            yield deployment
            for job in ("cellblock-traefik", "cellblock", "cellblock-keeper"):
                nomad.stop_job(job)
            names = {process.name() for agent in nomad.agents for process in agent.family()}
            assert names == {"nomad"}, "stopping the keepers leaves no session behind"
            assert not SANITIZER_REPORT.search(nomad.task_logs())
            assert unroutable_packets() == 0
        finally:
            print(nomad.task_logs())


@pytest.fixture
def sessions(cluster):
    """One on each node, by the node's name. Each is in a cell that waits for the file `go`."""
    with ExitStack() as stack:
        by_tag = {}
        for _ in range(3 * len(NAMES)):
            session = stack.enter_context(Session.create(cluster))
            by_tag[session.id[:8]] = session
            if len(by_tag) == len(NAMES):
                break
        for session in by_tag.values():
            session.execute(f"secret = '{session.id}'")
            session.cell = session.detach(WAIT_FOR_GO)
            wait_for(lambda session=session: session.get("/files/began").status == 200)
        yield {name: by_tag[tag_of(name)] for name in NAMES}


def finish_cell(session):
    session.gateway.request("PUT", f"{session.path}/files/go", body=b"").expect(201)
    execution = session.finished(session.cell)
    assert (execution["status"], execution["stdout"]) == ("ok", f"before\n{session.id}\n")
    assert session.id in session.execute("secret")["text"]


def test_nomad_is_isolated(cluster):
    for agent in cluster.nomad.agents:
        process = psutil.Process(agent.pid)
        assert 0 not in process.uids()
        assert (
            Path(f"/proc/{agent.pid}/cgroup").read_text() == Path("/proc/self/cgroup").read_text()
        )
        [skipped] = re.findall(r"skipped_fingerprinters=(.*)", agent.stdout)
        assert all(f"env_{cloud}" in skipped for cloud in ("aws", "azure", "digitalocean", "gce"))
    assert cluster.nomad.get("/v1/agent/self")["config"]["DisableUpdateCheck"] is True
    assert unroutable_packets() == 0


def test_sessions_spread_and_are_all_listed(cluster):
    with ExitStack() as stack:
        made = [stack.enter_context(Session.create(cluster)) for _ in range(6)]
        assert set(Counter(session.id[:8] for session in made)) == set(map(tag_of, NAMES))
        for session in made:
            session.execute("count = 0")
            assert [session.execute("count += 1; count")["text"].strip() for _ in NAMES] == list(
                "123"
            )
        page = cluster.get("/v1/sessions?state=running").expect(200).json
        assert {each["id"] for each in page["sessions"]} == {session.id for session in made}
        assert page["silent_nodes"] == []


def test_files_and_events_pass_the_proxy(cluster):
    data = random.randbytes(20_000_000)
    with Session.create(cluster) as session:
        for name in ("a%20b", "50%25", "what%3F%23%3B"):
            cluster.request("PUT", f"{session.path}/files/{name}", body=data).expect(201)
            assert session.get(f"/files/{name}").expect(200).body == data
        cell = {
            "code": "import time; print('early', flush=True); time.sleep(600)",
            "mode": "stream",
        }
        with session.events("POST", "/execute", cell) as events:
            assert any("early" in json.dumps(event.data) for event in events)


def test_jupyter_server(cluster):
    with (
        Scratch() as scratch,
        JupyterServer(scratch, TOOLS / "jupyter-server", env=gateway_env(cluster)) as front,
        ExitStack() as stack,
    ):
        kernels = [stack.enter_context(front.open_notebook(f"{name}.ipynb")) for name in NAMES]
        assert len({kernel.id[:8] for kernel in kernels}) > 1
        assert {each["id"] for each in front.get("/api/kernels").json} == {k.id for k in kernels}
        for kernel in kernels:
            assert kernel.execute("print(6 * 7)").stdout == "42\n"


@pytest.mark.parametrize("scenario", ["everywhere", "quickAnswers"])
def test_the_e2b_sdk(cluster, scenario):
    env = {"E2B_API_URL": cluster.url, "E2B_SANDBOX_URL": cluster.url, "E2B_API_KEY": cluster.token}
    env |= {"NODE_PATH": NODE_MODULES, "SCENARIO": scenario}
    node = require(shutil.which("node"), "Node.js")
    with Scratch() as scratch:
        script = Path(__file__).with_name("sdk.cjs")
        assert f"passed {scenario}" in scratch.run(node, script, env=env, timeout=280).stdout


def test_an_mcp_agent_keeps_its_default_session(cluster):
    with agent_over_http(cluster) as agent:
        agent.run("count = 0")
        assert [agent.run("count += 1; count").strip() for _ in NAMES] == list("123")
        agent.ok("close_session")


@pytest.mark.parametrize("victim", ["gateway", "task"])
def test_a_node_killed_mid_cell_is_restarted_and_adopts_its_sessions(cluster, sessions, victim):
    before = cluster.gateways()
    if victim == "gateway":
        before["two"].kill()
    else:
        [task] = [
            each for each in cluster.processes("keeper")["two"] if "--serve" in each.cmdline()
        ]
        os.killpg(os.getpgid(task.pid), signal.SIGKILL)
    wait_for(lambda: not before["two"].is_running(), "the gateway to die")

    wait_for(lambda: "two" in cluster.gateways(), "Nomad to restart it")
    cluster.settle()
    for session in sessions.values():
        finish_cell(session)
    assert {name for name, each in cluster.gateways().items() if each != before[name]} == {"two"}


def test_a_rolling_upgrade_loses_no_session(cluster, sessions):
    keepers = cluster.nomad.running("cellblock-keeper")
    cluster.release("2")
    fewest = len(NAMES)

    def is_upgraded():
        nonlocal fewest
        gateways = cluster.gateways()
        fewest = min(fewest, len(gateways))
        with suppress(psutil.Error):
            releases = [each.environ().get("CELLBLOCK_RELEASE") for each in gateways.values()]
            return releases == ["2"] * len(NAMES)

    wait_for(is_upgraded, "every gateway to be replaced", timeout=300)
    cluster.settle()
    assert fewest >= len(NAMES) - 1
    for name, allocation in cluster.nomad.running("cellblock-keeper").items():
        assert allocation["ID"] == keepers[name]["ID"]
    for session in sessions.values():
        finish_cell(session)


def make_sleepers(cluster, stack):
    """Sessions with variables and a large file, of which at least two are on the node "two"."""
    made = []
    while sum(each.id.startswith(tag_of("two")) for each in made) < 2:
        made.append(stack.enter_context(Session.create(cluster)))
        made[-1].value(f"secret = '{made[-1].id}'; runs = 0")
    for session in made:
        if session.id.startswith(tag_of("two")):
            session.value("import os; open('large', 'wb').write(os.urandom(200_000_000))")
    return made


def check_each_is_held_once(cluster, made, runs):
    for session in made:
        assert session.value("runs += 1; secret, runs") == (session.id, runs)
        if session.id.startswith(tag_of("two")):
            assert session.value("os.path.getsize('large')") == 200_000_000
        folders = f"*/state/workspaces/{session.id}"
        wait_for(lambda folders=folders: len(list(cluster.scratch.path.glob(folders))) == 1)
    listed = [each["id"] for each in cluster.get("/v1/sessions").json["sessions"]]
    assert all(listed.count(session.id) == 1 for session in made)


def own_address(cluster, name):
    argv = cluster.gateways()[name].cmdline()
    return Http(f"http://{argv[argv.index('--listen') + 1]}", cluster.token)


@pytest.mark.parametrize("victim", ["sender", "receiver"])
def test_a_node_killed_mid_move_loses_and_doubles_nothing(cluster, victim):
    with ExitStack() as stack:
        made = make_sleepers(cluster, stack)
        gateways, sender = cluster.gateways(), own_address(cluster, "two")
        sender.request("PUT", "/v1/drain", {"move": True}).expect(200)
        half_sent = wait_for(
            lambda: next(cluster.scratch.path.glob("*/state/moves/in-*/*.workspaces/large"), None)
        )
        receiver = half_sent.relative_to(cluster.scratch.path).parts[0]
        name = "two" if victim == "sender" else receiver
        gateways[name].kill()
        wait_for(lambda: not gateways[name].is_running(), "the gateway to die")
        wait_for(lambda: name in cluster.gateways(), "Nomad to restart it")
        cluster.settle()
        check_each_is_held_once(cluster, made, 1)

        sender.request("PUT", "/v1/drain", {"move": True}).expect(200)
        wait_for(lambda: sender.get("/v1/drain").json["move"]["left"] == 0, "the rest to move")
        check_each_is_held_once(cluster, made, 2)
        sender.delete("/v1/drain").expect(200)


def test_draining_a_machine_hands_its_sessions_over(cluster):
    with ExitStack() as stack:
        made = make_sleepers(cluster, stack)
        [node] = [each for each in cluster.nomad.get("/v1/nodes") if each["Name"] == "two"]
        cluster.nomad.command("node", "drain", "-enable", "-yes", "-detach", node["ID"])
        wait_for(lambda: "two" not in cluster.processes("keeper"), "Nomad to empty the machine")
        wait_for(lambda: all(cluster.get("/healthz").status == 200 for _ in range(10)))
        check_each_is_held_once(cluster, made, 1)
        assert not list(cluster.scratch.path.glob("two/state/workspaces/*/large"))
