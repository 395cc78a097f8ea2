"""Each tool, through the official Python client on both transports."""

import base64
import re

import jsonschema
import pytest
from mcp import McpError

from support import wait_for
from support.mcp import text_of

WAIT_FOR_GO = "import os, time\nwhile not os.path.exists({!r}): time.sleep(0.01)\n"


def test_the_tools_are_described(agent):
    assert agent.server.protocolVersion == "2025-11-25"
    assert agent.server.serverInfo.name == "cellblock"
    tools = {tool.name: tool for tool in agent.list_tools().tools}
    assert tools["run_code"].inputSchema["required"] == ["code"]
    assert tools["read_file"].annotations.readOnlyHint
    assert not tools["run_code"].annotations.readOnlyHint
    for tool in tools.values():
        jsonschema.Draft202012Validator.check_schema(tool.inputSchema)
        assert "session" in tool.inputSchema["properties"]


def test_the_default_session_keeps_its_state(agent):
    assert agent.run("kept = 6") == "[Done, with no output]\n"
    result = agent.call("run_code", code="print('hi'); kept * 7", session="", kernel="")
    assert text_of(result) == result.structuredContent["text"] == "hi\n42"
    assert result.structuredContent["status"] == "ok"
    assert agent.run("kept", session=result.structuredContent["session"]) == "6"


def test_failed_code_is_an_error_with_a_plain_traceback(agent):
    text = agent.fails("run_code", code="print('before')\n1 / 0")
    assert text.startswith("before\nTraceback (most recent call last)\nCell In[")
    assert "----> 2 1 / 0" in text
    assert text.endswith("ZeroDivisionError: division by zero\n")
    assert "\x1b" not in text


def test_prompts_take_their_answers_from_inputs(agent):
    assert agent.run("input('name?')", inputs=["Ada"]).endswith("'Ada'")
    assert '"inputs"' in agent.fails("run_code", code="input('name?')")


def test_a_time_out_and_a_death_say_what_became_of_the_variables(agent):
    assert "variables are kept" in agent.fails("run_code", code="while True: pass", timeout_s=0.2)
    assert "variables are gone" in agent.fails("run_code", code="import os; os._exit(3)")
    assert agent.run("1 + 1") == "2"


def test_unusual_text_arrives(agent):
    assert agent.run(r"print('é\u2028😀\"\\', end=''); print('\r50%\r99%')").startswith("99%")
    assert agent.run(r"print('é\u2028😀\"\\')") == 'é\u2028😀"\\\n'
    assert agent.run(r"display({'text/plain': 'a\udcffb'}, raw=True)").startswith("a")


def test_a_table_is_compact_text_and_structured_content(agent):
    code = (
        "import pandas; print('made')\n"
        "frame = pandas.DataFrame({'n': range(50), 'a|b': ['x\\ny'] * 50}).astype({'a|b': object})"
    )
    result = agent.call("run_code", code=f"{code}\nframe", table_rows=2)
    assert text_of(result) == (
        "made\n|n|a\\|b|\n|-|-|\n|0|x\\ny|\n|1|x\\ny|\n[First 2 of 50 rows. Types: int64, object]\n"
    )
    table = result.structuredContent["table"]
    assert (table["rows"], table["row_count"]) == ([[0, "x\ny"], [1, "x\ny"]], 50)
    assert "|1225|" in agent.run("SELECT sum(n) AS total FROM frame", kernel="sql")
    assert agent.run("pandas.DataFrame()").startswith("Empty DataFrame")


def test_a_large_table_is_cut_to_size(agent):
    code = "import pandas; pandas.DataFrame({'text': ['x' * 900] * 1000})"
    result = agent.call("run_code", code=code, table_rows=1000)
    assert len(result.model_dump_json()) < 100_000
    assert result.structuredContent["table"]["rows"][0] == ["x" * 900]
    assert text_of(result).rstrip().endswith("]")


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("run_code", {"code": "print(*(f'{i}é' for i in range(12000)), sep='\\n')"}),
        ("run_command", {"command": "seq -f %gé 0 11999"}),
    ],
)
def test_long_output_keeps_its_ends_and_can_be_paged(agent, tool, arguments):
    text = agent.ok(tool, **arguments)
    assert text.startswith("0é\n") and text.endswith("11999é\n")
    assert len(text.encode()) < 25_000
    id = re.search(r"get_result with id (\S+) and offset", text)[1]

    whole, offset = b"", 0
    while offset is not None:
        page = agent.ok("get_result", id=id, offset=offset).encode()
        more = re.search(rb"Read on with offset (\d+)\]\n\Z", page)
        whole += page[: int(more[1]) - offset] if more else page
        offset = int(more[1]) if more else None
    assert whole.decode() == "".join(f"{i}é\n" for i in range(12000))


