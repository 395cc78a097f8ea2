"""The relay between a browser and the gateway, inside jupyter_server."""

import asyncio
import contextlib
from typing import Any

from jupyter_server.services.kernels.connection.base import BaseKernelWebsocketConnection
from tornado import web
from tornado.httpclient import HTTPClientError, HTTPRequest
from tornado.websocket import (
    WebSocketClientConnection,
    WebSocketClosedError,
    WebSocketError,
    WebSocketHandler,
    websocket_connect,
)

from ._upgrade import channels_url, request_options

MAX_MESSAGE_BYTES = 2**30  # out of the way: the gateway enforces the operator's limit
HANDSHAKE_TIMEOUT_S = 10
CLOSE_INTERNAL_ERROR = 1011


class WebSocketConnection(BaseKernelWebsocketConnection):
    """Passes WebSocket messages both ways unchanged, whatever their type and size.

    Name it in `--ServerApp.kernel_websocket_connection_class`. When the gateway's side closes,
    so does the browser's; the browser then redials, and the gateway replays what it missed.
    """

    _gateway: WebSocketClientConnection | None = None
    _relay: asyncio.Task[None] | None = None

    @property
    def _browser(self) -> WebSocketHandler:
        return self.websocket_handler

    async def prepare(self) -> None:
        """Dials before the browser's handshake is answered, so that it sees a failure as one."""
        self._browser.settings.setdefault("websocket_max_message_size", MAX_MESSAGE_BYTES)
        try:
            self._gateway = await self._dial()
        except (HTTPClientError, OSError, WebSocketError) as error:
            status = 404 if getattr(error, "code", None) == 404 else 502
            raise web.HTTPError(status, "cannot reach the kernel's gateway: %s", error) from error
        asyncio.get_running_loop().call_later(HANDSHAKE_TIMEOUT_S, self._drop_if_unused)

    async def _dial(self) -> WebSocketClientConnection:
        header = self._browser.request.headers.get("Sec-WebSocket-Protocol", "")
        protocol = self._browser.select_subprotocol([name.strip() for name in header.split(",")])
        gateway = await websocket_connect(
            HTTPRequest(channels_url(self.kernel_id, self.session_id), **request_options()),
            max_message_size=MAX_MESSAGE_BYTES,
            subprotocols=[protocol] if protocol else None,
        )
        # Tornado has a second limit, of 100 MiB a frame, with no parameter.
        protocol_state: Any = gateway.protocol
        protocol_state.stream.max_buffer_size = MAX_MESSAGE_BYTES
        return gateway

    def _drop_if_unused(self) -> None:
        """Tornado reports neither a refused handshake nor an abandoned one."""
        if self._relay is None:
            self.disconnect()

    async def connect(self) -> None:
        assert self._gateway is not None
        self._browser.set_nodelay(True)
        self._relay = asyncio.create_task(self._relay_to_browser(self._gateway))

    async def _relay_to_browser(self, gateway: WebSocketClientConnection) -> None:
        # Reads to the end even once the browser has gone, or Tornado would never see the close.
        while (message := await gateway.read_message()) is not None:
            with contextlib.suppress(WebSocketClosedError):
                await self._browser.write_message(message, binary=isinstance(message, bytes))
        self._browser.close(gateway.close_code or CLOSE_INTERNAL_ERROR, gateway.close_reason)

    def handle_incoming_message(self, incoming_msg: str | bytes) -> None:
        assert self._gateway is not None
        with contextlib.suppress(WebSocketClosedError):
            self._gateway.write_message(incoming_msg, binary=isinstance(incoming_msg, bytes))

    def disconnect(self) -> None:
        if self._gateway is not None:
            self._gateway.close()
