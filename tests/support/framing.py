"""The two ways of putting a Jupyter message in a WebSocket message."""

import json
import struct
from itertools import accumulate, pairwise

PARTS = ("header", "parent_header", "metadata", "content")


def encode_legacy(message):
    """Returns text, or bytes if the message has buffers."""
    buffers = message.get("buffers")
    text = json.dumps({key: value for key, value in message.items() if key != "buffers"})
    if not buffers:
        return text
    parts = [text.encode(), *buffers]
    starts = accumulate(map(len, parts[:-1]), initial=4 * (len(parts) + 1))
    return b"".join([struct.pack(f">{len(parts) + 1}I", len(parts), *starts), *parts])


def decode_legacy(data):
    if isinstance(data, str):
        return {"buffers": []} | json.loads(data)
    (count,) = struct.unpack_from(">I", data)
    offsets = [*struct.unpack_from(f">{count}I", data, 4), len(data)]
    text, *buffers = (data[start:end] for start, end in pairwise(offsets))
    return json.loads(text.decode()) | {"buffers": buffers}


def encode_v1(message):
    parts = [message["channel"].encode(), *(json.dumps(message[key]).encode() for key in PARTS)]
    parts += message.get("buffers", [])
    count = len(parts) + 1
    offsets = accumulate(map(len, parts), initial=8 * (count + 1))
    return b"".join([struct.pack(f"<{count + 1}Q", count, *offsets), *parts])


def decode_v1(data):
    (count,) = struct.unpack_from("<Q", data)
    offsets = struct.unpack_from(f"<{count}Q", data, 8)
    assert offsets[-1] == len(data)
    channel, *parts = (data[start:end] for start, end in pairwise(offsets))
    message = {key: json.loads(part.decode()) for key, part in zip(PARTS, parts[:4], strict=True)}
    return message | {"channel": channel.decode(), "buffers": parts[4:]}
