"""The caller's functions, as each kind of client serves them."""

import asyncio
import contextvars
import functools
import sys
import threading

import pytest

from cellblock import AsyncClient
from support import wait_for
from support.relay import Relay

AT_ONCE = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(12) as threads:
    print(list(threads.map(meet, range(12))), list(threads.map(await_all, range(12))))
"""
TRY_EACH = """
for name in {}:
    try:
        print(globals()[name]())
    except Exception as error:
        print(type(error).__name__, error)
"""
WHO = contextvars.ContextVar("who")


def search(query, limit=2, key="default"):
    """Finds things."""
    return {"hits": (query,) * limit, "who": WHO.get(), "big": 2**70}


def test_a_cell_calls_plain_and_async_functions(either_session):
    async def later(n):
        await asyncio.sleep(0)
        return [n, WHO.get()]

    WHO.set("me")
    functions = {"search": functools.partial(search, key="private"), "later": later}
    functions["wrapped"] = lambda: later(2)
    code = "print(search('é', limit=1), later(1), wrapped())"
    run = either_session.execute(code, functions=functions).check()
    assert run.stdout == f"{search('é', 1) | {'hits': ['é']}} [1, 'me'] [2, 'me']\n"
    assert either_session.notebook.run_cell(run.cell_id, functions=functions).stdout == run.stdout

    told = either_session.execute("help(search)", functions=functions).stdout
    assert "Finds things." in told and "limit" in told and "private" not in told


def test_calls_run_side_by_side(either_session):
    barrier, arrived, everyone = threading.Barrier(12, timeout=60), [], asyncio.Event()

    def meet(n):
        barrier.wait()
        return n

    async def await_all(n):
        arrived.append(n)
        if len(arrived) == 12:
            everyone.set()
        await everyone.wait()
        return -n

    run = either_session.execute(AT_ONCE, functions={"meet": meet, "await_all": await_all})
    assert run.check().stdout == f"{list(range(12))} {list(range(0, -12, -1))}\n"


def test_whatever_goes_wrong_is_an_exception_in_the_cell(either_session):
    async def leave():
        sys.exit("async")

    async def cancelled():
        raise asyncio.CancelledError

    cases = {
        "key": (lambda: {}["k"], "KeyError 'k'"),
        "arguments": (search, "TypeError search() missing 1 required"),
        "stop": (lambda: next(iter(())), "StopIteration"),
        "leaves": (lambda: sys.exit("plain"), "SystemExit plain"),
        "leave": (leave, "SystemExit async"),
        "cancelled": (cancelled, "CancelledError"),
        "nan": (lambda: float("nan"), "TypeError the result of nan() cannot be sent"),
        "keys": (lambda: [{1: 2}], "keys that are not strings"),
        "thing": (object, "JSON has no object"),
        "huge": (lambda: "x" * 5_000_000, "ValueError"),
    }
    functions = {name: function for name, (function, _) in cases.items()}
    run = either_session.execute(TRY_EACH.format(list(cases)), functions=functions).check()
    for line, (_, expected) in zip(run.stdout.splitlines(), cases.values(), strict=True):
        assert expected in line
    with pytest.raises(TypeError, match="not callable"):
        either_session.execute("1", functions={"f": 1})


def test_a_call_runs_once_though_its_stream_or_its_answer_is_lost(gateway, session, connect):
    made = []

    def note(n):
        made.append(n)
        wait_for(lambda: n == 1 or b"HTTP/1.1 204" not in relay.cuts)

    with Relay(gateway) as relay, connect(relay.url, gateway.token) as client:
        relayed = client.session(session.id)
        relay.cuts += [b"event: call", b"HTTP/1.1 204", b"event: done"]
        run = relayed.execute("note(1); note(2); print('end')", functions={"note": note})
    assert (run.check().stdout, made, relay.cuts) == ("end\n", [1, 2], [])


def test_a_job_is_served_while_nobody_waits_for_it(gateway, session):
    called = threading.Event()
    job = session.start("ring(); 1", functions={"ring": called.set})
    assert called.wait(60) and job.wait().text == "1"

    async def main():
        rung = asyncio.Event()

        async def ring():
            rung.set()

        async with AsyncClient(gateway.url, gateway.token) as client:
            job = await (await client.session(session.id)).start(
                "ring(); 2", functions={"ring": ring}
            )
            await rung.wait()
            return (await job.wait()).text

    assert asyncio.run(main()) == "2"


def test_a_session_of_one_call_has_them_too(client):
    assert client.execute("double(21)", functions={"double": lambda n: 2 * n}).text == "42"
