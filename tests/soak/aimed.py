"""Requests that are under way when a crash or a full disk comes, and what must be left of them.

Each act has a session of its own, whose variables and files all have one *age*. It makes its
request once undisturbed, which shows how long that takes, and once under the fault.
"""

import ast
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from .ledger import check_age
from .rig import CUT_OFF
from .visit import Visit, accept

FILES = {".": 50, "/project/{folder}": 8}
WRITE = """
import pathlib
age = {age!r}
ballast, turns = age * 100_000, 0
for folder, count in {files}.items():
    folder = pathlib.Path(folder)
    folder.mkdir(exist_ok=True)
    for name in folder.glob("aged-only-*"):
        name.unlink()
    for name in [*range(count), f"only-{{age}}"]:
        (folder / f"aged-{{name}}").write_text(age)
"""
READ = """
import pathlib
found = {{"age": age, "ballast": age if ballast == age * 100_000 else ballast[:9]}}
for folder in {files}:
    found |= {{str(file): file.read_text() for file in pathlib.Path(folder).glob("aged-*")}}
print(found)
"""


def files_of(age, folder, count):
    prefix = "" if folder == "." else f"{folder}/"
    return {f"{prefix}aged-{name}": age for name in [*range(count), f"only-{age}"]}


class Act:
    def __init__(self, soak, name, play, volley):
        self.visit = Visit(soak, name, has_project=True)
        self.took_s = 0
        self.answer = ""
        self.is_ready, self.has_sent = threading.Event(), threading.Event()
        self._play = play
        self._volley = volley
        self._files = {path.format(folder=name): count for path, count in FILES.items()}

    def run(self):
        try:
            self.visit.run([lambda visit: self._play(self, visit)])
        finally:
            self.is_ready.set()
            self.has_sent.set()

    def write(self, age):
        self.visit.execute(WRITE.format(age=age, files=self._files))

    def check(self, *ages, visit=None):
        """The session, or one that was made from it, is wholly of one of these ages."""

        def whole(age):
            found = {"age": age, "ballast": age}
            for folder, count in self._files.items():
                found |= files_of(age, folder, count)
            return found

        stdout = (visit or self.visit).execute(READ.format(files=list(self._files)))["stdout"]
        check_age(ast.literal_eval(stdout), {age: whole(age) for age in ages}, "the session")

    def check_host(self, *ages):
        folder, count = list(self._files.items())[-1]
        found = {path: data.decode() for path, data in self.visit.on_host().items()}
        check_age(found, {age: files_of(age, folder, count) for age in ages}, "the host's folder")

    def rehearse(self, path, body=None, status=200):
        began = time.monotonic()
        answer = accept(self.visit.rig.ask("POST", path, body, is_checked=False), status)
        self.took_s = time.monotonic() - began
        return answer

    def perform(self, path, body=None, key=None):
        """Returns, once the fault is over, whether the request was acknowledged.

        Early points are likelier, since the rehearsal had more to compete with.
        """
        self.is_ready.set()
        self._volley.has_begun.wait()
        gateway = self.visit.rig.gateway
        time.sleep(self._volley.lead_s - self.took_s * self.visit.random.random() ** 3)
        with closing(gateway.connection()) as connection:
            headers = gateway.headers({"Idempotency-Key": key})
            connection.request("POST", path, json.dumps(body or {}), headers)
            self.has_sent.set()
            self._volley.is_over.wait()
            try:
                response = connection.getresponse()
                status, self.answer = response.status, response.read().decode()
            except CUT_OFF:
                status = "cut off"
        self.visit.soak.outcomes[f"{self._play.__name__} {status}"] += 1
        assert status in self._volley.statuses or self.visit.harms, (
            f"{path}: {status} {self.answer}"
        )
        return status in (200, 201)


