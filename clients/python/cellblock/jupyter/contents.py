"""A contents manager that shows the workspace in which the server's kernels run."""

import base64
import hashlib
import mimetypes
import posixpath
from contextlib import suppress
from datetime import datetime, timezone
from typing import Any

import nbformat
from jupyter_server.files.handlers import FilesHandler
from jupyter_server.services.contents.manager import AsyncContentsManager
from tornado import web
from traitlets import Integer, default

from cellblock import Conflict, FileInfo, Files, Forbidden, InvalidRequest, NotFound
from cellblock.files import HOME

from ._checkpoints import Checkpoints, modified
from ._uploads import FIRST, Uploads, too_large
from ._workspace import RemoteWorkspace

PIECE_BYTES = 2**20

Model = dict[str, Any]


def _stat(files: Files, path: str) -> FileInfo:
    """A link that leads nowhere, or out of the workspace, still has to be shown to be deleted."""
    with suppress(NotFound, Forbidden, Conflict, InvalidRequest):
        return files.stat(path)
    return files.stat(path, follow_links=False)


def _list(files: Files, path: str) -> list[FileInfo]:
    entries = []
    for entry in files.list(path):
        if entry.type == "symlink":
            with suppress(NotFound):
                entries.append(_stat(files, posixpath.join(path, entry.name)))
        elif entry.type != "other":
            entries.append(entry)
    return entries


def _read(files: Files, path: str, max_bytes: int) -> bytes:
    data = bytearray()
    for chunk in files.chunks(path):
        data += chunk
        if len(data) > max_bytes:
            raise too_large(path, max_bytes)
    return bytes(data)


def _describe(path: str, info: FileInfo, kind: str | None = None) -> Model:
    if info.type == "directory":
        kind = "directory"
    kind = kind or ("notebook" if path.endswith(".ipynb") else "file")
    return {
        "name": posixpath.basename(path),
        "path": path,
        "type": kind,
        "writable": True,
        "created": modified(info),
        "last_modified": modified(info),
        "size": None if kind == "directory" else info.size,
        "mimetype": mimetypes.guess_type(f"/{path}")[0] if kind == "file" else None,
        "content": None,
        "format": None,
        "hash": None,
        "hash_algorithm": None,
    }


def _file_content(model: Model, data: bytes, format: str | None) -> Model:
    if format != "base64":
        try:
            text = data.decode()
            return {
                "content": text,
                "format": "text",
                "mimetype": model["mimetype"] or "text/plain",
            }
        except UnicodeDecodeError:
            if format == "text":
                raise web.HTTPError(
                    400, f"{model['path']} is not UTF-8 encoded", reason="bad format"
                ) from None
    mimetype = model["mimetype"] or "application/octet-stream"
    return {"content": base64.b64encode(data).decode(), "format": "base64", "mimetype": mimetype}


def _file_bytes(model: Model, path: str) -> bytes:
    content, format = model["content"], model.get("format")
    if format not in ("text", "base64") or not isinstance(content, str):
        raise web.HTTPError(400, 'a file\'s content is a string, in the format "text" or "base64"')
    try:
        if format == "text":
            return content.encode()
        return base64.b64decode("".join(content.split()), validate=True)
    except ValueError as error:
        raise web.HTTPError(400, f"cannot save {path}: {error}") from error


class RemoteFilesHandler(FilesHandler):
    """Serves /files through the contents manager. The stock class also expects a local file."""

    def initialize(self, *_: Any, **__: Any) -> None:
        super().initialize(path="")

    def compute_etag(self) -> None:
        return None


