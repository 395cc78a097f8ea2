"""What the tests of workspaces share."""

from contextlib import contextmanager
from urllib.parse import quote


class Files:
    """The file routes beneath `base`: a session's URL, or a named workspace's."""

    def __init__(self, server, base):
        self.server = server
        self.base = base

    def url(self, path="", query=""):
        return f"{self.base}/files/{quote(path)}{query}"

    def get(self, path="", query="", **options):
        return self.server.get(self.url(path, query), **options)

    def put(self, path, body, **options):
        return self.server.request("PUT", self.url(path), body=body, **options)

    def post(self, path, **body):
        return self.server.post(self.url(path), body)

    def delete(self, path, query=""):
        return self.server.delete(self.url(path, query))

    def read(self, path):
        return self.get(path).expect(200).body

    def names(self, path=""):
        """Without the hidden ones, which a kernel makes in its home."""
        entries = self.get(path).expect(200).json["files"]
        return [entry["name"] for entry in entries if not entry["name"].startswith(".")]

    def begin(self, method, path, headers=None):
        """Sends a request's head, and returns the connection for its body and its answer."""
        connection = self.server.connection()
        connection.putrequest(method, self.server.base + self.url(path))
        for name, value in self.server.headers(headers).items():
            connection.putheader(name, value)
        connection.endheaders()
        return connection


class SessionFiles(Files):
    def run(self, code):
        """Executes `code`, which must succeed, and returns what it printed."""
        execution = self.server.post(f"{self.base}/execute", {"code": code}).expect(200).json
        assert execution["status"] == "ok", execution["error"]
        return execution["stdout"].removesuffix("\n")


@contextmanager
def session_files(gateway, **settings):
    model = gateway.post("/v1/sessions", settings).expect(201).json
    files = SessionFiles(gateway, f"/v1/sessions/{model['id']}")
    try:
        yield files
    finally:
        gateway.delete(files.base)


def refused(response, status, text):
    message = response.expect(status).json["message"]
    assert text in message, message
