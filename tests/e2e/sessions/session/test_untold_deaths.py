"""A kernel that died between cells is explained under the next one, whatever comes between."""

from support import wait_for
from support.dynasty import Dynasty


def has_come_back(kernel):
    return kernel["last_death"] and kernel["state"] == "idle"


def test_the_notice_outlasts_a_crash_and_a_sleep_and_comes_once(serve):
    def bereaved():
        session = dynasty.session()
        pid = session.value("import os; os.getpid()")
        session.post("/commands", {"command": f"kill -KILL {pid}"}).expect(200)
        wait_for(lambda: has_come_back(*session.model["kernels"]))
        return session

    def notices():
        return [each.execute("1")["stderr"] for each in sessions]

    dynasty = Dynasty(serve)
    try:
        sessions = [bereaved(), bereaved()]
        [loss] = sessions[1].post("/stop").expect(200).json["saved"]["not_carried"]
        assert loss["kind"] == "variables" and "SIGKILL" in loss["reason"]
        dynasty.succeed()
        for notice in notices():
            assert "variables" in notice and "SIGKILL" in notice
        dynasty.succeed()
        assert notices() == ["", ""]
    finally:
        dynasty.close()
