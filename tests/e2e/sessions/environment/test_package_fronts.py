"""Asking for packages from the command line, Python, MCP, E2B and Jupyter."""

import json

import pytest

from cellblock import Client, errors
from support import wait_for
from support.cli import Cli, printed
from support.e2b import Sandbox
from support.host import TOOLS
from support.jupyter_server import JupyterServer, gateway_env
from support.mcp import agent_over_http, agent_over_stdio
from support.v1 import open_response, read_events

SCRIPT = """\ufeff#!/usr/bin/env python
# /// script
# requires-python = ">=3.9"
# dependencies = [
#   "scripted>=1",  # é
# ]
# ///
import scripted, listed, included, named
print(scripted.VERSION)
""".replace("\n", "\r\n")


def test_exec_takes_names_files_and_a_scripts_block_and_keeps_the_result(index, scratch):
    for name in ("scripted", "listed", "included", "named"):
        index.wheel(name)
    index.wheel("included", "2")
    cli = Cli(scratch)
    config = scratch.write("config.json", json.dumps({"profiles": {"default": index.profile}}))
    lines = ["# größer", f"-i {index.url}/other", "listed \\", "  >=1 ; python_version > '3'"]
    lines += ["-r more/base.txt", "--constraint=more/most.txt", "-e .[test]"]
    (cli.folder / "requirements.txt").write_bytes("\r\n".join(lines).encode("utf-16"))
    scratch.write("home/project/more/base.txt").write_bytes("included # é".encode("cp1252"))
    scratch.write("home/project/more/most.txt", "included<2\nunwanted==1")
    (cli.folder / "script.py").write_bytes(SCRIPT.encode())
    argv = ("exec", "--config", config, "--with", "requirements.txt", "--with", "named>0,<2,listed")

    first = cli(*argv, "script.py")
    assert first.stdout == "1\n"
    assert "cellblock:  + scripted==1" in first.log
    assert " + included==1" in first.log
    assert 'Passing over "-e .[test]"' in first.log
    assert not any(path.startswith("/other") for path in index.requests)

    (cli.folder / "script.py").write_bytes(SCRIPT.encode() + b"print(2)")
    second = cli(*argv, "script.py")
    assert (second.stdout, second.log) == ("1\n2\n", "")

    assert "no option, URL or path" in cli("exec", "--with", "./x", "-c", "1", status=2).log
    assert "No such file" in cli("exec", "--with", "absent.txt", "-c", "1", status=2).log


@pytest.mark.long
def test_run_records_the_versions_in_its_notebook(shop, scratch):
    shop.index.wheel("noted", "3")
    cli = Cli(scratch, shop.gateway)
    cli.notebook(
        '# /// script\n# dependencies = ["noted"]\n# ///', "import noted; print(noted.VERSION)"
    )
    cli("run", "n.ipynb")
    assert printed(cli.saved()) == ["", "3\n"]
    assert cli.saved().metadata.cellblock.environment.packages.pip == {"noted": "3"}


@pytest.mark.long
def test_the_python_client_hears_the_progress_and_the_reason(shop):
    shop.index.wheel("heard")
    lines = []
    with Client(shop.gateway.url, shop.gateway.token) as client:
        with client.create_session(packages=["heard"], on_progress=lines.append) as session:
            assert session.info.packages["pip"] == {"heard": "1"}
        assert " + heard==1" in lines
        assert client.execute("import heard", packages=["heard"]).status == "ok"
        shop.index.wheel("once")
        assert (
            client.execute("import once", packages=["once"], on_progress=lines.append).status
            == "ok"
        )
        assert " + once==1" in lines
        with pytest.raises(errors.InvalidRequest, match="not a name with versions"):
            client.execute("1", packages=["once >"])
        with pytest.raises(errors.InvalidRequest, match="not a name with versions"):
            client.create_session(packages=["heard >"])

    # The other fronts find the same environment.
    with shop.gateway.start_kernel(env={"KERNEL_PACKAGES": "heard"}) as kernel:
        assert kernel.execute("import heard").status == "ok"
    with Sandbox.create(shop.gateway, templateID="stocked") as sandbox:
        assert "error" not in [line["type"] for line in sandbox.execute("import house")]


def test_a_single_execution_streams_its_build(shop):
    shop.index.wheel("single")
    body = {"code": "import mine", "packages": ["single"]}
    body["files"] = {"mine.py": "import single; print(single.VERSION)", "other": ""}
    with open_response(shop.gateway, "POST", "/v1/execute", body | {"mode": "stream"}) as response:
        *progress, accepted, output, done = [each for each in read_events(response) if each.name]
    assert " + single==1" in [each.data["text"] for each in progress]
    assert (accepted.name, output.data["text"], done.data["status"]) == ("accepted", "1\n", "ok")

    shop.index.wheel("wasted")
    body |= {"packages": ["wasted"], "files": {"a": "", "a/b": ""}, "metadata": {"name": "wasted"}}
    with open_response(shop.gateway, "POST", "/v1/execute", body | {"mode": "stream"}) as response:
        last = [each for each in read_events(response) if each.name][-1]
    assert last.name == "problem" and "a/b" in last.data["message"]
    assert b"wasted" not in shop.gateway.get("/v1/sessions").expect(200).body


