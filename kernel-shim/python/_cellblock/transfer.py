"""The first step of saving or loading the kernel's state. It takes a socket from the jail's init,
and reads from it the source of _cellblock_state, which does the rest."""

from __future__ import annotations

import json
import socket
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from . import InstalledFirst

PACKAGE = "_cellblock_state"
WAIT_S = 10

_listeners: dict[str, socket.socket] = {}


class _Text(str):
    def __repr__(self) -> str:
        return str(self)


class _Importer:
    """Compiles a module only if it is needed."""

    def __init__(self, modules: bytes) -> None:
        parts = modules.split(b"\0")
        self._sources = {
            f"{PACKAGE}.{name.decode()}".removesuffix(".__init__"): source
            for name, source in zip(parts[::2], parts[1::2])
        }
        self._is_nested = False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        loader: Any = self
        is_ours = name in self._sources
        return ModuleSpec(name, loader, is_package=name == PACKAGE) if is_ours else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        code = compile(self._sources[name], f"<{name}>", "exec", dont_inherit=True)
        if self._is_nested or name == PACKAGE:
            exec(code, vars(module))
            return
        self._is_nested = True
        try:
            with InstalledFirst():
                exec(code, vars(module))
        finally:
            self._is_nested = False

    def __enter__(self) -> None:
        sys.meta_path.insert(0, self)

    def __exit__(self, *_: object) -> None:
        sys.meta_path.remove(self)
        for name in self._sources:
            sys.modules.pop(name, None)


def _is_untouched(shell: Any) -> bool:
    hidden = shell.user_ns_hidden
    has_names = any(hidden.get(name, hidden) is not each for name, each in shell.user_ns.items())
    return shell.execution_count == 1 and not has_names and "duckdb" not in sys.modules


def _prepare(shell: Any, order: dict[str, Any]) -> dict[str, Any]:
    while _listeners:
        _listeners.popitem()[1].close()
    if order["save"] and _is_untouched(shell):
        return {"empty": True}
    _listeners[order["name"]] = listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind("\0" + order["name"])
    listener.listen()
    listener.settimeout(WAIT_S)
    return {}


def _run(shell: Any, order: dict[str, Any]) -> dict[str, Any]:
    with _listeners.pop(order["name"]) as listener, listener.accept()[0] as caller:
        caller.settimeout(WAIT_S)
        fds = socket.recv_fds(caller, 1024, 1)[1]
    with socket.socket(fileno=fds[0]) as channel:
        channel.setblocking(True)
        channel.set_inheritable(False)
        modules = b""
        while len(modules) < order["greeting"]:
            if not (part := channel.recv(order["greeting"] - len(modules))):
                raise EOFError("the gateway hung up")
            modules += part
        with _Importer(modules):
            work = import_module(f"{PACKAGE}.{'save' if order['save'] else 'load'}")
            lost = work.run(shell, channel, order)
        channel.shutdown(socket.SHUT_RDWR)  # a child process may hold it too
    return {"lost": lost}


def obey(text: bytes) -> str:
    """The order is that of sessions/kernel/saved/transfer.c, and the answer is JSON."""
    order = json.loads(text)
    try:
        step = _prepare if order["step"] == "prepare" else _run
        answer = step(sys.modules["IPython"].get_ipython(), order)
    except BaseException as error:
        answer = {"error": f"{type(error).__name__}: {error}"[:500]}
    return _Text(json.dumps(answer))
