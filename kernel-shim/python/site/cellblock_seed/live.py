"""Takes a seed from a running kernel: `await sow(NAME)`, and then `report()`.

The seed listens on the abstract socket NAME. Each connection brings one order, or {"end": true}.
The seed itself carries out one that says {"last": true}.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import glob
import json
import os
import random
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

from ipykernel.kernelapp import IPKernelApp

from cellblock_seed import handles, kernel, packets, pools, sprout

_MAX_LISTED = 100
_OOM_FIRST = 1000
_OOM_LAST = 0
_OWN_MODULES = ("ipykernel", "IPython", "pydev", "_pydev", "debugpy", "zmq")

_last_report = "{}"


class _Text(str):
    def __repr__(self) -> str:
        return str(self)


def report() -> str:
    """What the latest seed left behind, as JSON: {"lost": [{"kind", "name"}, ...]}."""
    return _Text(_last_report)


def _is_kernels_own(thread: threading.Thread) -> bool:
    owner = getattr(getattr(thread, "_target", None), "__self__", thread)
    return thread is threading.main_thread() or type(owner).__module__.startswith(_OWN_MODULES)


def _list_activity() -> list[tuple[str, str]]:
    found = [("thread", each.name) for each in threading.enumerate() if not _is_kernels_own(each)]
    if "polars" in sys.modules:
        found.append(("thread", "Polars' thread pool: queries may hang"))
    for task in asyncio.all_tasks():
        code = getattr(task.get_coro(), "cr_code", None)
        if code and not any(f"/{each}/" in code.co_filename for each in _OWN_MODULES):
            found.append(("task", code.co_name))
    for listing in glob.glob("/proc/self/task/*/children"):
        with contextlib.suppress(OSError), open(listing) as children:
            for pid in children.read().split():
                with open(f"/proc/{pid}/comm", errors="replace") as name:
                    found.append(("process", f"{name.read().strip()} ({pid})"))
    return found


def _await_order(listener: socket.socket) -> sprout.Sprout:
    """Returns in the process that is to carry the order out."""
    usual = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        try:
            with listener.accept()[0] as caller:
                order, fds = packets.receive(caller)
            if order.get("end"):
                os._exit(0)
            if fds and (order.get("last") or os.fork() == 0):
                break
        except (EOFError, OSError, ValueError):
            continue
        for fd in fds:
            os.close(fd)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL if usual is None else usual)
    listener.close()
    return sprout.Sprout(order, fds)


class _Sowing:
    def __init__(self, app: Any, name: str) -> None:
        self._app = app
        self._name = name
        self._context = contextvars.copy_context()
        self._random_state = random.getstate()  # a fork reseeds it
        self._cwd = os.getcwd() if os.path.exists("/proc/self/cwd/.") else None
        self._start_pools: Callable[[], None] = lambda: None

    def _freeze(self, keep: set[int]) -> handles.Handles:
        app = self._app
        os.setsid()
        sprout.set_oom_score(_OOM_LAST)
        kernel.abandon()
        with open(os.devnull, "r+b") as nowhere:
            for fd in range(3):
                os.dup2(nowhere.fileno(), fd)
        kernel.close_own_descriptors()
        ports = {*app._ports.values(), getattr(app.iopub_thread, "_pipe_port", 0)}
        return handles.Handles(kernel.open_descriptors().keys() - {0, 1, 2} - keep, ports)

    def _be_seed(self, listener: socket.socket, parent: socket.socket) -> NoReturn:
        try:
            if os.fork():  # init adopts it, so that it outlives the kernel
                os._exit(0)
            held = self._freeze({listener.fileno(), parent.fileno()})
            packets.send(parent, {"lost": held.lost[:_MAX_LISTED]})
            parent.close()
            order = _await_order(listener)
            with order.taking_root():
                held.restore()
                with contextlib.suppress(OSError, TypeError):
                    os.chdir(self._cwd)  # type: ignore[arg-type]
            self._wake(order.launch)
        except BaseException as error:
            with contextlib.suppress(OSError):
                packets.send(parent, {"error": repr(error)[:500]})
            os._exit(1)
        kernel.serve(order.launch["argv"][-1], False, self._context)

    def _wake(self, launch: packets.Packet) -> None:
        random.setstate(self._random_state)
        for variable in launch["env"]:
            if variable.startswith("KERNEL_ID="):
                os.environ["KERNEL_ID"] = variable.partition("=")[2]
        if "multiprocessing.process" in sys.modules:
            sys.modules["multiprocessing.process"]._children.clear()
        sprout.set_oom_score(_OOM_FIRST)
        self._start_pools()

    def _fork(self) -> list[tuple[str, str]]:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ours, theirs, socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            for each in (ours, theirs, listener):
                each.setblocking(True)  # whatever the user's default time-out
            listener.bind(f"\0{self._name}")
            listener.listen()
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                child = os.fork()
            if child == 0:
                self._be_seed(listener, theirs)
            theirs.close()
            try:
                answer, _ = packets.receive(ours)
            except EOFError:
                answer = {"error": "its copy was killed"}
            finally:
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(child, 0)
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return [(kind, name) for kind, name in answer["lost"]]

    def run(self, done: asyncio.Future[None]) -> None:
        """Runs as a callback of the loop, from where a new kernel can unwind the stack."""
        global _last_report
        try:
            lost = _list_activity()
            sprout.note_pid()
            self._start_pools = pools.stop(list(self._app.shell.user_ns.values()))
            try:
                lost += self._fork()
            except (Exception, KeyboardInterrupt):
                self._start_pools()
                raise
            self._start_pools()
        except (Exception, KeyboardInterrupt) as error:
            done.set_exception(RuntimeError(str(error) or repr(error)))
            return
        # When memory runs out, Linux should pick the kernel and spare its seeds.
        sprout.set_oom_score(_OOM_FIRST)
        listed = [{"kind": kind, "name": name[:200]} for kind, name in lost[:_MAX_LISTED]]
        _last_report = json.dumps({"lost": listed})
        done.set_result(None)


async def sow(name: str) -> None:
    loop = asyncio.get_running_loop()
    done: asyncio.Future[None] = loop.create_future()
    loop.call_soon(_Sowing(IPKernelApp.instance(), name).run, done)
    await done
