"""The JupyterLab of `cellblock lab`. gateway/cli/lab_process.h says how it is started."""

import fcntl
import ipaddress
import json
import os
import secrets
import shutil
import signal
import socket
import sys
import zlib
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from jupyter_server.serverapp import ServerApp
from jupyterlab.commands import get_user_settings_dir  # type: ignore[import-untyped]
from jupyterlab.labapp import LabApp  # type: ignore[import-untyped]
from tornado import web
from tornado.log import gen_log
from traitlets.config import Config

from . import _confinement
from ._gateway import describe, get_now
from ._kernels import LastingSessions, SleepingKernels
from .connection import WebSocketConnection
from .contents import ContentsManager

LINK_FD = 3
USUAL_PORTS = range(20000, 30000)
SPARE_PORTS = 50

Plan = dict[str, Any]


class StartError(Exception):
    pass


class Server(ServerApp):
    """Quits at the first signal, with no question."""

    def init_signal(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: self.stop(from_signal=True))


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _gateway_url(text: str) -> str:
    """No message quotes it, since it may hold a secret."""
    url = text if "://" in text or text.startswith("unix:") else f"http://{text}"
    if not url.startswith(("http://", "https://")):
        raise StartError("--url must start with http:// or https://")
    if set("?#@") & set(url):
        raise StartError("--url cannot have a user or a query; a token goes in CELLBLOCK_TOKEN")
    return url.rstrip("/")


def _gateway_token(plan: Plan, url: str) -> str:
    """The token of this machine's own gateway is never sent to another."""
    usual = Path(plan["usual_token_file"])
    if "token" in plan:
        return str(plan["token"])
    return usual.read_text().strip() if _is_loopback(url) and usual.exists() else ""


def _address(listen: str | None, home: Path) -> dict[str, Any]:
    """Each folder has a port of its own, so a tab that was left open never saves into another."""
    if not listen:
        port = USUAL_PORTS[zlib.crc32(bytes(home)) % len(USUAL_PORTS)]
        return {"ip": "127.0.0.1", "port": port, "port_retries": SPARE_PORTS}
    if listen.startswith("unix:"):
        return {"sock": listen.removeprefix("unix:"), "open_browser": False}
    host, _, number = listen.rpartition(":")
    if not host or not number.isdecimal() or int(number) > 65535:
        raise StartError("--listen takes HOST:PORT, [IPV6]:PORT or unix:PATH")
    return {"ip": host.strip("[]"), "port": int(number), "port_retries": 0}


def _limits(words: list[str]) -> dict[str, Any]:
    try:
        return {name: json.loads(value) for name, value in (word.split("=") for word in words)}
    except ValueError:
        raise StartError("--limit takes NAME=NUMBER") from None


def _config(plan: Plan, home: Path) -> Config:
    url = _gateway_url(plan["url"])
    config = Config()
    config.GatewayClient = Config(url=url, auth_token=_gateway_token(plan, url))
    config.GatewayClient.ws_url = "ws" + url.removeprefix("http")
    config.IdentityProvider.token = secrets.token_hex(24)
    config.ContentsManager.folder = plan.get("folder", "")
    config.SessionManager.database_filepath = str(home / "notebooks.db")
    config.LastingSessions.limits = _limits(plan["limits"])
    config.ServerApp = Config(
        jpserver_extensions={"jupyterlab": True, __package__: True},
        reraise_server_extension_failures=True,
        kernel_websocket_connection_class=WebSocketConnection,
        contents_manager_class=ContentsManager,
        kernel_manager_class=SleepingKernels,
        session_manager_class=LastingSessions,
        root_dir=os.getcwd(),
        base_url="/",
        allow_root=True,
        log_level="ERROR",
        open_browser=plan["opens_browser"],
    )
    config.ServerApp.update(_address(plan.get("listen"), home))
    config.LabApp = Config(
        log_level="ERROR",
        open_browser=config.ServerApp.open_browser,
        extension_manager="readonly",
        news_url=None,
        check_for_updates_class="jupyterlab.NeverCheckForUpdate",
    )
    return config


