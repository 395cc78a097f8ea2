"""The files that go into a session of one call, and those that come out."""

import base64
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from . import _folders
from ._route import Route
from .errors import NotFound
from .files import AsyncFiles
from .models import Execution, Json

Inputs = Mapping[str, str | bytes | os.PathLike[str]]


def encode_files(files: Inputs) -> Json:
    """A string is a file's text, and a path names a local file."""
    encoded: Json = {}
    for path, content in files.items():
        data = Path(content).read_bytes() if isinstance(content, os.PathLike) else content
        encoded[path] = (
            data if isinstance(data, str) else {"base64": base64.b64encode(data).decode()}
        )
    return encoded


async def collect(
    root: Route, execution: Execution, workspace: str | None, target: Path, keep: bool
) -> None:
    """Downloads what it wrote. The session stays if that fails, so that nothing is lost."""
    if not execution.files and not execution.files_truncated:
        return
    session = root / "sessions" / execution.session_id
    files = AsyncFiles((root / "workspaces" / workspace if workspace else session) / "files")
    choice = _folders.without(()) if execution.files_truncated else _folders.only(execution.files)
    target.mkdir(parents=True, exist_ok=True)
    await _folders.download(files, "~", target, choice)
    if not keep:
        with suppress(NotFound):
            await session.delete()
