"""Streams between the gateway and a file of this machine."""

import os
import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from pathlib import Path
from typing import BinaryIO

from ._connections import CHUNK_BYTES
from ._runtime import Runtime
from .errors import Error

LocalPath = str | os.PathLike[str]


async def read(runtime: Runtime, file: BinaryIO, size: int | None) -> AsyncIterator[bytes]:
    """Exactly `size` bytes, or else all that there are."""
    while size != 0:
        chunk = await runtime.offload(file.read, min(size or CHUNK_BYTES, CHUNK_BYTES))
        if not chunk and size:
            raise Error(f"{file.name} shrank while it was being uploaded")
        if not chunk:
            return
        size = size and size - len(chunk)
        yield chunk


def draft_beside(file: Path) -> Path:
    return file.with_name(f".cellblock-{secrets.token_hex(8)}")


async def store(
    runtime: Runtime, chunks: AsyncGenerator[bytes, None], file: Path, mode: int, *, umask: bool
) -> Path:
    """Whole or not at all. It replaces a link, and does not write through it."""
    draft = draft_beside(file)
    try:
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as output:
            if not umask:
                draft.chmod(mode)
            async with aclosing(chunks):
                async for chunk in chunks:
                    await runtime.offload(output.write, chunk)
        return draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
