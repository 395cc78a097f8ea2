"""A template: `python -m cellblock_seed LAUNCHER PRELOAD...`; see protocol/ipc/jail_plan.h.

It starts a kernel that nobody connects to, which imports all that a kernel needs, and keeps a fork
of that. It answers {}, {"notice"} or {"error"}, and then takes orders until its socket closes.
"""

from __future__ import annotations

import contextvars
import importlib.util
import os
import resource
import select
import socket
import sys
from typing import Any, NoReturn

from cellblock_seed import cuda, environment, heap, linux, orders, packets, pools, preloads, threads

_SOCKET_FD = 3
_STALE_CHECK_S = 2
_REST_S = 0.05  # before forking again, which would slow the kernel that is starting
_NO_MORE = 1  # an exit code


def _prepare(names: list[str], stash: preloads.Stash) -> None:
    from ipykernel.kernelapp import IPKernelApp

    from cellblock_seed import rehearsal

    app = IPKernelApp.instance()
    app.init_extensions = app.init_code = lambda: None  # each kernel runs these for itself
    app.initialize(["-f", "/tmp/rehearsal.json"])
    app.shell.run_cell("__import__('IPython.extensions.storemagic')", silent=True)
    importlib.import_module("cellblock_seed.live")  # or each kernel would compile it to fork

    # pandas looks for get_ipython among the builtins, to choose its display options.
    with app.shell.builtin_trap:
        for name in names:
            try:
                stash.preload(name, rehearsal.use_library)
            except Exception as error:
                raise ImportError(f"preload {name}: {error!r}") from error


def _become_seed(channel: socket.socket) -> None:
    """The rehearsal's process stays behind, with its threads, to be the gateway's handle."""
    from cellblock_seed import kernel

    orders.note_pid()
    child = threads.fork_plainly()
    if child:
        channel.close()
        os.waitpid(child, 0)
        os._exit(0)
    linux.die_with_parent()
    kernel.abandon()
    os.dup2(0, 1)
    os.dup2(0, 2)
    os.closerange(_SOCKET_FD + 1, resource.getrlimit(resource.RLIMIT_NOFILE)[0])


def _await_order(
    channel: socket.socket, assumptions: environment.Assumptions
) -> orders.Order | None:
    """Returns in a child. It is forked before the order comes, to be the sooner ready."""
    while True:
        if assumptions.are_edited(_STALE_CHECK_S):
            return None
        child = os.fork()
        if child == 0:
            break
        if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == _NO_MORE:
            return None
        select.select([channel], [], [], _REST_S)
    try:
        linux.die_with_parent()
        while not assumptions.are_stale():
            if select.select([channel], [], [], _STALE_CHECK_S)[0] and not assumptions.are_stale():
                return orders.Order(*packets.receive(channel))
            if assumptions.are_edited(_STALE_CHECK_S):
                break
    except (EOFError, OSError):
        pass
    os._exit(_NO_MORE)


def _reseed(modules: dict[str, Any]) -> None:
    """Python reseeds only its own generator after a fork."""
    if "numpy.random" in modules:
        modules["numpy.random"].seed()
    if "torch" in modules:
        modules["torch"].seed()
    if "tempfile" in modules:
        modules["tempfile"]._name_sequence = modules["tempfile"].tempdir = None


def _forget_missing_directories() -> None:
    for path, finder in list(sys.path_importer_cache.items()):
        if finder is None or path == os.getcwd():
            del sys.path_importer_cache[path]


def main() -> NoReturn:
    channel = socket.socket(fileno=_SOCKET_FD)
    channel.set_inheritable(False)
    launcher, *names = sys.argv[1:]
    if sys.path[0] == os.getcwd():
        del sys.path[0]  # as ipykernel's launcher does
    assumptions = environment.Assumptions()
    stash = preloads.Stash()
    try:
        _prepare(names, stash)
        notice = importlib.import_module("cellblock_seed.kernel").choose_plumbing()
        spec = importlib.util.find_spec(launcher)
        cuda.check_unused()
        start_pools = pools.stop([])
        assumptions.settle()
        importlib.import_module("cellblock_seed.rehearsal").rehearse(not notice, names)
        _become_seed(channel)
    except BaseException as error:
        packets.send(channel, {"error": str(error)[:500] or repr(error)})
        os._exit(1)

    from cellblock_seed import kernel

    preloaded = dict(sys.modules)
    stash.hide(assumptions.readers)
    _forget_missing_directories()
    heap.freeze()
    packets.send(channel, {"notice": notice} if notice else {})

    order = _await_order(channel, assumptions)
    if not order:
        os._exit(0)
    channel.close()
    with order.entering_jail():
        assumptions.adopt_variables(environment.parse(order.launch["env"]))
        assumptions.check_files(stash.packages())
        _reseed(preloaded)
        start_pools()
    del preloaded
    sys.argv = [(spec and spec.origin) or launcher, *order.launch["argv"][-2:]]
    kernel.serve(sys.argv[-1], contextvars.copy_context(), order)
