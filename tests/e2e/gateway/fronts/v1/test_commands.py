"""Programs that run in a session's jail: results, input, streams, terminals and limits."""

import hashlib
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import require, wait_for
from support.commands import Commands, Terminal
from support.limits import limited, member, require_cgroups

MIB = 1 << 20


@pytest.fixture(scope="module")
def commands(shared_gateway):
    with Commands(shared_gateway, env={"OURS": "session", "BOTH": "session"}) as commands:
        yield commands
    shared_gateway.check()


def text_of(events, stream="stdout"):
    return "".join(event.data["text"] for event in events if event.name == stream)


def test_a_result_has_both_streams_and_the_exit_code(commands):
    result = commands.run("echo out; echo err > /dev/stderr; exit 3")
    expected = {"status": "exited", "exit_code": 3, "signal": None, "error": None}
    assert result | expected == result
    assert (result["stdout"], result["stderr"], result["truncated"]) == ("out\n", "err\n", False)
    assert commands.get(f"{commands.path}/{result['id']}") == result


def test_argv_meets_no_shell(commands):
    assert commands.output(argv=["printf", "%s|", "$HOME; *", "é", ""]) == "$HOME; *|é||"


def test_it_has_the_kernels_environment(commands):
    assert commands.output("echo $OURS $BOTH", env={"BOTH": "request"}) == "session request\n"
    assert commands.output("python -c 'import ipykernel; print(1)'") == "1\n"
    assert commands.output("mkdir -p 'a b'; id -u; pwd") == "1000\n/home/user\n"
    assert commands.output("pwd", cwd="a b") == "/home/user/a b\n"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"argv": ["no-such-program"]}, "run no-such-program: No such file"),
        ({"argv": ["/etc/passwd"]}, "run /etc/passwd: Permission denied"),
        ({"command": "true", "cwd": "absent"}, "enter /home/user/absent: No such file"),
        ({"argv": ["nothing"], "terminal": {}, "mode": "wait"}, "run nothing: No such file"),
    ],
)
def test_one_that_cannot_start_says_why(commands, body, cause):
    result = commands.run(**body)
    assert (result["status"], result["exit_code"]) == ("failed", None)
    assert cause in result["error"]


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        ({}, 400, '"command" or "argv"'),
        ({"command": "true", "argv": ["true"]}, 400, "not both"),
        ({"argv": []}, 400, '"argv"'),
        ({"argv": ["echo", 1]}, 400, '"argv"'),
        ({"command": "true", "shell": "sh"}, 400, '"shell"'),
        ({"command": "true", "env": {"A=B": ""}}, 400, "A=B"),
        ({"command": "true", "timeout_s": 0}, 400, '"timeout_s"'),
        ({"command": "true", "mode": "later"}, 400, '"mode"'),
        ({"terminal": {"rows": 0}}, 400, '"rows"'),
        ({"command": "#" * 200_000}, 413, "put the text in a file"),
    ],
)
def test_a_bad_request_is_named(commands, body, status, named):
    assert named in commands.post(**body).expect(status).json["message"]


def test_output_is_valid_text_whatever_was_written(commands):
    assert commands.output(r"printf 'a\0\377b\303'") == "a\0\ufffdb\ufffd"


def test_a_large_result_is_exact(commands):
    result = commands.run("yes €€€ | head -n 200000; head -c 1000000 /dev/zero >&2")
    assert (result["stdout"], result["stderr"]) == ("€€€\n" * 200_000, "\0" * 1_000_000)


def test_a_character_split_across_reads_arrives_whole(commands):
    path = commands.start(r"printf 'a\342\202'; read; printf '\254'", open_stdin=True)
    with commands.events(f"{path}/events") as events:
        assert next(events).name == "accepted"
        assert next(events).data == {"text": "a"}
        commands.gateway.post(f"{path}/stdin", body=b"\n").expect(204)
        assert next(events).data == {"text": "€"}


def test_a_stream_is_live_and_resumes_from_an_id(commands):
    body = {"command": "echo 1; read; echo 2 >&2; read; echo 3", "open_stdin": True}
    with commands.events(commands.path, body | {"mode": "stream"}) as events:
        path = f"{commands.path}/{next(events).data['id']}"
        first = next(events)
        commands.gateway.post(f"{path}/stdin", body=b"\n").expect(204)
        assert next(events).name == "stderr"
    commands.gateway.post(f"{path}/stdin?close=true").expect(204)

    with commands.events(f"{path}/events", headers={"Last-Event-ID": first.id}) as events:
        _, *output, done = events
    assert [(event.name, event.data["text"]) for event in [first, *output]] == [
        ("stdout", "1\n"),
        ("stderr", "2\n"),
        ("stdout", "3\n"),
    ]
    assert (done.name, done.data["exit_code"]) == ("done", 0)
    for cursor in ("99-0", "1", "-1-0"):
        commands.gateway.get(f"{path}/events?after={cursor}").expect(400)


