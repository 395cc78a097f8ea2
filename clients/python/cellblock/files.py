"""The files of a session or of a named workspace."""

import builtins
import os
import stat
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from functools import reduce
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote

from . import _folders, _local
from ._answer import parse
from ._blocking import Blocking, blocking, iterating, run
from ._local import LocalPath
from ._route import Data, Route, as_body
from .errors import Error, NotFound
from .models import Edit, FileInfo, FileLink, Json, SearchResult, WorkspaceInfo

HOME = PurePosixPath("/home/user")


def _has_tilde(path: str) -> bool:
    return path == "~" or path.startswith("~/")


def _names(path: str) -> tuple[str, ...]:
    pure = HOME / path[2:].lstrip("/") if _has_tilde(path) else PurePosixPath(path)
    inside = pure.relative_to(HOME) if pure.is_relative_to(HOME) else pure
    if inside.is_absolute() or ".." in inside.parts:
        raise ValueError(f"{path!r} must lie in the workspace or a mount, and hold no '..'")
    return inside.parts


def _info(entry: Json) -> FileInfo:
    """Bytes of a path that are not UTF-8 become surrogates, as in `os.listdir`."""
    for key in ("path", "target"):
        if f"url_{key}" in entry:
            entry = entry | {key: unquote(entry[f"url_{key}"], errors="surrogateescape")}
    if "url_path" in entry:
        entry = entry | {"name": entry["path"].rpartition("/")[2]}
    if "mode" in entry:
        entry = entry | {"mode": int(entry["mode"], 8)}
    return FileInfo.from_json(entry)


def _octal(mode: int | None) -> str | None:
    return None if mode is None else f"{mode:03o}"


class AsyncFiles:
    """Paths are relative to the workspace, or start with /home/user, ~ or a mount's path."""

    def __init__(self, route: Route, session: Route | None = None) -> None:
        self._route = route
        self._session = session
        self._known_mounts: dict[str, str] = {}

    async def mounts(self) -> dict[str, str]:
        """What the session sees of the host: "ro", "rw" or "cow", by path in the jail."""
        listing = (await (self._session / "mounts").get())["mounts"] if self._session else []
        self._known_mounts = {mount["path"]: mount["access"] for mount in listing}
        return dict(self._known_mounts)

    async def _is_mounted_elsewhere(self, path: PurePosixPath) -> bool:
        if not path.is_absolute() or path.is_relative_to(HOME) or ".." in path.parts:
            return False
        holds = path.is_relative_to
        return any(map(holds, self._known_mounts)) or any(map(holds, await self.mounts()))

    async def _in_jail(self, path: str) -> str:
        if await self._is_mounted_elsewhere(pure := PurePosixPath(path)):
            return str(pure)
        return str(HOME.joinpath(*_names(path)))

    async def _at(self, path: str) -> Route:
        if await self._is_mounted_elsewhere(pure := PurePosixPath(path)):
            return reduce(Route.__truediv__, pure.parts[1:], self._route).where(absolute=True)
        names = _names(path)
        home = ("~",) if names[:1] == ("~",) else ()  # for an entry that has that very name
        return reduce(Route.__truediv__, home + names, self._route)

    async def _act(self, path: str, action: str, **body: object) -> FileInfo:
        return _info(await (await self._at(path)).post(action=action, **body))

    async def write(self, path: str, data: Data, *, mode: int | None = None) -> FileInfo:
        """Stores a file, whole or not at all, and makes its parents. Text becomes UTF-8."""
        route = (await self._at(path)).where(mode=_octal(mode))
        return _info(parse(await route.fetch("PUT", as_body(data))))

    async def _send(self, source: LocalPath, path: str, mode: int | None) -> FileInfo:
        route = (await self._at(path)).where(mode=_octal(mode))
        with open(source, "rb") as file:
            status = os.fstat(file.fileno())
            # A pipe has no size, and a file in /proc says 0.
            size = status.st_size if stat.S_ISREG(status.st_mode) and status.st_size else None
            headers = {"Content-Length": str(size)} if size else {}
            answer = await route.fetch("PUT", _local.read(route.runtime, file, size), headers)
        return _info(parse(answer))

    async def upload(
        self, source: LocalPath, path: str | None = None, *, exclude: str | Iterable[str] = ()
    ) -> FileInfo:
        """Streams a local file or folder to `path`, which by default is its name.

        A folder is merged into one that is there, less what matches a pattern of `exclude`.
        """
        path = f"./{Path(os.path.abspath(source)).name}" if path is None else path
        if not os.path.isdir(source):
            return await self._send(source, path, None)
        top = await self._in_jail(path)
        await _folders.upload(self, Path(source), top, _folders.without(exclude))
        return await self.stat(top)

    async def chunks(self, path: str) -> AsyncGenerator[bytes, None]:
        """A file's bytes, as they arrive."""
        async with (await self._at(path)).open("GET") as answer:
            if answer.media_type == "application/json":
                raise IsADirectoryError(f"{path!r} is a directory")
            async for chunk in answer.chunks():
                yield chunk

    async def read(self, path: str) -> bytes:
        return b"".join([chunk async for chunk in self.chunks(path)])

    async def read_text(self, path: str, encoding: str = "utf-8") -> str:
        return (await self.read(path)).decode(encoding)

    async def download(
        self, path: str, target: LocalPath = ".", *, exclude: str | Iterable[str] = ()
    ) -> Path:
        """Streams a file or a folder to `target`, or into it if it is a directory.

        Of the workspace itself, or of a path that ends in "/.", it is the contents that go in.
        """
        top, local = await self._in_jail(path), Path(target)
        if local.is_dir() and top != str(HOME) and not path.endswith("/."):
            local /= PurePosixPath(top).name
        if (await self.stat(top)).type == "directory":
            await _folders.download(self, top, local, _folders.without(exclude))
            return local.resolve()
        local = local.resolve()
        if not (is_new := not local.exists()) and not local.is_file():
            raise FileExistsError(f"{local} exists, and is not a regular file")
        mode = 0o666 if is_new else local.stat().st_mode & 0o777
        return await _local.store(self._route.runtime, self.chunks(top), local, mode, umask=is_new)

    async def _entries(self, path: str) -> AsyncIterator[FileInfo]:
        async for entry in (await self._at(path)).pages("files"):
            yield _info(entry)

    async def list(self, path: str = "") -> builtins.list[FileInfo]:
        """A directory's entries, by name."""
        if (await self.stat(path)).type != "directory":
            raise NotADirectoryError(f"{path!r} is not a directory")
        return [entry async for entry in self._entries(path)]

    async def stat(self, path: str, *, follow_links: bool = True) -> FileInfo:
        """A link that is followed has its own name, and all else of its target."""
        route = (await self._at(path)).where(stat=True, follow=follow_links)
        return _info(await route.get())

    async def exists(self, path: str) -> bool:
        """Whether there is an entry of that name, even a broken link."""
        try:
            await self.stat(path, follow_links=False)
        except NotFound:
            await self.stat("")  # raises if it is the session or the workspace that is missing
            return False
        return True

    async def mkdir(self, path: str) -> FileInfo:
        return await self._act(path, "mkdir")

    async def chmod(self, path: str, mode: int) -> FileInfo:
        return await self._act(path, "chmod", mode=_octal(mode))

    async def link(self, path: str, target: str, *, overwrite: bool = False) -> FileInfo:
        """Makes `path` a symbolic link that says `target`."""
        encoded = quote(target, errors="surrogateescape")
        return await self._act(path, "link", url_target=encoded, overwrite=overwrite)

    async def move(self, path: str, to: str, *, overwrite: bool = False) -> FileInfo:
        return await self._act(path, "move", to=to, overwrite=overwrite)

    async def delete(self, path: str, *, recursive: bool = False) -> None:
        await (await self._at(path)).where(recursive=recursive).delete()

    def _of_session(self, name: str) -> Route:
        if not self._session:
            raise Error(f"{name} needs a session: create one with this workspace")
        return self._session / name

    async def edit(self, path: str, old: str, new: str, *, all: bool = False) -> Edit:
        """Replaces exact text. It raises `Conflict` unless `old` is there once, or with `all`."""
        answer = await self._of_session("edit").post(path=path, old=old, new=new, all=all)
        return Edit.from_json(answer)

    async def search(
        self,
        pattern: str,
        path: str | None = None,
        *,
        glob: str | None = None,
        literal: bool | None = None,
        ignore_case: bool | None = None,
        max_matches: int | None = None,
    ) -> SearchResult:
        """The lines that match a regular expression, in a file or beneath a directory."""
        answer = await self._of_session("search").post(
            pattern=pattern,
            path=path,
            glob=glob,
            literal=literal,
            ignore_case=ignore_case,
            max_matches=max_matches,
        )
        return SearchResult.from_json(answer)

    async def share(self, path: str, *, expires_s: int | None = None) -> FileLink:
        """A link that downloads the file, which needs no token and grants that path alone."""
        link = await self._of_session("downloads").post(path=path, expires_s=expires_s)
        return FileLink.from_json(link)


