"""Host functions, by streams and by polls."""

import pytest

from support import wait_for
from support.dynasty import Dynasty
from support.v1 import Session, open_response, read_events

FAILURE = """
def failure(call):
    try:
        call()
    except Exception as error:
        return f'{type(error).__name__}: {error}'
"""


@pytest.fixture(scope="module")
def session(shared_gateway):
    with Session.create(shared_gateway) as session:
        session.value(FAILURE)
        yield session


def answer(gateway, call, **body):
    return gateway.post(call["url"], body)


def echo(call):
    return {"result": [call["args"], call["kwargs"]]}


def follow(gateway, events, host):
    for event in events:
        if event.name == "call":
            answer(gateway, event.data, **host(event.data)).expect(204)
    assert event.name == "done", event
    return event.data


def run(session, code, host=echo, functions=None, **body):
    body = {"code": code, "functions": functions or {"f": {}}, "mode": "stream"} | body
    with session.events("POST", "/execute", body) as events:
        return follow(session.gateway, events, host)


def printed(session, code, *arguments, **options):
    execution = run(session, code, *arguments, **options)
    assert execution["status"] == "ok", execution["text"]
    return execution["stdout"].splitlines()


def start(session, code, **body):
    return session.detach(code, functions={"f": {}}, **body)


def poll(session, execution, after=0, wait_s=60):
    query = f"after={after}&wait_s={wait_s}"
    return session.get(f"/executions/{execution}/calls?{query}").expect(200).json


def gather(session, execution, count):
    calls = []
    while len(calls) < count:
        page = poll(session, execution, calls[-1]["id"] if calls else 0)
        assert not page["finished"], session.execution(execution)["text"]
        calls += page["calls"]
    return calls


def test_values_pass_exactly_and_the_rest_is_refused_in_the_cell(session):
    code = r"""
values = [10**40, -2**63 - 1, 0.1, 1e300, 'é\0\ud800😀\n', None, True, {'a': {'': []}}]
assert f(*values, self=1) == [values, {'self': 1}]
import numpy
sent, _ = f((1,), numpy.int64(2**62), numpy.float32(.5), numpy.arange(2))
assert sent == [[1], 2**62, .5, [0, 1]]
loop = []; loop.append(loop)
for bad in (float('nan'), {1: 2}, {3}, b'', numpy.datetime64(1, 'ns'), loop, 'x' * 2**22):
    print(failure(lambda: f(bad)))
"""
    start = "an argument of the host function f() cannot be sent: "
    assert printed(session, code) == [
        f"ValueError: {start}JSON has no nan",
        f"TypeError: {start}JSON's keys are str, not int",
        f"TypeError: {start}JSON has no set",
        f"TypeError: {start}JSON has no bytes",
        f"TypeError: {start}JSON has no datetime64",
        f"ValueError: {start}it contains itself, or has over 100 levels",
        "ValueError: the arguments of the host function f() are 4,194,338 bytes of JSON, and the "
        "limit is 4,194,304; pass a file's path instead",
    ]


def test_errors_become_exceptions(session):
    code = """
import pickle
for name, kind in [('KeyError', KeyError), ('UnicodeDecodeError', ValueError), ('Quota', f.Error)]:
    try:
        f(name)
    except kind as error:
        assert isinstance(pickle.loads(pickle.dumps(error)), f.Error)
        print(type(error).__name__, error)
for name in ('StopIteration', 'SystemExit', 'no name'):
    print(failure(lambda: list(map(f, [name]))))
f('Quota')
"""
    execution = run(
        session, code, lambda call: {"error": {"ename": call["args"][0], "evalue": "x"}}
    )
    assert execution["stdout"].splitlines() == [
        *("KeyError x", "UnicodeDecodeError x", "Quota x"),
        *("StopIteration: x", "SystemExit: x", "HostFunctionError: x"),
    ]
    assert (execution["error"]["ename"], execution["error"]["evalue"]) == ("Quota", "x")