class Volley:
    """Times the acts' requests, so that one fault meets each at a random point."""

    def __init__(self, refusals):
        self.statuses = (200, 201, "cut off", *refusals)
        self.lead_s = 0
        self.has_begun, self.is_over = threading.Event(), threading.Event()

    def fire(self, soak, name, fault):
        """`fault(send)` calls `send`, which returns as the last request goes out."""
        acts = [
            Act(soak, f"{name}{play.__name__}", play, self) for play in PLAYS[: soak.sizes.acts]
        ]

        def send():
            self.has_begun.set()
            time.sleep(self.lead_s)
            for act in acts:
                act.has_sent.wait()

        with ThreadPoolExecutor(len(acts)) as pool:
            runs = [pool.submit(act.run) for act in acts]
            try:
                for act in acts:
                    act.is_ready.wait()
                self.lead_s = max(act.took_s for act in acts)
                fault(send)
            finally:
                self.has_begun.set()
                self.is_over.set()
        for run in runs:
            run.result()


def allowed(is_acknowledged, before, after):
    return [after] if is_acknowledged else [before, after]


def roll_back(act, visit):
    path = f"{visit.path}/checkpoints/old/rollback"
    act.write("old")
    accept(visit.ask("POST", "/checkpoints", {"name": "old"}), 201)
    act.write("new")
    act.rehearse(path)
    act.write("new")
    is_acknowledged = act.perform(path)
    if "roll back again" not in act.answer:  # it says so if the disk fills up under it
        act.check(*allowed(is_acknowledged, "new", "old"))
    act.rehearse(path)
    act.check("old")


def sleep(act, visit):
    act.write("old")
    act.rehearse(f"{visit.path}/stop")
    act.write("new")
    if act.perform(f"{visit.path}/stop"):
        assert visit.model()["saved"]["not_carried"] == [] or visit.harms
    act.check("new")


def wake(act, visit):
    """A cell wakes it. Were the saved variables loaded again after that, its turn would be lost."""
    cell = {"code": "turns += 1"}
    act.write("old")
    accept(visit.ask("POST", "/stop"), 200)
    act.rehearse(f"{visit.path}/execute", cell)
    act.write("new")
    accept(visit.ask("POST", "/stop"), 200)
    act.perform(f"{visit.path}/execute", cell, key="turn")
    visit.execute(cell["code"], key="turn")
    turns = visit.execute("print(turns)")["stdout"]
    assert turns == "1\n", f"the cell that woke it left {turns!r}"
    act.check("new")


def snapshot(act, visit):
    path, body = f"{visit.path}/snapshots", {"name": visit.name}
    with visit.dropping_snapshot():
        act.write("old")
        act.rehearse(path, body, 201)
        act.write("new")
        ages = allowed(act.perform(path, body), "old", "new")
        act.check("new")
        visit.new_heir().run([lambda heir: act.check(*ages, visit=heir)], snapshot=visit.name)


def apply(act, visit):
    path = f"{visit.path}/changes/apply"
    visit.applied = None
    act.write("old")
    act.rehearse(path)
    act.write("new")
    act.check_host("old")
    is_acknowledged = act.perform(path)
    act.check_host(*allowed(is_acknowledged, "old", "new"))
    act.rehearse(path)
    act.check_host("new")
    assert accept(visit.ask("GET", "/changes"), 200) == {"changes": []}


def fork(act, visit):
    """A fork that is listed is whole, whether or not its client heard of it."""
    act.write("new")
    act.rehearse(f"{visit.path}/fork", status=201)
    is_acknowledged = act.perform(f"{visit.path}/fork")
    act.check("new")
    forks = visit.forks()
    assert len(forks) >= 1 + is_acknowledged
    for model in forks:
        visit.new_heir().use(model, [lambda heir: act.check("new", visit=heir)])


def start(act, visit):
    """From a snapshot. The retry gets the first request's session, or another."""
    body = {"snapshot": visit.name}
    with visit.dropping_snapshot():
        act.write("old")
        accept(visit.ask("POST", "/snapshots", {"name": visit.name}), 201)
        act.write("new")
        visit.new_heir().use(act.rehearse("/v1/sessions", body, 201), [])
        heir = visit.new_heir()
        act.perform("/v1/sessions", body, key=heir.name)
        heir.run([lambda heir: act.check("old", visit=heir)], **body)


PLAYS = (roll_back, sleep, wake, snapshot, apply, fork, start)
