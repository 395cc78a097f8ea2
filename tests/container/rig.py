"""What the tests in boot.py's machine share. It has none of the packages that `support` needs."""

import json
import os
import subprocess
import time
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

ROOT = Path(__file__).parents[2]
TIMEOUT_S = int(os.environ["CELLBLOCK_TIMEOUT_S"])
[DEB] = Path(os.environ["CELLBLOCK_BUILD"]).glob("cellblock_*.deb")
TOKEN = "0123456789abcdef" * 3

# Emulation is slow, so nothing is started ahead. A session may reach its gateway's own port.
CONFIG = {
    "start_timeout_s": TIMEOUT_S,
    "peer_timeout_s": 60,
    "profiles": {
        "default": {
            "pool": 0,
            "network": {"allow": ["127.0.0.1:9888"], "allow_private": ["127.0.0.1/32"]},
        }
    },
}


def attempt(*command):
    """Its status, and all that it printed."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, text=True, timeout=3 * TIMEOUT_S, **streams)
    return done.returncode, done.stdout


def run(*command):
    status, output = attempt(*command)
    assert status == 0, output
    return output


def wait_for(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(1)


def doctor(image, *flags):
    status, report = attempt("podman", "run", "--rm", "--network=none", *flags, image, "doctor")
    print(report)
    return status, " ".join(report.split())


class Server:
    def __init__(self, address):
        self.url = f"http://{address}"

    def fetch(self, path, body=None, method=None):
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = Request(self.url + path, data, headers, method=method)
        try:
            with urlopen(request, timeout=TIMEOUT_S) as reply:
                return reply.read().decode()
        except HTTPError as refusal:
            raise AssertionError(f"{path}: {refusal.read()}") from None

    def call(self, path, body=None, method=None):
        return json.loads(self.fetch(path, body, method))

    def passes(self, probe):
        try:
            urlopen(self.url + probe, timeout=TIMEOUT_S).close()
        except OSError:
            return False
        return True

    def cell(self, session, code):
        done = self.call(f"/v1/sessions/{session}/execute", {"code": code})
        assert done["status"] == "ok", done["text"]
        return done["text"].strip()

    def use(self):
        """Has the shim, the jail's helper and the proxy work. Gives a session in which x is 42."""
        session = self.call("/v1/sessions", {})["id"]
        self.cell(session, "x = 42; open('kept', 'w').write('text')")
        fetch = "import urllib.request as r; r.urlopen('http://127.0.0.1:9888/healthz').status"
        proxied = (
            f"import os; os.environ.pop('no_proxy', 0); os.environ.pop('NO_PROXY', 0); {fetch}"
        )
        assert self.cell(session, proxied) == "200"

        command = {"command": "mkdir d && chmod g+s d && test -g d && tty", "terminal": {}}
        done = self.call(f"/v1/sessions/{session}/commands", command | {"mode": "wait"})
        assert (done["exit_code"], done["stdout"][:9]) == (0, "/dev/pts/")

        self.cell(session, "live = (n for n in [7])")  # saved state would leave this behind
        fork = self.call(f"/v1/sessions/{session}/fork", {})["id"]
        assert self.cell(fork, "x, next(live)") == "(42, 7)"
        self.fetch(f"/v1/sessions/{fork}", method="DELETE")
        return session

    def has_all_of(self, session):
        text = self.cell(session, "x, open('kept').read()")
        print(text)  # a notice of what was left behind comes first
        return text.endswith("(42, 'text')")
