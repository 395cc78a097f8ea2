"""What a virtual machine must do for itself. A start is slow, so the tests share one session."""

import json
import os
import time
from pathlib import Path

import pytest

from support import Gateway, wait_for
from support.isolation import MACHINE
from support.languages import languages_path, require_kernel
from support.v1 import Session

BOOT_ID = "/proc/sys/kernel/random/boot_id"
LIMITS = {"limits": {"memory_mb": 400, "pids": 64, "cpus": 1}, "ceilings": {"pids": 99, "cpus": 2}}


class Place:
    def __init__(self, scratch):
        self.scratch = scratch
        self.shared = scratch.write("shared/file", "first").parent
        self.fixed = scratch.write("fixed/file", "fixed").parent
        self.config = {
            "state_dir": str(scratch.path / "state"),
            "profiles": {
                "default": LIMITS | {"mounts": [f"{self.shared}:/data", f"{self.fixed}:/tmp/in:ro"]}
            },
        }
        self.env = {"JUPYTER_PATH": languages_path(scratch.jupyter_path)}
        self.serve()
        self.session = Session.create(self.gateway)

    def serve(self):
        self.gateway = Gateway(self.scratch, config=self.config, env=self.env)

    def run(self, command, **body):
        return self.session.post("/commands", {"command": command} | body).expect(200).json

    def limit(self, **limits):
        return self.gateway.request("PATCH", self.session.path, {"limits": limits})


@pytest.fixture(scope="module")
def place(scratch):
    place = Place(scratch)
    yield place
    place.gateway.stop()


@pytest.fixture
def session(place):
    return place.session


def test_code_runs_under_another_kernel_as_the_usual_user(place, session):
    assert session.model["isolation"] == "vm"
    assert session.value(f"open({BOOT_ID!r}).read()") != Path(BOOT_ID).read_text()
    status = session.value("open('/proc/self/status').read()")
    for line in ("Uid:\t1000\t1000", "CapBnd:\t" + "0" * 16, "NoNewPrivs:\t1", "Seccomp:\t2"):
        assert line in status
    assert place.run("ls /sys/class/net; cat /proc/1/comm")["stdout"] == "lo\ncellblock-init\n"
    before = time.time()
    assert before - 1 < session.value("import time; time.time()") < time.time() + 1


def test_the_machine_is_itself_in_a_jail(place):
    names = {each.name(): each for each in place.gateway.process.family()}
    status = Path(f"/proc/{names['qemu-system-x86_64'].pid}/status").read_text()
    assert "CapEff:\t" + "0" * 16 in status
    assert "NoNewPrivs:\t1" in status
    for kind in ("net", "mnt", "user", "pid"):
        theirs = os.readlink(f"/proc/{names['qemu-system-x86_64'].pid}/ns/{kind}")
        assert theirs != os.readlink(f"/proc/self/ns/{kind}")


def test_each_side_sees_the_others_writes_at_once(place, session):
    for text in ("one", "a longer one", "two", "six"):
        assert session.files.put("note", text.encode()).status in (200, 201)
        (place.shared / "file").write_text(text)
        assert session.value("open('note').read(), open('/data/file').read()") == (text, text)
    session.files.delete("note").expect(204)
    assert session.value("import os; os.path.exists('note')") is False

    execution = session.execute("open('made', 'w').write('in the guest')")
    assert execution["files"] == ["made"]
    assert session.files.read("made") == b"in the guest"
    assert place.run("mkdir a b; touch a/f; mv a/f b; ln -s b/f l; cat l")["exit_code"] == 0
    result = place.run("cat /tmp/in/file; touch /tmp/in/file")
    assert (result["stdout"], "Read-only" in result["stderr"]) == ("fixed", True)


def test_files_can_be_mapped(session):
    session.value(
        "import mmap; file = open('mapped', 'w+b'); file.truncate(4)\n"
        "view = mmap.mmap(file.fileno(), 4); view[:] = b'kept'"
    )
    wait_for(lambda: session.files.read("mapped") == b"kept", "the write-back")
    session.value("view.close(); file.close(); del view, file")
    journal = "import sqlite3; sqlite3.connect('db').execute('pragma journal_mode=wal').fetchone()"
    assert session.value(journal) == ("wal",)


def test_limits_are_the_guests_and_deaths_are_named(place):
    assert "400 MiB (memory_mb)" in place.run("tail /dev/zero")["error"]
    crowd = "exec dash -c 'for i in $(seq 70); do sleep 3 & done; wait'"
    assert "64 processes and threads (pids)" in place.run(crowd)["error"]
    wait_for(lambda: place.run("! grep -sqx sleep /proc/[0-9]*/comm")["exit_code"] == 0)
    place.limit(pids=99).expect(200)
    assert place.run(crowd)["exit_code"] == 0
    assert "size of a virtual machine" in place.limit(memory_mb=300).expect(409).json["message"]
    place.limit(cpus=2).expect(409)


