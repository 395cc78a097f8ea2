"""The gateway's settings, and what goes in the request that opens a kernel's WebSocket."""

from typing import Any
from urllib.parse import quote

from jupyter_server.gateway.gateway_client import GatewayClient
from jupyter_server.utils import url_path_join

from cellblock import __version__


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
