"""Operations that overlap, or whose session, client or gateway goes away."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Kernel, wait_for
from support.v1 import Session

PROCESSES = "import psutil; len(psutil.pids())"
AWAIT_GO = "import os, time\nopen('waiting', 'w')\nwhile not os.path.exists('go'): time.sleep(0.01)"


def begin(session, path, body=None):
    """Sends a request, and returns its connection once the gateway has acted on it."""
    connection = session.gateway.connection()
    connection.request(
        "POST", session.path + path, json.dumps(body or {}), session.gateway.headers(None)
    )
    for _ in range(2):  # each takes a turn of the gateway's loop
        session.get("")
    return connection


def status_of(connection):
    with connection.getresponse() as response:
        response.read()
    connection.close()
    return response.status


def test_work_that_is_queued_behind_a_restoration_waits_for_it(session):
    session.value("n = 7")
    first = session.detach(f"n = 0\n{AWAIT_GO}\n1 / 0", restore_on_failure=True)
    second = session.detach("n = 1; 1 / 0", restore_on_failure=True)
    forking = begin(session, "/fork")
    session.files.put("go", b"").expect(201)

    assert [session.finished(each)["restored"] for each in (first, second)] == [True, True]
    assert Session(session.gateway, json.load(forking.getresponse())["id"]).value("n") == 7
    forking.close()
    wait_for(lambda: session.value(PROCESSES) == 4)  # two inits and two kernels


def test_a_roll_back_keeps_its_checkpoint_from_deletion(session):
    session.value("n = 7")
    session.post("/checkpoints", {"name": "a"}).expect(201)
    session.detach(f"n = 0\n{AWAIT_GO}")
    ahead = begin(session, "/checkpoints", {"name": "b"})
    rolling_back = begin(session, "/checkpoints/a/rollback")
    session.gateway.delete(f"{session.path}/checkpoints/a").expect(204)
    session.files.put("go", b"").expect(201)

    assert (status_of(ahead), status_of(rolling_back)) == (201, 200)
    assert session.value("n") == 7
    wait_for(lambda: session.value(PROCESSES) == 3)  # init, b and the kernel


def test_a_fork_whose_client_has_left_holds_nothing_up(session):
    session.value("n = 7")
    session.post("/checkpoints", {"name": "a"}).expect(201)
    session.detach(AWAIT_GO)
    begin(session, "/fork", {"timeout_s": 3600}).close()

    session.roll_back("a")
    assert len(session.gateway.get("/v1/sessions").json["sessions"]) == 1


def test_a_fork_that_is_given_up_leaves_no_process(session):
    with Kernel(session.gateway, session.model["kernel_id"]).connect() as client:
        client.submit(AWAIT_GO, silent=True)  # which no fork waits for
        wait_for(lambda: session.get("/files/waiting").status == 200)
        begin(session, "/fork").close()
        for _ in range(3):
            session.get("")
        session.files.put("go", b"").expect(201)
        wait_for(lambda: session.value(PROCESSES) == 2)


@pytest.mark.parametrize("count", [4, pytest.param(24, marks=pytest.mark.long)])
def test_many_forks_at_once(session, count):
    session.value("n = 7")
    with ThreadPoolExecutor(count) as pool:
        forks = list(pool.map(lambda _: session.fork(), range(count)))
    assert [each.value("n += 1; n") for each in forks] == [8] * count


ROUTES = [
    "/fork",
    *(
        pytest.param(route, marks=pytest.mark.long)
        for route in ("/checkpoints", "/checkpoints/a/rollback", "/pause")
    ),
]


def begin_copying(gateway, route):
    session = Session.create(gateway)
    session.value("import os; os.mkdir('d')\nfor n in range(500): open(f'd/{n}', 'w').close()")
    session.post("/checkpoints", {"name": "a"}).expect(201)
    session.value("os.rename('d', 'e')")
    before = set(gateway.state_dir.glob("*/*/?"))
    connection = begin(session, route, {"name": "b"} if route == "/checkpoints" else {})
    if route != "/pause":
        wait_for(lambda: set(gateway.state_dir.glob("*/*/?")) - before)
    return session, connection


@pytest.mark.parametrize("route", ROUTES)
def test_the_session_is_deleted_or_the_gateway_stops_in_the_middle(serve, route):
    gateway = serve()
    session, connection = begin_copying(gateway, route)
    gateway.delete(session.path).expect(204)
    assert status_of(connection) in (200, 201, 409)
    for model in gateway.get("/v1/sessions").json["sessions"]:  # a fork may have been in time
        gateway.delete(f"/v1/sessions/{model['id']}")
    wait_for(lambda: not list(gateway.state_dir.glob("[wc]*s/*-*")))

    _, connection = begin_copying(gateway, route)
    gateway.stop()
    connection.close()
    assert not list(gateway.state_dir.glob("checkpoints/*"))
