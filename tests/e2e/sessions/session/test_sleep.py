"""A stopped session keeps its variables, and wakes on every front."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from cellblock import Client
from support import Gateway, Http, Scratch, wait_for
from support.cli import Cli
from support.dynasty import CUES, Dynasty
from support.e2b import Sandbox
from support.kernel import Kernel
from support.languages import languages_path, require_kernel
from support.limits import serve_on_small_disk
from support.mcp import tool_call
from support.v1 import Session

TOKENS = [{"name": "ada", "token": "the-token-of-ada"}]

# Saving it, or loading it, waits for a cue. The files are the test's to remove.
SLOW = f"""{CUES}
class Slow:
    def __init__(self, when): self.when = when
    def __reduce__(self):
        if self.when == 'save': cue('/home/user/save')
        return load, (self.when,)
def load(when):
    if when == 'load': cue('/home/user/load')
    return Slow(when)
"""

# A kernel whose language is not one that can be saved.
FOREIGN = {"language": "foreign"}


@pytest.fixture(scope="module")
def server():
    with Scratch() as scratch:
        scratch.kernelspec("python3")
        scratch.kernelspec("second")
        scratch.kernelspec("foreign", **FOREIGN)
        env = {"JUPYTER_PATH": languages_path(scratch.jupyter_path)}
        with Gateway(scratch, config={"tokens": TOKENS}, env=env) as gateway:
            yield gateway


def stop(session, **body):
    return session.post("/stop", body).expect(200).json


def saved_files(gateway, session):
    return list((gateway.state_dir / "saved" / session.id).glob("*"))


def reach(session, cue):
    wait_for(lambda: session.get(f"/files/{cue}.reached").status == 200, f"the cue {cue}")


def give(session, cue):
    session.gateway.request("PUT", f"{session.path}/files/{cue}", body=b"").expect(201)


def kinds(losses):
    return {(each["kind"], each["name"]) for each in losses}


def test_every_kernel_comes_back_under_its_id_and_the_first_result_names_the_losses(server):
    session = Session.create(server)
    session.value("n = 7; lost = (each for each in [1])")
    session.value("n = 8", kernel="second")
    session.post("/checkpoints", {"name": "before"}).expect(201)
    command = session.post("/commands", {"argv": ["sleep", "600"], "mode": "detach"}).json["id"]
    before = session.model
    losses = {("variable", "lost"), ("checkpoint", "before"), ("command", command)}

    model = stop(session)
    assert (before["saved"], model["state"]) == (None, "stopped")
    assert model["saved"]["bytes"] > 0
    assert kinds(model["saved"]["not_carried"]) >= losses
    assert not [each for each in server.process.family() if session.id in each.cmdline()]
    Session(Http(server.url, "the-token-of-ada"), session.id).post("/resume").expect(404)

    first = session.execute("print(n)")
    assert (first["stdout"], first["execution_count"]) == ("7\n", 2)
    assert all(name in first["stderr"] for _, name in losses)
    assert session.execute("n", kernel="second")["text"].strip() == "8"
    assert session.execute("n")["stderr"] == ""
    after = session.model
    assert [each["id"] for each in after["kernels"]] == [each["id"] for each in before["kernels"]]
    assert after["saved"] is None
    wait_for(lambda: not saved_files(server, session))

    stop(session)
    session.post("/restart", {"kernel": "second"}).expect(200)
    assert (session.value("n"), session.value("'n' in dir()", kernel="second")) == (7, False)

    stop(session)
    server.delete(session.path).expect(204)
    wait_for(lambda: not (server.state_dir / "saved" / session.id).exists())


def test_a_stop_without_variables_saves_none(server):
    with Session.create(server) as session:
        session.value("n = 7")
        assert stop(session, variables=False)["saved"] is None
        assert (
            "variables are gone"
            in session.post("/execute", {"code": "n"}).expect(409).json["message"]
        )
        assert kinds(session.post("/resume").expect(200).json["not_carried"]) == {
            ("variables", "python3")
        }
        assert "they had not been saved" in session.execute("1")["stderr"]


def test_the_python_client_the_command_line_and_mcp_wake_it(server):
    with Client(server.url, server.token).create_session() as session:
        session.execute("n = 7")
        session.stop()
        assert session.info.saved["bytes"] > 0
        session.resume()
        assert (session.info.state, session.info.not_carried) == ("idle", [])

        cli = Cli(server.scratch, server)
        cli("stop", session.id)
        assert cli("exec", "--session", session.id, "-c", "n += 1; print(n)").stdout == "8\n"

        session.stop()
        call = tool_call("run_code", code="n", session=session.id)
        assert text_of(server.post("/mcp", call).json["result"]) == "8"


def text_of(result):
    return "".join(part["text"] for part in result["content"]).strip()


def test_a_busy_and_paused_session_is_interrupted_and_saved(server):
    with Session.create(server) as session:
        running = session.detach("import time; n = 7; print('on', flush=True); time.sleep(600)")
        wait_for(lambda: session.execution(running)["stdout"])
        session.post("/pause").expect(200)
        assert stop(session)["saved"]["not_carried"] == []
        assert session.value("n") == 7


def test_requests_during_a_save_and_a_load_wait_for_the_variables(server):
    with Session.create(server) as session, ThreadPoolExecutor() as pool:
        session.value(f"{SLOW}\nn = 0; slow = Slow('save'), Slow('load')")
        with Kernel(server, session.model["kernel_id"]).connect() as channels:
            stopping = pool.submit(stop, session)
            reach(session, "save")
            early = pool.submit(session.value, "n += 1")
            held = channels.submit("n += 10")
            assert session.model["saved"] is None
            give(session, "save")
            stopping.result()

            reach(session, "load")
            late = session.detach("n += 100")
            session.post("/interrupt").expect(204)
            assert session.model["state"] == "starting"
            give(session, "load")
            early.result()
            assert (channels.collect(held).status, session.finished(late)["status"]) == ("ok", "ok")
        assert session.value("n") == 111


@pytest.mark.long
def test_resume_waits_for_a_load_that_outlasts_the_wait_for_a_kernel(server):
    slow = "class Slow:\n    def __reduce__(self): return time.sleep, (11,)"
    with Session.create(server) as session:
        session.value(
            f"import time\n{slow}\na, b, c = Slow(), Slow(), Slow(); lost = (n for n in [])"
        )
        stop(session)
        woken = session.post("/resume", timeout=120).expect(200).json
        assert (woken["state"], kinds(woken["not_carried"])) == ("idle", {("variable", "lost")})


@pytest.mark.long
@pytest.mark.parametrize("user", ["ordinary"])
def test_a_file_that_cannot_be_read_for_now_is_kept(serve):
    gateway = serve()
    session = Session.create(gateway)
    session.value("n = 7")
    stop(session)
    [file] = saved_files(gateway, session)
    file.chmod(0)
    assert "could not wake" in session.post("/resume").expect(409).json["message"]
    file.chmod(0o600)
    assert session.value("n") == 7


def test_a_stop_during_a_load_leaves_it_asleep_as_before(server):
    with Session.create(server) as session:
        session.value(f"{SLOW}\nn = 7; slow = Slow('load')")
        saved = stop(session)["saved"]
        waiting = session.detach("n = 0")
        reach(session, "load")
        assert stop(session)["saved"] == saved
        give(session, "load")
        assert (session.finished(waiting)["status"], session.value("n")) == ("aborted", 7)


def test_a_kernel_that_cannot_start_leaves_the_variables_asleep(server):
    server.scratch.kernelspec("fickle")
    with Session.create(server, kernel="fickle") as session:
        session.value("n = 7")
        saved = stop(session)["saved"]
        server.scratch.kernelspec("fickle", ["/bin/false"])
        assert "could not start" in session.post("/resume").expect(409).json["message"]
        assert session.model["saved"] == saved
        server.scratch.kernelspec("fickle")
        assert session.value("n") == 7


def test_a_damaged_file_costs_the_variables_and_says_so(server):
    with Session.create(server) as session:
        session.value("n = 7")
        stop(session)
        [file] = saved_files(server, session)
        file.write_bytes(file.read_bytes()[:10])
        first = session.execute("print('n' in dir())")
        assert first["stdout"] == "False\n"
        assert "without the variables of python3" in first["stderr"]


@pytest.mark.long
def test_a_cell_that_ignores_interrupts_costs_only_its_own_kernel(server):
    with Session.create(server) as session:
        session.value("n = 8", kernel="second")
        deaf = "import signal, time; signal.signal(signal.SIGINT, signal.SIG_IGN)"
        running = session.detach(f"{deaf}; print('on', flush=True); time.sleep(600)")
        wait_for(lambda: session.execution(running)["stdout"])
        assert kinds(stop(session)["saved"]["not_carried"]) == {("variables", "python3")}
        first = session.execute("print(n)", kernel="second")
        assert (first["stdout"], "would not end" in first["stderr"]) == ("8\n", True)


def test_a_jupyter_client_finds_its_kernel_and_keeps_its_socket(server):
    body = {"path": "lunch.ipynb", "type": "notebook", "kernel": {"name": "python3"}}
    binding = server.post("/api/sessions", body).expect(201).json
    kernel = Kernel(server, binding["kernel"]["id"])
    with Session(server, binding["kernel"]["cellblock"]["session_id"]) as session:
        kernel.execute("n = 7")
        stop(session)
        assert (kernel.model["execution_state"], kernel.model["name"]) == ("idle", "python3")
        assert kernel.id in [each["id"] for each in server.get("/api/kernels").json]
        assert [each["id"] for each in server.get("/api/sessions").json] == [binding["id"]]
        assert server.post("/api/sessions", body).expect(201).json["id"] == binding["id"]
        kernel.interrupt()
        Http(server.url, "the-token-of-ada").get(kernel.path).expect(404)
        assert session.model["state"] == "stopped"

        assert kernel.execute("n").result == "7"
        assert server.get(f"/api/sessions/{binding['id']}").json["kernel"]["connections"] == 1

        stop(session)
        kernel.restart()
        assert kernel.execute("'n' in dir()").result == "False"

        stop(session)
        server.delete(f"/api/sessions/{binding['id']}").expect(204)
        server.get(kernel.path).expect(404)
        assert (session.model["saved"], server.get("/api/sessions").json) == (None, [])
        kernel.close()


def test_a_paused_sandbox_has_no_process_and_keeps_its_contexts(server):
    with Sandbox.create(server) as sandbox:
        context = sandbox.post("/contexts", {"cwd": "/tmp"}).expect(200).json
        sandbox.execute("n = 7")
        sandbox.execute("n = 8", context_id=context["id"])
        sandbox.control.post(f"/sandboxes/{sandbox.id}/pause", {}).expect(204)
        assert Session(server, sandbox.id).model["saved"]["bytes"] > 0
        sandbox.post("/execute", {"code": "n"}).expect(502)

        sandbox.control.post(f"/sandboxes/{sandbox.id}/connect", {"timeout": 60}).expect(200)
        assert context in sandbox.get("/contexts").json
        assert printed(sandbox.execute("print(n)")) == "7\n"
        assert printed(sandbox.execute("print(n)", context_id=context["id"])) == "8\n"


def printed(lines):
    return "".join(line["text"] for line in lines if line["type"] == "stdout")


def test_r_comes_back(server):
    require_kernel("ir")
    with Session.create(server, kernel="ir") as session:
        session.execute("n <- 7")
        stop(session)
        assert session.execute("cat(n)")["stdout"] == "7"


def test_idleness_saves_what_it_can_and_keeps_the_rest_while_there_is_room(scratch, serve):
    scratch.kernelspec("python3")
    scratch.kernelspec("foreign", **FOREIGN)
    gateway = serve(config={"max_sessions": 2})
    kept = Session.create(gateway, kernel="foreign", limits={"idle_s": 0.5})
    kept.value("n = 7")
    saved = Session.create(gateway, limits={"idle_s": 0.5})
    saved.value("n = 8")
    wait_for(lambda: saved.model["saved"] and "kept while there is room" in gateway.log)
    assert kept.model["state"] == "idle"

    Session.create(gateway)
    assert saved.value("n") == 8
    model = wait_for(lambda: (model := kept.model)["saved"] and model)
    assert "its room was needed" in model["stop_reason"]
    assert kinds(model["saved"]["not_carried"]) == {("variables", "foreign")}


@pytest.mark.parametrize(("user", "keeps"), [("root", True), ("ordinary", False)])
def test_an_orderly_stop_of_the_gateway_keeps_the_variables_of_every_front(serve, keeps):
    dynasty = Dynasty(serve, keep_sessions=keeps)
    gateway = dynasty.first
    session, kernel, sandbox = (
        Session.create(gateway),
        gateway.start_kernel(),
        Sandbox.create(gateway),
    )
    session.value("n = 1")
    kernel.execute("n = 2")
    sandbox.execute("n = 3")
    frozen = Sandbox.create(gateway)
    frozen.execute("n = 4")
    behind = Session(gateway, frozen.id)
    behind.post("/commands", {"argv": ["sleep", "600"], "mode": "detach"}).expect(202)
    frozen.control.post(f"/sandboxes/{frozen.id}/pause", {}).expect(204)
    assert behind.model["state"] == "paused"
    gateway.stop(signal.SIGQUIT if keeps else signal.SIGTERM)
    assert not dynasty.members()

    dynasty.begin(keep_sessions=False)
    assert session.model["stop_reason"] == "the gateway is shutting down"
    assert session.value("n") == 1
    with kernel.connect() as channels:
        assert channels.execute("n").result == "2"
    assert printed(sandbox.execute("print(n)")) == "3\n"
    frozen.post("/execute", {"code": "n"}).expect(502)
    frozen.control.post(f"/sandboxes/{frozen.id}/connect", {"timeout": 60}).expect(200)
    lines = frozen.execute("print(n)")
    assert (printed(lines), "without the command" in str(lines)) == ("4\n", True)


def test_a_crash_neither_loses_saved_variables_nor_brings_back_stale_ones(serve):
    dynasty = Dynasty(serve)
    session = Session.create(dynasty.first)
    session.value(f"{SLOW}\nn = 1; slow = Slow('save'), Slow('load')")
    with ThreadPoolExecutor() as pool:
        stopping = pool.submit(stop, session)
        reach(session, "save")
        dynasty.succeed()
        assert stopping.exception()
    give(session, "save")
    assert session.value("n += 1; n") == 2

    stop(session)
    waiting = session.detach("n += 1")
    reach(session, "load")
    dynasty.succeed()
    give(session, "load")
    assert (session.finished(waiting)["status"], session.value("n")) == ("ok", 3)

    # As after a reboot.
    dynasty.end()
    dynasty.shim(session).send_signal(signal.SIGKILL)
    wait_for(lambda: not dynasty.shim(session))
    dynasty.begin()
    wait_for(lambda: session.model["state"] == "stopped")
    assert session.model["saved"] is None
    session.post("/execute", {"code": "n"}).expect(409)
    dynasty.close()


@pytest.mark.parametrize("user", ["root"])
def test_a_session_whose_variables_do_not_fit_on_the_disk_runs_on(scratch, serve):
    gateway, disk = serve_on_small_disk(scratch, serve, size_mb=16, reserve_mb=0)
    session = Session.create(gateway)
    session.value("import os; big = os.urandom(20 << 20); n = 7")
    assert "runs on" in session.post("/stop").expect(507).json["message"]
    wait_for(lambda: not list((disk / "state/saved" / session.id).glob("*")))
    session.value("del big")
    stop(session)
    assert session.value("n") == 7


def test_saved_variables_count_towards_retention(serve):
    gateway = serve(config={"max_stopped_mb": 3})
    older, newer = Session.create(gateway, workspace="named"), Session.create(gateway)
    for session in (older, newer):
        session.value("import os; big = os.urandom(2 << 20)")
        stop(session)
    wait_for(lambda: older.get("").status == 404)
    wait_for(lambda: not (gateway.state_dir / "saved" / older.id).exists())
    assert newer.value("len(big)") == 2 << 20