def test_input_is_closed_unless_asked_for(commands):
    assert commands.output("cat") == ""
    assert commands.output("cat", stdin="héllo\n" * 50_000) == "héllo\n" * 50_000
    path = commands.start("sleep 600")
    assert (
        "open_stdin"
        in commands.gateway.post(f"{path}/stdin", body=b"x").expect(409).json["message"]
    )
    commands.gateway.delete(path).expect(204)


def test_input_waits_for_its_reader_and_arrives_exactly(commands):
    data = os.urandom(MIB) * 40
    sent = []

    def pieces():
        for at in range(0, len(data), MIB):
            sent.append(at)
            yield data[at : at + MIB]

    path = commands.start("until [ -e read-now ]; do sleep 0.02; done; sha256sum", open_stdin=True)
    with ThreadPoolExecutor() as pool:
        upload = pool.submit(commands.gateway.post, f"{path}/stdin?close=true", body=pieces())
        wait_for(lambda: len(sent) > 1)
        commands.output("sleep 0.5")
        held_at = len(sent)
        commands.output("touch read-now")
        upload.result().expect(204)
    assert held_at < 30
    assert commands.result(path)["stdout"].split()[0] == hashlib.sha256(data).hexdigest()


def test_an_idempotency_key_makes_a_retry_safe(commands):
    def post(**body):
        return commands.gateway.post(commands.path, body, headers={"Idempotency-Key": "append"})

    command = "echo run >> runs; cat - runs"
    first = post(command=command, open_stdin=True, mode="detach").expect(202)
    commands.gateway.post(first.headers["Location"] + "/stdin?close=True").expect(204)
    again = post(command=command, open_stdin=True).expect(200).json
    assert (again["id"], again["stdout"]) == (first.json["id"], "run\n")
    assert "different request" in post(command="true").expect(409).json["message"]


def test_a_signal_reaches_the_command(commands):
    path = commands.start("trap 'exit 7' USR1; echo ready; sleep 600 & wait")
    commands.wait_for_output(path, "ready")
    assert commands.get(f"{path}?wait_s=0.01")["status"] == "running"
    commands.gateway.post(f"{path}/signal", {"signal": "SIGWHAT"}).expect(400)
    commands.gateway.post(f"{path}/resize", {"rows": 1, "columns": 1}).expect(409)
    commands.gateway.post(f"{path}/signal", {"signal": "SIGUSR1"}).expect(204)
    assert commands.result(path)["exit_code"] == 7
    commands.gateway.post(f"{path}/signal", {"signal": 9}).expect(409)

    result = commands.run("kill -TERM $$")
    assert (result["status"], result["signal"], result["exit_code"]) == ("killed", "SIGTERM", None)


def test_the_time_limit_kills_all_that_it_started(commands):
    commands.output("cp /bin/sleep /tmp/overdue")
    result = commands.run(
        "trap '' TERM; timeout 600 /tmp/overdue 600 & /tmp/overdue 600", timeout_s=0.5
    )
    assert (result["status"], result["signal"]) == ("timeout", "SIGKILL")
    assert "0.5 s (timeout_s)" in result["error"]
    commands.wait_until_none("overdue")


def test_a_server_in_the_background_outlives_its_command(commands):
    """It logs each request to the pipe that it inherited, which must stay open."""
    started = commands.run("echo hello > page; nohup python -m http.server 8123 &")
    assert started["exit_code"] == 0
    fetch = "exec 3<>/dev/tcp/127.0.0.1/8123 && printf 'GET /page\\n\\n' >&3 && cat <&3"
    wait_for(lambda: commands.run(fetch)["stdout"] == "hello\n", "the server")
    assert commands.output(fetch) == "hello\n"
    path = f"{commands.path}/{started['id']}"
    wait_for(lambda: commands.get(path)["stderr"].count("GET /page") == 2, "the server's log")


def test_a_child_that_floods_after_the_end_holds_up_no_reader(commands):
    body = {"command": "cp /usr/bin/yes /tmp/flood; /tmp/flood & echo $! >&2", "mode": "stream"}
    with commands.events(commands.path, body) as events:
        events = list(events)
    assert (events[-1].name, events[-1].data["exit_code"]) == ("done", 0)
    commands.output(f"kill {text_of(events, 'stderr')}")
    commands.wait_until_none("flood")


def test_delete_kills_and_forgets(commands):
    path = commands.start("cp /bin/sleep /tmp/unwanted; echo ready; /tmp/unwanted 600")
    commands.wait_for_output(path, "ready")
    with commands.events(f"{path}/events") as events:
        commands.gateway.delete(path).expect(204)
        assert list(events)[-1].data["error"] == "a client deleted it"
    commands.gateway.get(path).expect(404)
    commands.wait_until_none("unwanted")


