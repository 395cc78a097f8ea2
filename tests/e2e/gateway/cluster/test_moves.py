"""A draining node hands what it has to the others."""

import io
import json
import os
import signal
import socket
import subprocess
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from support import wait_for
from support.cluster import Cluster
from support.e2b import Sandbox, control
from support.host import BUILD, TIMEOUT_S
from support.kernel import Kernel
from support.mcp import tool_call
from support.v1 import Session

GUEST = {"Authorization": "token guest-token"}
ODD_FILES = r"""
import os
os.makedirs('deep/shut')
open('deep/shut/secret', 'w').write('hidden')
os.chmod('deep/shut/secret', 0)
os.chmod('deep/shut', 0o500)
open(b'caf\xe9', 'w').write('latin')
open('._mac', 'w').write('plain')
open('big', 'wb').write(os.urandom(3_000_000))
os.link('big', 'twin')
os.symlink('/etc/passwd', 'link')
os.mkfifo('pipe')
with open('holes', 'wb') as file:
    file.seek(50_000_000)
    file.write(b'middle')
    file.truncate(100_000_000)
open('/project/kept.txt', 'w').write('changed\n')

def survey():
    import hashlib
    found = {}
    for name in ['deep/shut', 'deep/shut/secret', os.fsdecode(b'caf\xe9'), '._mac', 'big', 'twin',
                 'link', 'pipe', 'holes']:
        info = os.lstat(name)
        found[ascii(name)] = [info.st_mode, info.st_mtime_ns, info.st_nlink, info.st_uid]
    with open('holes', 'rb') as file:
        file.seek(49_999_999)
        holes = file.read(8), os.stat('holes').st_size, os.stat('holes').st_blocks < 1000
    digest = hashlib.sha256(open('twin', 'rb').read()).hexdigest()
    return found, holes, digest, os.readlink('link')
"""


def drain(node, **body):
    return node.request("PUT", "/v1/drain", {"move": True} | body).expect(200).json


def progress(node):
    return node.get("/v1/drain").expect(200).json["move"]


def finished(node):
    return wait_for(lambda: (move := progress(node))["finished"] and move, "the moves")


def holders(cluster, session):
    return [name for name in cluster.nodes if cluster.alone(name).get(session.path).status == 200]


def mcp_run(node, code):
    answer = node.post("/mcp", tool_call("run_code", code=code), headers={"Mcp-Session-Id": "one"})
    return json.dumps(answer.expect(200).json["result"])


@pytest.mark.parametrize("user", ["ordinary", pytest.param("root", marks=pytest.mark.long)])
def test_a_session_moves_whole_and_comes_back(scratch):
    project = scratch.write("project/kept.txt", "original\n").parent
    config = {
        "tokens": [{"name": "guest", "token": "guest-token"}],
        "profiles": {"default": {"mounts": [f"{project}:/project:cow"]}},
    }
    with Cluster(scratch, "ab", config) as cluster:
        a, b = cluster["a"], cluster["b"]
        session = Session(b, Session.create(cluster.alone("a")).id)
        session.value(ODD_FILES)
        files = session.value("print('shown'); survey()")
        command = session.post("/commands", {"argv": ["echo", "said"]}).expect(200).json
        session.post("/snapshots", {"name": "kept"}).expect(201)
        fork = session.fork()
        fork.post("/stop").expect(200)
        shared = Session.create(cluster.alone("a"), workspace="team")
        shared.value("open('note', 'w').write('ours')")
        cluster.alone("a").request("PUT", "/v1/workspaces/unused").expect(201)

        def records():
            paths = ["/notebook", "/executions", f"/commands/{command['id']}", "/changes"]
            return [session.get(path).expect(200).json for path in paths] + [
                fork.get(path).expect(200).json for path in ("/notebook", "/changes")
            ]

        before = records()
        drain(a, exit=True)
        assert a.process.wait() == 0
        assert "stays" not in a.log
        for folder in ("workspaces", "saved", "views", "moves", "named/admin"):
            assert list((a.state_dir / folder).iterdir()) == []

        assert records() == before
        assert session.model["state"] == "stopped"
        assert session.value("survey()") == files
        assert fork.value("open('/project/kept.txt').read()") == "changed\n"
        assert Session(b, shared.id).value("open('note').read()") == "ours"
        session.get("", headers=GUEST).expect(404)
        names = [each["name"] for each in b.get("/v1/workspaces").json["workspaces"]]
        assert sorted(names) == ["team", "unused"]
        session.value("again = 2")

        a = cluster.start("a")
        cluster.settle()
        session.post("/snapshots", {"name": "kept"}).expect(201)
        assert Session(a, session.id).value("again") == 2
        drain(b)
        wait_for(lambda: progress(b)["left"] == 0)  # a refuses until its old copies have gone
        assert finished(b) == {"moved": 5, "left": 0, "finished": True, "trouble": None}
        assert holders(cluster, session) == ["a"]
        assert session.value("again, survey()") == (2, files)
        with Session.create(b, snapshot="kept") as copy:
            assert copy.value("again, open('/project/kept.txt').read()") == (2, "changed\n")


