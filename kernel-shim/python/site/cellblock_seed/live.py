"""Takes a seed from a running kernel: `prepare()`, `await sow(NAME)`, and then `report()`.

The seed listens on the abstract socket NAME. Each connection brings one order, or {"end": true}.
The seed itself carries out one that says {"last": true}.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import gc
import glob
import json
import os
import random
import signal
import socket
import sys
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any, NoReturn

from ipykernel.kernelapp import IPKernelApp

from cellblock_seed import (
    cuda,
    deadlock,
    debugger,
    handles,
    kernel,
    orders,
    packets,
    pools,
    threads,
    wakeups,
    workers,
    writers,
)

_MAX_LISTED = 100
_MAX_NAME_LENGTH = 200
_OOM_FIRST = 1000
_OOM_LAST = 0
_OWN_MODULES = ("ipykernel", "IPython", "pydev", "_pydev", "debugpy", "zmq", "cellblock_seed")

_last_report = "{}"
_await_settings: list[tuple[bool, object]] = []  # the user's, between `prepare` and `sow`
# Threads that any ancestor had, and this kernel lacks.
_missing_native: Counter[str] = Counter()
_missing_python: set[str] = set()


class _Text(str):
    def __repr__(self) -> str:
        return str(self)


def report() -> str:
    """What the latest seed left behind, as JSON: {"lost": [{"kind", "name"}, ...]}."""
    return _Text(_last_report)


def _is_kernels_own(thread: threading.Thread) -> bool:
    owner = getattr(getattr(thread, "_target", None), "__self__", thread)
    return thread is threading.main_thread() or type(owner).__module__.startswith(_OWN_MODULES)


def _users_threads() -> list[threading.Thread]:
    return [each for each in threads.list_python() if not _is_kernels_own(each)]


def _list_activity(idle: set[int]) -> list[tuple[str, str]]:
    found = [("thread", each.name) for each in _users_threads() if each.native_id not in idle]
    for task in asyncio.all_tasks():
        code = getattr(task.get_coro(), "cr_code", None)
        if code and not any(f"/{each}/" in code.co_filename for each in _OWN_MODULES):
            found.append(("task", code.co_name))
    for listing in glob.glob("/proc/self/task/*/children"):
        with contextlib.suppress(OSError), open(listing) as children:
            for pid in sorted(set(map(int, children.read().split())) - idle):
                with open(f"/proc/{pid}/comm", errors="replace") as name:
                    found.append(("process", f"{name.read().strip()} ({pid})"))
    return found


def _await_order(listener: socket.socket) -> orders.Order:
    """Returns in the process that is to carry the order out."""
    usual = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        try:
            with listener.accept()[0] as caller:
                order, fds = packets.receive(caller)
            if order.get("end"):
                os._exit(0)
            if fds and (order.get("last") or threads.fork() == 0):
                break
        except (EOFError, OSError, ValueError):
            continue
        for fd in fds:
            os.close(fd)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL if usual is None else usual)
    listener.close()
    return orders.Order(order, fds)


def _watch_for_deadlock(native: set[int]) -> None:
    if missing := sorted({*_missing_native, *_missing_python}):
        kernel.start_all_threads()
        own = threads.list_all() - native - {each.native_id for each in _users_threads()}
        kernel.own_descriptor(deadlock.watch(own, missing[:_MAX_LISTED]))


def _tell_next_cell(shell: Any, lost: list[tuple[str, str]]) -> None:
    """A restoration has no reply of its own in which to list them."""

    def tell(*details: object) -> None:
        shell.events.unregister("pre_run_cell", tell)
        listed = ", ".join(f"{kind} {name}" for kind, name in lost)
        print(f"cellblock: the variables were restored without these: {listed}", file=sys.stderr)

    shell.events.register("pre_run_cell", tell)


class _SeedMaker:
    def __init__(self, app: Any, name: str, in_place: bool) -> None:
        self._app = app
        self._name = name
        self._in_place = in_place
        self._context = contextvars.copy_context()
        self._random_state = random.getstate()  # a fork reseeds it
        self._cwd = os.getcwd() if os.path.exists("/proc/self/cwd/.") else None
        self._collects = gc.isenabled()
        self._start_pools: Callable[[], None] = lambda: None
        self._pools = workers.Pools()
        self._activity = _list_activity(self._pools.list_idle())
        self._lost: list[tuple[str, str]] = []  # known only in the seed
        app.shell.history_manager.db  # noqa: B018 (the kernel and its seed must share a session)
        targets = kernel.open_descriptors()
        self._survey = writers.Survey(kernel.without_history(targets))
        self._start_numexpr = pools.stop_numexpr()
        self._census = threads.Census(targets)
        self._mailboxes = kernel.list_mailboxes()
        self._step_back = debugger.step_aside()

    def _freeze(self, keep: set[int]) -> tuple[wakeups.Wakeups, handles.Handles]:
        app = self._app
        os.setsid()
        orders.set_oom_score(_OOM_LAST)
        kernel.abandon()
        with open(os.devnull, "r+b") as nowhere:
            for fd in range(3):
                os.dup2(nowhere.fileno(), fd)
        kernel.close_own_descriptors(self._mailboxes)
        ports = {*app._ports.values(), getattr(app.iopub_thread, "_pipe_port", 0)}
        targets = kernel.open_descriptors()
        for fd in (0, 1, 2, *keep):
            del targets[fd]
        woken_by = wakeups.Wakeups(targets, self._census.awaited)
        return woken_by, handles.Handles(targets, ports, self._survey, self._in_place)

    def _report(self, held: handles.Handles, parent: socket.socket) -> None:
        """The parent can tell which threads a library ended by itself for the fork."""
        running = set(packets.receive(parent)[0]["threads"])
        missing = self._census.list_missing()
        _missing_native.update(name for tid, name in missing.items() if tid in running)
        lost = [("thread", f"{name} ({n} native)") for name, n in _missing_native.items()]
        lost = (self._activity + lost + held.lost)[:_MAX_LISTED]
        self._lost = [(kind, name[:_MAX_NAME_LENGTH]) for kind, name in lost]
        packets.send(parent, {"lost": self._lost})
        parent.close()

    def _be_seed(self, listener: socket.socket, parent: socket.socket) -> NoReturn:
        try:
            threads.become_child()  # init adopts it, so that it outlives the kernel
            woken_by, held = self._freeze({listener.fileno(), parent.fileno()})
            self._report(held, parent)
            order = _await_order(listener)
            with order.entering_jail():
                held.restore()
                woken_by.restore()
                with contextlib.suppress(OSError, TypeError):
                    os.chdir(self._cwd)  # type: ignore[arg-type]
                threads.revive()
                self._wake(order.launch)
                lost_files = [name for kind, name in held.lost if kind == "file"]
                pools.close_databases(self._app.shell.user_ns.values(), lost_files)
                order.confirm()
        except BaseException as error:
            with contextlib.suppress(OSError):
                packets.send(parent, {"error": (str(error) or repr(error))[:500]})
            os._exit(1)
        native = threads.list_all()
        kernel.serve(
            order.launch["argv"][-1], self._context, then=lambda: _watch_for_deadlock(native)
        )

    def _go_on(self, is_new: bool) -> None:
        if self._collects:
            gc.enable()
        self._step_back(is_new)
        self._start_pools()
        self._start_numexpr()

    def _wake(self, launch: packets.Packet) -> None:
        random.setstate(self._random_state)
        for variable in launch["env"]:
            if variable.startswith("KERNEL_ID="):
                os.environ["KERNEL_ID"] = variable.partition("=")[2]
        orders.set_oom_score(_OOM_FIRST)
        _missing_python.update(name for kind, name in self._activity if kind == "thread")
        self._pools.renew()
        if self._in_place and self._lost:
            _tell_next_cell(self._app.shell, self._lost)
        kernel.forget_later_history()
        self._go_on(True)

    def _fork(self) -> int:
        gc.disable()  # a finalizer might wait for a thread that is parked
        child = self._census.fork()
        if child is not None:
            return child
        self._start_pools = pools.stop(list(self._app.shell.user_ns.values()))
        return threads.fork_plainly()

    def _leave_seed(self) -> list[tuple[str, str]]:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ours, theirs, socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            for each in (ours, theirs, listener):
                each.setblocking(True)  # whatever the user's default time-out
            listener.bind(f"\0{self._name}")
            listener.listen()
            child = self._fork()
            if child == 0:
                ours.close()
                self._be_seed(listener, theirs)
            try:
                packets.send(ours, {"threads": list(threads.list_all())})
                theirs.close()
                answer = _hear_seed(ours)
            finally:
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(child, 0)
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return [(kind, name) for kind, name in answer["lost"]]

    def run(self) -> list[tuple[str, str]]:
        """Returns what was left behind. The new kernel leaves by an exception of its own."""
        try:
            lost = self._leave_seed()
        except (Exception, KeyboardInterrupt):
            self._go_on(False)
            raise
        self._go_on(False)
        return lost


def _hear_seed(channel: socket.socket) -> packets.Packet:
    """One that fails with our packet unread resets the channel, ahead of its own last words."""
    try:
        with contextlib.suppress(ConnectionResetError):
            return packets.receive(channel)[0]
        return packets.receive(channel)[0]
    except EOFError:
        return {"error": "its copy was killed"}


def _make_seed(name: str, in_place: bool, done: asyncio.Future[None]) -> None:
    """Runs as a callback of the loop, from where a new kernel can unwind the stack."""
    global _last_report
    try:
        cuda.check_unused()
        orders.note_pid()
        lost = _SeedMaker(IPKernelApp.instance(), name, in_place).run()
    except (Exception, KeyboardInterrupt) as error:
        done.set_exception(RuntimeError(str(error) or repr(error)))
        return
    # When memory runs out, Linux should pick the kernel and spare its seeds.
    orders.set_oom_score(_OOM_FIRST)
    listed = [{"kind": kind, "name": name} for kind, name in lost]
    _last_report = json.dumps({"lost": listed})
    done.set_result(None)


def prepare() -> None:
    """Lets the next cell await, on the kernel's own loop, whatever `%autoawait` says."""
    shell = IPKernelApp.instance().shell
    if not _await_settings:
        _await_settings.append((shell.autoawait, shell.loop_runner))
    shell.loop_runner, shell.autoawait = shell.loop_runner_map["asyncio"]


async def sow(name: str, in_place: bool) -> None:
    """A seed that is `in_place` is forked in this jail, among the files as they are by then.

    A gateway calls this by name in kernels that an older release started, so the name stays.
    """
    shell = IPKernelApp.instance().shell
    if _await_settings:
        shell.autoawait, shell.loop_runner = _await_settings.pop()
    loop = asyncio.get_running_loop()
    done: asyncio.Future[None] = loop.create_future()
    loop.call_soon(_make_seed, name, in_place, done)
    await done