def test_output_is_held_to_its_head_and_tail_but_a_follower_gets_all(gateway):
    whole = "".join(f"{n}\n" for n in range(1, 200_001))
    with Commands(gateway, limits={"output_bytes": 1000}) as commands:
        with commands.events(commands.path, {"command": "seq 200000", "mode": "stream"}) as events:
            events = list(events)
        assert text_of(events) == whole
        result = commands.get(f"{commands.path}/{events[-1].data['id']}")
    notice = f"\n[cellblock] {len(whole) - 1000} bytes were left out.\n"
    assert (result["stdout"], result["truncated"]) == (whole[:500] + notice + whole[-500:], True)


def test_a_follower_that_falls_behind_sees_a_gap(commands):
    path = commands.start("read; yes | head -c 100000000; echo end", open_stdin=True)
    with commands.events(f"{path}/events") as events:
        commands.gateway.post(f"{path}/stdin", body=b"\n").expect(204)
        assert commands.result(path)["exit_code"] == 0
        events = list(events)
    skipped = sum(event.data["bytes"] for event in events if event.name == "gap")
    assert skipped > 0
    assert skipped + len(text_of(events)) == 100_000_004
    assert text_of(events).endswith("y\nend\n")


def test_a_command_waits_while_the_gateway_does_not_read(serve):
    gateway = serve()
    with Commands(gateway) as commands:
        script = "until [ -e go ]; do sleep 0.02; done; yes $(seq 30) | head -c 50000000"
        path = commands.start(f"echo ready; {script}")
        overdue = commands.start("exec tail -f /dev/null", timeout_s=1)
        commands.wait_for_output(path, "ready")
        [workspace] = (gateway.state_dir / "workspaces").glob(commands.session.split("/")[-1])
        running = gateway.process.family

        with gateway.suspended():
            (workspace / "go").touch()
            [writer] = wait_for(lambda: running("head"), "the writer")
            wait_for(lambda: not running("tail"), "the shim to enforce the deadline by itself")
            assert writer.status() in ("sleeping", "running")

        assert commands.result(overdue)["status"] == "timeout"
        with commands.events(f"{path}/events") as events:
            assert list(events)[-2].id == "50000006-0"


def test_old_results_are_cut_when_a_session_keeps_too_much(gateway):
    with Commands(gateway) as commands:
        paths = []
        for _ in range(5):
            paths.append(commands.start("yes $(seq 30) | head -c 9000000 | tee /dev/stderr"))
            wait_for(lambda: commands.get(commands.path)["commands"][-1]["exit_code"] == 0)
        oldest, newest = commands.get(paths[0]), commands.get(paths[-1])
    assert oldest["truncated"]
    assert len(oldest["stdout"]) < 20_000
    assert (newest["truncated"], len(newest["stdout"])) == (False, 9_000_000)


def test_limits_on_running_and_remembered_commands(gateway):
    with Commands(gateway) as commands:
        running = [commands.start(argv=["sleep", "600"]) for _ in range(64)]
        assert "at most 64" in commands.post("true").expect(409).json["message"]
        commands.gateway.post(f"{running[0]}/signal", {"signal": "KILL"}).expect(204)
        assert commands.result(running[0])["status"] == "killed"
        newest = [commands.run(argv=["true"])["id"] for _ in range(193)][-1]

        first = commands.get(f"{commands.path}?limit=200")
        second = commands.get(f"{commands.path}?after={first['next']}")
        ids = [command["id"] for command in first["commands"] + second["commands"]]
        assert (len(ids), ids[-1], second["next"]) == (256, newest, None)
        assert [f"{commands.path}/{each}" for each in ids[:63]] == running[1:]


def test_default_time_limits(serve):
    short = {"limits": {"timeout_s": 0.3}, "ceilings": {"timeout_s": 30}}
    profiles = {"default": short, "bounded": short | {"jupyter_timeout_s": 0.2}}
    gateway = serve(config={"profiles": profiles})
    with Commands(gateway) as commands:
        endless = commands.start("sleep 600")
        assert commands.run("sleep 600")["status"] == "timeout"
        assert commands.get(endless)["status"] == "running"
        assert "ceiling of 30" in commands.post("true", timeout_s=31).expect(400).json["message"]
    with Commands(gateway, profile="bounded") as commands:
        assert "0.2 s" in commands.result(commands.start("sleep 600"))["error"]


def test_only_a_command_that_is_awaited_keeps_its_session(gateway):
    with Commands(gateway, limits={"idle_s": 1}) as commands:
        assert commands.output("sleep 1.5; echo kept") == "kept\n"
        commands.start("sleep 600")
        wait_for(lambda: commands.get(commands.session)["state"] == "stopped", "the cull")
        assert commands.output("echo awake") == "awake\n"


