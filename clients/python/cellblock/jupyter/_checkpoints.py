"""One saved version of each file, where jupyter_server keeps it on a local disk."""

from contextlib import suppress
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any

from jupyter_server.services.contents.checkpoints import AsyncCheckpoints
from tornado import web

from cellblock import FileInfo, Files, NotFound

from ._workspace import RemoteWorkspace

CHECKPOINT_ID = "checkpoint"


def modified(info: FileInfo) -> datetime:
    return datetime.fromisoformat(info.modified_at.replace("Z", "+00:00"))


def _place(path: str, checkpoint_id: str = CHECKPOINT_ID) -> str:
    if checkpoint_id != CHECKPOINT_ID:
        raise web.HTTPError(404, f"there is no checkpoint {checkpoint_id}")
    file = PurePosixPath(path.strip("/"))
    return str(file.parent / ".ipynb_checkpoints" / f"{file.stem}-{checkpoint_id}{file.suffix}")


def _model(info: FileInfo) -> dict[str, Any]:
    return {"id": CHECKPOINT_ID, "last_modified": modified(info)}


def _copy(files: Files, path: str, to: str) -> FileInfo:
    files.stat(path)  # fails before the upload makes any directory
    return files.write(to, files.chunks(path))


class Checkpoints(AsyncCheckpoints):
    @property
    def _workspace(self) -> RemoteWorkspace:
        manager: Any = self.parent
        workspace: RemoteWorkspace = manager.workspace
        return workspace

    async def create_checkpoint(self, contents_mgr: object, path: str) -> dict[str, Any]:
        file, place = path.strip("/"), _place(path)
        return _model(await self._workspace.run(lambda files: _copy(files, file, place)))

    async def restore_checkpoint(self, contents_mgr: object, checkpoint_id: str, path: str) -> None:
        file, place = path.strip("/"), _place(path, checkpoint_id)
        await self._workspace.run(lambda files: _copy(files, place, file))

    async def rename_checkpoint(self, checkpoint_id: str, old_path: str, new_path: str) -> None:
        old, new = _place(old_path, checkpoint_id), _place(new_path, checkpoint_id)
        await self._workspace.run(lambda files: files.move(old, new, overwrite=True))

    async def delete_checkpoint(self, checkpoint_id: str, path: str) -> None:
        place = _place(path, checkpoint_id)
        await self._workspace.run(lambda files: files.delete(place))

    async def list_checkpoints(self, path: str) -> list[dict[str, Any]]:
        def look(files: Files) -> list[dict[str, Any]]:
            with suppress(NotFound):
                return [_model(files.stat(_place(path)))]
            return []

        return await self._workspace.run(look)