def test_an_interrupt_and_a_pause(place, session):
    assert session.execute("while True: pass", timeout_s=1)["status"] == "timeout"
    session.post("/pause").expect(200)
    monitor = next(each for each in place.gateway.process.family() if "qemu" in each.name())
    wait_for(lambda: monitor.status() == "stopped", "the monitor to stop")
    session.post("/resume").expect(200)
    assert session.value("1 + 1") == 2


def test_a_rollback_brings_back_the_process_and_the_files(session):
    session.value("numbers = (each for each in range(9)); next(numbers); open('f', 'w').write('a')")
    session.post("/checkpoints", {"name": "early"}).expect(201)
    session.value("next(numbers); open('f', 'w').write('b')")
    session.roll_back("early")
    assert session.value("next(numbers), open('f').read()") == (1, "a")
    session.gateway.delete(f"{session.path}/checkpoints/early").expect(204)


def test_a_fork_goes_through_saved_state_and_lists_what_it_left(session):
    session.value("kept = [1]; numbers = (each for each in range(9)); open('f', 'w').write('a')")
    with session.fork() as fork:
        left = [(each["kind"], each["name"].split()[0]) for each in fork.not_carried]
        assert {("variable", "numbers"), ("mount", "/data")} <= set(left)
        assert fork.model["isolation"] == "vm"
        assert fork.value("kept.append(2); kept, open('f', 'r+').read()") == ([1, 2], "a")
    assert session.value("kept, next(numbers)") == ([1], 0)


def test_it_outlives_the_gateway(place, session):
    boot = session.value(f"open({BOOT_ID!r}).read()")
    running = session.detach("import os, time\nwhile not os.path.exists('/data/go'): time.sleep(1)")
    place.gateway.crash()
    (place.shared / "go").touch()
    place.serve()
    place.session = session = Session(place.gateway, session.id)
    assert session.finished(running)["status"] == "ok"
    assert session.value(f"open({BOOT_ID!r}).read()") == boot
    assert session.model["isolation"] == "vm"


def test_sleep_and_a_snapshot_keep_the_variables(place, session):
    session.value("dream = {'a': 1}")
    session.post("/snapshots", {"name": "dreamt"}).expect(201)
    assert session.post("/stop").expect(200).json["isolation"] == "vm"
    with Session.create(place.gateway, snapshot="dreamt") as copy:
        assert copy.value("dream") == {"a": 1}
    assert session.value("dream") == {"a": 1}


@pytest.mark.parametrize(
    ("name", "code"), [("ir", "cat(6 * 7)"), ("bash", "echo $((6 * 7))"), ("deno", "6 * 7")]
)
def test_other_languages_join_a_running_machine(session, name, code):
    require_kernel(name)
    assert "42" in session.execute(code, kernel=name)["text"]
    session.gateway.delete(f"/api/kernels/{session.model['kernels'][-1]['id']}").expect(204)


def test_a_machine_that_dies_is_replaced(place, session):
    session.value("1")
    next(each for each in place.gateway.process.family() if "qemu" in each.name()).kill()
    wait_for(lambda: session.execute("2")["status"] == "ok", "a new machine")
    place.gateway.delete(session.path).expect(204)


def test_a_spare_is_a_running_machine(scratch):
    profile = {"pool": 1, "ready_jails": 0}
    with Gateway(scratch, config={"profiles": {"default": profile}}) as gateway:
        wait_for(lambda: gateway.get("/v1/pools").json["pools"][0]["ready"], "a spare")
        with Session.create(gateway) as session:
            assert session.model["kernels"][0]["started_from"] == "pool"
            assert session.value(f"open({BOOT_ID!r}).read()") != Path(BOOT_ID).read_text()


def test_doctor_boots_one_and_says_why_one_does_not(scratch):
    def doctor(machine, status):
        profile = MACHINE | {"vm": MACHINE["vm"] | machine, "limits": {"memory_mb": 256}}
        config = scratch.write("doctor.json", json.dumps({"profiles": {"walled": profile}}))
        return scratch.run(scratch.cellblock, "doctor", "--config", config, status=status).stdout

    assert "virtual machine        on   Linux " in doctor({}, 0)
    scratch.write("broken/kernel", "no kernel")
    scratch.write("broken/virtiofsd", "#!/bin/sh\necho out of order\n").chmod(0o755)
    assert "the virtual machine did not start: " in doctor({"runtime": "broken"}, 1)