def test_a_jupyter_kernel_is_announced_before_a_slow_build_ends(shop):
    gateway, index = shop.gateway, shop.index
    release = index.hold("/simple/late/")
    env = {"KERNEL_PACKAGES": "late", "KERNEL_LAUNCH_TIMEOUT": "1"}

    with gateway.start_kernel(env=env) as kernel, gateway.start_kernel(env=env) as unwanted:
        assert kernel.model["execution_state"] == "starting"
        assert kernel.id in [each["id"] for each in gateway.get("/api/kernels").json]
        assert kernel.id not in shop.alice.get("/api/kernels").body.decode()
        shop.alice.delete(kernel.path).expect(404)
        cell = unwanted.channels.submit("1")
        assert "[cellblock] " in unwanted.channels.receive("stream", parent=cell).content["text"]
        unwanted.interrupt()
        assert "interrupted" in unwanted.channels.collect(cell).reply.content["evalue"]
        unwanted.close()

        # The reason waits for a cell, and a restart tries again.
        release.set()
        wait_for(lambda: kernel.model["execution_state"] == "dead", "the build to fail")
        assert "late was not found" in kernel.execute("1").reply.content["evalue"]
        release = index.hold(index.wheel("late"))
        assert kernel.restart()["execution_state"] == "starting"
        cell = kernel.channels.submit("import late, os; late.VERSION, os.environ['KERNEL_ID']")
        kernel.channels.receive("stream", parent=cell)
        release.set()
        done = kernel.channels.collect(cell)
        assert done.result == repr(("1", kernel.id))
        assert " + late==1" in done.stderr
        session = f"/v1/sessions/{kernel.model['cellblock']['session_id']}"
        assert gateway.get(session).json["packages"]["pip"] == {"late": "1"}
        gateway.get(unwanted.path).expect(404)


@pytest.mark.long
def test_jupyter_server_gets_its_kernel_after_a_slow_build(shop, scratch):
    release = shop.index.hold(shop.index.wheel("relayed"))
    env = gateway_env(shop.gateway) | {"KERNEL_PACKAGES": "relayed"}
    with JupyterServer(scratch, env=env) as server, server.open_notebook("a.ipynb") as kernel:
        assert kernel.id in [each["id"] for each in server.get("/api/kernels").json]
        cell = kernel.channels.submit("import relayed; relayed.VERSION")
        assert "[cellblock] " in kernel.channels.receive("stream", parent=cell).content["text"]
        release.set()
        assert kernel.channels.collect(cell).result == "'1'"


@pytest.mark.long
def test_a_local_kernelspec_takes_them_from_its_variables(index, scratch):
    index.wheel("specced")
    cli = Cli(scratch)
    config = scratch.write("config.json", json.dumps({"profiles": {"default": index.profile}}))
    cli("install-kernelspec", "--config", config)
    cli.notebook("import specced; print(specced.VERSION)")
    argv = ["--kernel_name=cellblock-python3", "--output=n.out.ipynb", cli.folder / "n.ipynb"]
    process = scratch.run(TOOLS / "jupyter-execute", *argv, env={"KERNEL_PACKAGES": "specced"})
    assert " + specced==1" in process.log
    assert printed(cli.saved()) == ["1\n"]


@pytest.mark.long
def test_an_agent_asks_for_them(shop):
    shop.index.wheel("agents")
    with agent_over_http(shop.gateway) as agent:
        session = agent.call("new_session", packages=["agents"]).structuredContent["session"]
        like = agent.call("new_session", session=session).structuredContent["session"]
        assert "'1'" in agent.run("import agents; agents.VERSION", session=like)
        for each in (session, like):
            agent.ok("close_session", session=each)


@pytest.mark.long
def test_mcp_takes_them_as_a_flag_and_reports_progress(index, scratch):
    release = index.hold(index.wheel("flagged"))
    config = {"profiles": {"default": index.profile}}

    async def on_progress(progress, total, message):
        if "packages" in message:
            release.set()

    with agent_over_stdio(scratch, "--with", "flagged", config=config) as agent:
        code = {"code": "import flagged; flagged.VERSION"}
        assert (
            "'1'"
            in agent.call_tool("run_code", code, progress_callback=on_progress).content[0].text
        )
    assert release.is_set()


def test_a_failed_import_and_a_refused_pip_each_say_what_to_do(shop):
    with shop.gateway.start_kernel() as kernel:
        session = f"/v1/sessions/{kernel.model['cellblock']['session_id']}/execute"
        text = shop.gateway.post(session, {"code": "import skimage.io"}).json["text"]
        assert text.count('"packages": ["scikit-image"]') == 1
        assert "cellblock:" not in shop.gateway.post(session, {"code": "import os.x"}).json["text"]

        said = kernel.execute("%pip install --index-url https://index.example.test/ nothing").stdout
        assert said.count('"network": {"allow": ["index.example.test:443"]}') == 1
        assert "Retrying" not in said
    body = {"profile": "strict", "code": "import nothing"}
    assert "ask the operator" in shop.gateway.post("/v1/execute", body).json["text"]
