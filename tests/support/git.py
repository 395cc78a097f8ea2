"""Real git: repositories for a test to make, and a server for jails to clone them from."""

import base64
import os
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .host import require
from .loopback import ADDRESS, Background

ENV = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{who}_NAME": "Ada" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "ada@example.test" for who in ("AUTHOR", "COMMITTER")},
}


def git(folder, *argv, input=None, env=None):
    """Its output, as bytes. It must succeed."""
    program = require(shutil.which("git"), "git")
    env = ENV | (env or {})
    done = subprocess.run([program, *argv], cwd=folder, env=env, input=input, capture_output=True)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout


def commit(folder, **files):
    """Writes the files, commits everything, and returns the commit's id."""
    if not (folder / ".git").exists():
        folder.mkdir(parents=True, exist_ok=True)
        git(folder, "init", "--initial-branch=main")
    for name, text in files.items():
        (folder / name).write_text(text)
    git(folder, "add", "--all")
    git(folder, "commit", "--message=A change")
    return git(folder, "rev-parse", "HEAD").decode().strip()


class GitServer(Background, ThreadingHTTPServer):
    """Serves the repositories in `root`. One named private needs `credentials`, and one named slow
    sets `reached` and then waits for `released`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path, _, query = self.path.partition("?")
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            secret = "Basic " + base64.b64encode(self.server.credentials.encode()).decode()
            if path.startswith("/slow/"):
                self.server.reached.set()
                self.server.released.wait()
                return
            if path.startswith("/private/") and self.headers["Authorization"] != secret:
                self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="a"\r\n\r\n')
                return
            cgi = {
                "GIT_PROJECT_ROOT": str(self.server.root),
                "GIT_HTTP_EXPORT_ALL": "1",
                "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
                "REQUEST_METHOD": self.command,
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            }
            answer = git(self.server.root, "http-backend", input=body, env=cgi)
            status = b"404 No" if answer.startswith(b"Status: 404") else b"200 OK"
            self.wfile.write(b"HTTP/1.0 %b\r\n%b" % (status, answer))

        do_POST = do_GET

        def log_message(self, *_):
            pass

    def __init__(self, root, credentials):
        super().__init__((ADDRESS, 0), self.Handler)
        self.root, self.credentials = root, credentials
        self.reached, self.released = threading.Event(), threading.Event()
        self.host = f"{ADDRESS}:{self.port}"