def _move_in(plan: Plan) -> Path:
    """Settings and signatures are apart from those of the user's own Jupyter, which has unjailed
    terminals, and must not trust what a page here has saved."""
    home = Path(plan["home"])
    (home / "empty").mkdir(mode=0o700, parents=True, exist_ok=True)
    os.chdir(home / "empty")
    try:
        fcntl.flock(os.open(home, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise StartError(f"another cellblock lab is open on {plan['title']}") from None
    if not (home / "settings").exists() and os.path.isdir(usual := get_user_settings_dir()):
        shutil.copytree(usual, home / "settings", ignore_dangling_symlinks=True)
    os.environ.update(plan["variables"])
    os.environ.update(
        JUPYTER_CONFIG_DIR=str(home / "config"),
        JUPYTER_DATA_DIR=str(home / "data"),
        JUPYTER_RUNTIME_DIR=str(home / "runtime"),
        JUPYTERLAB_WORKSPACES_DIR=str(home / "layouts"),
        JUPYTERLAB_SETTINGS_DIR=str(home / "settings"),
    )
    for folder in set(plan.get("writable", [])):
        if place := _confinement.find_exposed(Path(folder)):
            raise StartError(
                f"JupyterLab takes code from {place}, which kernels could change through "
                f"{folder}. Open another folder, or install JupyterLab outside this one"
            )
    return home


def _check_gateway() -> None:
    try:
        get_now("/api/contents", content="0")
    except web.HTTPError as error:
        cause = describe(error)
        hint = ". Give it in CELLBLOCK_TOKEN, or with --token-file" * cause.endswith("the token")
        raise StartError(cause + hint) from None


def _open(plan: Plan) -> Server:
    config = _config(plan, _move_in(plan))
    server = Server.instance(
        config=config, jpserver_extensions=config.ServerApp.jpserver_extensions
    )
    server.cli_config = Config(config)  # no file of the system's overrides it
    # Other server extensions run programs here: git, language servers and the like.
    server.initialize([], find_extensions=False, starter_extension=LabApp.name)
    _check_gateway()
    _close_routes(server)

    # Tornado looks on this disk for each kernel's logo, which has come from the gateway.
    gen_log.addFilter(lambda record: "Could not open static file" not in str(record.msg))
    settings = server.web_app.settings
    settings["log_function"] = lambda handler: None
    page = settings["page_config_data"]
    page.update(buildAvailable=False, buildCheck=False, serverRoot=plan["title"])
    settings["page_config_hook"] = _without_idle_plugins
    return server


def _close_routes(server: Server) -> None:
    server.web_app.add_handlers(".*$", _confinement.ROUTES)
    rules = server.web_app.default_router.rules
    rules.insert(0, rules.pop(-2))  # ahead of JupyterLab's, which were added earlier


def _without_idle_plugins(_: object, page: dict[str, Any]) -> dict[str, Any]:
    disabled = {*page.get("disabledExtensions", []), *_confinement.IDLE_PLUGINS}
    return page | {"disabledExtensions": sorted(disabled)}


def _announce(server: Server, plan: Plan, link: socket.socket) -> None:
    query = f"lab?token={server.identity_provider.token}"
    address = f"{server.connection_url}{query}"
    print(f"JupyterLab is open on {plan['title']}, with every kernel and terminal in a jail:")
    print(f"\n  {address}\n\nCtrl-C quits, and keeps each notebook's variables.", flush=True)
    if "folder" not in plan:
        return

    def quit_with_gateway() -> None:
        server.io_loop.remove_handler(link)
        server.stop()

    link.sendall(b"\n")
    server.io_loop.add_handler(link, lambda *_: quit_with_gateway(), server.io_loop.READ)


def main() -> None:
    link = socket.socket(fileno=LINK_FD)
    link.set_inheritable(False)
    plan = json.loads(link.makefile("rb").readline())
    SleepingKernels.is_gateway_ours = "folder" in plan
    try:
        server = _open(plan)
    except (StartError, OSError) as error:
        sys.exit(f"cellblock: {error}")
    server.io_loop.add_callback(_announce, server, plan, link)
    server.start()
