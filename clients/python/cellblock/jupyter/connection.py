"""The relay between a browser and a kernel on the gateway, inside jupyter_server."""

from jupyter_server.services.kernels.connection.base import BaseKernelWebsocketConnection

from ._gateway import MAX_MESSAGE_BYTES, channels_url, open_socket
from ._relay import Relay


class WebSocketConnection(BaseKernelWebsocketConnection):
    """Passes WebSocket messages both ways unchanged, whatever their type and size.

    When the gateway's side closes, so does the browser's; the browser then redials, and the
    gateway replays what it missed.
    """

    _relay: Relay

    async def prepare(self) -> None:
        browser = self.websocket_handler
        browser.settings.setdefault("websocket_max_message_size", MAX_MESSAGE_BYTES)
        offered = browser.request.headers.get("Sec-WebSocket-Protocol", "").split(",")
        protocol = browser.select_subprotocol([name.strip() for name in offered])
        url = channels_url(self.kernel_id, self.session_id)
        self._relay = Relay(browser, await open_socket(url, protocol))

    async def connect(self) -> None:
        self._relay.start()

    def handle_incoming_message(self, incoming_msg: str | bytes) -> None:
        self._relay.send(incoming_msg)

    def disconnect(self) -> None:
        self._relay.close()
