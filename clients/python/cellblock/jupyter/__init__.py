"""What jupyter_server's gateway client lacks: the kernels' files, jailed terminals, and a relay
that loses nothing. As a server extension, it puts them to use for a cellblock gateway.

All take the gateway's URL and token from jupyter_server's `GatewayClient` settings.
"""

from .connection import WebSocketConnection
from .contents import ContentsManager
from .manager import KernelManager

__all__ = ["ContentsManager", "KernelManager", "WebSocketConnection"]


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": "cellblock.jupyter._extension"}]
