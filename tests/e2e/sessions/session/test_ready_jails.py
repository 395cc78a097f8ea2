"""Spares and empty jails for requests that have something of their own."""

import re
import shutil

import pytest

from support import Gateway, Scratch, wait_for
from support.v1 import Session

POOLED = {"warm": True, "preload": [], "pool": 1}


@pytest.fixture(scope="module")
def pooled():
    with Scratch() as scratch:
        scratch.kernelspec("python3")
        network = {"allow": ["localhost:1", "localhost:2"]}
        config = {"profiles": {"default": POOLED | {"network": network}}, "log_level": "debug"}
        with Gateway(scratch, config=config) as gateway:
            yield gateway


def waiting(gateway, what):
    """The ids of the sessions that the pool has ready."""
    log = gateway.log
    ready = re.findall(rf"\[(.*?)\] a {what} python3 is ready", log)
    return [each for each in ready if f"[{each}] starting kernel" not in log]


def source_of(session):
    return session.model["kernels"][0]["started_from"]


def test_a_request_with_variables_gets_a_ready_jail(pooled):
    wait_for(lambda: waiting(pooled, "spare"))
    Session.create(pooled, env={"WHO": "first"}).__exit__()
    [jail] = wait_for(lambda: waiting(pooled, "jail for"))
    with Session.create(pooled, env={"WHO": "second"}, network={"allow": []}) as session:
        assert (session.id, source_of(session)) == (jail, "template")
        assert session.model["network"] == {"allow": []}
        assert session.value("import os; os.environ['WHO'], os.listdir()") == ("second", [])


def test_a_spare_takes_the_requests_network(pooled):
    [spare] = wait_for(lambda: waiting(pooled, "spare"))
    assert pooled.post("/v1/sessions", {"network": {"allow": ["localhost:3"]}}).status >= 400
    with Session.create(pooled, network={"allow": ["localhost:1"]}) as session:
        assert (session.id, source_of(session)) == (spare, "pool")
        assert session.model["network"] == {"allow": ["localhost:1"]}


def test_a_spare_shows_relations_to_jupyter_clients_as_duckdb_does(pooled):
    code = "import duckdb; duckdb.sql('select 42 as answer')"
    wait_for(lambda: waiting(pooled, "spare"))
    with pooled.start_kernel() as kernel:
        session = Session(pooled, kernel.model["cellblock"]["session_id"])
        assert source_of(session) == "pool"
        assert session.execute(code)["table"]["rows"] == [[42]]
        kernel.execute(
            f"{code}; shown = get_ipython().display_formatter.format(duckdb.sql('select 1'))"
        )
        assert "┌" in session.value("shown[0]['text/plain']")


def test_limits_that_are_asked_for_again_get_spares_of_their_own(serve):
    pooled = serve(config={"profiles": {"default": POOLED}, "log_level": "debug"})
    limits = {"memory_mb": 300}
    [usual] = wait_for(lambda: waiting(pooled, "spare"))
    for _ in range(2):
        with Session.create(pooled, limits=limits) as session:
            assert source_of(session) == "template"
    [own] = wait_for(lambda: set(waiting(pooled, "spare")) - {usual})
    with Session.create(pooled, limits=limits) as session:
        assert (session.id, source_of(session)) == (own, "pool")
        assert session.value("int(open('/sys/fs/cgroup/memory.max').read())") == 300 * 2**20


def test_a_ready_jail_is_dropped_if_its_kernelspec_is_replaced(serve, scratch):
    def install(edition):
        folder = scratch.jupyter_path / "kernels/python3"
        shutil.rmtree(folder, ignore_errors=True)
        scratch.kernelspec("python3")
        (folder / "edition").write_text(edition)
        return folder / "edition"

    install("old")
    profile = {"warm": False, "pool": 0, "ready_jails": 1}
    gateway = serve(config={"profiles": {"default": profile}, "log_level": "debug"})
    Session.create(gateway).__exit__()
    [jail] = wait_for(lambda: waiting(gateway, "jail for"))
    file = install("new")
    with Session.create(gateway) as session:
        assert session.id != jail
        assert session.value(f"open({str(file)!r}).read()") == "new"
