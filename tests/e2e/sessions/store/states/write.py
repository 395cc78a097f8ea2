"""Writes NAME.tar.gz beside this file: a state directory, and what its gateway said of it.

Run it as root, once for each release that changes what is stored, and never replace a released one:

    PYTHONPATH=tests .envs/tools/bin/python tests/e2e/sessions/store/states/write.py NAME
"""

import json
import sys
import tarfile
from pathlib import Path

from support import Gateway, Http, Scratch, wait_for
from support.limits import on_altered_host
from support.v1 import Session

# A view is stored under its folder's path, so that is one which every machine has.
PROJECT = "/usr/local/src"
CONFIG = {
    "tokens": [{"name": "alice", "token": "alice-in-a-test-fixture"}],
    "audit": False,
    "profiles": {"project": {"mounts": [f"{PROJECT}:/project:cow"], "preload": []}},
}
KEYED = {"body": {"code": "total += 2; print(total)"}, "headers": {"Idempotency-Key": "once"}}
SHOW_KEPT = "print(kept, kept is alias, open('own').read(), open('/project/edited').read())"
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


def edit_project(gateway):
    """Leaves a session with changes in a view, and an earlier snapshot of it."""
    session = Session.create(gateway, profile="project")
    session.value("kept = alias = {'n': [1]}; open('own', 'w').write('own')")
    session.files.put("/project/edited", b"in the snapshot\n").expect(200)
    session.files.delete("/project/deleted").expect(204)
    session.post("/snapshots", {"name": "earlier"}).expect(201)
    session.value("kept['n'].append(2)")
    session.files.put("/project/edited", b"asleep\n").expect(200)
    session.files.put("/project/added", b"added\n").expect(201)
    return session


def describe(gateway, session, alices, editor):
    paths = ["/v1/sessions", f"{session.path}/files/out/a.txt", f"{alices.path}/files/b.txt"]
    paths += ["/v1/snapshots", f"{editor.path}/changes", f"{editor.path}/changes?format=diff"]
    for each in (session, alices, editor):
        paths += [each.path + part for part in ("", "/executions", "/cells", "/notebook")]
    return {
        "config": CONFIG,
        "answers": {path: gateway.get(path).expect(200).body.decode() for path in paths},
        "repeat": KEYED | {"session": session.id},
        "replay": {"session": session.id, "check": "print(total)", "stdout": "42\n"},
        "kept": {
            "check": SHOW_KEPT,
            "sessions": {editor.id: "{'n': [1, 2]} True own asleep\n\n"},
            "snapshots": {"earlier": "{'n': [1]} True own in the snapshot\n\n"},
        },
    }


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(name):
    with Scratch("root") as scratch:
        for file in ("edited", "deleted", "untouched"):
            project = scratch.write(f"project/{file}", "the host's\n").parent
        on_altered_host(scratch, f"mount --bind {project} {PROJECT}")
        state = scratch.path / "state"
        with Gateway(scratch, "--state-dir", state, config=CONFIG) as gateway:
            editor = edit_project(gateway)
            sessions = [*work(gateway), editor]
        with Gateway(scratch, "--state-dir", state, config=CONFIG) as gateway:
            facts = scratch.write("facts.json", json.dumps(describe(gateway, *sessions), indent=1))
        with tarfile.open(Path(__file__).parent / f"{name}.tar.gz", "w:gz") as archive:
            archive.add(state, "state", filter=anonymous)
            archive.add(facts, facts.name, filter=anonymous)


if __name__ == "__main__":
    main(*sys.argv[1:])
