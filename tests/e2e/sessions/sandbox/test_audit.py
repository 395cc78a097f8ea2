"""The audit log says who started, ran and stopped what."""

import hashlib
import json

from support import Http, Kernel
from support.v1 import Session


def records_of(*files):
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def test_a_session_is_followed_from_start_to_end(one_lab):
    with Kernel.start(one_lab.client("alice")) as kernel:
        session = kernel.model["cellblock"]["session_id"]
        kernel.execute("hers = '\"\\né'").ok()
        with Kernel(one_lab.client("deputy"), kernel.id) as borrowed:
            borrowed.execute("", user_expressions={"hidden": "6 * 7"}).ok()
            borrowed.execute("#" * 100_000).ok()
            borrowed.interrupt()
            one_lab.gateway.request("PUT", f"/v1/sessions/{session}/files/a", body=b"").expect(201)

    one_lab.audit(session=session, event="session_end")
    records = one_lab.audit(session=session)
    assert [(each["event"], each.get("actor")) for each in records] == [
        ("session_start", "alice"),
        ("kernel_start", None),
        ("execute", "alice"),
        ("execute", "deputy"),
        ("execute", "deputy"),
        ("kernel_interrupt", "deputy"),
        ("file_change", "admin"),
        ("session_stop", "deputy"),
        ("session_end", None),
    ]
    assert {each["owner"] for each in records} == {"alice"}
    assert records[2]["code"] == "hers = '\"\\né'"
    assert "6 * 7" in records[3]["user_expressions"]
    assert (len(records[4]["code"]), records[4]["truncated"]) == (65536, True)


def test_whoever_resumes_a_session_is_named(one_lab):
    session = Session.create(one_lab.client("alice"))
    session.post("/stop").expect(200)
    with Session(one_lab.client("deputy"), session.id) as borrowed:
        borrowed.post("/restart").expect(200)

    [record] = one_lab.audit(session=session.id, event="session_resume")
    assert (record["actor"], record["owner"]) == ("deputy", "alice")


def test_by_default_code_is_known_only_by_its_length_and_a_keyed_digest(serve):
    gateway = serve()
    code = "password = 'hunter2 é'"
    with gateway.start_kernel() as kernel:
        kernel.execute(code, user_expressions={"p": "'hunter2'"}).ok()
    gateway.stop()

    log, key = gateway.state_dir / "audit.log", gateway.state_dir / "audit.key"
    [record] = [each for each in records_of(log) if each["event"] == "execute"]
    digest = hashlib.blake2b(code.encode(), key=key.read_bytes().strip(), digest_size=32)
    assert (record["code_bytes"], record["code_digest"]) == (23, digest.hexdigest())
    assert "user_expressions_digest" in record
    assert "hunter2" not in log.read_text()
    assert key.stat().st_mode & 0o77 == 0


def test_failed_authentication_is_counted_past_an_allowance(serve):
    gateway = serve()
    for _ in range(100):
        Http(gateway.url).get("/api/kernels").expect(401)
    gateway.stop()

    records = records_of(gateway.state_dir / "audit.log")
    assert len(records) < 100
    assert sum(each.get("count", 1) for each in records) == 100


def test_rotation_bounds_the_log(serve, scratch):
    logs = scratch.path / "logs"
    logs.mkdir()
    audit = {"path": "logs/audit", "max_bytes": 4096, "keep": 2, "code": True}
    gateway = serve(config={"audit": audit})
    with gateway.start_kernel() as kernel:
        for number in range(20):
            kernel.execute(f"{number} #" + "x" * 1000).ok()
    gateway.stop()

    files = sorted(logs.iterdir(), reverse=True)
    assert [file.name for file in files] == ["audit.2", "audit.1", "audit"]
    assert all(file.stat().st_size <= 4096 and file.stat().st_mode & 0o77 == 0 for file in files)
    kept = [int(each["code"].split()[0]) for each in records_of(*files) if "code" in each]
    assert kept == list(range(kept[0], 20))
    assert not (gateway.state_dir / "audit.log").exists()


def test_it_can_be_turned_off(serve):
    gateway = serve(config={"audit": False})
    Http(gateway.url).get("/api/kernels").expect(401)
    gateway.stop()
    assert not (gateway.state_dir / "audit.log").exists()