def test_a_function_has_its_name_and_help_and_exists_only_in_its_cell(session):
    signature = "(query: 'list[str]', /, *more, limit: int = 10, **rest) -> dict"
    functions = {"f": {"doc": "Finds.", "signature": signature}, "mine": {"signature": "(<x>)"}}
    session.value("mine = 'kept'")
    code = """
import pydoc
print(pydoc.plain(pydoc.render_doc(f)), f.__name__, mine(), input(), sep='\\n')
kept, rebound = f, 1
def helper(): return f(2)
"""
    lines = printed(session, code, functions=functions | {"rebound": {}}, inputs=["typed"])
    assert lines[2:] == [f"f{signature}", "    Finds.", "", "f", "[[], {}]", "typed"]
    assert session.value("mine, rebound, failure(helper), failure(kept)") == (
        *("kept", 1, "NameError: name 'f' is not defined"),
        "NotOffered: the running cell was not offered the function f()",
    )
    assert printed(session, "print(kept(1), helper())") == ["[[1], {}] [[2], {}]"]
    assert run(session, "f(); input()")["error"]["ename"] == "InputRequired"


def test_threads_and_tasks_call_at_once_and_are_answered_in_any_order(session):
    code = """
import asyncio
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(10) as pool:
    threads = pool.map(f, range(10))
    tasks = await asyncio.gather(*map(f.aio, range(10, 70)))
    print([*threads, *tasks] == [-n for n in range(70)])
"""
    execution = start(session, code)
    calls = gather(session, execution, 64)
    assert [call["id"] for call in poll(session, execution)["calls"]] == list(range(1, 65))
    for call in reversed(calls):
        answer(session.gateway, call, result=-call["args"][0]).expect(204)
    for call in gather(session, execution, 6):
        answer(session.gateway, call, result=-call["args"][0]).expect(204)
    assert poll(session, execution) == {"calls": [], "finished": True}
    assert session.execution(execution)["stdout"] == "True\n"


def test_a_bad_answer_leaves_the_call_open_for_the_next_stream(session):
    execution = start(session, "print(f())")
    [call] = gather(session, execution, 1)
    for body, status, words in [
        (b'{"result": NaN}', 400, "NaN"),
        (b'{"result": 1, "error": null}', 400, "either"),
        (b"{}", 400, "either"),
        (b'{"error": "no"}', 400, "ename"),
        (b'{"result": "%b"}' % (b"x" * 2**22), 413, "limit is 4194304"),
    ]:
        assert words in session.gateway.post(call["url"], body=body).expect(status).json["message"]
    answer(session.gateway, {"url": call["url"] + "0"}, result=1).expect(409)
    with session.events("GET", f"/executions/{execution}/events?calls=true") as events:
        assert follow(session.gateway, events, echo)["stdout"] == "[[], {}]\n"
    answer(session.gateway, call, result=1).expect(409)


def test_no_call_waits_for_ever(session):
    execution = start(session, "print(failure(f))", call_timeout_s=0.05)
    with session.events("GET", f"/executions/{execution}/events") as events:
        *others, done = events
    assert "call" not in {event.name for event in others}
    assert done.data["stdout"].startswith("CallerAbsent: the caller that offered f()")

    body = {"code": "f()", "functions": {"f": {}}, "mode": "stream", "call_timeout_s": 0.05}
    with session.events("POST", "/execute", body) as events:
        assert [*events][-1].data["error"]["ename"] == "TimeoutError"

    execution = start(session, "try: f(1)\nexcept KeyboardInterrupt: f(2)")
    [first] = gather(session, execution, 1)
    session.post("/interrupt").expect(204)
    [second] = poll(session, execution, after=1)["calls"]
    answer(session.gateway, first, result=1).expect(409)
    assert second["args"] == [2]
    session.post(f"/executions/{execution}/cancel").expect(204)
    assert session.finished(execution)["status"] == "interrupted"

    code = """
import os, threading, time
late = []
thread = threading.Thread(target=lambda: late.append(failure(f)))
thread.start()
while not os.path.exists('go'): time.sleep(0.01)
"""
    execution = start(session, code)
    gather(session, execution, 1)
    session.gateway.request("PUT", f"{session.path}/files/go", body=b"").expect(201)
    assert session.value("thread.join(); late") == [
        "NotOffered: the cell that was offered it has ended"
    ]


