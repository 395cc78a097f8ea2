"""A contents manager that shows the files that the server's kernels see.

The gateway does the work, so this machine's disk is never touched, and no link leads onto it.
"""

import copy
import json
import os
import posixpath
from datetime import datetime
from typing import Any
from urllib.parse import quote

import nbformat
from jupyter_server.services.contents.manager import AsyncContentsManager
from tornado import web
from traitlets import Integer, Unicode, default

from ._downloads import DownloadHandler
from ._gateway import DEFAULT_WORKSPACE, gateway_settings, request

HOME = "/home/user"

Model = dict[str, Any]


def _with_times(model: Model) -> Model:
    for key in model.keys() & {"created", "last_modified"}:
        model[key] = datetime.fromisoformat(model[key].replace("Z", "+00:00"))
    return model


class ContentsManager(AsyncContentsManager):
    """Of KERNEL_SESSION_ID, or else of KERNEL_WORKSPACE, which it sets if that is empty."""

    folder = Unicode(help="The folder of the workspace to show, if not all.").tag(config=True)
    max_file_bytes = Integer(
        2**30, help="The largest file to open, which this server then holds in memory."
    ).tag(config=True)
    delete_to_trash = False  # JupyterLab words its question by this

    @default("files_handler_class")
    def _default_files_handler_class(self) -> type[DownloadHandler]:
        return DownloadHandler

    def __init__(self, **kwargs: Any) -> None:
        gateway_settings()  # fails early, and by name, when there is no URL
        super().__init__(**kwargs)
        if not os.environ.get("KERNEL_SESSION_ID") and not os.environ.get("KERNEL_WORKSPACE"):
            # jupyter_server sends its own KERNEL_* variables with each start.
            os.environ["KERNEL_WORKSPACE"] = DEFAULT_WORKSPACE
        # jupyter_server looks for a kernel's directory on its own disk, and has no setting for it.
        if (kernels := getattr(self.parent, "kernel_manager", None)) is not None:
            kernels.cwd_for_path = lambda path, **_: posixpath.join(HOME, self._remote(path))

    def info_string(self) -> str:
        name = os.environ.get("KERNEL_SESSION_ID") or os.environ["KERNEL_WORKSPACE"]
        return f"Serving the files of {name} at {gateway_settings().url}"

    def get_kernel_path(self, path: str, model: Model | None = None) -> str:
        return posixpath.dirname(path.strip("/"))

    def _remote(self, path: str) -> str:
        return f"{self.folder}/{path.strip('/')}".strip("/")

    def url_of(self, path: str, route: str = "/api/contents") -> str:
        # An HTTP client would resolve these, and so reach other routes with this server's token.
        if {".", ".."} & set(path.split("/")):
            raise web.HTTPError(404, "a path cannot hold . or ..")
        return f"{route}/{quote(self._remote(path), errors='replace')}"

    def _local(self, model: Model) -> Model:
        model["path"] = model["path"].removeprefix(self.folder).strip("/")
        model["name"] = posixpath.basename(model["path"])
        if model["type"] == "directory":
            model["content"] = model["content"] and [self._local(m) for m in model["content"]]
        return _with_times(model)

    async def _ask(self, method: str, path: str, body: Model | None = None, **params: Any) -> Any:
        params = {name: value for name, value in params.items() if value is not None}
        if self.allow_hidden:
            params["hidden"] = 1
        content = None if body is None else json.dumps(body)
        return await request(method, self.url_of(path), content=content, params=params)

    async def is_hidden(self, path: str) -> bool:
        return any(name.startswith(".") for name in path.split("/"))

    async def _type_of(self, path: str) -> str | None:
        try:
            return str((await self._ask("GET", path, content=0))["type"])
        except web.HTTPError as error:
            if error.status_code != 404:
                raise
            return None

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
        if content and type != "directory":
            await self._check_size(path)
        wishes: Model = {"content": int(content), "type": type, "format": format}
        model = self._local(await self._ask("GET", path, hash=int(require_hash), **wishes))
        if content and model["type"] == "notebook":
            model["content"] = self._parse_notebook(model["content"], path)
            self.validate_notebook_model(model)
        if content and model["type"] == "directory":
            model["content"] = [m for m in model["content"] if self.should_list(m["name"])]
        if require_hash and model["type"] == "directory":  # jupyter_server insists on one
            model |= {"hash": "", "hash_algorithm": "sha256"}
        self.emit(data={"action": "get", "path": model["path"]})
        return model

    async def _check_size(self, path: str) -> None:
        if ((await self._ask("GET", path, content=0))["size"] or 0) > self.max_file_bytes:
            limit = f"ContentsManager.max_file_bytes, {self.max_file_bytes}"
            raise web.HTTPError(413, f"{path} is over {limit}. It can still be downloaded")

    def _parse_notebook(self, content: Model, path: str) -> Any:
        """Signatures stay on this machine, so output that a kernel put in a file is untrusted."""
        try:
            notebook = nbformat.reads(json.dumps(content), 4, capture_validation_error={})
        except Exception as error:  # nbformat raises whatever the file's shape leads to
            raise web.HTTPError(400, f"Unreadable Notebook: {path} {error!r}") from error
        self.mark_trusted_cells(notebook, path)
        return notebook

    async def save(self, model: Model, path: str) -> Model:
        if model.get("chunk") in (None, 1):
            self.run_pre_save_hooks(model=model, path=path)
        body = {key: model[key] for key in model.keys() & {"type", "format", "content", "chunk"}}
        if body.get("type") == "notebook" and "content" in body:
            try:
                body["content"] = nbformat.from_dict(body["content"])
                # On its own, the second would take a bad shape for a damaged store, and empty that.
                self.notary.check_cells(copy.deepcopy(body["content"]))
                self.check_and_sign(body["content"], path)
            except Exception as error:
                raise web.HTTPError(400, f"{path} is not a notebook: {error!r}") from error
        saved = self._local(await self._ask("PUT", path, body))
        self.emit(data={"action": "save", "path": saved["path"]})
        return saved

    async def copy(self, from_path: str, to_path: str | None = None) -> Model:
        to_path = posixpath.dirname(from_path.strip("/")) if to_path is None else to_path
        made = self._local(await self._ask("POST", to_path, {"copy_from": self._remote(from_path)}))
        self.emit(data={"action": "copy", "path": made["path"], "source_path": from_path})
        return made

    async def delete(self, path: str) -> None:
        if not path.strip("/"):
            raise web.HTTPError(400, "the top folder cannot be deleted")
        await self._ask("DELETE", path)
        self.emit(data={"action": "delete", "path": path})

    async def rename(self, old_path: str, new_path: str) -> None:
        await self._ask("PATCH", old_path, {"path": self._remote(new_path)})
        self.emit(data={"action": "rename", "path": new_path, "source_path": old_path})

    async def list_checkpoints(self, path: str) -> list[Model]:
        return [_with_times(each) for each in await self._ask("GET", f"{path}/checkpoints")]

    async def create_checkpoint(self, path: str) -> Model:
        return _with_times(await self._ask("POST", f"{path}/checkpoints"))

    async def restore_checkpoint(self, checkpoint_id: str, path: str) -> None:
        await self._ask("POST", f"{path}/checkpoints/{checkpoint_id}")

    async def delete_checkpoint(self, checkpoint_id: str, path: str) -> None:
        await self._ask("DELETE", f"{path}/checkpoints/{checkpoint_id}")
