"""Replies that are made a part at a time say the same as small ones, and cost no memory."""

import http.client
import itertools
import json
import random
from contextlib import suppress
from pathlib import Path

import nbformat
import pytest

from support import Gateway, Scratch, wait_for
from support.commands import Commands
from support.mcp import request
from support.records import ask_store, fetch, megabytes_of, stalled_readers
from support.v1 import Session

# It sends the messages in a file as they are. Each pause lets the gateway store what has come.
SEND = """
import json, time
kernel = get_ipython().kernel
for n, (kind, content) in enumerate(json.load(open('messages.json'))):
    kernel.send_response(kernel.iopub_socket, kind, content)
    if n % {burst} == 0:
        time.sleep(0.03)
"""


@pytest.fixture(scope="module")
def session():
    with Scratch() as scratch, Gateway(scratch) as gateway, Session.create(gateway) as session:
        yield session


def send(session, messages, burst=10**9, **body):
    session.files.put("messages.json", json.dumps(messages).encode())
    body = {"code": SEND.format(burst=burst)} | body
    return fetch(session.gateway, "POST", f"{session.path}/execute", body)


def shown(text, display_id=None):
    transient = {"transient": {"display_id": display_id}} if display_id else {}
    return {"data": {"text/plain": text}, "metadata": {}} | transient


def random_messages(seed):
    """Long runs of one stream, with and without line ends, between items of every size."""
    chance = random.Random(seed)
    for n in range(12):
        name, end = chance.choice(["stdout", "stderr"]), chance.choice(["\n", "\n", " "])
        for _ in range(chance.choice([1, 2, 9])):
            line = f'{n} é "\\n" {"x" * 500}{end}'
            yield "stream", {"name": name, "text": line * chance.choice([1, 150])}
        for _ in range(chance.choice([0, 0, 2])):
            yield "display_data", shown(f"{n}:" + "y" * chance.choice([5, 2000, 300_000]))


def folded(messages):
    def stream_name(message):
        return message[1].get("name") or object()

    for _, run in itertools.groupby(messages, stream_name):
        [(kind, first), *rest] = run
        if kind == "stream":
            first = first | {"text": first["text"] + "".join(each["text"] for _, each in rest)}
        yield {"output_type": kind} | first


def rendered(outputs):
    text, follows_stream = "", False
    for output in outputs:
        is_stream = output["output_type"] == "stream"
        if text and not text.endswith("\n") and not (is_stream and follows_stream):
            text += "\n"
        text += output["text"] if is_stream else output["data"]["text/plain"]
        follows_stream = is_stream
    return text


@pytest.mark.parametrize("seed", [1, 2])
def test_every_form_of_a_large_execution_is_whole(session, seed):
    messages = list(random_messages(seed))
    outputs = list(folded(messages))
    execution = send(session, messages, burst=3)
    path = f"/executions/{execution['id']}"

    assert execution["outputs"] == outputs
    for name in ("stdout", "stderr"):
        assert execution[name] == "".join(m["text"] for _, m in messages if m.get("name") == name)
    assert execution["text"] == rendered(outputs)
    assert session.get("/executions").json["executions"][-1] == execution
    assert session.get(f"/cells/{execution['cell_id']}").json["outputs"] == outputs
    assert session.get("/cells").json["cells"][-1]["outputs"] == outputs
    with session.events("GET", f"{path}/events") as events:
        assert [each.data for each in events if each.name == "done"] == [execution]

    file = session.get("/notebook").body.decode()
    notebook = nbformat.reads(file, as_version=4)
    assert notebook.cells[-1].outputs == outputs
    again = json.dumps(json.loads(file), indent=1, ensure_ascii=False) + "\n"
    assert file == again

    referring = session.get(f"{path}?inline_bytes=1000").json["outputs"]
    for index, (output, brief) in enumerate(zip(outputs, referring, strict=True)):
        whole = output.get("text") or output["data"]["text/plain"]
        assert session.get(f"{path}/outputs/{index}").body.decode() == whole
        if brief.get("data") == {}:
            url = brief["metadata"]["cellblock"]["references"]["text/plain"]["url"]
            assert url.endswith(f"{path}/outputs/{index}?type=text/plain")
    missing = session.get(f"{path}/outputs/{len(outputs) + 3}").expect(404)
    assert f"the count is {len(outputs)}" in missing.json["message"]


@pytest.mark.parametrize("unit", ["é😀\\n\x01", "a line\n"])
def test_a_long_stream_is_cut_only_between_characters(session, unit):
    text = unit * 90_001
    execution = send(session, [("stream", {"name": "stdout", "text": text})])
    with session.events("GET", f"/executions/{execution['id']}/events") as events:
        pieces = [each.data["text"] for each in events if each.name == "output"]
    assert len(pieces) > 1
    assert "".join(pieces) == execution["stdout"] == text
    assert all(piece.endswith("\n") == unit.endswith("\n") for piece in pieces)


