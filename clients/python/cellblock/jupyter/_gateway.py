"""Requests to the gateway that jupyter_server's `GatewayClient` settings name."""

import contextlib
import functools
import json
import os
import socket
import ssl
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import quote

import httpx
from jupyter_server.gateway.gateway_client import GatewayClient
from jupyter_server.utils import url_path_join
from tornado import web
from tornado.httpclient import HTTPClientError, HTTPRequest
from tornado.websocket import WebSocketClientConnection, WebSocketError, websocket_connect

from cellblock import __version__

DEFAULT_WORKSPACE = "jupyter"
MAX_MESSAGE_BYTES = 2**30  # out of the way: the gateway enforces the operator's limit
TIMEOUT = httpx.Timeout(120, connect=5)

# A link that died while this machine slept is silent, and would otherwise look idle for ever.
KEEPALIVE = {"TCP_KEEPIDLE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3, "TCP_USER_TIMEOUT": 60_000}


def gateway_settings() -> GatewayClient:
    settings = GatewayClient.instance()
    if not settings.url:
        raise RuntimeError("no gateway is named: set JUPYTER_GATEWAY_URL or --gateway-url")
    return settings


def channels_url(kernel_id: str, session_id: str) -> str:
    settings = gateway_settings()
    url = url_path_join(settings.ws_url or "", settings.kernels_endpoint, kernel_id, "channels")
    return f"{url}?session_id={quote(session_id, safe='')}"


def request_options() -> dict[str, Any]:
    """Keywords for Tornado's `HTTPRequest`: the token, TLS settings and timeouts."""
    # This header tells the gateway that binary and large messages are welcome.
    headers = {"Cellblock-Client": __version__}
    options: dict[str, Any] = gateway_settings().load_connection_args(headers=headers)
    return options


def complete_settings() -> None:
    """Adds what jupyter_server's own requests lack, and has no setting for."""
    settings = gateway_settings()
    request_options()  # fills in the rest
    arguments = settings._connection_args
    if settings.ca_certs:  # it heeds them only beside a client certificate
        arguments["ca_certs"] = settings.ca_certs
    for name in ("Profile", "Image"):  # they decide which kernelspecs there are
        if value := os.environ.get(f"KERNEL_{name.upper()}"):
            arguments.setdefault("headers", {})[f"Cellblock-{name}"] = value


def place_headers() -> dict[str, str]:
    """Makes files and terminals those of the kernels, whose starts carry the same variables."""
    chosen = {
        "Cellblock-Session": os.environ.get("KERNEL_SESSION_ID"),
        "Cellblock-Workspace": os.environ.get("KERNEL_WORKSPACE"),
        "Cellblock-Profile": os.environ.get("KERNEL_PROFILE"),
    }
    return {name: value for name, value in chosen.items() if value}


def _headers() -> dict[str, str]:
    given = request_options().get("headers", {})
    return {name: value.strip() for name, value in given.items()} | place_headers()


def _tls() -> ssl.SSLContext | bool:
    settings = gateway_settings()
    if not str(settings.url).lower().startswith("https:"):
        return False  # saves loading the certificates
    context = ssl.create_default_context(cafile=settings.ca_certs or None)
    if settings.client_cert:
        context.load_cert_chain(settings.client_cert, settings.client_key or None)
    if not settings.validate_cert:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _client_options() -> dict[str, Any]:
    # Tornado, which carries the kernels, takes no proxy from the environment either.
    return {"base_url": gateway_settings().url, "verify": _tls(), "trust_env": False}


@functools.cache
def _client() -> httpx.AsyncClient:
    return httpx.AsyncClient(timeout=TIMEOUT, **_client_options())


class NoAnswerError(web.HTTPError):
    """Nothing has been heard from the gateway itself."""


def _unreachable(error: Exception) -> web.HTTPError:
    cause = str(error) or type(error).__name__
    return NoAnswerError(502, f"Cannot reach the gateway at {gateway_settings().url}: {cause}")


def _refusal(answer: httpx.Response) -> web.HTTPError:
    """A 401 would tell the browser that its own login is wrong, and a 503 that this server is
    down."""
    if answer.status_code == 401:
        return web.HTTPError(502, f"The gateway at {gateway_settings().url} refuses the token")
    try:
        body = dict(answer.json())
    except (ValueError, TypeError):
        body = {}
    status = answer.status_code if 400 <= answer.status_code != 503 else 502
    reason = body.get("reason") if body.get("reason") in ("bad format", "bad type") else None
    kind = NoAnswerError if answer.status_code in (502, 503, 504) else web.HTTPError
    return kind(status, body.get("message") or answer.reason_phrase, reason=reason)


def describe(error: web.HTTPError) -> str:
    return (error.log_message or "").replace("%%", "%")


def get_now(path: str, /, **params: str) -> Any:
    """Blocks, so it is for the server's start. Fails as `request` does."""
    try:
        with httpx.Client(timeout=TIMEOUT.connect, **_client_options()) as client:
            answer = client.get(path, params=params, headers=_headers())
        if not answer.is_success:
            raise _refusal(answer)
        return answer.json()
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise web.HTTPError(502, f"{gateway_settings().url} is not a gateway") from error
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
        raise _unreachable(error) from error


@contextlib.asynccontextmanager
async def stream(
    method: str, path: str, headers: dict[str, str] | None = None, **options: Any
) -> AsyncIterator[httpx.Response]:
    """A failure becomes the `web.HTTPError` for the browser. `options` are httpx's."""
    headers = _headers() | (headers or {})
    try:
        async with _client().stream(method, path, headers=headers, **options) as answer:
            if not answer.is_success:
                await answer.aread()
                raise _refusal(answer)
            yield answer
    except httpx.HTTPError as error:
        raise _unreachable(error) from error


async def request(method: str, path: str, **options: Any) -> Any:
    """The answer's JSON, or None if it is empty."""
    async with stream(method, path, **options) as answer:
        return answer.json() if await answer.aread() else None


def _keep_alive(link: socket.socket) -> None:
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in KEEPALIVE.items():
        if hasattr(socket, name):
            link.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


async def open_socket(url: str, protocol: str | None = None) -> WebSocketClientConnection:
    options: dict[str, Any] = request_options() | {"headers": _headers()}
    try:
        gateway = await websocket_connect(
            HTTPRequest(url, **options),
            max_message_size=MAX_MESSAGE_BYTES,
            subprotocols=[protocol] if protocol else None,
        )
    except (HTTPClientError, OSError, WebSocketError) as error:
        is_gone = getattr(error, "code", None) == 404
        raise (web.HTTPError(404) if is_gone else _unreachable(error)) from error

    state: Any = gateway.protocol
    # Tornado has a second limit, of 100 MiB a frame, with no parameter.
    state.stream.max_buffer_size = MAX_MESSAGE_BYTES
    if state.stream.socket:
        _keep_alive(state.stream.socket)
    return gateway
