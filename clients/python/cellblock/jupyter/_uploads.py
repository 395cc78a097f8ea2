"""JupyterLab sends a large file in numbered pieces, and the gateway takes a file whole."""

import tempfile
from dataclasses import dataclass, field
from typing import IO

from tornado import web

FIRST, LAST = 1, -1
MAX_UPLOADS = 64


@dataclass
class Upload:
    file: IO[bytes] = field(default_factory=tempfile.TemporaryFile)
    pieces: int = 0


class Uploads:
    """Nobody reports an abandoned upload, so the one that is longest silent makes room."""

    def __init__(self) -> None:
        self._by_path: dict[str, Upload] = {}

    def add(self, path: str, number: int, data: bytes, max_bytes: int) -> IO[bytes] | None:
        """After the last piece, returns the file for the caller to read and close."""
        upload = self._by_path.pop(path, None)
        if upload and number not in (upload.pieces + 1, LAST):
            upload.file.close()
            upload = None
        if upload is None and number != FIRST:
            raise web.HTTPError(400, f"piece {number} of {path} is out of order: upload it again")
        upload = upload or Upload()
        if upload.file.tell() + len(data) > max_bytes:
            upload.file.close()
            raise too_large(path, max_bytes)
        upload.file.write(data)
        upload.pieces += 1
        if number == LAST:
            upload.file.seek(0)
            return upload.file
        if len(self._by_path) == MAX_UPLOADS:
            self._by_path.pop(next(iter(self._by_path))).file.close()
        self._by_path[path] = upload
        return None


def too_large(path: str, max_bytes: int) -> web.HTTPError:
    return web.HTTPError(413, f"{path} is over ContentsManager.max_file_bytes, {max_bytes}")
