"""A warm kernel's class: ipykernel's, less what would go through that package's own threads."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import signal
import threading
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

from ipykernel import ipkernel

from cellblock_seed import interrupts

gate = interrupts.Gate()


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class IPythonKernel(ipkernel.IPythonKernel):  # type: ignore[misc]
    __module__ = ipkernel.__name__  # by which some libraries know a notebook

    def _publish_status(self, status: str, channel: str, parent: Any = None) -> None:
        if os.getpid() != self.iopub_thread.output.pid:
            os._exit(0)  # a child that the cell forked must not go on as a second kernel
        if status == "busy" and _is_main_thread():
            gate.is_heard = False  # it was meant for no request
        super()._publish_status(status, channel, parent)
        if status != "busy" or parent or self.get_parent(channel)["msg_type"] != "execute_request":
            self.iopub_thread.output.send_all()  # no interrupt is raised here

    def pre_handler_hook(self) -> None:
        if self.get_parent("shell")["msg_type"] == "execute_request":
            self.saved_sigint_handler = gate.close()
        else:
            super().pre_handler_hook()

    async def do_execute(self, code: str, *arguments: Any, **options: Any) -> Any:
        self.iopub_thread.output.send_all()  # the cell may keep the interpreter's lock for long
        if not _is_main_thread():
            return await super().do_execute(code, *arguments, **options)
        try:
            try:
                gate.close(signal.default_int_handler)
                if not code.strip():
                    gate.open()  # for its user_expressions
                return await super().do_execute(code, *arguments, **options)
            finally:
                gate.close()
        except (KeyboardInterrupt, asyncio.CancelledError) as error:
            gate.close()
            return self._report_interrupt(error)

    @contextlib.contextmanager
    def _cancel_on_sigint(self, future: Any) -> Iterator[None]:
        with super()._cancel_on_sigint(future):
            gate.close(signal.getsignal(signal.SIGINT))
            yield
        gate.close(signal.default_int_handler)  # its user_expressions follow

    def _report_interrupt(self, error: BaseException) -> dict[str, Any]:
        """One that landed outside the cell's code."""
        self.shell.showtraceback(exception_only=True)
        return {
            "status": "error",
            "ename": type(error).__name__,
            "evalue": str(error),
            "traceback": self.shell._last_traceback or [],
            "execution_count": self.shell.execution_count - 1,
            "user_expressions": {},
            "payload": [],
        }

    async def execute_request(self, stream: Any, ident: Any, parent: Any) -> None:
        """The reply waits for `_abort_queues`, so that no cell sent in answer to it is aborted."""
        held: list[Any] = []
        holder = SimpleNamespace(send_multipart=lambda frames, **_: held.append(frames))
        try:
            await super().execute_request(holder, ident, parent)
        finally:
            for frames in held:
                stream.send_multipart(frames)

    def _abort_queues(self, subshell_id: str | None = None) -> None:
        own = self.iopub_thread
        inbox = own.manager.get_shell_channel_to_subshell_pair(subshell_id)
        if subshell_id is None:
            self._aborting = True
        inbox.aborting = True
        own.output.wait_for(own.receive)
        inbox.stop_aborting()

    async def do_debug_request(self, msg: Any) -> Any:
        self.iopub_thread.prepare_debugger()
        return await super().do_debug_request(msg)

    def _answer(self, stream: Any, ident: Any, parent: Any, act: Callable[[], Any]) -> None:
        try:
            found = act()
            reply = {"status": "ok"} | ({} if found is None else {"subshell_id": found})
        except Exception as error:
            reply = {"status": "error", "evalue": str(error)}
        kind = parent["header"]["msg_type"].replace("_request", "_reply")
        self.session.send(stream, kind, reply, parent, ident)

    async def create_subshell_request(self, stream: Any, ident: Any, parent: Any) -> None:
        self._answer(stream, ident, parent, self.iopub_thread.manager.create)

    async def list_subshell_request(self, stream: Any, ident: Any, parent: Any) -> None:
        self._answer(stream, ident, parent, self.iopub_thread.manager.list_subshell)

    async def delete_subshell_request(self, stream: Any, ident: Any, parent: Any) -> None:
        own, name = self.iopub_thread, parent["content"]["subshell_id"]
        self._answer(stream, ident, parent, lambda: own.manager.delete(name, own.output.lock))


def _open_gate_for_code(shell: Any) -> None:
    run = shell.run_ast_nodes

    @functools.wraps(run)
    def run_interruptibly(*arguments: Any, **options: Any) -> Any:
        gate.open()
        return run(*arguments, **options)

    shell.run_ast_nodes = run_interruptibly


def install(kernel: Any) -> None:
    kernel.__class__ = IPythonKernel
    IPythonKernel._instance = kernel
    kernel._execute_sleep = 0  # it gave output a start on the reply
    for name in kernel.control_handlers:
        kernel.control_handlers[name] = getattr(kernel, name)
    kernel.shell_handlers["execute_request"] = kernel.execute_request
    _open_gate_for_code(kernel.shell)
