"""Kills a gateway of the test's own at a system call, or keeps its threads in one."""

import os
import shutil
import subprocess
from contextlib import contextmanager

from .host import require


@contextmanager
def _injecting(gateway, call, injection, *flags):
    strace = require(shutil.which("strace"), "strace")
    require(os.geteuid() == 0, "root, to trace a process that is no child of the tracer")
    argv = [strace, "-f", "-b", "execve", "-o", os.devnull, "-p", str(gateway.process.pid)]
    argv += [f"--trace={call}", f"--inject={call}:{injection}", *flags]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as tracer:
        try:
            greeting = tracer.stderr.readline()
            assert "attached" in greeting, greeting
            yield
        finally:
            tracer.kill()


def killed_at(gateway, call, number):
    """Meanwhile, the gateway gets SIGKILL as one of its threads makes its `number`th such call."""
    return _injecting(gateway, call, f"signal=KILL:when={number}")


def failing_at(gateway, call, number, error):
    """Meanwhile, each thread's `number`th such call fails with that errno."""
    return _injecting(gateway, call, f"error={error}:when={number}")


def stuck_in(gateway, call, *paths):
    """Meanwhile, each thread that makes the call, on one of `paths` if there are any, waits."""
    return _injecting(gateway, call, "delay_enter=600s", *(f"--trace-path={p}" for p in paths))
