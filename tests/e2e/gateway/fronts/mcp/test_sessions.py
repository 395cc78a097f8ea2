"""Which session a call reaches, and who may reach it."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from mcp import McpError

from support import wait_for
from support.mcp import META, STATELESS, agent_over_http, agent_over_stdio, request, tool_call
from support.v1 import Session


def default_of(agent):
    return agent.call("run_command", command="true").structuredContent["session"]


def test_a_default_session_outlasts_connections_until_it_is_closed(gateway, agent_of):
    first = agent_of(gateway, "?name=lasting")
    first.run("n = 7")
    session = Session(gateway, default_of(first))
    assert session.model["metadata"] == {"mcp": "lasting"}
    assert session.execute("n += 1")["status"] == "ok"

    second = agent_of(gateway, "?name=lasting")
    assert second.run("n") == "8"
    assert "n += 1" in second.ok("read_cells")
    assert "not been started" in agent_of(gateway, "?name=other").fails("close_session")

    second.ok("close_session")
    session.get("").expect(404)
    assert "NameError" in first.fails("run_code", code="n")
    first.ok("close_session")


def test_clients_on_one_token_and_url_are_strangers_until_they_ask(gateway, agent_of):
    first, second = agent_of(gateway), agent_of(gateway)
    first.run("secret = 7; open('secret.txt', 'w').close()")

    assert second.run("'secret' in dir()") == "False"
    assert "secret.txt" not in second.ok("list_files")
    assert "secret = 7" not in second.ok("read_cells")
    assert second.run("secret", session=default_of(first)) == "7"
    for agent in (first, second):
        agent.ok("close_session")
    gateway.post("/mcp", request("ping"), headers={"Mcp-Session-Id": "x" * 129}).expect(400)


def test_a_session_stops_soon_after_its_client_leaves_and_keeps_its_files(serve):
    gateway = serve(config={"profiles": {"default": {"limits": {"idle_s": 120}}}})
    sessions = []
    for query in ("?name=shared", ""):
        with agent_over_http(gateway, query) as agent:
            agent.run("open('a', 'w').write('kept')")
            sessions.append(Session(gateway, default_of(agent)))
    named, own = sessions

    wait_for(lambda: own.model["state"] == "stopped")
    assert own.get("/files/a").body == b"kept"
    assert named.model["state"] == "idle"
    gateway.delete("/mcp").expect(405)


@pytest.mark.parametrize("front", ["mcp", "jupyter", "v1"])
def test_every_front_waits_for_a_stopping_session_and_runs_it_again(gateway, agent_of, front):
    agent = agent_of(gateway)
    with Session.create(gateway) as session, ThreadPoolExecutor() as pool:
        session.execute("import atexit, time; atexit.register(time.sleep, 0.5); n = 1")
        stop = pool.submit(session.post, "/stop", {"variables": False})
        wait_for(lambda: session.model["state"] == "stopped")
        if front == "mcp":
            assert "started again" in agent.ok("run_code", code="1", session=session.id)
        elif front == "jupyter":
            gateway.post("/api/kernels", {"env": {"KERNEL_SESSION_ID": session.id}}).expect(201)
        else:
            session.post("/restart").expect(200)
        stop.result().expect(200)
        assert session.execute("print('n' in dir())")["stdout"] == "False\n"


def test_the_stateless_revision_carries_its_state_in_an_id(gateway):
    def ask(message, query=""):
        headers = {"MCP-Protocol-Version": STATELESS, "Mcp-Method": message["method"]}
        headers |= {"Mcp-Name": message["params"].get("name"), "Mcp-Session-Id": "ignored"}
        return gateway.post(f"/mcp{query}", message, headers=headers).expect(200).json["result"]

    def call(tool, **arguments):
        return ask(tool_call(tool, meta=META, **arguments))

    def text(tool, **arguments):
        return call(tool, **arguments)["content"][0]["text"]

    def tools(query):
        return [
            tool["name"] for tool in ask(request("tools/list", {"_meta": META}), query)["tools"]
        ]

    assert tools("") == tools("?name=a")
    own = call("new_session")["structuredContent"]["session"]
    call("run_code", code="secret = 7", session=own)
    assert text("run_code", code="secret", session=own) == "7"

    stranger = call("run_code", code="'secret' in dir()")["structuredContent"]
    assert stranger["session"] != own
    assert stranger["text"].endswith(f'"session": "{stranger["session"]}"]\nFalse')
    for tool in ("list_files", "restart", "close_session"):
        assert '"session" is missing' in text(tool)
    for session in (own, stranger["session"]):
        assert text("close_session", session=session).startswith("Closed")
    assert "Call new_session" in text("run_code", code="1", session=own)


def test_files_outlast_stdio_where_the_results_say(scratch):
    with agent_over_stdio(scratch) as agent:
        texts = [agent.run("open('a', 'w').close()"), agent.ok("write_file", path="b", content="")]
        command = agent.call("run_command", command="touch c").structuredContent

    folder = command["host_folder"]
    assert [re.search(r"/home/user is (\S+)\. .* 7 days", text)[1] for text in texts] == [
        folder
    ] * 2
    assert sorted(file.name for file in Path(folder).iterdir()) == ["a", "b", "c"]


def test_tokens_have_their_own_sessions_and_profiles(serve, agent_of):
    tokens = [
        {"name": "ada", "token": "a" * 32, "profiles": ["strict"]},
        {"name": "bob", "token": "b" * 32},
    ]
    gateway = serve(config={"tokens": tokens})
    ada, bob = (agent_of(gateway, token=entry["token"]) for entry in tokens)
    made = ada.call("run_code", code="'private'").structuredContent
    assert Session(gateway, made["session"]).model["profile"] == "strict"

    uri = f"cellblock://sessions/{made['session']}/executions/{made['id']}/outputs/0"
    assert ada.read_resource(uri).contents[0].mimeType == "text/plain"
    with pytest.raises(McpError, match="no session"):
        bob.read_resource(uri)
    fillers = {"code": "1", "command": "true", "id": made["id"], "path": "a", "content": ""}
    fillers |= {"old": "a", "new": "b", "pattern": "a"}
    for tool in bob.list_tools().tools:
        arguments = {name: fillers[name] for name in tool.inputSchema["required"]}
        assert "no session" in bob.fails(tool.name, session=made["session"], **arguments)
    assert "not been started" in bob.fails("get_result", id=made["id"])

    assert "strict" in ada.fails("fork")
    wider = agent_of(gateway, "?profile=default", token=tokens[0]["token"])
    assert "default" in wider.fails("run_code", code="1")
    assert len(gateway.get("/v1/sessions").json["sessions"]) == 1

    call = tool_call("list_files")
    gateway.post("/mcp", call, headers={"Authorization": None}).expect(401)
    gateway.post("/mcp", call, headers={"Origin": "http://elsewhere.invalid"}).expect(403)

    ada.ok("write_file", path="noted", content="")

    def audited():
        lines = (gateway.state_dir / "audit.log").read_text().split("\n")[:-1]
        return {(record["event"], record.get("actor")) for record in map(json.loads, lines)}

    wait_for(lambda: {("execute", "ada"), ("file_change", "ada")} <= audited())


def test_a_default_session_comes_back_after_the_gateway_stops(scratch, serve):
    flags = ["--state-dir", scratch.path / "state", "--base-url", "/base"]
    with serve(*flags) as gateway, agent_over_http(gateway, "?name=a") as agent:
        agent.run("n = 7; open('kept', 'w').close()")
    with agent_over_http(serve(*flags), "?name=a") as agent:
        assert agent.ok("list_files", after="j") == "kept\t0\n"
        assert agent.run("n") == "7"


def test_stdio_shares_a_folder_and_keeps_an_idle_session(scratch):
    project = scratch.write("project/a.txt", "hello").parent
    config = {"profiles": {"brief": {"limits": {"idle_s": 1}}}}
    flags = ["--profile", "brief", "--mount", f"{project}:/home/user/project:rw"]
    with agent_over_stdio(scratch, *flags, config=config) as agent:
        assert agent.ok("run_command", command="cat project/a.txt; touch project/b") == "hello"
        agent.ok("write_file", path="project/c", content="")
        assert agent.ok("list_files", path="./project/") == "a.txt\t5\nb\t0\nc\t0\n"
        assert sorted(file.name for file in project.iterdir()) == ["a.txt", "b", "c"]

        agent.run("n = 7")
        agent.ok("run_command", command="sleep 1.5; touch project/later", wait_s=0)
        wait_for((project / "later").exists)
        assert agent.run("n") == "7"


def test_file_tools_go_by_the_mounts_that_a_session_started_with(scratch, serve):
    project = scratch.write("project/a", "theirs").parent
    gateway = serve(config={"profiles": {"default": {"mounts": [f"{project}:/home/user/project"]}}})
    with agent_over_http(gateway) as agent:
        assert agent.ok("run_command", command="cat project/a") == "theirs"
        assert "reloaded the config" in gateway.reload({})
        assert agent.ok("read_file", path="project/a") == "theirs"


@pytest.mark.parametrize("flag", ["--profile", "--kernel"])
def test_stdio_refuses_a_wrong_choice_at_once(scratch, flag):
    process = scratch.run(scratch.cellblock, "mcp", flag, "nonesuch", status=1)
    assert "nonesuch" in process.log and process.stdout == ""


def test_files_outlast_a_killed_stdio_server_and_the_next_command(scratch):
    with agent_over_stdio(scratch) as agent:
        folder = Path(agent.call("run_command", command="touch a").structuredContent["host_folder"])
        config = str(scratch.path / "mcp.json")
        (server,) = (each for each in psutil.Process().children() if config in each.cmdline())
        server.kill()
    state = folder.parents[1]
    os.utime(state / "lock", (0, 0))  # or it could be a new command's

    scratch.run(scratch.cellblock, "exec", "-c", "1")
    assert (folder / "a").exists() and not (state / "store.db").exists()