class Files(Blocking[AsyncFiles]):
    __doc__ = AsyncFiles.__doc__

    mounts = blocking(AsyncFiles.mounts)
    write = blocking(AsyncFiles.write)
    upload = blocking(AsyncFiles.upload)
    chunks = iterating(AsyncFiles.chunks)
    read = blocking(AsyncFiles.read)
    read_text = blocking(AsyncFiles.read_text)
    download = blocking(AsyncFiles.download)
    list = blocking(AsyncFiles.list)
    stat = blocking(AsyncFiles.stat)
    exists = blocking(AsyncFiles.exists)
    mkdir = blocking(AsyncFiles.mkdir)
    chmod = blocking(AsyncFiles.chmod)
    link = blocking(AsyncFiles.link)
    move = blocking(AsyncFiles.move)
    delete = blocking(AsyncFiles.delete)
    edit = blocking(AsyncFiles.edit)
    search = blocking(AsyncFiles.search)
    share = blocking(AsyncFiles.share)


class AsyncWorkspace:
    """A named workspace, which outlives the sessions that use it."""

    def __init__(self, workspaces: Route, name: str) -> None:
        self._route = workspaces / name
        self.name = name
        self.files = AsyncFiles(self._route / "files")

    async def create(self) -> "AsyncWorkspace":
        """Makes it, unless it exists."""
        await self._route.call("PUT")
        return self

    async def info(self) -> WorkspaceInfo:
        return WorkspaceInfo.from_json(await self._route.get())

    async def delete(self) -> None:
        await self._route.delete()

    def __repr__(self) -> str:
        return f"<AsyncWorkspace {self.name}>"


class Workspace(Blocking[AsyncWorkspace]):
    __doc__ = AsyncWorkspace.__doc__

    def __init__(self, inner: AsyncWorkspace) -> None:
        super().__init__(inner)
        self.name = inner.name
        self.files = Files(inner.files)

    def create(self) -> "Workspace":
        """Makes it, unless it exists."""
        run(self._inner.create())
        return self

    info = blocking(AsyncWorkspace.info)
    delete = blocking(AsyncWorkspace.delete)
