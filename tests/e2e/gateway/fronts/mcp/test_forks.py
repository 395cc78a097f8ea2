from support import wait_for
from support.mcp import cancellation, text_of, tool_call
from support.v1 import Session, open_response


def test_a_fork_has_the_variables_and_goes_its_own_way(agent):
    agent.run("n = 7; open('forked', 'w').write('parent')")
    agent.run("import subprocess; child = subprocess.Popen(['sleep', '600'])")
    result = agent.call("fork")
    fork = result.structuredContent["session"]
    assert fork in text_of(result)
    assert "Not carried over: " in text_of(result) and "sleep" in text_of(result)
    agent.run("child.kill(); child.wait()")

    assert agent.run("n += 1; n", session=fork) == "8"
    assert agent.ok("read_file", path="forked", session=fork) == "parent"
    agent.ok("write_file", path="forked", content="fork", session=fork)
    assert agent.run("n, open('forked').read()") == "(7, 'parent')"
    agent.ok("close_session", session=fork)
    assert "no session" in agent.fails("run_code", code="n", session=fork)


def test_a_session_with_no_jail_yet_can_be_forked(serve):
    gateway = serve()
    headers = {"MCP-Protocol-Version": "2025-06-18", "Mcp-Session-Id": "one"}
    result = gateway.post("/mcp", tool_call("fork"), headers=headers).expect(200).json["result"]
    assert not result.get("isError"), result
    assert Session(gateway, result["structuredContent"]["session"]).value("1 + 1") == 2


def test_rolling_back_restores_variables_and_files(agent):
    agent.run("n = 1; open('saved', 'w').write('one')")
    agent.ok("checkpoint")
    agent.run("n = 2")
    agent.ok("checkpoint", name="second")
    agent.run("import os; del n; os.remove('saved')")

    assert "the session has default, second" in agent.fails("roll_back", name="third")
    agent.ok("roll_back")
    assert agent.run("n, open('saved').read()") == "(1, 'one')"
    agent.ok("roll_back", name="second")
    assert agent.run("n") == "2"


def test_a_failed_cell_can_be_undone(agent):
    agent.run("n = 1")
    text = agent.fails("run_code", code="n = 2; import os; os._exit(1)", restore_on_failure=True)
    assert "back as they were" in text and "are gone" not in text
    assert agent.run("n") == "1"


def test_a_cancelled_fork_leaves_no_session(serve):
    """It waits behind a running cell, so the cancellation comes first."""
    gateway = serve(config={"keepalive_s": 0.02})
    with Session.create(gateway) as session:
        session.detach("import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)")
        call = tool_call("fork", session=session.id)
        headers = {"Accept": "text/event-stream"}
        with open_response(gateway, "POST", "/mcp", call, headers) as response:
            gateway.post("/mcp", cancellation(1)).expect(202)
            assert b'"result"' not in response.read()
        gateway.post("/mcp", tool_call("write_file", path="go", content="", session=session.id))
        assert session.execute("1")["status"] == "ok"
        wait_for(lambda: len(gateway.get("/v1/sessions").json["sessions"]) == 1)
