import time

import psutil
import pytest

from support import wait_for
from support.languages import require_kernel

SPIN = """
import os, subprocess
child = subprocess.Popen(['sh', '-c', 'while :; do :; done'])
open('spinning', 'w')
while not os.path.exists('done'): pass
child.kill()
"""


def stopped(session):
    return session.gateway.process.select(lambda each: each.status() == psutil.STATUS_STOPPED)


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_paused_session_uses_no_cpu_and_its_deadline_waits(session):
    fork = session.fork()
    running = session.detach(SPIN, timeout_s=3)
    wait_for(lambda: session.get("/files/spinning").status == 200)

    assert session.post("/pause").expect(200).json["state"] == "paused"
    frozen = wait_for(lambda: len(found := stopped(session)) == 2 and found)
    used = [each.cpu_times()[:2] for each in frozen]
    assert fork.value("1 + 1") == 2
    assert "paused" in session.post("/execute", {"code": "1"}).expect(409).json["message"]
    session.post("/commands", {"command": "true"}).expect(409)
    session.post("/fork").expect(409)
    session.files.put("done", b"").expect(201)
    time.sleep(3)  # the deadline would have passed
    assert [each.cpu_times()[:2] for each in frozen] == used

    session.post("/resume").expect(200)
    assert session.finished(running)["status"] == "ok"


def test_any_language_pauses_and_repeating_is_harmless(start):
    session = start(kernel=require_kernel("bash"))
    session.execute("n=7")
    for route in ("/resume", "/pause", "/pause", "/resume", "/resume"):
        session.post(route).expect(200)
    assert session.execute("echo $n")["stdout"] == "7\n"


def test_a_paused_session_can_be_restarted_or_deleted(session):
    session.post("/pause").expect(200)
    assert session.post("/restart").expect(200).json["state"] == "idle"
    assert session.value("1 + 1") == 2

    session.post("/pause").expect(200)
    session.gateway.delete(session.path).expect(204)
    wait_for(lambda: not stopped(session))
