"""A fork shows its parent's outputs without a copy of them, for as long as it needs them."""

import pytest

from support import wait_for
from support.records import ask_store, fetch
from support.v1 import Session

# What it shows is not in its code, so that each can be looked for by itself.
SHOW = "print('{}'.upper())"

LATER = """
import os, threading, time
kernel = get_ipython().kernel
def later(parent=kernel.get_parent()):
    while not os.path.exists('go'):
        time.sleep(0.01)
    for kind, content in {messages}:
        kernel.session.send(kernel.iopub_socket, kind, content, parent=parent)
threading.Thread(target=later).start()
print('early')
"""


def texts(session):
    cells = session.get("/cells").expect(200).json["cells"]
    return [[o.get("text") or o["data"]["text/plain"] for o in c["outputs"]] for c in cells]


def copies(gateway, text):
    sql = "SELECT count(*) FROM outputs WHERE instr(content, CAST(? AS BLOB))"
    return ask_store(gateway, sql, text)[0][0]


def delete(session):
    session.gateway.delete(session.path).expect(204)
    left = "SELECT 1 FROM sessions WHERE id = ?"
    wait_for(lambda: not ask_store(session.gateway, left, session.id))


def test_outputs_last_exactly_as_long_as_some_session_shows_them(serve):
    gateway = serve()
    parent = Session.create(gateway)
    hidden, rerun, dropped, kept = (
        parent.execute(SHOW.format(word))["cell_id"] for word in ("hidden", "rerun", "drop", "kept")
    )
    gateway.delete(f"{parent.path}/cells/{hidden}").expect(204)
    notebook = parent.get("/notebook").json
    child = parent.fork(variables=False)
    grandchild = child.fork(variables=False)
    parent.execute(SHOW.format("after"))
    assert child.get("/notebook").json == notebook
    assert copies(gateway, "KEPT") == 1

    delete(parent)
    assert child.get("/notebook").json == grandchild.get("/notebook").json == notebook
    assert child.get("/executions").json == grandchild.get("/executions").json
    assert child.get("/executions").json["executions"] == []
    assert [copies(gateway, word) for word in ("HIDDEN", "AFTER", "KEPT")] == [0, 0, 1]
    code = "SELECT code FROM executions UNION ALL SELECT code FROM state_log"
    assert not [row for row in ask_store(gateway, code) if b"hidden" in (row[0] or b"")]

    delete(child)
    assert grandchild.get("/notebook").json == notebook
    gateway.patch(f"{grandchild.path}/cells/{rerun}", {"source": "6 * 7"}).expect(200)
    grandchild.post(f"/cells/{rerun}/run").expect(200)
    gateway.delete(f"{grandchild.path}/cells/{dropped}").expect(204)
    assert texts(grandchild) == [["42"], ["KEPT\n"]]
    assert grandchild.get(f"/cells/{kept}").json["execution_id"] is None
    assert [copies(gateway, word) for word in ("RERUN", "DROP", "KEPT")] == [0, 0, 1]

    delete(grandchild)
    for table in ("executions", "outputs", "output_starts", "cells", "state_log", "displays"):
        assert ask_store(gateway, f"SELECT * FROM {table}") == []


def test_neither_sees_what_the_other_does_to_their_outputs(session):
    late = ("stream", {"name": "stdout", "text": "late"})
    session.execute("shown = display('first draft', display_id=True); shown.update(1)")
    session.execute(LATER.format(messages=[late]))
    session.execute(LATER.format(messages=[("clear_output", {}), late]))
    fork = session.fork()
    assert texts(fork) == [["1"], ["early\n"], ["early\n"]]

    session.files.put("go", b"").expect(201)
    session.execute("shown.update(2)")
    wait_for(lambda: texts(session) == [["2"], ["early\nlate"], ["late"], []])
    assert texts(fork) == [["1"], ["early\n"], ["early\n"]]
    fork.execute("shown.update(3)")
    assert (texts(session)[0], texts(fork)[0]) == (["2"], ["3"])

    delete(session)
    assert texts(fork) == [["3"], ["early\n"], ["early\n"], []]
    assert copies(fork.gateway, "first draft") == copies(fork.gateway, "late") == 0


@pytest.mark.long
def test_a_record_larger_than_an_import_may_be_is_forked(session):
    code = "for _ in range(40): display({'text/plain': 'x' * 2_000_000}, raw=True)"
    session.execute(code, inline_bytes=100)
    fork = session.fork()
    [cell] = fetch(fork.gateway, "GET", f"{fork.path}/cells")["cells"]
    assert [len(each["data"]["text/plain"]) for each in cell["outputs"]] == [2_000_000] * 40
