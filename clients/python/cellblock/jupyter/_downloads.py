"""Serves /files from the gateway, a piece at a time."""

import mimetypes
import posixpath
from typing import Any

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import JupyterHandler
from tornado import web
from tornado.iostream import StreamClosedError

from ._gateway import stream

PASSED_ON = ("Accept-Ranges", "Content-Length", "Content-Range", "Last-Modified")


def _content_type(path: str) -> str:
    kind, encoding = mimetypes.guess_type(f"/{path}")
    if encoding or not kind:
        return "application/octet-stream"
    return f"{kind}; charset=UTF-8" if kind == "text/plain" else kind


class DownloadHandler(JupyterHandler):
    auth_resource = "contents"

    def initialize(self, **_: Any) -> None:
        pass

    @property
    def content_security_policy(self) -> str:
        """A page that a kernel wrote gets an origin of its own."""
        return f"{super().content_security_policy}; sandbox allow-scripts"

    @web.authenticated
    @authorized
    async def get(self, path: str) -> None:
        self.check_xsrf_cookie()
        contents: Any = self.contents_manager
        wanted = {"Range": self.request.headers["Range"]} if "Range" in self.request.headers else {}
        params = {"hidden": 1} if contents.allow_hidden else {}
        url = contents.url_of(path, "/files")

        async with stream(self.request.method or "GET", url, wanted, params=params) as answer:
            self.set_status(answer.status_code)
            self.set_header("Content-Type", _content_type(path))
            self.set_header("Cache-Control", "no-cache")
            for name in PASSED_ON:
                if name in answer.headers:
                    self.set_header(name, answer.headers[name])
            if self.get_argument("download", None):
                self.set_attachment_header(posixpath.basename(path))
            try:
                await self.flush()
                async for piece in answer.aiter_bytes():
                    self.write(piece)
                    await self.flush()
            except StreamClosedError:
                pass  # the browser has left

    head = get
