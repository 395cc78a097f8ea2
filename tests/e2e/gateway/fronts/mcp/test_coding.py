"""The tools of a coding agent, and what it is told of its sandbox."""

import json
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from support.http import Http
from support.mcp import request, text_of

SERVER = """
import http.server, threading
server = http.server.ThreadingHTTPServer(('127.0.0.1', 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, args=(0.01,)).start()
server.server_port
"""


def fetch(url):
    """With no token, and no look-up of the name."""
    parts = urlsplit(url)
    server = Http(f"http://127.0.0.1:{parts.port}")
    return server.get(f"{parts.path}?{parts.query}", headers={"Host": parts.netloc})


def test_search_read_and_edit(agent):
    agent.ok("write_file", path="code/a.py", content="\ufeffa = 1\r\n\r\nb = 2\r\nc = 3")
    assert agent.ok("search_files", pattern=r"= [23]$", path="code") == (
        "code/a.py:3:b = 2\ncode/a.py:4:c = 3\n"
    )
    assert "stopped early" in agent.ok("search_files", pattern="=", path="code", max_matches=1)
    assert agent.ok("search_files", pattern="z", path="code", glob="") == "[No matches]\n"
    assert "lines 1, 3, 4" in agent.fails("edit_file", path="code/a.py", old=" = ", new="=")
    assert agent.ok("edit_file", path="code/a.py", old="2\nc", new="5\nd") == (
        "Edited code/a.py at line 3."
    )

    def lines(**arguments):
        return agent.ok("read_file", path="code/a.py", **arguments)

    assert lines(end_line=2) == "1\ta = 1\n2\t\n[Read on with start_line 3]\n"
    assert lines(start_line=3) == "3\tb = 5\n4\td = 3\n[The file has 4 lines]\n"
    assert lines(start_line=3, end_line=-1) == lines(start_line=3)
    assert lines(start_line=9) == "[The file has 4 lines]\n"
    assert lines(start_line=3, max_bytes=9) == "3\tb = 5\n[Read on with start_line 4]\n"
    assert "before" in agent.fails("read_file", path="code/a.py", start_line=3, end_line=2)

    agent.ok("run_command", command=r"ln code/a.py code/b.py; printf '\377\376a\0' > code/wide")
    assert "hard links keep" in agent.ok("edit_file", path="code/b.py", old="a", new="z")
    assert lines(end_line=1).startswith("1\ta = 1\n")
    assert "UTF-16" in agent.fails("read_file", path="code/wide", start_line=1)

    agent.ok("write_file", path="code/a.py", content="line\n" * 99_999 + "x" + "é" * 20)
    assert lines(start_line=52_429, end_line=52_429).startswith("52429\tline\n[")
    assert lines(start_line=100_000, max_bytes=4) == (
        "100000\txé\n[That line goes on. Read on with offset 499998]\n"
    )


def test_a_file_and_a_page_reach_the_user(agent):
    agent.run("import os; open('big one.bin', 'wb').write(bytes(range(256)) * 3000)")
    agent.run("os.symlink('big one.bin', 'report')")
    result = agent.call("share", path="report", port=0)
    url = result.structuredContent["url"]
    assert (str(result.content[1].uri), result.content[1].name) == (url, "report")
    if url.startswith("file:"):
        copy = Path(unquote(urlsplit(url).path))
        assert str(copy) in text_of(result) and not copy.is_symlink()
        assert copy.read_bytes() == bytes(range(256)) * 3000
    else:
        assert url in text_of(result)
        assert fetch(url).expect(200).body == bytes(range(256)) * 3000
    agent.ok("write_file", path="/tmp/made.txt", content="made")
    result = agent.call("share", path="/tmp/made.txt")
    if url.startswith("file:"):
        assert Path(unquote(urlsplit(result.structuredContent["url"]).path)).read_text() == "made"
    else:
        assert result.isError and "copy it into /home/user" in text_of(result)
    assert "absent" in agent.fails("share", path="absent")
    assert "port" in agent.fails("share")

    agent.ok("write_file", path="page.html", content="<p>hello")
    port = int(agent.run(SERVER))
    text = agent.ok("share", port=port, path="page.html")
    url = re.search(r"http://\S+", text)[0]
    assert str(port) in text.splitlines()[-1]
    assert fetch(url).expect(200).body == b"<p>hello"
    fetch(url.partition("?")[0]).expect(401)
    agent.run("server.shutdown(); server.server_close()")


def test_the_changes_of_a_repository_are_shown_from_its_clone(serve, scratch, agent_of):
    mounts = [f"{scratch.write('origin/a.txt', 'one').parent}:/origin:ro"]
    git = ["git", "-C", scratch.path / "origin", "-c", "user.name=a", "-c", "user.email=a@b"]
    for words in (
        "init -qb main",
        "add .",
        "commit -qm1",
        "branch old",
        "rm -q a.txt",
        "commit -qm2",
    ):
        scratch.run(*git, *words.split())
    network = {"allow": ["example.org:443"]}
    profile = {"mounts": mounts, "network": network, "limits": {"memory_mb": 777}}
    profile["secrets"] = {"API_KEY": {"value": "never-told-to-it", "hosts": ["example.org"]}}
    profile["secrets"]["SET"] = {"value": "never-told-to-it", "hosts": ["a.test"], "header": "Key"}
    agent = agent_of(serve(config={"profiles": {"default": profile}}))

    told = agent.server.instructions
    for fact in (
        *("python3 (python, the default)", "sql (DuckDB)", "/origin (read-only)"),
        *("only: example.org:443.", "777 MiB of memory"),
        *("headers: API_KEY (for example.org).", "requests to: a.test."),
    ):
        assert fact in told
    assert str(scratch.path) not in told and "never-told" not in told and len(told) < 2048
    version = agent.run("import importlib.metadata as m; print(m.version('pandas'), end='')")
    assert f"pandas {version}" in told

    assert agent.ok("list_files").startswith("[The user also shares /origin]\n")
    assert "nothing to compare" in agent.fails("show_changes")
    new = agent.call("new_session", git_url="/origin", git_ref="old").structuredContent["session"]
    assert agent.ok("show_changes", session=new) == "[No changes]\n"
    commit = "echo two > a.txt; git -c user.name=a -c user.email=a@b commit -qam3; echo new > 'b*'"
    agent.ok("run_command", command=commit, session=new)
    diff = agent.ok("show_changes", session=new)
    assert re.findall(r"^[-+]\w+", diff, re.MULTILINE) == ["-one", "+two", "+new"]
    assert "+two" not in agent.ok("show_changes", path="~/b*", session=new)
    assert agent.ok("run_command", command="git status --porcelain", session=new) == "?? b*\n"


def test_the_tools_stay_short(gateway):
    """As models are given them. A token holds over 4 of these bytes, and the limit is 2,500."""
    tools = gateway.post("/mcp", request("tools/list")).expect(200).json["result"]["tools"]
    given = [{key: tool[key] for key in ("name", "description", "inputSchema")} for tool in tools]
    assert len(json.dumps(given, separators=(",", ":"))) < 10_000