class ContentsManager(AsyncContentsManager):
    """Name it in `--ServerApp.contents_manager_class`, on a server that has a `--gateway-url`."""

    max_file_bytes = Integer(2**30, help="The largest file to open or upload.").tag(config=True)

    @default("checkpoints_class")
    def _default_checkpoints_class(self) -> type[Checkpoints]:
        return Checkpoints

    @default("files_handler_class")
    def _default_files_handler_class(self) -> type[FilesHandler]:
        return RemoteFilesHandler

    def __init__(self, **kwargs: Any) -> None:
        self.workspace = RemoteWorkspace()
        self._uploads = Uploads()
        super().__init__(**kwargs)
        # jupyter_server looks for a kernel's directory on its own disk, and has no setting for it.
        if (kernels := getattr(self.parent, "kernel_manager", None)) is not None:
            kernels.cwd_for_path = lambda path, **_: str(HOME / path.strip("/"))

    def info_string(self) -> str:
        return f"Serving the files of cellblock's {self.workspace}"

    def get_kernel_path(self, path: str, model: Model | None = None) -> str:
        return posixpath.dirname(path.strip("/"))

    async def is_hidden(self, path: str) -> bool:
        return any(name.startswith(".") for name in path.split("/"))

    async def _type_of(self, path: str) -> str | None:
        def look(files: Files) -> str | None:
            with suppress(NotFound):
                return _stat(files, path.strip("/")).type
            return None

        return await self.workspace.run(look)

    async def file_exists(self, path: str) -> bool:
        return await self._type_of(path) not in (None, "directory")

    async def dir_exists(self, path: str) -> bool:
        return await self._type_of(path) == "directory"

    async def exists(self, path: str) -> bool:
        return await self._type_of(path) is not None

    async def get(
        self,
        path: str,
        content: bool = True,
        type: str | None = None,
        format: str | None = None,
        require_hash: bool = False,
    ) -> Model:
        path = path.strip("/")
        info = await self.workspace.run(lambda files: _stat(files, path))
        is_directory = info.type == "directory"
        if type and is_directory != (type == "directory"):
            raise web.HTTPError(400, f"{path} is not a {type}", reason="bad type")

        model = _describe(path, info, type)
        if is_directory and content:
            model |= {"content": await self._listing(path), "format": "json"}
        elif not is_directory and (content or require_hash):
            data = await self.workspace.run(lambda files: _read(files, path, self.max_file_bytes))
            if require_hash:
                model |= {"hash": hashlib.sha256(data).hexdigest(), "hash_algorithm": "sha256"}
            if content and model["type"] == "notebook":
                model |= {"content": self._parse_notebook(data, path), "format": "json"}
                self.validate_notebook_model(model)
            elif content:
                model |= _file_content(model, data, format)
        if is_directory and require_hash:  # jupyter_server refuses a model without one
            model |= {"hash": "", "hash_algorithm": "sha256"}
        self.emit(data={"action": "get", "path": path})
        return model

    async def _listing(self, path: str) -> list[Model]:
        return [
            _describe(posixpath.join(path, entry.name), entry)
            for entry in await self.workspace.run(lambda files: _list(files, path))
            if self.should_list(entry.name) and (self.allow_hidden or entry.name[0] != ".")
        ]

    def _parse_notebook(self, data: bytes, path: str) -> Any:
        """Signatures stay on this machine, so output that a kernel put in a file is untrusted."""
        try:
            notebook = nbformat.reads(data.decode("utf-8-sig"), 4, capture_validation_error={})
        except Exception as error:  # nbformat raises whatever the file's shape leads to
            raise web.HTTPError(400, f"Unreadable Notebook: {path} {error!r}") from error
        self.mark_trusted_cells(notebook, path)
        return notebook

    async def save(self, model: Model, path: str) -> Model:
        path = path.strip("/")
        kind, piece = model.get("type"), model.get("chunk")
        if kind not in (("file",) if piece else ("file", "notebook", "directory")):
            raise web.HTTPError(400, f"cannot save {path} with the type {kind!r}")
        if kind != "directory" and "content" not in model:
            raise web.HTTPError(400, f"no content was sent for {path}")
        if piece in (None, FIRST):
            self.run_pre_save_hooks(model=model, path=path)

        if kind == "directory":
            saved = _describe(path, await self.workspace.run(lambda files: files.mkdir(path)))
        elif kind == "notebook":
            saved = await self._save_notebook(model["content"], path)
        elif piece is not None:
            saved = await self._save_piece(piece, _file_bytes(model, path), path)
        else:
            saved = await self._write(_file_bytes(model, path), path, "file")
        self.emit(data={"action": "save", "path": path})
        return saved

    async def _write(self, data: bytes, path: str, kind: str) -> Model:
        return _describe(path, await self.workspace.run(lambda f: f.write(path, data)), kind)

    async def _save_notebook(self, content: Any, path: str) -> Model:
        problem: Model = {}
        try:
            notebook = nbformat.from_dict(content)
            self.check_and_sign(notebook, path)
            text = nbformat.writes(notebook, capture_validation_error=problem)
        except Exception as error:
            raise web.HTTPError(400, f"{path} is not a notebook: {error!r}") from error
        saved = await self._write(f"{text}\n".encode(errors="backslashreplace"), path, "notebook")
        self.validate_notebook_model(saved, validation_error=problem)
        return saved

    async def _save_piece(self, number: int, data: bytes, path: str) -> Model:
        file = self._uploads.add(path, number, data, self.max_file_bytes)
        if file is None:
            now = datetime.now(timezone.utc).isoformat()
            return _describe(path, FileInfo(posixpath.basename(path), path, "file", 0, now))
        with file:
            pieces = iter(lambda: file.read(PIECE_BYTES), b"")
            return _describe(path, await self.workspace.run(lambda f: f.write(path, pieces)))

    async def delete_file(self, path: str) -> None:
        await self.workspace.run(lambda files: files.delete(path.strip("/"), recursive=True))

    async def rename_file(self, old_path: str, new_path: str) -> None:
        await self.workspace.run(lambda files: files.move(old_path.strip("/"), new_path.strip("/")))
