import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Kernel, wait_for
from support.v1 import Session, open_response

WAIT_FOR_GO = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)\nos.remove('go')\n"


@pytest.fixture(scope="module")
def shared(shared_gateway):
    with Session.create(shared_gateway) as session:
        yield session


@pytest.fixture
def fresh(gateway):
    with Session.create(gateway) as session:
        yield session


def go(session):
    session.gateway.request("PUT", f"{session.path}/files/go", body=b"").expect(201)


def wait_until_printed(session, execution_id, text):
    wait_for(lambda: text in session.execution(execution_id)["stdout"])


def test_a_result_has_every_field(fresh):
    result = fresh.execute("print('out'); import sys; print('err', file=sys.stderr); 6 * 7")
    assert result["status"] == "ok"
    assert result["execution_count"] == 1
    assert (result["stdout"], result["stderr"]) == ("out\n", "err\n")
    assert result["outputs"][-1] == {
        "output_type": "execute_result",
        "data": {"text/plain": "42"},
        "metadata": {},
        "execution_count": 1,
    }
    assert result["text"].split() == ["out", "err", "42"]
    assert (result["error"], result["files"], result["truncated"]) == (None, [], False)
    assert result["duration_ms"] > 0
    assert fresh.get("/executions").json == {"executions": [result], "next": None}


def test_failed_code_is_a_result_and_spares_the_next_call(shared):
    blocker = shared.detach(WAIT_FOR_GO)
    failing, following = shared.detach("1/0"), shared.detach("x = 5")
    assert shared.execution(following)["status"] == "queued"
    go(shared)
    statuses = [shared.finished(each)["status"] for each in (blocker, failing, following)]
    assert statuses == ["ok", "error", "ok"]
    error = shared.execution(failing)["error"]
    assert (error["ename"], error["evalue"]) == ("ZeroDivisionError", "division by zero")
    assert "\x1b[" in "".join(error["traceback"])
    assert "\x1b" not in shared.execution(failing)["text"]


def test_calls_made_together_each_get_their_own_result(shared):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: shared.execute(f"print({n})"), range(32)))
    assert [result["stdout"] for result in results] == [f"{n}\n" for n in range(32)]


def test_odd_values_come_back_as_valid_json(shared):
    code = (
        "print('a\\udcffb\\0c')\n"
        "display({'application/json': {'big': 10**30, 'nan': float('nan')}}, raw=True)"
    )
    response = shared.post("/execute", {"code": code}).expect(200)
    result = json.loads(response.body.decode(), parse_constant=pytest.fail)
    assert result["stdout"] == "a\ufffdb\0c\n"
    assert result["outputs"][-1]["data"]["application/json"]["big"] == 10**30


def test_a_progress_bar_is_kept_in_outputs_and_resolved_in_text(shared):
    result = shared.execute("for n in (10, 50, 100): print(f'\\r{n}%', end='', flush=True)")
    assert result["outputs"] == [
        {"output_type": "stream", "name": "stdout", "text": "\r10%\r50%\r100%"}
    ]
    assert result["text"].strip() == "100%"


@pytest.mark.parametrize(
    ("code", "stdout"),
    [
        ("print(1, flush=True); clear_output(); print(2)", "2\n"),
        ("print(1, flush=True); clear_output(wait=True); print(2)", "2\n"),
        ("print(1, flush=True); clear_output(wait=True)", "1\n"),
        ("print(1, flush=True); clear_output()", ""),
    ],
)
def test_clear_output(shared, code, stdout):
    assert shared.execute(f"from IPython.display import clear_output\n{code}")["stdout"] == stdout


def test_an_output_widget_clears_only_what_it_took(shared):
    result = shared.execute(
        "import ipywidgets\n"
        "print('own')\n"
        "log, frame = ipywidgets.Output(), ipywidgets.Output()\n"
        "with log: print('logged')\n"
        "for n in range(3):\n"
        "    frame.clear_output(wait=n > 0)\n"
        "    with frame: print('frame', n)\n"
        "frame.clear_output(wait=True)\n"
        "print('end')"
    )
    assert result["stdout"] == "own\nlogged\nframe 2\nend\n"


def test_help_is_an_output_except_in_a_stored_cell(shared):
    asked = shared.execute("len?")
    assert [output["output_type"] for output in asked["outputs"]] == ["display_data"]
    assert "Return the number of items" in asked["text"]
    assert shared.post(f"/cells/{asked['cell_id']}/run").expect(200).json["outputs"] == []


def test_a_display_update_reaches_an_earlier_cell(shared):
    first = shared.execute("handle = display('old', display_id=True)")
    assert shared.execute("handle.update('new')")["outputs"] == []
    (output,) = shared.execution(first["id"])["outputs"]
    assert output["data"] == {"text/plain": "'new'"}