def test_a_long_execution_is_fetched_later(agent):
    code = "print('begun', flush=True)\n" + WAIT_FOR_GO.format("go") + "'finished'"
    result = agent.call("run_code", code=code, wait_s=0)
    id = result.structuredContent["id"]
    assert not result.isError and f"get_result with id {id}" in text_of(result)
    wait_for(lambda: agent.ok("get_result", id=id, wait_s=0).startswith("begun\n[Still running"))
    agent.ok("write_file", path="go", content="")
    assert agent.ok("get_result", id=id).startswith("begun\n'finished'")
    assert "no execution or command" in agent.fails("get_result", id="unknown")


@pytest.mark.parametrize("by_id", [True, False])
def test_interrupt_keeps_the_variables(agent, by_id):
    code = "spared = 1; print('begun', flush=True)\n" + WAIT_FOR_GO.format("never")
    id = agent.call("run_code", code=code, wait_s=0).structuredContent["id"]
    wait_for(lambda: agent.ok("get_result", id=id, wait_s=0).startswith("begun"))
    agent.call("interrupt", id=id if by_id else None)
    assert agent.call("get_result", id=id).structuredContent["status"] == "interrupted"
    assert agent.run("spared") == "1"


@pytest.mark.parametrize("tool", ["run_code", "run_command"])
def test_progress_shows_the_latest_line(agent, tool):
    """The code goes on only once the client has seen each step."""
    steps = [f"{tool}-1", f"{tool}-2"]
    seen = []

    async def on_progress(progress, total, message):
        seen.append((progress, message))

    code = "".join(f"print({s!r}, flush=True)\n{WAIT_FOR_GO.format(s)}" for s in steps)
    arguments = {"code": code} if tool == "run_code" else {"command": "python3", "stdin": code}
    call = agent.start("call_tool", tool, arguments, progress_callback=on_progress)
    for step in steps:
        wait_for(lambda step=step: step in dict(seen).values())
        agent.ok("write_file", path=step, content="")
    assert text_of(call.result()).startswith("\n".join(steps))
    values = [value for value, _ in seen]
    assert values == sorted(set(values))


def test_commands(agent):
    agent.ok("write_file", path="sub/a.txt", content="one\n")
    assert agent.ok("run_command", command="cat a.txt -", cwd="sub", stdin="two") == "one\ntwo"
    failed = agent.call("run_command", command="echo no >&2; exit 3")
    assert failed.isError and failed.structuredContent["exit_code"] == 3
    assert text_of(failed) == "no\n[Exit code 3]\n"
    assert "timeout_s" in agent.fails("run_command", command="sleep 100", timeout_s=0.1)

    id = agent.call("run_command", command="sleep 100", wait_s=0).structuredContent["id"]
    assert agent.call("interrupt", id=id).structuredContent["status"] == "killed"


def test_files(agent):
    written = agent.ok("write_file", path="d/é.txt", content="héllo")
    assert written.split("\n[On the host, ")[0] == "Created d/é.txt: 6 bytes."
    assert agent.ok("read_file", path="/home/user/d/é.txt") == "héllo"
    text = agent.run(
        "import os; os.mkdir('d/e'); print(open('d/é.txt').read(), file=open('d/b', 'w'))"
    )
    assert "Files written: " in text and "d/b" in text
    assert agent.ok("list_files", path="d") == "b\t7\ne/\né.txt\t6\n"
    assert agent.ok("list_files", path="d", after="e") == "é.txt\t6\n"
    assert agent.ok("list_files", path="d/e") == "[No files]\n"
    assert "does not exist" in agent.fails("read_file", path="d/none")
    assert "is a directory" in agent.fails("read_file", path="d")
    assert "is a directory" in agent.fails("write_file", path="d", content="")
    assert "read-only" in agent.fails("write_file", path="/opt/a", content="")


