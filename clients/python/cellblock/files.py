"""The files of a session or of a named workspace."""

import os
import secrets
import stat
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from functools import reduce
from pathlib import Path, PurePosixPath
from typing import BinaryIO
from urllib.parse import unquote

from ._answer import CHUNK_BYTES, parse
from ._route import Route
from .errors import Error, NotFound
from .models import FileInfo, Json, WorkspaceInfo

HOME = PurePosixPath("/home/user")

LocalPath = str | os.PathLike[str]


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
    if "mode" in entry:
        entry = entry | {"mode": int(entry["mode"], 8)}
    return FileInfo.from_json(entry)


def _exactly(size: int, file: BinaryIO) -> Iterator[bytes]:
    while size > 0:
        chunk = file.read(min(size, CHUNK_BYTES))
        if not chunk:
            raise Error(f"{file.name} shrank while it was being uploaded")
        size -= len(chunk)
        yield chunk


class Files:
    """Paths are relative to the workspace, or start with /home/user, ~ or a mount's path."""

    def __init__(self, route: Route, mounts: Route | None = None) -> None:
        self._route = route
        self._mounts = mounts
        self._known_mounts: dict[str, str] = {}

    def mounts(self) -> dict[str, str]:
        """What the session sees of the host: "ro", "rw" or "cow", by path in the jail."""
        listing = self._mounts.get()["mounts"] if self._mounts else []
        self._known_mounts = {mount["path"]: mount["access"] for mount in listing}
        return dict(self._known_mounts)

    def _is_mounted_elsewhere(self, path: PurePosixPath) -> bool:
        if not path.is_absolute() or path.is_relative_to(HOME) or ".." in path.parts:
            return False
        holds = path.is_relative_to
        return any(map(holds, self._known_mounts)) or any(map(holds, self.mounts()))

    def _spell(self, path: str) -> str:
        return path

    def _at(self, path: str) -> Route:
        if self._is_mounted_elsewhere(pure := PurePosixPath(path)):
            return reduce(Route.__truediv__, pure.parts[1:], self._route).where(absolute=True)
        names = _names(self._spell(path))
        home = ("~",) if names[:1] == ("~",) else ()  # for an entry that has that very name
        return reduce(Route.__truediv__, home + names, self._route)

    def write(self, path: str, data: str | bytes | Iterable[bytes]) -> FileInfo:
        """Stores a file, whole or not at all, and makes its parents. Text becomes UTF-8."""
        if isinstance(data, (bytearray, memoryview)):
            data = bytes(data)
        body = data.encode() if isinstance(data, str) else data
        return _info(parse(self._at(path).fetch("PUT", body)))

    def upload(self, source: LocalPath, path: str | None = None) -> FileInfo:
        """Streams a local file to `path`, which by default is the file's name."""
        path = f"./{Path(source).name}" if path is None else path
        with open(source, "rb") as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode) or status.st_size == 0:  # a pipe, or in /proc
                return self.write(path, iter(lambda: file.read(CHUNK_BYTES), b""))
            headers = {"Content-Length": str(status.st_size)}
            body = self._at(path).fetch("PUT", _exactly(status.st_size, file), headers)
        return _info(parse(body))

    def chunks(self, path: str) -> Generator[bytes, None, None]:
        """A file's bytes, as they arrive."""
        with self._at(path).open("GET") as answer:
            if answer.headers.get_content_type() == "application/json":
                raise IsADirectoryError(f"{path!r} is a directory")
            yield from answer.chunks()

    def read(self, path: str) -> bytes:
        return b"".join(self.chunks(path))

    def read_text(self, path: str, encoding: str = "utf-8") -> str:
        return self.read(path).decode(encoding)

    def download(self, path: str, target: LocalPath = ".") -> Path:
        """Streams a file to `target`, or into it if it is a directory: whole or not at all."""
        file = Path(target)
        if file.is_dir():
            pure = PurePosixPath(path)
            file /= pure.name if self._is_mounted_elsewhere(pure) else "/".join(_names(path)[-1:])
        file = file.resolve()
        if file.exists() and not file.is_file():
            raise FileExistsError(f"{file} exists, and is not a regular file")
        draft = file.with_name(f".cellblock-{secrets.token_hex(8)}")
        try:
            with draft.open("xb") as output:
                if file.exists():
                    draft.chmod(stat.S_IMODE(file.stat().st_mode) & 0o777)
                output.writelines(self.chunks(path))
            return draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)

    def list(self, path: str = "") -> list[FileInfo]:
        """A directory's entries, by name."""
        if self.stat(path).type != "directory":
            raise NotADirectoryError(f"{path!r} is not a directory")
        return [_info(entry) for entry in self._at(path).pages("files")]

    def stat(self, path: str, *, follow_links: bool = True) -> FileInfo:
        """A link that is followed has its target's type and size."""
        info = _info(self._at(path).where(stat=True).get())
        if info.type != "symlink" or not follow_links:
            return info
        with self._at(path).where(limit=1).open("GET") as answer:
            if answer.headers.get_content_type() == "application/json":
                return replace(info, type="directory")
            return replace(info, type="file", size=int(answer.headers.get("Content-Length", 0)))

    def exists(self, path: str) -> bool:
        """Whether there is an entry of that name, even a broken link."""
        try:
            self.stat(path, follow_links=False)
        except NotFound:
            self.stat("")  # raises if it is the session or the workspace that is missing
            return False
        return True

    def mkdir(self, path: str) -> FileInfo:
        return _info(self._at(path).post(action="mkdir"))

    def move(self, path: str, to: str, *, overwrite: bool = False) -> FileInfo:
        moved = self._at(path).post(action="move", to=self._spell(to), overwrite=overwrite)
        return _info(moved)

    def delete(self, path: str, *, recursive: bool = False) -> None:
        self._at(path).where(recursive=recursive).delete()


class LiteralFiles(Files):
    """For a file browser, in which "~" is a name like any other."""

    def __init__(self, files: Files) -> None:
        super().__init__(files._route)

    def _spell(self, path: str) -> str:
        return f"~/{path}" if _has_tilde(path) else path


class Workspace:
    """A named workspace, which outlives the sessions that use it."""

    def __init__(self, workspaces: Route, name: str) -> None:
        self._route = workspaces / name
        self.name = name
        self.files = Files(self._route / "files")

    def create(self) -> "Workspace":
        """Makes it, unless it exists."""
        self._route.call("PUT")
        return self

    def info(self) -> WorkspaceInfo:
        return WorkspaceInfo.from_json(self._route.get())

    def delete(self) -> None:
        self._route.delete()

    def __repr__(self) -> str:
        return f"<Workspace {self.name}>"