def test_late_output_lands_under_the_cell_that_caused_it(shared):
    first = shared.execute(
        "import contextvars, threading\n"
        "proceed = threading.Event()\n"
        "def later(): proceed.wait(); print('late', flush=True)\n"
        "threading.Thread(target=contextvars.copy_context().run, args=[later]).start()"
    )
    assert shared.execute("proceed.set()")["stdout"] == ""
    wait_until_printed(shared, first["id"], "late")
    assert shared.execution(first["id"])["status"] == "ok"


def test_a_large_item_is_fetched_by_reference(shared):
    code = "display({'image/png': __import__('base64').b64encode(bytes(range(256)) * 100).decode(), 'text/plain': 'p'}, raw=True)"  # noqa: E501
    result = shared.execute(code, inline_bytes=1000)
    (output,) = result["outputs"]
    assert output["data"] == {"text/plain": "p"}
    reference = output["metadata"]["cellblock"]["references"]["image/png"]
    item = shared.gateway.get(reference["url"]).expect(200)
    assert (item.body, item.headers["Content-Type"]) == (bytes(range(256)) * 100, "image/png")
    (whole,) = shared.execution(result["id"])["outputs"]
    assert base64.b64decode(whole["data"]["image/png"]) == item.body


def test_text_is_fetched_with_its_charset(shared):
    outputs = f"/executions/{shared.execute('print(chr(233))')['id']}/outputs"
    item = shared.get(f"{outputs}/0").expect(200)
    assert item.body.decode(item.headers.get_content_charset()) == "é\n"
    for index in ("1", "-1", "+0", "x"):
        shared.get(f"{outputs}/{index}").expect(404)


def test_files_lists_what_the_cell_wrote(fresh):
    code = "import os; os.makedirs('a/b'); open('a/b/c.txt', 'w').close(); open('d', 'w').close()"
    assert fresh.execute(code)["files"] == ["a/b/c.txt", "d"]
    assert fresh.execute("open('d').read()")["files"] == []


def test_input_takes_answers_or_fails_at_once(shared):
    code = "print(input('name?'), input('age?'))"
    assert shared.execute(code, inputs=["Ada", "36"])["stdout"] == "Ada 36\n"
    for inputs in ([], ["Ada"]):
        result = shared.execute(code, inputs=inputs)
        assert (result["status"], result["error"]["ename"]) == ("error", "InputRequired")


def test_a_deadline_interrupts_and_keeps_the_variables(shared):
    result = shared.execute("kept = 7; print('so far', flush=True)\nwhile True: pass", timeout_s=1)
    assert (result["status"], result["stdout"]) == ("timeout", "so far\n")
    assert result["state_lost"] is False
    assert shared.execute("kept")["text"].strip() == "7"


def test_a_prompt_after_the_deadline_is_a_timeout_and_leaves_no_answer_behind(shared):
    code = "import time; kept = 8\ntry: time.sleep(600)\nfinally: input()"
    result = shared.execute(code, timeout_s=0.5)
    assert (result["status"], result["state_lost"]) == ("timeout", False)
    assert shared.execute("print(kept, input())", inputs=["next"])["stdout"] == "8 next\n"


def test_a_cell_that_ignores_the_deadline_is_killed(fresh):
    code = "import signal; kept = 7; signal.signal(signal.SIGINT, signal.SIG_IGN)\nwhile True: pass"
    result = fresh.execute(code, timeout_s=1)
    assert (result["status"], result["state_lost"]) == ("timeout", True)
    assert "state was lost" in result["error"]["evalue"]
    assert fresh.execute("kept")["error"]["ename"] == "NameError"


def test_a_death_has_its_cause_and_the_next_cell_runs(fresh):
    dying, following = fresh.detach("import os; os._exit(3)"), fresh.detach("1 + 1")
    result = fresh.finished(dying)
    assert (result["status"], result["state_lost"]) == ("died", True)
    assert result["error"]["evalue"] == "it exited with code 3"
    assert fresh.finished(following)["outputs"][0]["data"] == {"text/plain": "2"}


def test_running_out_of_memory_names_the_limit(gateway):
    with Session.create(gateway, limits={"memory_mb": 256}) as session:
        result = session.execute("b'x' * 2**31")
        assert result["status"] == "died"
        assert "256" in result["error"]["evalue"]
        assert session.execute("1")["status"] == "ok"


def test_output_past_the_limit_keeps_head_and_tail(gateway):
    with Session.create(gateway, limits={"output_bytes": 1000}) as session:
        result = session.execute("for n in range(5000): print(n)\nprint('END')")
        assert result["truncated"] is True
        assert result["stdout"].startswith("0\n1\n")
        assert result["stdout"].endswith("4999\nEND\n")
        assert "left out" in result["stderr"]


