"""What sets the two clients apart: event loops, cancellation and Ctrl-C."""

import asyncio
import inspect
import signal
import sys
import threading

import pytest

import cellblock
from cellblock import AsyncClient, Client
from support import ROOT, wait_for

AWAIT_FILE = "import os, time\nwhile not os.path.exists('{}'): time.sleep(0.01)\n"

TYPED = """
from typing_extensions import assert_type
import cellblock as c

def blocking(client: c.Client) -> None:
    session = client.create_session(kernel="r").fork()
    assert_type(session.execute("1"), c.Execution)
    assert_type(next(session.start("1").events()), c.Event)
    assert_type(next(client.sessions()).files.list(), list[c.FileInfo])
    session.execute("1", timeout_s="long")  # type: ignore[arg-type]

async def asynchronous(client: c.AsyncClient) -> None:
    session = await client.create_session()
    assert_type(await session.execute("1"), c.Execution)
"""


def calls(kind):
    names = [name for name in dir(kind) if not name.startswith("_") and name != "info"]
    return {name: inspect.signature(getattr(kind, name)).parameters for name in names}


@pytest.mark.parametrize("name", [name for name in cellblock.__all__ if name.startswith("Async")])
def test_both_clients_have_the_same_calls(name):
    blocking, asynchronous = getattr(cellblock, name[5:]), getattr(cellblock, name)
    assert calls(blocking) == calls(asynchronous) != {}
    assert inspect.signature(Client).parameters == inspect.signature(AsyncClient).parameters


@pytest.mark.long
def test_a_type_checker_knows_both(scratch):
    env = {"MYPYPATH": ROOT / "clients/python"}
    flags = ["--strict", "--follow-imports=silent"]
    scratch.run(sys.executable, "-m", "mypy", *flags, "-c", TYPED, env=env, timeout=170)


def test_waiting_calls_leave_the_loop_free_and_take_no_threads(gateway, session):
    async def main():
        async with AsyncClient(gateway.url, gateway.token) as client:
            one = await client.session(session.id)
            job = await one.start(AWAIT_FILE.format("free"))
            threads = threading.active_count()
            waits = [asyncio.create_task(job.wait()) for _ in range(40)]
            assert not (await job.wait(0)).finished
            assert threading.active_count() <= threads
            await one.files.write("free", "")
            return {execution.status for execution in await asyncio.gather(*waits)}

    assert asyncio.run(main()) == {"ok"}


def test_a_cancelled_call_leaves_its_cell_running_and_its_client_whole(gateway, session):
    async def main():
        async with AsyncClient(gateway.url, gateway.token) as client:
            one = await client.session(session.id)
            code = "open('began', 'w').close()\n" + AWAIT_FILE.format("uncancelled") + "n = 1"
            call = asyncio.create_task(one.execute(code))
            while not await one.files.exists("began"):
                await asyncio.sleep(0.01)
            call.cancel()
            with pytest.raises(asyncio.CancelledError):
                await call
            await one.files.write("uncancelled", "")
            return (await one.execute("n")).text

    assert asyncio.run(main()) == "1"


def test_ctrl_c_does_the_same_to_a_call_that_blocks(session):
    def press():
        wait_for(lambda: session.files.exists("pressed"))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    code = "open('pressed', 'w').close()\n" + AWAIT_FILE.format("released") + "m = 2"
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=press).start()
            session.execute(code)
    finally:
        signal.signal(signal.SIGINT, previous)
    session.files.write("released", "")
    assert session.execute("m").text == "2"


def test_the_blocking_client_works_within_a_loop_and_outlives_it(session):
    async def begin():
        job = session.start("print('a', flush=True)\n" + AWAIT_FILE.format("out") + "print('b')")
        events = job.events()
        return next(events), events

    first, events = asyncio.run(begin())
    session.files.write("out", "")
    assert "".join(event.text for event in [first, *events]) == "a\nb\n"


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_an_async_client_serves_one_loop_after_another(gateway):
    client = AsyncClient(gateway.url, gateway.token)
    assert asyncio.run(client.profiles()) == asyncio.run(client.profiles())


def test_an_upload_can_come_from_an_async_iterator(gateway, session):
    async def pieces():
        for piece in (b"a", b"", b"b"):
            await asyncio.sleep(0)
            yield piece

    async def main():
        async with AsyncClient(gateway.url, gateway.token) as client:
            await (await client.session(session.id)).files.write("pieces", pieces())

    asyncio.run(main())
    with pytest.raises(TypeError, match="AsyncClient"):
        session.files.write("pieces", pieces())
    assert session.files.read("pieces") == b"ab"
