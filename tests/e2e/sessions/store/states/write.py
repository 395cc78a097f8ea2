"""Writes VERSION.tar.gz beside this file: a state directory, and what its gateway said of it.

Run it once for each release that changes what is stored, and never replace a released one:

    PYTHONPATH=tests .envs/tools/bin/python tests/e2e/sessions/store/states/write.py
"""

import json
import tarfile
from pathlib import Path

from support import Gateway, Http, Scratch, wait_for
from support.v1 import Session

CONFIG = {"tokens": [{"name": "alice", "token": "alice-in-a-test-fixture"}], "audit": False}
KEYED = {"body": {"code": "total += 2; print(total)"}, "headers": {"Idempotency-Key": "once"}}
CELLS = [
    "import os; total = int(os.environ['BASE']); print('naïve ☃')",
    "shown = display({'text/html': '<b>old</b>'}, raw=True, display_id=True)",
    "shown.update({'text/html': '<b>new</b>', 'image/png': 'AAAA'}, raw=True)",
    "os.makedirs('out', exist_ok=True); open('out/a.txt', 'w').write('written')",
    "1 / 0",
]


def work(gateway):
    """Leaves a session of each owner, and one that was deleted."""
    session = Session.create(gateway, env={"BASE": "40"}, metadata={"n": 1}, limits={"pids": 99})
    session.post("/cells", {"cell_type": "markdown", "source": "# Title"}).expect(201)
    for code in CELLS:
        session.execute(code)
    session.post("/execute", KEYED["body"], headers=KEYED["headers"]).expect(200)
    alices = Session.create(Http(gateway.url, CONFIG["tokens"][0]["token"]), workspace="project")
    alices.execute("open('b.txt', 'w').write('named')")
    with Session.create(gateway) as deleted:
        deleted.execute("1")
    running = session.detach("import time; time.sleep(600)")
    session.detach("total = 0")
    wait_for(lambda: session.execution(running)["status"] == "running")
    return session, alices


def describe(gateway, session, alices):
    paths = ["/v1/sessions", f"{session.path}/files/out/a.txt", f"{alices.path}/files/b.txt"]
    for each in (session, alices):
        paths += [each.path + part for part in ("", "/executions", "/cells", "/notebook")]
    return {
        "config": CONFIG,
        "answers": {path: gateway.get(path).expect(200).body.decode() for path in paths},
        "repeat": KEYED | {"session": session.id},
        "replay": {"session": session.id, "check": "print(total)", "stdout": "42\n"},
    }


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    with Scratch() as scratch:
        state = scratch.path / "state"
        with Gateway(scratch, "--state-dir", state, config=CONFIG) as gateway:
            sessions = work(gateway)
        with Gateway(scratch, "--state-dir", state, config=CONFIG) as gateway:
            facts = scratch.write("facts.json", json.dumps(describe(gateway, *sessions), indent=1))
        version = scratch.run(scratch.cellblock, "--version").stdout.split()[-1]
        with tarfile.open(Path(__file__).parent / f"{version}.tar.gz", "w:gz") as archive:
            archive.add(state, "state", filter=anonymous)
            archive.add(facts, facts.name, filter=anonymous)


if __name__ == "__main__":
    main()