def test_the_record_of_one_cell_is_bounded(gateway):
    limits = {"output_bytes": 1000, "message_bytes": 65536}
    with Session.create(gateway, limits=limits) as session:
        result = session.execute("for n in range(100): display('x' * 5000)")
        assert (result["status"], result["truncated"]) == ("ok", True)
        assert 5 < len(result["outputs"]) < 20
        assert result["stderr"].count("not recorded") == 1


def test_interrupt_and_cancel(shared):
    running = shared.detach("import time; print('on', flush=True)\nwhile True: time.sleep(0.01)")
    waiting, following = shared.detach("never = 1"), shared.detach("'never' in dir()")
    wait_until_printed(shared, running, "on")
    shared.post(f"/executions/{waiting}/cancel").expect(204)
    shared.post("/interrupt").expect(204)
    assert shared.finished(running)["status"] == "interrupted"
    assert shared.finished(waiting)["status"] == "aborted"
    assert shared.finished(following)["text"].strip() == "False"


def cancel_as_it_starts(session, code):
    """Sends the cell behind a Jupyter client's, so that it is cancelled just before it starts."""
    with Kernel(session.gateway, session.model["kernel_id"]).connect() as person:
        person.receive("execute_input", parent=person.submit(WAIT_FOR_GO))
        cancelled = session.detach(code)
        session.execution(cancelled, wait_s=0.05)
        session.post(f"/executions/{cancelled}/cancel").expect(204)
        go(session)
        return session.finished(cancelled)


def test_an_early_interrupt_lets_the_kernel_reach_the_code(fresh):
    fresh.execute(
        "import time; get_ipython().events.register('pre_execute', lambda: time.sleep(0.02))"
    )
    spin = "\nwhile True: time.sleep(0.01)"

    cancelled = cancel_as_it_starts(fresh, f"reached = ['cancelled']{spin}")
    late = fresh.execute(f"reached.append('late'){spin}", timeout_s=0.001)
    assert (cancelled["status"], late["status"]) == ("interrupted", "timeout")
    assert fresh.value("reached") == ["cancelled", "late"]


def test_an_early_cancellation_that_is_swallowed_comes_again(shared):
    swallow = "try: time.sleep(100)\nexcept KeyboardInterrupt: print('swallowed')\n"
    result = cancel_as_it_starts(shared, f"{swallow}time.sleep(100)")
    assert (result["status"], result["stdout"]) == ("interrupted", "swallowed\n")


def test_a_late_cancellation_leaves_time_to_clean_up(shared):
    running = shared.detach("""
import time
try:
    time.sleep(0.5); print('on', flush=True)
    while True: time.sleep(0.01)
finally:
    time.sleep(1.5); print('saved')
""")
    wait_until_printed(shared, running, "on")
    shared.post(f"/executions/{running}/cancel").expect(204)
    result = shared.finished(running)
    assert (result["status"], result["stdout"]) == ("interrupted", "on\nsaved\n")


@pytest.mark.parametrize("front", ["v1", "jupyter"])
def test_a_restart_ends_what_runs_and_what_waits(gateway, fresh, front):
    running = fresh.detach("x = 1; import time; print('on', flush=True); time.sleep(60)")
    waiting = fresh.detach("y = 1")
    wait_until_printed(fresh, running, "on")
    if front == "v1":
        assert fresh.post("/restart").expect(200).json["state"] == "idle"
    else:
        gateway.post(f"/api/kernels/{fresh.model['kernel_id']}/restart").expect(200)
    assert fresh.finished(running)["status"] == "aborted"
    assert fresh.finished(waiting)["status"] == "aborted"
    assert fresh.execute("[n for n in 'xy' if n in globals()]")["text"].strip() == "[]"


def test_a_stream_can_be_resumed_by_cursor(shared):
    body = {"code": f"print('one', flush=True)\n{WAIT_FOR_GO}print('two'); 3", "mode": "stream"}
    with shared.events("POST", "/execute", body) as events:
        accepted, first = next(events), next(events)
    assert (accepted.name, first.name, first.data["text"]) == ("accepted", "output", "one\n")

    go(shared)
    path = f"/executions/{accepted.data['id']}/events"
    with shared.events("GET", path, headers={"Last-Event-ID": first.id}) as events:
        _, second, value, done = events
    assert (second.data["text"], value.data["output_type"]) == ("two\n", "execute_result")
    assert (done.name, done.data["stdout"]) == ("done", "one\ntwo\n")


@pytest.mark.parametrize(
    ("accept", "media_type"),
    [
        ("text/event-stream", "text/event-stream"),
        ("Text/Event-Stream; charset=utf-8, */*", "text/event-stream"),
        ("application/json, text/event-stream", "application/json"),
    ],
)
def test_the_first_accepted_type_chooses_the_mode(shared, accept, media_type):
    reply = shared.post("/execute", {"code": "1"}, headers={"Accept": accept}).expect(200)
    assert reply.headers.get_content_type() == media_type


