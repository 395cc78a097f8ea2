"""Background programs whose descendants can all be found afterwards."""

import contextlib
import re
import secrets
import signal
import subprocess
from pathlib import Path

import psutil

from .host import TIMEOUT_S, wait_for

SANITIZER_REPORT = re.compile(r"(Address|Leak|UndefinedBehavior)Sanitizer|: runtime error: ")
LINGER_S = 15  # how long descendants may outlive a program


class Process:
    """A running program, with its stdout and stderr in files named `logs`.out and `logs`.log."""

    def __init__(self, argv, logs, **popen):
        self.name = Path(argv[0]).name
        self._stdout = Path(f"{logs}.out")
        self._stderr = Path(f"{logs}.log")
        # A resource limit survives daemonising, a cleared environment and new namespaces,
        # so a unique soft value of a harmless one marks the whole family.
        self._mark = str(10**15 + secrets.randbelow(10**15))
        command = ["prlimit", f"--rttime={self._mark}:", "--", *map(str, argv)]
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            popen = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr} | popen
            self.popen = subprocess.Popen(command, start_new_session=True, **popen)
        self.pid = self.popen.pid

    @property
    def stdout(self):
        return self._stdout.read_text(errors="replace")

    @property
    def log(self):
        return self._stderr.read_text(errors="replace")

    def wait_until(self, condition, what):
        """Like `wait_for`, but gives up as soon as the program exits."""

        def check():
            assert self.popen.poll() is None, f"exited with {self.popen.returncode}:\n{self.log}"
            return condition()

        return wait_for(check, what)

    def wait(self, timeout=TIMEOUT_S):
        return self.popen.wait(timeout)

    def family(self, name=None):
        """The program and all its living descendants, orphans too, as psutil processes.

        With `name`, only those that are called so. Any of them may end at any moment.
        """
        members = []
        for pid in psutil.pids():
            with contextlib.suppress(OSError, psutil.Error):
                if self._mark in Path(f"/proc/{pid}/limits").read_text():
                    process = psutil.Process(pid)
                    is_wanted = name is None or process.name()[:15] == name[:15]
                    if is_wanted and process.status() != psutil.STATUS_ZOMBIE:
                        members.append(process)
        return members

    def select(self, condition):
        """Those of the family that meet `condition`. One that ends meanwhile does not."""
        chosen = []
        for process in self.family():
            with contextlib.suppress(psutil.NoSuchProcess):
                chosen += [process] * bool(condition(process))
        return chosen

    def kill(self):
        """Ends the whole family, and checks nothing."""
        self.popen.kill()
        self.popen.wait()
        wait_for(self._kill_family, f"the descendants of {self.name} to die")

    def _kill_family(self):
        members = self.family()
        for process in members:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        return not members

    def finish(self, status=0, timeout=TIMEOUT_S):
        """Waits for the exit. Fails on another status, a sanitizer report or a leftover process."""
        try:
            returned = self.wait(timeout)
            with contextlib.suppress(TimeoutError):
                wait_for(lambda: not self.family(), timeout=LINGER_S)
            leftovers = self.family()
        finally:
            self.kill()
        assert not SANITIZER_REPORT.search(self.log), f"sanitizer report:\n{self.log}"
        assert status in (None, returned), f"exited with {returned}:\n{self.log}"
        assert not leftovers, f"left processes behind: {leftovers}\n{self.log}"

    def stop(self, signal_number=signal.SIGTERM, status=0):
        """Signals the program, then checks as `finish` does."""
        self.popen.send_signal(signal_number)
        self.finish(status)