@pytest.mark.long
def test_a_call_fails_soon_after_its_stream_has_gone(session):
    body = {"code": "f()", "functions": {"f": {}}, "mode": "stream"}
    with session.events("POST", "/execute", body) as events:
        execution = next(events).data["id"]
        assert next(events).name == "call"
    assert session.finished(execution)["error"]["ename"] == "CallerAbsent"


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({"mode": "wait"}, 400, "stream"),
        ({"functions": {"a b": {}}}, 400, "letters"),
        ({"functions": {"class": {}}}, 400, "reserves"),
        ({"functions": {"f": "doc"}}, 400, "object"),
        ({"functions": {"f": {"help": ""}}}, 400, "help"),
        ({"functions": {f"f{n}": {} for n in range(129)}}, 413, "128"),
        ({"kernel": "sql"}, 501, "only Python"),
        ({"kernel": "bash"}, 501, "only Python"),
    ],
)
def test_a_wrong_offer_is_refused(session, body, status, words):
    body = {"code": "", "functions": {"f": {}}, "mode": "detach"} | body
    assert words in session.post("/execute", body).expect(status).json["message"]


def test_a_kept_function_works_in_a_fork_and_after_sleep_but_not_in_a_child(gateway):
    code = """
import os
kept = f
if os.fork() == 0:
    print(failure(f), flush=True)
    os._exit(0)
os.wait(); f()
"""
    with Session.create(gateway) as session:
        lines = run(session, FAILURE + code)["stdout"].splitlines()
        assert lines == ["NotOffered: only the kernel's threads can call f(), not a child"]
        with session.fork() as fork:
            assert fork.not_carried == []
            assert printed(fork, "print(kept(1))") == ["[[1], {}]"]
        session.post("/stop")
        assert printed(session, "print(kept(2))") == ["[[2], {}]"]


def test_one_call_needs_no_session(gateway):
    body = {"code": "print(f(1))", "functions": {"f": {}}, "mode": "stream"}
    with open_response(gateway, "POST", "/v1/execute", body) as response:
        assert follow(gateway, read_events(response), echo)["stdout"] == "[[1], {}]\n"


def test_calls_of_a_cold_kernel_outlast_the_gateway(serve):
    dynasty = Dynasty(serve, profiles={"default": {"warm": False}})
    session = dynasty.session()
    code = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor() as pool:
    first, second = pool.map(f, [1, 1]), pool.submit(lambda: (cue('a'), pool.submit(f, 2))[1])
    print(*first, second.result().result(), input())
"""
    execution = start(session, code, inputs=["typed"])
    queued = start(session, "print(f(3))")
    one, other = gather(session, execution, 2)
    dynasty.reach(session, "a")
    dynasty.end()
    dynasty.give(session, "a")
    dynasty.begin()

    answer(session.gateway, other, result="x").expect(204)
    answer(session.gateway, other, result="y").expect(409)
    wait_for(lambda: len(poll(session, execution)["calls"]) == 2)
    again, new = poll(session, execution)["calls"]
    assert (again, new["args"]) == (one, [2])
    answer(session.gateway, again, result="x").expect(204)
    answer(session.gateway, new, result="z").expect(204)
    assert session.finished(execution)["stdout"] == "x x z typed\n"
    answer(session.gateway, *gather(session, queued, 1), result=3).expect(204)
    assert session.finished(queued)["stdout"] == "3\n"


@pytest.mark.long
def test_interrupts_at_any_moment_and_large_calls_at_once_leave_the_link_whole(session):
    code = """
import os, random, signal, threading
from concurrent.futures import ThreadPoolExecutor
for n in range(300):
    try:
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, random.uniform(0.0001, 0.003))
        while True:
            assert f(n) == [[n], {}]
    except KeyboardInterrupt:
        pass
with ThreadPoolExecutor(20) as pool:
    print(sum(len(each[0][0]) for each in pool.map(f, ['x' * 4_000_000] * 20)))
"""
    body = {"code": code, "functions": {"f": {}}, "mode": "stream"}
    with session.events("POST", "/execute", body) as events:
        for event in events:
            if event.name == "call":
                assert answer(session.gateway, event.data, **echo(event.data)).status in (204, 409)
    assert event.data["text"] == "80000000\n"


@pytest.mark.long
@pytest.mark.parametrize("ending", ["/restart", "/stop", "DELETE", "death"])
def test_a_call_ends_with_its_kernel(gateway, ending):
    with Session.create(gateway) as session:
        execution = start(session, "import os; os._exit(await f.aio())")
        [call] = gather(session, execution, 1)
        with session.events("GET", f"/executions/{execution}/events?calls=true") as events:
            if ending == "death":
                answer(gateway, call, result=3).expect(204)
            elif ending == "DELETE":
                gateway.delete(session.path).expect(204)
            else:
                session.post(ending)
            assert [*events][-1].name in ("done", "problem")
        assert answer(gateway, call, result=1).status in (404, 409)
