"""The workspace that this server's kernels see, for callers on its event loop."""

import asyncio
import os
import ssl
from collections.abc import Callable
from typing import Any, TypeVar

from tornado import web

from cellblock import APIError, Client, Error, Files, NotFound, Unauthorized
from cellblock.files import LiteralFiles

from ._upgrade import gateway_settings

DEFAULT_WORKSPACE = "jupyter"
RECONNECT_S = 3  # the file browser polls, and a person would rather hear of a failed save

T = TypeVar("T")


def _tls() -> ssl.SSLContext:
    settings = gateway_settings()
    context = ssl.create_default_context(cafile=settings.ca_certs or None)
    if settings.client_cert:
        context.load_cert_chain(settings.client_cert, settings.client_key or None)
    if not settings.validate_cert:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


class RemoteWorkspace:
    """That of KERNEL_SESSION_ID, or else KERNEL_WORKSPACE, which it sets if that is empty."""

    def __init__(self) -> None:
        url = gateway_settings().url
        self._client = Client(url, token="", tls=_tls(), reconnect_s=RECONNECT_S)
        self._session_id = os.environ.get("KERNEL_SESSION_ID", "")
        self._name = os.environ.get("KERNEL_WORKSPACE") or DEFAULT_WORKSPACE
        self._files: Files | None = None
        if not self._session_id:
            # jupyter_server sends its own KERNEL_* variables with each start.
            os.environ["KERNEL_WORKSPACE"] = self._name

    def __str__(self) -> str:
        what = f"session {self._session_id}" if self._session_id else f"workspace {self._name}"
        return f"{what} at {self._client.url}"

    def _open(self) -> Files:
        if self._session_id:
            return self._client.session(self._session_id).files
        return self._client.workspace(self._name).create().files

    def _run(self, action: Callable[[Files], T]) -> T:
        files = self._files = self._files or LiteralFiles(self._open())
        try:
            return action(files)
        except NotFound:
            self._files = None  # in case it is the workspace itself that has been deleted
            raise

    async def run(self, action: Callable[[Files], T]) -> T:
        """Runs `action` on a thread. A failure becomes the HTTP error for the browser."""
        options: dict[str, Any] = gateway_settings().load_connection_args()  # renews the token
        self._client.headers.update(options.get("headers", {}))
        try:
            return await asyncio.to_thread(self._run, action)
        except Unauthorized as error:  # a 401 would say that the browser's own login is wrong
            raise web.HTTPError(502, "the gateway refuses this server's token") from error
        except APIError as error:
            raise web.HTTPError(error.status, error.message) from error
        except Error as error:
            raise web.HTTPError(502, str(error)) from error
        except (ValueError, IsADirectoryError, NotADirectoryError) as error:
            raise web.HTTPError(400, str(error)) from error
