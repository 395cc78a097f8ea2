"""Takes a seed's child into a jail, where init adopts it."""

from __future__ import annotations

import contextlib
import os
import resource
import socket
from collections.abc import Iterator
from typing import NoReturn

from cellblock_seed import entry, packets, threads

_JAIL_LIMITS = (resource.RLIMIT_FSIZE, resource.RLIMIT_NOFILE)  # and see entry.py
_OOM_SCORE = "/proc/self/oom_score_adj"

# Libraries notice a fork by a change of pid, and each jail numbers its processes afresh.
_former_pids: set[int] = set()


def note_pid() -> None:
    """For a process that is about to fork a seed."""
    threads.load()
    _former_pids.add(os.getpid())


def set_oom_score(score: int) -> None:
    """Linux refuses a score below the one that the gateway was given."""
    with contextlib.suppress(OSError), open(_OOM_SCORE, "w") as file:
        file.write(str(score))


def _enter(jail: int, cgroups: list[int], user: int | None) -> None:
    for cgroup in cgroups:
        os.write(cgroup, b"0")
        os.close(cgroup)
    if user is not None:
        # The jail's owner needs no capability to enter it.
        os.setresgid(user, user, user)
        os.setresuid(user, user, user)
    entry.enter(jail)


def _take_limits_of_init() -> None:
    for limit in _JAIL_LIMITS:
        with contextlib.suppress(ValueError):  # a fork cannot raise its parent's
            resource.setrlimit(limit, resource.prlimit(1, limit))


def _skip_former_pids() -> None:
    """In a new jail the next pid is known."""
    while os.getpid() + 1 in _former_pids:
        threads.become_child(with_hooks=False)


class Order:
    """What an order for one kernel brings. The caller is a process with one thread."""

    def __init__(self, order: packets.Packet, fds: list[int]) -> None:
        self._seed_socket = socket.socket(fileno=fds[0])
        self._seed_socket.setblocking(True)  # whatever the user's default time-out
        self._jail = fds[1:]
        self._user = order.get("user")
        self.launch: packets.Packet = {}
        self.is_confirmed = False

    @contextlib.contextmanager
    def entering_jail(self) -> Iterator[None]:
        """The caller exits. Its descendant runs the block in the jail, with `launch` filled in,
        and must then `confirm` or `give_up`."""
        try:
            if self._jail:
                # All of this comes before the first child, which is what the jail can see.
                _enter(self._jail[0], self._jail[1:], self._user)
                threads.become_child(with_hooks=False)
                _take_limits_of_init()
                _skip_former_pids()
            threads.become_child()
            while os.getpid() in _former_pids:
                threads.become_child()
            os.setsid()
            self.launch, stdio = packets.receive(self._seed_socket)
            for number, fd in enumerate(stdio):
                os.dup2(fd, number)
                os.close(fd)
            set_oom_score(self.launch["oom_score"])
            try:
                os.chdir(self.launch["cwd"])
            except OSError:
                os.chdir(self.launch["home"])
            yield
        except BaseException as error:
            self.give_up(error)

    def confirm(self) -> None:
        """Until now, init would start a template's kernel cold if this process ended."""
        packets.send(self._seed_socket, {"pid": os.getpid()})
        self._seed_socket.close()
        self.is_confirmed = True

    def give_up(self, error: BaseException) -> NoReturn:
        why = str(error) or repr(error)
        with contextlib.suppress(OSError):
            packets.send(self._seed_socket, {"error": why[:500]})
        os._exit(0)
