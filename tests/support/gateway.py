import json
import os
import re
import secrets
import signal
from contextlib import contextmanager

from .http import Http
from .isolation import ISOLATION, with_isolation
from .kernel import Kernel
from .process import SANITIZER_REPORT

READY = re.compile(r"\Acellblock is listening on (.+)\n")


# With CELLBLOCK_START=cold no kernel comes from a template. Otherwise all do, but only a gateway
# that is `as_shipped` spends seconds on preloads and a pool.
STARTS_COLD = os.environ.get("CELLBLOCK_START") == "cold" or ISOLATION != "jail"


def with_starts(config, as_shipped):
    starts = {"warm": False} if STARTS_COLD else {} if as_shipped else {"preload": [], "pool": 0}
    profiles = {"default": {}, "strict": {}} | (config or {}).get("profiles", {})
    profiles = {name: starts | each for name, each in profiles.items()}
    return with_isolation((config or {}) | {"profiles": profiles})


def flag_value(flags, name):
    return flags[flags.index(name) + 1] if name in flags else None


class Gateway(Http):
    """`cellblock serve`, running in a `Scratch` and ready for requests.

    Whatever `flags`, `config` and `env` leave open gets a default: a free loopback port, a new
    state directory and a random CELLBLOCK_TOKEN. Pass `env={"CELLBLOCK_TOKEN": None}` for none.
    """

    def __init__(self, scratch, *flags, config=None, env=None, as_shipped=False):
        self.scratch = scratch
        self._stopped = False
        self._as_shipped = as_shipped
        flags = [str(flag) for flag in flags]
        settings = config or {}
        name = f"gateway-{len(scratch.processes)}"
        chosen_state = flag_value(flags, "--state-dir") or settings.get("state_dir")
        self.state_dir = scratch.home / chosen_state if chosen_state else scratch.path / name

        if not chosen_state:
            flags += ["--state-dir", self.state_dir]
        if "--listen" not in flags and "listen" not in settings:
            flags += ["--listen", "127.0.0.1:0"]
        if "--config" not in flags:
            config = with_starts(config, as_shipped)
            self.config_file = scratch.write(f"{name}.json", json.dumps(config, default=str))
            self.config_file.chmod(0o600)
            flags += ["--config", self.config_file]
        if "token" not in settings and not settings.get("allow_anonymous"):
            env = {"CELLBLOCK_TOKEN": secrets.token_hex(24)} | (env or {})

        self.process = scratch.spawn(scratch.cellblock, "serve", *flags, env=env)
        ready = self.process.wait_until(lambda: READY.match(self.process.stdout), "the gateway")
        super().__init__(
            ready[1],
            token=(env or {}).get("CELLBLOCK_TOKEN") or settings.get("token") or self._own_token(),
            ca_file=flag_value(flags, "--tls-cert") or settings.get("tls", {}).get("cert"),
            base=flag_value(flags, "--base-url") or settings.get("base_url"),
        )

    def _own_token(self):
        file = self.state_dir / "token"
        return file.read_text().strip() if file.exists() else None

    @property
    def log(self):
        return self.process.log

    def start_kernel(self, name=None, env=None):
        return Kernel.start(self, name, env)

    def reload(self, config):
        """Rewrites the config file and sends SIGHUP. Returns what the log then says."""
        seen = len(self.log)
        self.config_file.write_text(json.dumps(with_starts(config, self._as_shipped), default=str))
        self.process.popen.send_signal(signal.SIGHUP)
        self.process.wait_until(lambda: "reloaded" in self.log[seen:], "the reload")
        return self.log[seen:]

    def check(self):
        """Fails if the gateway has exited, or if it or a helper has made a sanitizer report."""
        assert self.process.popen.poll() is None, f"the gateway has exited:\n{self.log}"
        assert not SANITIZER_REPORT.search(self.log), f"sanitizer report:\n{self.log}"

    def stop(self, signal_number=signal.SIGTERM, status=0):
        """Fails on another exit status, a sanitizer report or a leftover process. Acts once."""
        if not self._stopped:
            self._stopped = True
            self.process.stop(signal_number, status)

    @contextmanager
    def suspended(self):
        """Holds the gateway alone with SIGSTOP. Its sessions run on."""
        self.process.popen.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.popen.send_signal(signal.SIGCONT)

    def crash(self):
        """Sends SIGKILL to the gateway alone. Its sessions wait for the next one."""
        self._stopped = True
        self.process.popen.kill()
        self.process.wait()

    def leave(self):
        """Stops a gateway that has `keep_sessions`, so its sessions' processes are no leftovers."""
        self._stopped = True
        self.process.popen.terminate()
        assert self.process.wait() == 0, self.log
        assert not SANITIZER_REPORT.search(self.log), f"sanitizer report:\n{self.log}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
