"""The server extension. It does nothing unless the server's gateway is cellblock."""

import json
import os
import time
from pathlib import Path
from typing import Any

from jupyter_server.base.handlers import APIHandler
from jupyter_server.gateway.gateway_client import GatewayClient
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join
from tornado import web

from . import _terminals
from ._gateway import NoAnswerError, complete_settings, describe, gateway_settings, get_now, request
from ._kernels import Kernels
from .connection import WebSocketConnection
from .contents import ContentsManager

LAB_EXTENSIONS = Path(__file__).with_name("labextensions")
HOST_TERMINALS = "jupyter_server_terminals"
HEALTH_TIMEOUT_S = 10
RETRY_S = 0.5
IS_ACTIVE = "cellblock"  # a key of the server's Tornado settings


class HealthHandler(APIHandler):
    """For the page, which shows at most 140 characters of the problem."""

    _track_activity = False

    @web.authenticated
    async def get(self) -> None:
        problem = None
        try:
            if "cellblock_version" not in await request("GET", "/api", timeout=HEALTH_TIMEOUT_S):
                problem = "The gateway is not cellblock. Start JupyterLab again, now that it is up"
            await request("GET", "/api/status", timeout=HEALTH_TIMEOUT_S)
        except web.HTTPError as error:
            problem = describe(error)
        self.finish(json.dumps({"problem": problem}))


def _add_routes(server: ServerApp, routes: list[Any]) -> None:
    """They come before the server's own, and before those of extensions that load later."""
    placed = [(url_path_join(server.base_url, path), handler) for path, handler in routes]
    server.web_app.add_handlers(".*$", placed)


def _is_cellblock(server: ServerApp) -> bool:
    """One that stays silent is taken to be: the other guess would leave terminals unjailed."""
    if "kernel_websocket_connection_class" in server.config.ServerApp:
        return issubclass(server.kernel_websocket_connection_class, WebSocketConnection)
    patience_s = gateway_settings().connect_timeout
    deadline = time.monotonic() + patience_s
    has_warned = False
    while True:
        try:
            return "cellblock_version" in get_now("/api")
        except NoAnswerError as error:
            if time.monotonic() >= deadline:
                server.log.warning("%s. Going on as if it were cellblock.", describe(error))
                return True
            if not has_warned:
                server.log.warning("%s. Waiting up to %g s for it.", describe(error), patience_s)
            has_warned = True
            time.sleep(RETRY_S)
        except web.HTTPError:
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

    complete_settings()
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
    _add_routes(server, [("/cellblock/health", HealthHandler)])
    # The gateway's terminals are on named workspaces, so none would see a joined session's files.
    if server.terminals_enabled and not os.environ.get("KERNEL_SESSION_ID"):
        _add_routes(server, _terminals.HANDLERS)
        server.web_app.settings["terminals_available"] = True
