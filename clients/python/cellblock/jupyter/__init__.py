"""What jupyter_server's gateway client lacks: remote files, and a relay that loses nothing.

All take the gateway's URL and token from jupyter_server's `GatewayClient` settings.
"""

from .connection import WebSocketConnection
from .contents import ContentsManager
from .manager import KernelManager

__all__ = ["ContentsManager", "KernelManager", "WebSocketConnection"]