def test_a_command_outlives_its_kernel_but_not_its_jail_or_session(serve):
    gateway = serve()
    with Commands(gateway) as commands:
        path = commands.start("echo ready; sleep 600")
        gateway.post(f"{commands.session}/restart").expect(200)
        assert commands.get(path)["status"] == "running"

        for victim, cause in [("cellblock-init", "its jail ended"), ("cellblock-shim", "shim")]:
            commands.wait_for_output(path, "ready")
            member(gateway, victim).kill()
            result = commands.result(path)
            assert (result["status"], result["stdout"]) == ("killed", "ready\n")
            assert cause in result["error"]
            path = commands.start("python -c 'print(\"ready\")'; sleep 600")

        with commands.events(f"{path}/events") as events:
            gateway.delete(commands.session).expect(204)
            assert list(events)[-1].data["error"] == "its session ended: a client deleted it"


def test_running_out_of_memory_is_named(serve):
    gateway = limited(serve, {"memory_mb": 200})
    require_cgroups(gateway)
    with Commands(gateway) as commands:
        result = commands.run(argv=["python", "-c", "x = b'x' * (400 << 20)"])
    assert result["status"] == "killed"
    assert "memory_mb" in result["error"]


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_terminal_has_job_control_a_size_and_ctrl_c(serve):
    gateway = serve()
    with Commands(gateway) as commands:
        assert commands.output("cat /dev/stdin > /dev/stdout", stdin="piped") == "piped"
        path = commands.post(terminal={"rows": 30, "columns": 100}).expect(202).headers["Location"]
        with Terminal(gateway, path) as terminal:
            # As it prompts, readline reads the size and sets it again, which can undo a resize.
            terminal.type("echo $(tty) $(stty size) $TERM; read\n")
            terminal.expect("/dev/pts/0 30 100 xterm-256color")
            gateway.post(f"{path}/resize", {"rows": 40, "columns": 300}).expect(204)
            terminal.type("\nsh -c 'stty size; exec sleep 600'\n")
            terminal.expect("40 300")
            terminal.type("\x1a")
            terminal.expect("Stopped")
            terminal.type("bg; yes $((6 * 7))\n")
            terminal.expect("42\r\n42\r\n")
            terminal.type("\x03")
            terminal.type("\necho status=$?\n")
            terminal.expect("status=130")
        with Terminal(gateway, path) as terminal:
            terminal.expect("status=130")
            terminal.type("exit 5\n")
            assert terminal.closing() == (1000, "exited")
        assert commands.get(path)["exit_code"] == 5
        commands.output("grep -sqx sleep /proc/[0-9]*/comm")


def test_a_terminal_keeps_its_last_output(commands):
    result = commands.run("test -t 0 && seq 5000 >&2", terminal={}, mode="wait")
    assert result["stdout"] == "".join(f"{n}\r\n" for n in range(1, 5001))


C_PROGRAM = """
#include <stdio.h>
int main(void) { long a, b; return scanf("%ld %ld", &a, &b) != 2 || printf("%ld", a * b) < 0; }
"""
GO_PROGRAM = """
package main
import "fmt"
func main() { var a, b int; fmt.Scan(&a, &b); fmt.Print(a * b) }
"""


@pytest.mark.parametrize(
    ("compiler", "file", "source"),
    [("cc", "main.c", C_PROGRAM), ("go build", "main.go", GO_PROGRAM)],
    ids=["c", "go"],
)
def test_a_program_is_built_and_run(commands, compiler, file, source):
    require(shutil.which(compiler.split()[0], path="/usr/local/bin:/usr/bin"), compiler)
    broken = commands.run(f"cat > {file}; {compiler} -o program {file}", stdin=source + "oops")
    assert broken["exit_code"] > 0
    assert file in broken["stderr"]
    commands.output(f"cat > {file}; {compiler} -o program {file}", stdin=source)
    assert commands.output(argv=["./program"], stdin="6 7") == "42"


def test_commands_are_audited(serve, scratch):
    log = scratch.home / "audit.jsonl"
    gateway = serve(config={"audit": {"path": log, "code": True}})
    with Commands(gateway) as commands:
        result = commands.run(argv=["sh"], stdin="exit 4", env={"KEY": "a-secret"})
    gateway.stop()
    records = [json.loads(line) for line in log.read_text().splitlines()]
    start, end = (record for record in records if record.get("command") == result["id"])
    assert (start["event"], start["argv"], start["stdin"]) == ("command", ["sh"], "exit 4")
    assert (end["event"], end["exit_code"]) == ("command_end", 4)
    assert start["actor"] == start["owner"]
    assert "a-secret" not in log.read_text()
