"""jupyter_server's terminal routes, answered by jailed shells on the gateway."""

import json
import os
from typing import Any

from jupyter_core.utils import ensure_async
from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler, JupyterHandler
from jupyter_server.base.websocket import WebSocketMixin
from jupyter_server.utils import url_path_join
from tornado import web
from tornado.websocket import WebSocketHandler

from ._gateway import gateway_settings, open_socket, request
from ._relay import Relay

ROUTE = "/api/terminals"


class TerminalsHandler(APIHandler):
    auth_resource = "terminals"

    @web.authenticated
    @authorized
    async def get(self) -> None:
        self.finish(json.dumps(await request("GET", ROUTE)))

    @web.authenticated
    @authorized
    async def post(self) -> None:
        """Only this server chooses the jail: a page's scripts may be a kernel's."""
        wish = self.get_json_body() or {}
        kernels: Any = self.kernel_manager
        body = {
            "name": wish.get("name"),
            "cwd": kernels.cwd_for_path(str(wish.get("cwd") or "")),
            "env": {name: text for name, text in os.environ.items() if name.startswith("KERNEL_")},
        }
        self.finish(json.dumps(await request("POST", ROUTE, json=body, timeout=None)))


class TerminalHandler(APIHandler):
    auth_resource = "terminals"

    @web.authenticated
    @authorized
    async def get(self, name: str) -> None:
        self.finish(json.dumps(await request("GET", f"{ROUTE}/{name}")))

    @web.authenticated
    @authorized
    async def delete(self, name: str) -> None:
        await request("DELETE", f"{ROUTE}/{name}")
        self.set_status(204)
        self.finish()


class TerminalSocket(WebSocketMixin, WebSocketHandler, JupyterHandler):
    _relay: Relay

    async def get(self, *args: Any, **kwargs: Any) -> None:
        user = self.current_user
        if not user or not await ensure_async(
            self.authorizer.is_authorized(self, user, "execute", "terminals")
        ):
            raise web.HTTPError(403)
        url = url_path_join(gateway_settings().ws_url or "", "terminals/websocket", args[0])
        self._relay = Relay(self, await open_socket(url))
        await super().get(*args, **kwargs)

    def open(self, *args: str, **kwargs: str) -> None:
        super().open(*args, **kwargs)
        self._relay.start()

    def on_message(self, message: str | bytes) -> None:
        self._relay.send(message)

    def on_close(self) -> None:
        self._relay.close()


HANDLERS = [
    (ROUTE, TerminalsHandler),
    (ROUTE + r"/(\w+)", TerminalHandler),
    (r"/terminals/websocket/(\w+)", TerminalSocket),
]
