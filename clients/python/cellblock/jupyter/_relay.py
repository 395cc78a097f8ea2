"""Joins a browser's WebSocket to one of the gateway's."""

import asyncio
import contextlib

from tornado.websocket import WebSocketClientConnection, WebSocketClosedError, WebSocketHandler

HANDSHAKE_TIMEOUT_S = 10
CLOSE_INTERNAL_ERROR = 1011


class Relay:
    """Passes messages both ways unchanged. When the gateway's side closes, so does the browser's.

    Make it before the browser's handshake is answered, so that it sees a failure to dial as one.
    """

    def __init__(self, browser: WebSocketHandler, gateway: WebSocketClientConnection) -> None:
        self._browser = browser
        self._gateway = gateway
        self._task: asyncio.Task[None] | None = None
        # Tornado reports neither a refused handshake nor an abandoned one.
        self._expiry = asyncio.get_running_loop().call_later(HANDSHAKE_TIMEOUT_S, self.close)

    def start(self) -> None:
        self._expiry.cancel()
        self._browser.set_nodelay(True)
        self._task = asyncio.create_task(self._pass_to_browser())

    async def _pass_to_browser(self) -> None:
        gateway = self._gateway
        # Reads to the end even once the browser has gone, or Tornado would never see the close.
        while (message := await gateway.read_message()) is not None:
            with contextlib.suppress(WebSocketClosedError):
                await self._browser.write_message(message, binary=isinstance(message, bytes))
        self._browser.close(gateway.close_code or CLOSE_INTERNAL_ERROR, gateway.close_reason)

    def send(self, message: str | bytes) -> None:
        with contextlib.suppress(WebSocketClosedError):
            self._gateway.write_message(message, binary=isinstance(message, bytes))

    def close(self) -> None:
        self._gateway.close()