def test_outputs_are_found_by_their_numbers_after_a_clearing(session):
    stream = ("stream", {"name": "stdout", "text": "a"})
    before = [("display_data", shown("gone", "cleared")), stream, ("clear_output", {})]
    after = [stream, ("update_display_data", shown("lost", "cleared")), stream]
    execution = send(session, [*before, *after, ("display_data", shown("b"))], burst=1)
    items = [session.get(f"/executions/{execution['id']}/outputs/{n}") for n in range(3)]
    assert [item.body if item.status == 200 else None for item in items] == [b"aa", b"b", None]
    assert ask_store(session.gateway, "SELECT * FROM displays WHERE instr(content, 'lost')") == []


def test_an_update_is_one_write_however_many_outputs_show_it(session):
    first = send(session, [("display_data", shown(str(n), "one")) for n in range(300)])
    assert [each["data"]["text/plain"] for each in first["outputs"]] == ["299"] * 300

    send(session, [("update_display_data", shown("the latest", "one"))])
    outputs = session.execution(first["id"])["outputs"]
    assert [each["data"]["text/plain"] for each in outputs] == ["the latest"] * 300
    rewritten = "SELECT count(*) FROM outputs WHERE instr(content, 'the latest')"
    assert ask_store(session.gateway, rewritten) == [(1,)]


def test_a_result_with_a_display_id_is_updated_and_keeps_its_count(session):
    first = send(session, [("execute_result", shown("old", "result") | {"execution_count": 77})])
    send(session, [("update_display_data", shown("new", "result"))])
    assert session.execution(first["id"])["outputs"] == [
        {"output_type": "execute_result", "execution_count": 77} | shown("new")
    ]


def test_an_update_that_would_pass_the_limit_of_the_record_is_left_out(session):
    many = [("display_data", shown("small", "many"))] * 400
    execution = send(session, [*many, ("update_display_data", shown("z" * 1_000_000, "many"))])
    assert execution["truncated"]
    assert execution["outputs"][0]["data"] == {"text/plain": "small"}


def can_empty_log(gateway, session):
    """The gateway's own checkpoint, and the reader that guards it, move on only after a write."""
    session.value("1")
    [(is_blocked, _, _)] = ask_store(gateway, "PRAGMA wal_checkpoint(TRUNCATE)")
    return not is_blocked


def test_a_reader_that_stalls_holds_neither_memory_nor_the_store(serve):
    # Freed memory is counted too, unless the allocator is told to give it back at once.
    env = {"MALLOC_MMAP_THRESHOLD_": "131072", "ASAN_OPTIONS": "quarantine_size_mb=0"}
    gateway = serve(env=env)
    session = Session.create(gateway)
    many = [("display_data", shown("y" * 200_000))] * 10
    execution = send(session, [("display_data", shown("x" * 12_000_000)), *many])
    path = f"{session.path}/executions/{execution['id']}"
    uri = f"cellblock://sessions/{session.id}/executions/{execution['id']}/outputs/0"
    requests = [
        ("GET", f"{session.path}/notebook"),
        ("GET", f"{session.path}/executions"),
        ("GET", f"{session.path}/cells/{execution['cell_id']}"),
        ("GET", f"{path}/events"),
        ("GET", f"{path}/outputs/0"),
        ("POST", "/mcp", request("resources/read", {"uri": uri})),
    ]
    for each in requests:
        before = megabytes_of(gateway, "RssAnon")
        with stalled_readers(gateway, 4, *each) as [first, *_]:
            assert megabytes_of(gateway, "RssAnon") - before < 4 * 2, each
            wait_for(lambda: can_empty_log(gateway, session), "the store's readers to leave")
            assert len(first.getresponse().read()) >= 12_000_000


def unnamed_megabytes(gateway):
    """What a socket cannot hold in memory waits in a file that has no name."""
    total = 0
    for descriptor in Path(f"/proc/{gateway.process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            status = descriptor.stat()
            total += status.st_size if status.st_nlink == 0 else 0
    return total / 1e6


def test_a_running_command_queues_no_more_for_a_reader_that_stalls(session):
    gateway = session.gateway
    with Commands(gateway) as commands:
        path = commands.start("head -c 3000000 /dev/zero; echo end; cat", open_stdin=True)
        commands.wait_for_output(path, "end")
        before = unnamed_megabytes(gateway)
        with stalled_readers(gateway, 1, "GET", path) as [reader]:
            for _ in range(50):
                gateway.post(f"{path}/stdin", body=b"more").expect(204)
            assert unnamed_megabytes(gateway) - before < 2
            assert json.load(reader.getresponse())["stdout"] == "\0" * 3_000_000 + "end\n"


def test_a_long_reply_is_cut_short_when_its_session_is_deleted(session):
    with Session.create(session.gateway) as other:
        send(other, [("display_data", shown("y" * 200_000))] * 60)
        with stalled_readers(other.gateway, 1, "GET", f"{other.path}/executions") as [reader]:
            other.gateway.delete(other.path).expect(204)
            with pytest.raises(http.client.IncompleteRead):
                reader.getresponse().read()