def test_clients_of_every_front_see_only_a_slow_request(scratch):
    with Cluster(scratch, "ab") as cluster, ThreadPoolExecutor() as threads:
        a, b, home = cluster["a"], cluster["b"], cluster.alone("a")
        session = Session(b, Session.create(home).id)
        session.value("count = 0")
        busy = Session(b, Session.create(home).id)
        cell = busy.detach("import os, time\nwhile not os.path.exists('go'): time.sleep(0.02)")
        binding = home.post("/api/sessions", {"path": "n.ipynb", "type": "notebook"}).json
        kernel = Kernel(b, binding["kernel"]["id"])
        kernel.execute("x = 'jupyter'")
        sandbox = Sandbox(
            b, control(home).post("/v2/sandboxes", {"timeout": 3000}).expect(201).json
        )
        soon = time.strftime("%FT%T", time.gmtime(time.time() + 2900))
        sandbox.execute("x = 'e2b'")
        mcp_run(home, "x = 'agent'")
        is_over = threading.Event()

        def count():
            for number in range(1, 100_000):
                assert session.value("count += 1; count") == number
                listed = [each["id"] for each in b.get("/api/kernels").json]
                assert listed.count(kernel.id) == 1
                if is_over.wait(0.05):
                    return

        counting = threads.submit(count)
        try:
            drain(a)
            wait_for(lambda: counting.done() or progress(a)["left"] == 1, "all but the busy one")
        finally:
            is_over.set()
        counting.result()
        assert holders(cluster, busy) == ["a"]
        busy.files.put("go", b"").expect(201)
        assert finished(a)["left"] == 0
        assert busy.finished(cell)["status"] == "ok"

        for node in (a, b):
            assert node.get(f"/api/sessions/{binding['id']}").json["kernel"]["id"] == kernel.id
            assert Kernel(node, kernel.id).execute("print(x)").stdout == "jupyter\n"
            assert "agent" in mcp_run(node, "x")
        assert "e2b" in json.dumps(sandbox.execute("x"))
        assert sandbox.control.get(f"/sandboxes/{sandbox.id}").json["endAt"] > soon
        assert [each["sandboxID"] for each in control(a).get("/v2/sandboxes").json] == [sandbox.id]


def test_what_no_node_will_take_stays_awake(scratch):
    with Cluster(scratch) as cluster:
        a = cluster.start("a", profiles={"rare": {}})
        b = cluster.start("b", max_stopped_sessions=0)
        cluster.settle()
        rare = Session.create(cluster.alone("a"), profile="rare")
        drain(a)
        assert '"rare"' in finished(a)["trouble"]
        assert rare.model["state"] == "idle"
        a.delete("/v1/drain").expect(200)
        rare.gateway.delete(rare.path).expect(204)

        plain = Session.create(cluster.alone("a"))
        plain.post("/stop").expect(200)
        drain(a)
        assert "max_stopped_sessions" in finished(a)["trouble"]
        assert "move" not in a.delete("/v1/drain").expect(200).json
        assert Session(b, plain.id).value("1") == 1
        b.request("POST", "/cluster/tarball?move=x", body=b"x").expect(403)
        b.post("/cluster/node?about=move&step=take").expect(403)


def member(name, kind=tarfile.REGTYPE, target="", mode=0o644, size=0):
    info = tarfile.TarInfo(name)
    info.type, info.linkname, info.mode, info.size = kind, target, mode, size
    return info


def unpack(folder, *members):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for info in (member("top", tarfile.DIRTYPE, mode=0o755), *members):
            tar.addfile(info, io.BytesIO(b"x" * info.size))
    folder.mkdir()
    command = ["sh", "-c", '"$0" unpack "$1" 100000 0 3<&0 4>&1']
    command += [BUILD / "libexec/cellblock-tarball", folder]
    return subprocess.run(command, input=archive.getvalue(), capture_output=True).stdout.decode()


def test_a_tarball_cannot_reach_outside_its_folder(tmp_path):
    canary = tmp_path / "canary"
    canary.write_text("untouched")
    link = member("top/link", tarfile.SYMTYPE, str(tmp_path))
    refused = [
        [member("../canary", size=1)],
        [member("top/../../canary", size=1)],
        [member(str(canary), size=1)],
        [link, member("top/link/canary", size=1)],
        [member("top/hard", tarfile.LNKTYPE, str(canary))],
        [link, member("top/hard", tarfile.LNKTYPE, "top/link/canary")],
        [member("rows.db", tarfile.SYMTYPE, str(canary))],
        [member("named", tarfile.SYMTYPE, str(tmp_path))],
        [member("top/device", tarfile.CHRTYPE)],
        [member("top/large", size=500_000)],
    ]
    for index, members in enumerate(refused):
        assert unpack(tmp_path / str(index), *members) not in ("", "done"), index
    assert (canary.read_text(), canary.stat().st_nlink) == ("untouched", 1)
    assert unpack(tmp_path / "fine", link, member("top/run", mode=0o6755, size=1)) == "done"
    assert (tmp_path / "fine/top/run").stat().st_mode & 0o7777 == 0o755


