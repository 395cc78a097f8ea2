"""The server extension. It does nothing unless the server's gateway is cellblock."""

import json
import os
from pathlib import Path
from typing import Any

from jupyter_server.base.handlers import APIHandler
from jupyter_server.gateway.gateway_client import GatewayClient
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join
from tornado import web

from . import _terminals
from ._gateway import describe, get_now, request
from ._kernels import Kernels
from .connection import WebSocketConnection
from .contents import ContentsManager

LAB_EXTENSIONS = Path(__file__).with_name("labextensions")
HOST_TERMINALS = "jupyter_server_terminals"
HEALTH_TIMEOUT_S = 10
IS_ACTIVE = "cellblock"  # a key of the server's Tornado settings


class HealthHandler(APIHandler):
    """For the page, which shows at most 140 characters of the problem."""

    _track_activity = False

    @web.authenticated
    async def get(self) -> None:
        problem = None
        try:
            await request("GET", "/api/status", timeout=HEALTH_TIMEOUT_S)
        except web.HTTPError as error:
            problem = describe(error)
        self.finish(json.dumps({"problem": problem}))


def add_routes(server: ServerApp, routes: list[Any]) -> None:
    """They come before the server's own, and before those of extensions that load later."""
    placed = [(url_path_join(server.base_url, path), handler) for path, handler in routes]
    server.web_app.add_handlers(".*$", placed)


def _is_cellblock(server: ServerApp) -> bool:
    if "kernel_websocket_connection_class" in server.config.ServerApp:
        return issubclass(server.kernel_websocket_connection_class, WebSocketConnection)
    try:
        return "cellblock_version" in get_now("/api")
    except web.HTTPError as error:
        if error.__cause__:
            server.log.warning("%s. If that is cellblock, start Jupyter after it.", describe(error))
        return False


def _shares_root(server: ServerApp) -> bool:
    """Whether the kernels see the server's own folder already, through a mount."""
    try:
        profile = os.environ.get("KERNEL_PROFILE", "")
        return bool(get_now("/api/mounted", path=server.root_dir, profile=profile)["path"])
    except web.HTTPError:
        return False


def _link_jupyter_server_extension(server: ServerApp) -> None:
    extensions = server.extension_manager
    for name in extensions.extensions.keys() - {__package__}:
        extensions.link_extension(name)  # JupyterLab's own config may name the gateway
    if not GatewayClient.instance(parent=server).gateway_enabled or not _is_cellblock(server):
        return

    chosen = server.config.ServerApp
    server.tornado_settings[IS_ACTIVE] = True
    if "kernel_websocket_connection_class" not in chosen:
        server.kernel_websocket_connection_class = WebSocketConnection
    if "kernel_manager_class" not in chosen:
        server.kernel_manager_class = Kernels
    if "contents_manager_class" not in chosen and not _shares_root(server):
        server.contents_manager_class = ContentsManager
    if HOST_TERMINALS in extensions.extensions:
        extensions.extensions[HOST_TERMINALS].enabled = False
    for point in extensions.extension_points.values():
        if hasattr(point.app, "extra_labextensions_path"):
            app: Any = point.app
            app.extra_labextensions_path = [*app.extra_labextensions_path, str(LAB_EXTENSIONS)]


def _load_jupyter_server_extension(server: ServerApp) -> None:
    if not server.tornado_settings.get(IS_ACTIVE):
        return
    add_routes(server, [("/cellblock/health", HealthHandler)])
    # The gateway's terminals are on named workspaces, so none would see a joined session's files.
    if server.terminals_enabled and not os.environ.get("KERNEL_SESSION_ID"):
        add_routes(server, _terminals.HANDLERS)
        server.web_app.settings["terminals_available"] = True