def test_a_page_of_a_file_ends_on_a_character(agent):
    agent.ok("write_file", path="page", content="abcé!")
    first = agent.ok("read_file", path="page", max_bytes=4)
    assert first == "abc\n[3 more bytes. Read on with offset 3]\n"
    assert agent.ok("read_file", path="page", offset=3) == "é!"
    assert agent.ok("read_file", path="page", offset=99) == "[The file has 6 bytes]\n"


def test_binary_files(agent):
    encoded = base64.b64encode(bytes(range(256)) * 20).decode()
    agent.ok("write_file", path="bytes", content=encoded, encoding="base64")
    assert agent.ok("read_file", path="bytes", encoding="base64") == encoded
    assert "binary file of 5120 bytes" in agent.fails("read_file", path="bytes")
    assert "not base64" in agent.fails("write_file", path="bytes", content="?", encoding="base64")
    assert agent.ok("run_command", command="wc -c <bytes") == "5120\n"


def test_a_large_file_is_written_whole(agent):
    agent.ok("write_file", path="large", content="0123456789" * 500_000)
    assert agent.ok("read_file", path="large", offset=4_999_996) == "6789"


def test_cells(agent):
    added = agent.ok("edit_cell", source="# Title", cell_type="markdown", index=0)
    title = re.fullmatch(r"Added cell (\S+)\.", added)[1]
    assert agent.ok("read_cells").startswith(f"[Cell {title}: markdown, index 0]\n# Title\n")

    cell = agent.call("run_code", code="2 + 2").structuredContent["cell_id"]
    agent.ok("edit_cell", cell_id=cell, source="3 + 3", index=1)
    shown = agent.ok("read_cells", cell_id=cell)
    assert re.fullmatch(rf"\[Cell {cell}: code, index 1\]\n3 \+ 3\n\[Output, id \S+\]\n4", shown)
    agent.run("4 + 4", cell_id=cell)
    assert re.match(rf"\[Cell {cell}.*\n4 \+ 4\n.*\n8", agent.ok("read_cells", after=title))

    agent.ok("edit_cell", cell_id=title, delete=True)
    assert title in agent.fails("read_cells", cell_id=title)
    assert "cell_id" in agent.fails("edit_cell", delete=True)
    assert "cell_type" in agent.fails("edit_cell", source="", cell_type="poem")


def test_a_long_notebook_is_paged(agent):
    ids = [agent.ok("edit_cell", source="x" * 5000).split()[-1][:-1] for _ in range(20)]
    pages = [agent.ok("read_cells", after=ids[0])]
    while more := re.search(r"Read on with after (\S+)\]", pages[-1]):
        pages.append(agent.ok("read_cells", after=more[1]))
    assert len(pages) == 2
    assert re.findall(r"\[Cell (\S+):", "".join(pages)) == ids[1:]
    assert agent.ok("read_cells", cell_id=ids[0]).endswith("x" * 5000)


def test_variables_are_listed_until_a_restart(agent):
    agent.run("a_list = [1, 2, 3]; open('survivor', 'w').close()")
    assert "a_list: list[3] = [1, 2, 3]\n" in agent.ok("list_variables")
    agent.ok("restart")
    assert agent.ok("list_variables") == "[No variables]\n"
    assert "survivor\t0" in agent.ok("list_files")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, '"code" is missing'),
        ({"code": 1}, '"code" must be a string'),
        ({"code": "a\0b"}, "NUL"),
        ({"code": "1", "language": "r"}, 'no argument "language"; it takes code, kernel,'),
        ({"code": "1", "kernel": "cobol"}, "cobol"),
        ({"code": "1", "session": "gone"}, "no session gone"),
        ({"code": "1", "cell_id": "a b"}, "cell_id"),
        ({"code": "1", "wait_s": -1}, "wait_s"),
        ({"code": "1", "inputs": [[]] * 100_000}, '"inputs" is'),
    ],
)
def test_wrong_arguments_are_told_to_the_model(agent, arguments, cause):
    assert cause in agent.fails("run_code", **arguments)


def test_an_unknown_tool_is_a_protocol_error(agent):
    with pytest.raises(McpError, match='no tool "nothing"') as raised:
        agent.call("nothing")
    assert raised.value.error.code == -32602
