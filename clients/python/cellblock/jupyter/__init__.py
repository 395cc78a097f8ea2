"""Replacements for the parts of jupyter_server's gateway client that lose messages.

Both take the gateway's URL and token from jupyter_server's `GatewayClient` settings.
"""

from .connection import WebSocketConnection
from .manager import KernelManager

__all__ = ["KernelManager", "WebSocketConnection"]
