"""/api/terminals, and the kernels that share their files."""

import uuid
from contextlib import contextmanager

import pytest

from support import wait_for
from support.jupyter_sockets import JsonSocket, JupyterTerminal
from support.kernel import Kernel


@contextmanager
def notebook(http, path, query="", name="", kernel="python3"):
    body = {"path": path, "name": name, "type": "notebook", "kernel": {"name": kernel}}
    model = http.post(f"/api/sessions{query}", body).expect(201).json
    with Kernel(http, model["kernel"]["id"]) as started:
        started.binding = f"/api/sessions/{model['id']}"
        yield started
        http.delete(started.binding)


def session_of(http, model):
    return http.get(f"/v1/sessions/{model['cellblock']['session_id']}")


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_terminal_is_jailed_and_shares_files_with_a_notebook(lab):
    query = f"?workspace={(workspace := uuid.uuid4().hex)}"
    canary = lab.scratch.write("canary")
    first = lab.post(f"/api/terminals{query}", {"cwd": "not/there"}).expect(200).json
    assert first["name"] == "1"
    assert session_of(lab, first).json["kernels"] == []

    with JupyterTerminal(lab, "1", query) as terminal:
        assert terminal.output(f"pwd; ls {canary} 2>/dev/null") == "/home/user"
        terminal.output("mkdir sub; echo héllo > sub/a.txt")
        for ignored in ["[", "{}", '["stdin"]', '["set_size", -1, 1e99]', '["other", 1]', "1}"]:
            terminal.socket.send(ignored)
        terminal.send("set_size", 31, 101, 600, 800)
        assert terminal.output("stty size </dev/tty") == "31 101"

        # The profile has a mount with a folder of this name too.
        with notebook(lab, "sub/n.ipynb", query) as kernel:
            assert kernel.execute("open('a.txt', encoding='utf8').read()").result == "'héllo\\n'"
            prefix = kernel.execute("import sys; print(sys.prefix, end='')").stdout
        assert terminal.output("python3 -c 'import sys; print(sys.prefix)'") == prefix

        with JupyterTerminal(lab, "1", query) as late:
            late.expect("31 101")
            assert lab.get(f"/api/terminals?workspace={workspace}-other").json == []
            terminal.send("stdin", "exit\r")
            assert terminal.last_message() == late.last_message() == ["disconnect", 1]
    assert lab.get(f"/api/terminals{query}").json == []
    wait_for(lambda: session_of(lab, first).status == 404, "its session to go")

    on_host = {"cwd": f"{lab.scratch.path}/project/sub", "name": "mine"}
    second = lab.post(f"/api/terminals{query}", on_host).expect(200).json
    again = lab.post(f"/api/terminals{query}", on_host).expect(200).json
    assert second["cellblock"] == again["cellblock"]
    with JupyterTerminal(lab, "mine", query) as terminal:
        assert terminal.output("cat a.csv ~/sub/a.txt") == "in subhéllo"
        lab.delete(f"/api/terminals/mine{query}").expect(204)
        assert terminal.last_message() == ["disconnect", 1]
    session_of(lab, second).expect(404)
    lab.get(f"/api/terminals/mine{query}").expect(404)
    for bad in [{"name": "a/b"}, {"cwd": 1}, {"env": {"KERNEL_LIMITS": "memory_mb=x"}}]:
        lab.post(f"/api/terminals{query}", bad).expect(400)
    lab.post(f"/api/terminals{query}", {"env": {"KERNEL_WORKSPACE": "other"}}).expect(400)
    lab.delete(f"/v1/workspaces/{workspace}").expect(204)


def test_only_documents_of_the_workspace_get_kernels_on_it(lab):
    def workspace_of(kernel_model):
        return session_of(lab, kernel_model).json["workspace"]

    lab.request("PUT", "/v1/workspaces/jupyter", {})
    lab.request("PUT", "/v1/workspaces/jupyter/files/saved.ipynb", body=b"{}")
    with JsonSocket(lab, "/api/events/subscribe") as events:
        with notebook(lab, "unsaved.ipynb", kernel="scripted") as kernel:
            assert workspace_of(kernel.model) is None
        told = (each for each in iter(events.receive, None) if each.get("kernel_id") == kernel.id)
        assert [next(told)["action"], next(told)["action"]] == ["start", "shutdown"]

    # JupyterLab binds a random path first.
    with notebook(lab, str(uuid.uuid4()), name="saved.ipynb", kernel="scripted") as kernel:
        assert workspace_of(kernel.model) == "jupyter"
        changed = lab.patch(kernel.binding, {"kernel": {"name": "scripted"}}).expect(200).json
        assert workspace_of(changed["kernel"]) == "jupyter"
    lab.delete("/v1/workspaces/jupyter/files/saved.ipynb").expect(204)


def test_a_kernel_that_is_started_with_its_notebooks_path_shares_the_contents(lab):
    """As jupyter-mcp-server does it: it saves a notebook, and makes no session."""

    def placed(body, query=""):
        model = lab.post(f"/api/kernels{query}", {"name": "scripted"} | body).expect(201).json
        session = session_of(lab, model).json
        lab.delete(f"/api/kernels/{model['id']}").expect(204)
        return session["workspace"], session["profile"]

    folder = uuid.uuid4().hex
    path = f"{folder}/n.ipynb"
    lab.request("PUT", f"/api/contents/{folder}", {"type": "directory"}).expect(201)
    lab.request("PUT", f"/api/contents/{path}", {"type": "notebook"}).expect(201)
    model = lab.post("/api/kernels", {"name": "python3", "path": f"/{path}"}).expect(201).json
    with Kernel(lab, model["id"]) as kernel:
        kernel.execute("with open('out.txt', 'w') as file: file.write('made')")
        assert lab.get(f"/api/contents/{folder}/out.txt").expect(200).json["content"] == "made"

    for other in [None, "", folder, "unsaved.ipynb"]:
        assert placed({"path": other}) == (None, "default")
    assert placed({"path": path, "env": {"KERNEL_WORKSPACE": folder}}) == (folder, "default")
    assert placed({}, f"?workspace={folder}&profile=strict") == (folder, "strict")
    lab.delete(f"/v1/workspaces/{folder}").expect(204)
    lab.delete(f"/api/contents/{folder}").expect(204)


def test_a_terminal_outlives_the_gateway_and_is_its_tokens_alone(scratch, serve):
    config = {"state_dir": "state", "token": "own", "tokens": [{"name": "ada", "token": "hers"}]}
    gateway = serve(config=config)
    model = gateway.post("/api/terminals").expect(200).json
    with JupyterTerminal(gateway, "1") as terminal:
        terminal.send("stdin", "kept=yes\r")
        assert terminal.output("echo $kept") == "yes"
    gateway.crash()

    gateway = serve(config=config)
    hers = {"Authorization": "token hers"}
    assert gateway.get("/api/terminals", headers=hers).json == []
    gateway.delete("/api/terminals/1", headers=hers).expect(404)
    assert gateway.get("/api/me", headers=hers).json["identity"]["username"] == "ada"
    with JupyterTerminal(gateway, "1") as terminal:
        terminal.send("stdin", 'echo "still $kept"; exit\r')
        terminal.expect("still yes")
    wait_for(lambda: session_of(gateway, model).status == 404, "its session to go")

    idle = gateway.post("/api/terminals", {"env": {"KERNEL_LIMITS": "idle_s=1"}}).expect(200).json
    wait_for(lambda: session_of(gateway, idle).status == 404, "an idle terminal to go")
