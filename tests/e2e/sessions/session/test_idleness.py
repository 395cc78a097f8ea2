"""Work that no client waits for counts as activity."""

from support import wait_for
from support.v1 import Session

THREAD = """
import threading, time
def work():
    while not done.is_set():
        {}
done = threading.Event()
threading.Thread(target=work).start()
"""
CELLS = {
    "computes": THREAD.format("sum(range(200_000)); time.sleep(0.02)"),
    "writes": THREAD.format("open('log', 'a').write('.'); time.sleep(0.2)"),
    "spawns": "import os; os.system('while [ ! -e done ]; do sleep 0.2; done &')",
}
COMMANDS = {
    "prints": {"argv": ["python", "-uc", "import time\nwhile True: print(); time.sleep(0.2)"]},
    "has a time limit": {"command": "sleep 600", "timeout_s": 200},
}


def test_a_session_stops_only_when_its_work_has(gateway):
    def start():
        return Session.create(gateway, limits={"idle_s": 2})

    working, commands = {}, []
    for name, code in CELLS.items():
        working[name] = start()
        assert working[name].execute(code)["status"] == "ok"
    for name, body in COMMANDS.items():
        session = working[name] = start()
        answer = session.post("/commands", body | {"mode": "detach"}).expect(202)
        commands.append(f"{session.path}/commands/{answer.json['id']}")

    # This one is used last, so the others have gone for longer without a client.
    with Session.create(gateway, limits={"idle_s": 3}) as waiting:
        server = {"argv": ["python", "-m", "http.server", "-b", "127.0.0.1"], "mode": "detach"}
        waiting.post("/commands", server).expect(202)
        wait_for(lambda: waiting.model["state"] == "stopped", "the cull")
    assert [name for name, each in working.items() if each.model["state"] == "stopped"] == []

    working["computes"].value("done.set()")
    working["writes"].value("done.set()")
    working["spawns"].value("open('done', 'w').close()")
    for path in commands:
        gateway.delete(path).expect(204)
    for session in working.values():
        with session:
            wait_for(lambda session=session: "idle_s" in (session.model["stop_reason"] or ""))
