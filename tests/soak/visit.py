"""One client's use of one session, from its start to its deletion."""

import ast
import contextlib
import shutil
from random import Random

from support import Channels
from support.host import TIMEOUT_S
from support.v1 import open_response, read_events

from .ledger import Job, check_loss_is_shown, check_record, check_result, check_variable
from .rig import CUT_OFF

SHAPES = (
    *[{"lines": 3}] * 3,
    *[{"lines": 12, "pause_s": 0.03}] * 4,
    {"lines": 400, "width": 2000, "batch": 50, "pause_s": 0.02},
)


class Refusal(Exception):
    """An answer that only harm to the session excuses."""


def accept(response, status):
    if response.status != status:
        raise Refusal(f"expected {status}, got {response.status}: {response.body[:500]}")
    return response.json if response.body else None


class Visit:
    def __init__(self, soak, name, parent=None, has_project=False):
        self.soak = soak
        self.rig = soak.rig
        self.name = name
        self.parent = parent
        self.random = Random(f"{soak.seed} {name}")
        self.id = None
        self.jobs = []
        self.commands = {}  # the output of each that has ended
        self.tags = 0
        self.seen = list(parent.seen) if parent else []  # what the kernel's variable should hold
        self.files = dict(parent.files) if parent else {}
        self.kept = None
        self.is_certain = parent.is_certain if parent else True  # of `seen`, and of all its files
        self.folder = parent.folder if parent else has_project and name  # its own, in the project
        self.applied = None if parent else {}  # what that folder should hold on the host, if known
        self.kernel_id = None
        self.may_lose_quietly = bool(
            parent
        )  # it was its client that asked for a copy, or a restart

    @property
    def path(self):
        return f"/v1/sessions/{self.id}"

    @property
    def harms(self):
        """A fork also goes with its parent's init, and copies whatever its parent has lost."""
        return len(self.soak.faults.harms.get(self.id, ())) + (
            self.parent.harms if self.parent else 0
        )

    def ask(self, method, path, json=None, **options):
        return self.rig.ask(method, self.path + path, json, **options)

    def model(self):
        model = self.ask("GET", "").expect(200).json
        self.kernel_id = model["kernel_id"] or (self.kernel_id if model["saved"] else None)
        return model

    def draw_steps(self):
        return self.random.choices(STEPS, k=self.random.randint(2, 6))

    def run(self, steps, token=None, snapshot=None):
        """`token` owns the session. The gateway's own, which sees all, does the rest."""
        headers = {"Idempotency-Key": self.name}
        if token:
            headers["Authorization"] = f"token {token}"
        body = self.random.choice([{}, {"env": {"PAST": "the pool"}}])
        body |= {"profile": "project"} if self.folder else {}
        body = {"snapshot": snapshot} if snapshot else body
        response = self.rig.ask("POST", "/v1/sessions", body, headers=headers)
        if response.status == 201:
            self.use(response.json, steps)
        else:
            self.soak.failed_starts.append(f"{self.name}: {response.status} {response.body}")

    def use(self, model, steps):
        self.id = model["id"]
        self.soak.session_ids.add(self.id)
        try:
            for step in steps:
                with self.excusing():
                    step(self)
            self.settle()
            self.audit()
            self.leave()
        except Exception as error:
            about = f"visit {self.name}, {self.harms} harms\n{self.rig.log_about(self.id)}"
            raise AssertionError(f"{error!r} in session {self.id}, {about}") from error

    @contextlib.contextmanager
    def excusing(self):
        try:
            yield
        except Refusal:
            if not self.harms:
                raise

    def new_job(self, **traits):
        self.tags += 1
        return Job(f"{self.name}-{self.tags}", **self.random.choice(SHAPES) | traits)

    def new_cell(self, **traits):
        job = self.new_job(**traits)
        self.jobs.append(job)
        if job.is_ordered:
            self.seen.append(job.tag)
        return job

    def acknowledge(self, job, execution_id):
        assert job.id in (None, execution_id), f"a retry of {job.tag} made another execution"
        job.id, job.is_acknowledged = execution_id, True

    def submit(self, job, mode, status):
        body, key = {"code": job.code, "mode": mode}, {"Idempotency-Key": job.tag}
        execution = accept(self.ask("POST", "/execute", body, headers=key), status)
        self.acknowledge(job, execution["id"])
        return execution

    def execute(self, code, key=None):
        """A cell that is no job, and must succeed."""
        self.tags += 1
        headers = {"Idempotency-Key": key or f"{self.name}-{self.tags}"}
        response = self.ask("POST", "/execute", {"code": code}, headers=headers, is_checked=False)
        execution = accept(response, 200)
        if execution["status"] != "ok":
            raise Refusal(f"{execution['status']}: {execution['text']}")
        return execution

    def wait(self, **shape):
        job = self.new_cell(**shape)
        execution = self.submit(job, "wait", 200)
        job.heard, job.told = execution["stdout"], execution["status"]

    def detach(self):
        """The second request is that of a client which missed the first answer."""
        job = self.new_cell()
        for _ in range(self.random.randint(1, 2)):
            self.submit(job, "detach", 202)

    def stream(self):
        job = self.new_cell()
        headers = {"Idempotency-Key": job.tag}

        def follow(gateway):
            request = ("POST", f"{self.path}/execute", {"code": job.code, "mode": "stream"})
            if job.id:
                request = ("GET", f"{self.path}/executions/{job.id}/events", None)
            with open_response(gateway, *request, headers) as response:
                if response.status != 200:
                    raise Refusal(f"{response.status}: {response.read()}")
                for event in read_events(response):
                    assert event.name != "problem", event.data
                    if event.id:
                        headers["Last-Event-ID"] = event.id
                    if event.name == "accepted":
                        self.acknowledge(job, event.data["id"])
                    elif event.name == "output" and event.data.get("name") == "stdout":
                        job.heard += event.data["text"]
                    elif event.name == "done":
                        return event.data["status"]
            raise ConnectionError("the stream ended before `done`")

        job.told = self.rig.persist(follow)

    def jupyter_cell(self):
        """The protocol has no retries, so a cell that is cut off is left to the record."""
        self.model()
        if not self.kernel_id:
            raise Refusal("it has no kernel")
        job = self.new_cell(is_ordered=False)

        def converse(gateway):
            try:
                with Channels(gateway, self.kernel_id, v1=job.lines % 2 == 0) as channels:
                    listen(channels, channels.submit(job.code, stop_on_error=False), job)
            except CUT_OFF:
                if not self.harms:
                    raise

        self.rig.attempt(converse)
        self.may_lose_quietly |= job.told != "ok"  # a cell that never began is not recorded

    def command(self):
        job = self.new_job()
        gateways = len(self.rig.gateways)
        key = {"Idempotency-Key": job.tag}
        result = accept(self.ask("POST", "/commands", {"command": job.script}, headers=key), 200)
        status = "ok" if result["exit_code"] == 0 else f"{result['status']} ({result['error']})"
        is_retry = len(self.rig.gateways) > gateways
        is_unsent = is_retry and result["error"] == "the gateway ended before it could start"
        check_result(job, status, result["stdout"], self.harms or is_unsent)
        self.commands[result["id"]] = result["stdout"]
        self.soak.statuses[job.tag] = status

    def upload(self):
        folder = self.random.choice(
            ["folder", *[f"/project/{self.folder}"] * 2 * bool(self.folder)]
        )
        name = f"{folder}/{self.random.randrange(3)}"
        content = self.random.randbytes(self.random.choice([10, 300_000]))
        response = self.ask("PUT", f"/files/{name}", body=content)
        assert response.status in (200, 201), response.body
        self.files[name] = content

    def on_host(self):
        files = (self.rig.project / self.folder).glob("*")
        return {f"/project/{self.folder}/{file.name}": file.read_bytes() for file in files}

    def apply(self):
        """After a rollback, this also undoes an earlier apply."""
        self.upload()
        if self.parent or not self.folder:
            return
        self.applied = None
        accept(self.ask("POST", "/changes/apply"), 200)
        if self.is_certain:
            self.applied = {name: data for name, data in self.files.items() if name[0] == "/"}
        self.check_host()

    def new_heir(self):
        """For a fork, or a session from a snapshot, of this one as it is now."""
        self.tags += 1
        return Visit(self.soak, f"{self.name}h{self.tags}", self)

    def forks(self):
        models = self.rig.listing("/v1/sessions", "sessions")
        return [model for model in models if model["forked_from"] == self.id]

    def fork(self, steps=None):
        """A fork has no key, so one whose answer was cut off may exist. It is deleted too."""
        if self.parent:
            return
        gateways = len(self.rig.gateways)
        response = self.ask("POST", "/fork", {})
        if response.status == 201:
            fork = self.new_heir()
            fork.use(response.json, steps or fork.draw_steps()[:2])
        elif not self.harms:
            self.soak.failed_starts.append(f"a fork of {self.id}: {response.body}")
        if len(self.rig.gateways) > gateways:
            for model in self.forks():
                self.rig.ask("DELETE", f"/v1/sessions/{model['id']}")

    @contextlib.contextmanager
    def dropping_snapshot(self):
        try:
            yield
        except Refusal:
            self.rig.ask("DELETE", f"/v1/snapshots/{self.name}")
            raise
        self.delete(f"/v1/snapshots/{self.name}")

    def snapshot(self, steps=None):
        """What the session does afterwards must not reach one that starts from it."""
        if self.parent:
            return
        with self.dropping_snapshot():
            accept(self.ask("POST", "/snapshots", {"name": self.name}), 201)
            heir = self.new_heir()
            self.detach()
            self.upload()
            heir.run(steps or heir.draw_steps()[:1], snapshot=self.name)

    def checkpoint(self):
        self.kept = None
        accept(self.ask("POST", "/checkpoints", {"name": "kept"}), 201)
        self.kept = list(self.seen), dict(self.files)

    def roll_back(self):
        if not self.kept:
            self.checkpoint()
            self.wait()
        self.settle()
        was_certain, self.may_lose_quietly = self.is_certain, True
        self.files, self.is_certain = {}, False  # unknown, if this is refused
        accept(self.ask("POST", "/checkpoints/kept/rollback"), 200)
        self.seen, self.files = list(self.kept[0]), dict(self.kept[1])
        self.is_certain = was_certain

    def stop(self):
        self.settle()
        self.model()
        self.kept = None
        assert accept(self.ask("POST", "/stop"), 200)["state"] == "stopped"
        self.check_kept()

    def sleep(self):
        """Mostly, it is the next step that wakes it."""
        self.stop()
        if self.random.random() < 0.3:
            accept(self.ask("POST", "/resume"), 200)

    def stop_and_restart(self):
        """What the stop saved must never come back."""
        self.stop()
        was_certain, self.is_certain = self.is_certain, False
        accept(self.ask("POST", "/restart"), 200)
        self.seen, self.is_certain = [], was_certain

    def executions(self):
        return self.rig.listing(f"{self.path}/executions", "executions")

    def settle(self):
        for execution in self.executions():
            if execution["status"] in ("queued", "running"):
                path = f"/executions/{execution['id']}?wait_s={TIMEOUT_S - 1}"
                status = self.ask("GET", path).expect(200).json["status"]
                assert status not in ("queued", "running"), f"{execution['id']} hangs, {status}"

    def variables(self):
        """A session that was harmed must come back into use, at worst through a restart."""
        attempts = 0
        while True:
            attempts += 1
            try:
                model = self.model()
                if model["state"] in ("stopped", "dead") and not model["saved"]:
                    assert self.harms, "it has stopped without cause"
                    self.may_lose_quietly = True
                    accept(self.ask("POST", "/restart"), 200)
                execution = self.execute("print(globals().get('seen', []))")
                return ast.literal_eval(execution["stdout"])
            except Refusal:
                if attempts > 2 * self.harms:
                    raise

    def audit(self):
        seen = self.variables()
        assert seen == self.seen or self.harms, f"its variable is {seen}, not {self.seen}"
        self.settle()
        self.check_kept()
        if self.is_certain:
            check_variable(seen, self.seen, self.soak.statuses)
        if seen != self.seen and self.is_certain and not self.may_lose_quietly:
            check_loss_is_shown(self.executions())

    def check_kept(self):
        self.soak.statuses.update(check_record(self.jobs, self.executions(), self.harms))
        for command_id, stdout in self.commands.items():
            kept = self.ask("GET", f"/commands/{command_id}").expect(200).json["stdout"]
            assert kept == stdout, f"the output of command {command_id} has changed"
        for name, content in self.files.items():
            assert self.ask("GET", f"/files/{name}").expect(200).body == content, name
        self.check_host()

    def check_host(self):
        if self.folder and self.applied is not None:
            assert self.on_host() == self.applied, "the host's folder is not as it was applied"

    def delete(self, path):
        gateways = len(self.rig.gateways)
        response = self.rig.ask("DELETE", path)
        is_retry = len(self.rig.gateways) > gateways
        response.expect(404 if is_retry and response.status == 404 else 204)

    def leave(self):
        if self.random.random() < 0.2:
            with self.excusing():
                self.detach()
        self.delete(self.path)
        self.ask("GET", "").expect(404)
        if self.folder and not self.parent:
            shutil.rmtree(self.rig.project / self.folder, ignore_errors=True)


def listen(channels, message_id, job):
    reply, is_idle = None, False
    while not (reply and is_idle):
        message = channels.receive(parent=message_id)
        is_idle = is_idle or message.state == "idle"
        if message.type == "execute_input":
            job.is_acknowledged = True
        elif message.type == "stream" and message.content["name"] == "stdout":
            job.heard += message.content["text"]
        elif message.type == "execute_reply":
            reply = message
    if reply.content["status"] == "ok":
        job.told = "ok"


STEPS = (
    *[Visit.wait, Visit.stream, Visit.detach] * 3,
    *[Visit.jupyter_cell, Visit.command] * 2,
    *[Visit.upload, Visit.fork, Visit.checkpoint, Visit.roll_back, Visit.stop_and_restart],
    *[Visit.sleep, Visit.sleep, Visit.snapshot, Visit.apply, Visit.apply],
)
