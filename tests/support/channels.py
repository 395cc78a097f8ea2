"""A client for a kernel's WebSocket."""

import uuid
from dataclasses import dataclass
from datetime import datetime, timezone

import websocket

from . import framing

V1 = "v1.kernel.websocket.jupyter.org"
OUTPUT_TYPES = ("stream", "display_data", "update_display_data", "execute_result", "error")


class Message(dict):
    """A Jupyter message as a dict, with shorthands."""

    type = property(lambda self: self["header"]["msg_type"])
    id = property(lambda self: self["header"]["msg_id"])
    parent_id = property(lambda self: self["parent_header"].get("msg_id"))
    channel = property(lambda self: self["channel"])
    content = property(lambda self: self["content"])
    buffers = property(lambda self: self["buffers"])
    state = property(lambda self: self.content.get("execution_state"))


@dataclass
class Execution:
    """The answer to one request: its reply, and every message that it caused, in order."""

    reply: Message
    messages: list[Message]

    @property
    def status(self):
        return self.reply.content["status"]

    @property
    def outputs(self):
        return self.of_type(*OUTPUT_TYPES)

    @property
    def stdout(self):
        return self._stream("stdout")

    @property
    def stderr(self):
        return self._stream("stderr")

    @property
    def result(self):
        """The plain text of the cell's value, or None."""
        values = self.of_type("execute_result")
        return values[0].content["data"]["text/plain"] if values else None

    def of_type(self, *types):
        return [message for message in self.messages if message.type in types]

    def ok(self):
        assert self.status == "ok", self.reply.content
        return self

    def _stream(self, name):
        streams = (message.content for message in self.of_type("stream"))
        return "".join(stream["text"] for stream in streams if stream["name"] == name)


class Channels:
    """One connection. Messages that a wait passes over stay in `pending` for later waits.

    `socket` is the underlying websocket-client object, for sending bytes of your own. A refused
    upgrade raises `websocket.WebSocketBadStatusException`; a closed socket, `ConnectionError`.
    """

    def __init__(self, http, kernel_id, *, v1=False, session_id=None, headers=None, query=""):
        self.session_id = session_id or str(uuid.uuid4())
        self.pending = []
        self.close_code = None
        self._encode = framing.encode_v1 if v1 else framing.encode_legacy
        self._decode = framing.decode_v1 if v1 else framing.decode_legacy
        path = f"{http.base}/api/kernels/{kernel_id}/channels?session_id={self.session_id}{query}"
        headers = http.headers(headers)
        connection = http.socket()
        self.socket = websocket.create_connection(
            f"ws://{http.host}{path}",
            socket=connection,
            timeout=connection.gettimeout(),
            host=headers.pop("Host", http.host),
            header=headers,
            subprotocols=[V1] if v1 else None,
            suppress_origin=True,
            skip_utf8_validation=True,  # slow; _read decodes strictly anyway
        )

    def message(
        self, msg_type, content=None, *, channel="shell", buffers=(), parent=None, **header
    ):
        """Builds a message without sending it. Extra keywords join the header."""
        defaults = {
            "msg_id": uuid.uuid4().hex,
            "msg_type": msg_type,
            "session": self.session_id,
            "username": "test",
            "date": datetime.now(timezone.utc).isoformat(),
            "version": "5.3",
        }
        return Message(
            header=defaults | header,
            parent_header=parent["header"] if parent else {},
            metadata={},
            content=content or {},
            channel=channel,
            buffers=list(buffers),
        )

    def send_message(self, message):
        data = self._encode(message)
        (self.socket.send_text if isinstance(data, str) else self.socket.send_bytes)(data)
        return message["header"]["msg_id"]

    def send(self, msg_type, content=None, **options):
        """Sends a message (options as for `message`), and returns its id."""
        return self.send_message(self.message(msg_type, content, **options))

    def receive(self, msg_type=None, *, parent=None, where=None):
        """Takes the oldest message of this type, with this parent id, for which `where` holds."""

        def wanted(message):
            return (
                msg_type in (None, message.type)
                and parent in (None, message.parent_id)
                and (where is None or where(message))
            )

        for index, message in enumerate(self.pending):
            if wanted(message):
                return self.pending.pop(index)
        while not wanted(message := self._read()):
            self.pending.append(message)
        return message

    def request(self, msg_type, content=None, **options):
        """Sends a request, and returns its reply."""
        msg_id = self.send(msg_type, content, **options)
        return self.receive(msg_type.removesuffix("_request") + "_reply", parent=msg_id)

    def submit(self, code, **content):
        """Sends a cell without waiting, and returns its id. Keywords join the request's content."""
        defaults = {
            "code": code,
            "silent": False,
            "store_history": True,
            "user_expressions": {},
            "allow_stdin": False,
            "stop_on_error": False,  # or ipykernel may abort a cell sent just after an error
        }
        return self.send("execute_request", defaults | content)

    def collect(self, msg_id):
        """Waits for both the reply to `msg_id` and its idle status."""
        messages, reply, idle = [], None, False
        while not (reply and idle):
            message = self.receive(parent=msg_id)
            messages.append(message)
            idle = idle or message.state == "idle"
            if message.channel in ("shell", "control"):
                reply = message
        return Execution(reply, messages)

    def execute(self, code, **content):
        return self.collect(self.submit(code, **content))

    def close(self):
        self.socket.close(timeout=1)
        self.socket.shutdown()

    def _read(self):
        try:
            opcode, data = self.socket.recv_data()
        except websocket.WebSocketConnectionClosedException as error:
            raise ConnectionError("closed without a close frame") from error
        if opcode == websocket.ABNF.OPCODE_CLOSE:
            self.close_code = int.from_bytes(data[:2], "big")
            raise ConnectionError(f"closed with {self.close_code}: {data[2:].decode()}")
        is_text = opcode == websocket.ABNF.OPCODE_TEXT
        return Message(self._decode(data.decode() if is_text else data))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
