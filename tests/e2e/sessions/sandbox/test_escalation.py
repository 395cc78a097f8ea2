"""The filter refuses what could gain privileges, and ordinary programs still work."""

import ctypes
import platform
import shutil
import signal
import socket

import pytest

from support import require

CLONE_NEWUSER = 0x10000000
SYS_CHROOT = 1 << 18
NOWHERE = "/nonexistent/cellblock-canary"


def number_of(name):
    return ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(name.encode())


def call(name, *arguments):
    return ("system_call", number_of(name), *arguments)


# Each probe, and the filter's answer.
REFUSED = {
    "unshare": (call("unshare", CLONE_NEWUSER), "EPERM"),
    "clone": (call("clone", CLONE_NEWUSER | signal.SIGCHLD, 0, 0, 0, 0), "EPERM"),
    "clone3": (call("clone3", 0, 0), "ENOSYS"),
    "setns": (call("setns", -1, 0), "EPERM"),
    "mount": (call("mount", "none", NOWHERE, "tmpfs", 0, 0), "EPERM"),
    "open_tree": (call("open_tree", -100, NOWHERE, 0), "EPERM"),
    "bpf": (call("bpf", -1, 0, 0), "EPERM"),
    "io_uring": (call("io_uring_setup", 1, 0), "EPERM"),
    "add_key": (call("add_key", 0, 0, 0, 0, 0), "EPERM"),
    "keyctl": (call("keyctl", -1, 0, 0, 0, 0), "EPERM"),
    "ptrace": (call("ptrace", 0, 0, 0, 0), "EPERM"),
    "process_vm_readv": (call("process_vm_readv", 0, 0, 0, 0, 0, 0), "EPERM"),
    "perf": (call("perf_event_open", 0, 0, -1, -1, 0), "EPERM"),
    "userfaultfd": (call("userfaultfd", 1), "EPERM"),
    "TIOCSTI": (("type_into_own_terminal", number_of("ioctl"), 0), "EPERM"),
    "TIOCSTI in disguise": (("type_into_own_terminal", number_of("ioctl"), 1), "EPERM"),
    "packet socket": (("make_socket", socket.AF_PACKET, socket.SOCK_RAW, 0), "EAFNOSUPPORT"),
    "netlink socket": (
        ("make_socket", socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_USERSOCK),
        "EPROTONOSUPPORT",
    ),
    "setuid file": (("make_setuid_file",), "EPERM"),
}
if platform.machine() == "x86_64":
    REFUSED["i386 ABI"] = (("getpid_as_i386",), "ENOSYS")


@pytest.mark.parametrize("name", REFUSED)
def test_the_filter_refuses_with_an_errno(lab, name):
    probe, answer = REFUSED[name]
    inside, outside = lab.inside(*probe), lab.outside(*probe)
    if inside == outside and inside in (answer, "SIGSEGV"):
        pytest.skip(f"this machine itself answers {outside}")
    assert inside == answer


@pytest.mark.parametrize(("profile", "held"), [("strict", 0), ("default", SYS_CHROOT)])
def test_a_kernel_has_no_privileges_but_what_a_fork_needs(lab, profile, held):
    with lab.gateway.start_kernel(env={"KERNEL_PROFILE": profile}) as kernel:
        text = lab.inside("read", "/proc/self/status", kernel=kernel)
        answer = lab.inside(*call("chroot", NOWHERE), kernel=kernel)
    status = dict(line.split(":", 1) for line in text.splitlines())

    assert answer == ("ENOENT" if held else "EPERM")
    for name in ("CapEff", "CapPrm", "CapInh", "CapAmb"):
        assert int(status[name], 16) == held
    assert int(status["CapBnd"], 16) == 0
    assert status["NoNewPrivs"].strip() == "1"
    assert status["Uid"].split() == ["1000"] * 4
    assert lab.inside("read", "/proc/self/uid_map").split()[1] != "0"


STILL_WORKS = {
    "fork pool": """
import multiprocessing
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(sum(pool.map(abs, [-40, -2])))
""",
    "spawn pool": """
import concurrent.futures, multiprocessing
with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
    print(pool.submit(abs, -42).result())
""",
    "subprocess": """
import subprocess
print(subprocess.check_output("echo 24 | tr 24 42", shell=True, text=True), end="")
""",
    "asyncio": """
import asyncio
server = await asyncio.start_server(lambda _, writer: writer.write(b"42"), "127.0.0.1", 0)
reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
child = await asyncio.create_subprocess_exec("true")
print(int(await reader.readexactly(2)) + await child.wait())
""",
}


@pytest.mark.parametrize("name", STILL_WORKS)
def test_ordinary_work_is_allowed(lab, name):
    assert lab.kernel.execute(STILL_WORKS[name]).ok().stdout == "42\n"


def test_a_compiler_works(lab):
    require(shutil.which("cc", path="/usr/bin"), "/usr/bin/cc")
    cell = (
        "!echo 'int main(void) { return 42; }' | /usr/bin/cc -xc -o answer - && ./answer; echo $?"
    )
    assert lab.kernel.execute(cell).ok().stdout.strip() == "42"


def test_the_debugger_stops_at_a_breakpoint(lab):
    with lab.gateway.start_kernel() as kernel:

        def ask(command, **arguments):
            content = {"seq": 1, "type": "request", "command": command, "arguments": arguments}
            sent = kernel.channels.send("debug_request", content, channel="control")
            reply = kernel.channels.receive("debug_reply", parent=sent).content
            assert reply["success"], reply
            return reply.get("body")

        code = "answer = 42\nprint(answer)"
        ask("initialize", clientID="test", adapterID="python", linesStartAt1=True)
        ask("attach")
        path = ask("dumpCell", code=code)["sourcePath"]
        ask("setBreakpoints", source={"path": path}, breakpoints=[{"line": 2}])
        ask("configurationDone")
        running = kernel.channels.submit(code)
        stop = kernel.channels.receive(
            "debug_event", where=lambda m: m.content["event"] == "stopped"
        )
        thread = stop.content["body"]["threadId"]
        frame = ask("stackTrace", threadId=thread)["stackFrames"][0]
        assert ask("evaluate", expression="answer + 1", frameId=frame["id"])["result"] == "43"
        ask("continue", threadId=thread)
        assert kernel.channels.collect(running).stdout == "42\n"
    assert lab.audit(event="debug_evaluate", kernel=kernel.id)[0]["code"] == "answer + 1"