class Gate:
    """Stands before a node. It stops the first request that has `word`, or else its answer."""

    def __init__(self, node, word, holds_answer=False, change=None):
        self.node, self.word, self.holds_answer, self.change = node, word, holds_answer, change
        self.reached, self.opened = threading.Event(), threading.Event()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.host = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                try:
                    node = self.node.socket(None)
                except OSError:
                    client.close()
                    continue
                awaits_answer = threading.Event()
                for ends in ((client, node, True), (node, client, False)):
                    arguments = (*ends, awaits_answer)
                    threading.Thread(target=self._pass, args=arguments, daemon=True).start()

    def _pass(self, source, sink, is_request, awaits_answer):
        with source, suppress(OSError):
            while piece := source.recv(1 << 20):
                is_it = is_request and self.word in piece and not self.reached.is_set()
                if is_it and self.change:
                    piece = piece.replace(self.word, self.change)
                    self.reached.set()
                elif is_it and self.holds_answer:
                    awaits_answer.set()
                elif is_it or (not is_request and awaits_answer.is_set()):
                    self.reached.set()
                    self.opened.wait()
                    break
                sink.sendall(piece)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.opened.set()
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


def gated(cluster, word, **options):
    """Starts a and b, of which a knows only the gate."""
    cluster.start("b")
    gate = Gate(cluster["b"], word, **options)
    cluster.callback(gate.close)
    publish = cluster.publish
    cluster.publish = lambda hosts: publish(
        gate.host if host == cluster["b"].host else host for host in hosts
    )
    cluster.publish([cluster["b"].host])
    cluster.start("a")
    cluster.settle()
    session = Session.create(cluster.alone("a"), workspace="team")
    session.value("x = 42; open('log', 'w').write('CONTENT' * 100_000)")
    drain(cluster["a"])
    assert gate.reached.wait(TIMEOUT_S)
    return session, gate


STEPS = [
    (b"step=offer", True),
    (b"CONTENT", False),
    (b"step=check", True),
    (b"step=take", False),
    (b"step=take", True),
]


@pytest.mark.parametrize(
    "victim, word, holds_answer",
    [
        pytest.param(*case, marks=[] if case == ("a", b"step=take", True) else pytest.mark.long)
        for case in ((victim, *step) for victim in ("a", "b", "ab") for step in STEPS)
    ],
)
def test_a_kill_at_any_step_loses_and_doubles_nothing(scratch, victim, word, holds_answer):
    with Cluster(scratch, config={"peer_timeout_s": 2}) as cluster:
        session, gate = gated(cluster, word, holds_answer=holds_answer)
        for name in victim:
            cluster[name].crash()
        if word == b"step=take" and "a" in victim:
            # It cannot know whether the other has the session, so its copy must not wake.
            gate.node = Unreachable
            gate.opened.set()
            a = cluster.start("a")
            cluster.alone("a").post(f"{session.path}/resume").expect(503)
            a.post("/v1/sessions", {"workspace": "team"}).expect(503)
            victim = victim.replace("a", "")
        gate.opened.set()
        for name in victim:
            cluster.start(name)
        gate.node = cluster["b"]
        cluster.publish(node.host for node in cluster.nodes.values())
        cluster.settle()
        cluster["a"].delete("/v1/drain").expect(200)

        def workspaces():
            return [
                name for name in "ab" if (cluster[name].state_dir / "named/admin/team").exists()
            ]

        for number, name in enumerate("abab"):
            entry = Session(cluster[name], session.id)
            assert entry.value("x += 1; x, len(open('log').read())") == (43 + number, 700_000)
        wait_for(lambda: len(holders(cluster, session)) == len(workspaces()) == 1)
        assert holders(cluster, session) == workspaces()
        assert len(entry.get("/executions").json["executions"]) == 5
        for node in cluster.nodes.values():
            wait_for(lambda node=node: not list(node.state_dir.glob("moves/*")))


class Unreachable:
    @staticmethod
    def socket(_):
        raise ConnectionRefusedError


@pytest.mark.long
def test_a_tarball_that_was_changed_on_its_way_is_refused(scratch):
    with Cluster(scratch) as cluster:
        session, _ = gated(cluster, b"CONTENT", change=b"FORGERY")
        wait_for(lambda: "was changed on its way" in cluster["a"].log)
        wait_for(lambda: progress(cluster["a"])["left"] == 0, "the next try")
        assert Session(cluster["b"], session.id).files.read("log") == b"CONTENT" * 100_000


@pytest.mark.long
def test_quitting_moves_even_a_busy_session(scratch):
    with Cluster(scratch, "ab", {"move_on_quit_s": 20}) as cluster:
        session = Session(cluster["b"], Session.create(cluster.alone("a")).id)
        cell = session.detach("x = 7; open('began', 'w'); import time; time.sleep(600)")
        wait_for(lambda: session.files.get("began").status == 200)
        os.kill(cluster["a"].process.pid, signal.SIGQUIT)
        wait_for(lambda: "draining" in cluster["a"].log)
        cluster["a"].stop()
        assert session.finished(cell)["status"] != "ok"
        assert session.value("x") == 7