def test_a_stream_shows_updates_and_clearing(shared):
    code = (
        f"from IPython.display import clear_output\nh = display('a', display_id='d')\n{WAIT_FOR_GO}"
        f"h.update('b')\n{WAIT_FOR_GO}clear_output()"
    )
    with shared.events("POST", "/execute", {"code": code, "mode": "stream"}) as events:
        _, shown = next(events), next(events)
        go(shared)
        update = next(events)
        go(shared)
        clear, done = events
    assert shown.data["transient"] == update.data["transient"] == {"display_id": "d"}
    assert (update.name, update.data["data"]) == ("update_display", {"text/plain": "'b'"})
    assert (clear.name, done.data["outputs"]) == ("clear_output", [])


def test_a_silent_cell_gets_keep_alives_and_outlives_its_client(serve):
    session = Session.create(serve(config={"keepalive_s": 0.05}))
    body = {"code": WAIT_FOR_GO + "42"}
    with open_response(session.gateway, "POST", f"{session.path}/execute", body) as response:
        assert response.read(2) == b"\n\n"
        execution_id = response.headers["Location"].rpartition("/")[2]
    with session.events("GET", f"/executions/{execution_id}/events") as events:
        assert [next(events).name, next(events).name] == ["accepted", None]
    go(session)
    assert session.finished(execution_id)["text"].strip() == "42"


def test_an_idempotency_key_makes_a_retry_safe(shared):
    shared.execute("runs = 0")
    key = {"Idempotency-Key": "retry-1"}
    body = {"code": f"runs += 1\n{WAIT_FOR_GO}"}
    first = shared.post("/execute", body | {"mode": "detach"}, headers=key).expect(202).json
    go(shared)
    for _ in range(2):
        again = shared.post("/execute", body, headers=key).expect(200).json
        assert (again["id"], again["status"]) == (first["id"], "ok")
    assert shared.execute("runs")["text"].strip() == "1"
    assert (
        "different request"
        in shared.post("/execute", {"code": "0"}, headers=key).expect(409).json["message"]
    )


def test_executions_are_paged_oldest_first(fresh):
    ids = [fresh.execute(str(n))["id"] for n in range(5)]
    page = fresh.get("/executions?limit=3").json
    rest = fresh.get(f"/executions?limit=3&after={page['next']}").json
    assert [each["id"] for each in page["executions"] + rest["executions"]] == ids
    assert rest["next"] is None


def test_a_jupyter_client_s_cells_are_recorded_whole(gateway):
    with gateway.start_kernel() as kernel:
        session = Session(gateway, kernel.model["cellblock"]["session_id"])
        page = kernel.connect()
        request = page.message(
            "execute_request",
            {"code": f"print(1, flush=True)\n{WAIT_FOR_GO}print(2)", "silent": False},
        )
        request["metadata"] = {"cellId": "lab-cell"}
        page.receive("stream", parent=page.send_message(request))
        page.close()

        go(session)
        (execution,) = session.get("/executions").json["executions"]
        result = session.finished(execution["id"])
        assert (result["status"], result["stdout"], result["cell_id"]) == (
            "ok",
            "1\n2\n",
            "lab-cell",
        )
        kernel.execute("unrecorded = 1", silent=True)
        assert [cell["id"] for cell in session.get("/notebook").json["cells"]] == ["lab-cell"]


def test_a_person_and_an_agent_share_a_kernel(gateway, fresh):
    fresh.execute("shared = 'from the agent'")
    with gateway.start_kernel(env={"KERNEL_SESSION_ID": fresh.id}) as guest:
        assert guest.execute("shared").result == "'from the agent'"
        guest.execute("shared = 'from the person'").ok()
    gateway.get(guest.path).expect(404)
    assert fresh.execute("shared")["text"].strip() == "'from the person'"

    with Kernel(gateway, fresh.model["kernel_id"]) as own:
        assert own.execute("shared").result == "'from the person'"
    assert fresh.execute("shared")["error"]["ename"] == "NameError"


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({}, "code"),
        ({"code": 1}, "code"),
        ({"code": "1", "timeout": 1}, "timeout"),
        ({"code": "1", "timeout_s": "soon"}, "timeout_s"),
        ({"code": "1", "timeout_s": 0}, "timeout_s"),
        ({"code": "1", "timeout_s": 1e9}, "timeout_s"),
        ({"code": "1", "inputs": [1]}, "inputs"),
        ({"code": "1", "mode": "later"}, "mode"),
        ({"code": "1", "kernel": "cobol"}, "cobol"),
    ],
)
def test_a_wrong_field_is_named(shared, body, named):
    problem = shared.post("/execute", body).expect(400).json
    assert problem["reason"] == "invalid_request"
    assert named in problem["message"]
