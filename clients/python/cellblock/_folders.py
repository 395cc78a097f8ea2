"""Copies a folder to a workspace or from one, an entry at a time."""

from __future__ import annotations

import os
import posixpath
import stat
import warnings
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import dropwhile, groupby
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from . import _local
from ._runtime import Runtime
from .errors import Error, NotFound

if TYPE_CHECKING:
    from .files import AsyncFiles

MAX_ENTRIES = 1_000_000
# A larger file goes alone and on the caller's own thread, where Ctrl-C stops it at once.
SMALL_BYTES = 1024 * 1024
NEW_DIRECTORY_MODE = 0o755

Choice = Callable[[str], bool]


@dataclass(frozen=True)
class Entry:
    path: str  # within the folder, with slashes; "" for the folder itself
    type: str
    mode: int
    size: int = 0
    target: str = ""

    @property
    def depth(self) -> int:
        return self.path.count("/") if self.path else -1


def without(patterns: str | Iterable[str]) -> Choice:
    """A pattern is held against an entry's name, and against its path within the folder."""
    globs = [each.rstrip("/") for each in ([patterns] if isinstance(patterns, str) else patterns)]

    def is_wanted(path: str) -> bool:
        name = posixpath.basename(path)
        return not any(fnmatchcase(name, glob) or fnmatchcase(path, glob) for glob in globs)

    return is_wanted


def only(paths: Iterable[str]) -> Choice:
    """Those files and their parents, named as an execution names them: "?" for a bad byte."""
    wanted = set()
    for path in paths:
        names = path.removeprefix("~/").split("/")
        wanted |= {"/".join(names[:count]) for count in range(1, len(names) + 1)}
    return lambda path: path.encode(errors="replace").decode() in wanted


def _of_type(kind: str, entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.type == kind]


def _check_count(entries: list[Entry]) -> None:
    if len(entries) > MAX_ENTRIES:
        raise Error(f"the folder has over {MAX_ENTRIES:,} entries")


def _warn_of(left_out: list[Entry], what: str) -> None:
    if left_out:
        names = ", ".join(repr(entry.path) for entry in left_out[:10])
        more = f" and {len(left_out) - 10} more" if len(left_out) > 10 else ""
        warnings.warn(f"cellblock left out {what}: {names}{more}", stacklevel=2)


async def _copy_files(
    runtime: Runtime, entries: list[Entry], copy: Callable[[Entry], Awaitable[object]]
) -> None:
    files = _of_type("file", entries)
    await runtime.for_each([file for file in files if file.size <= SMALL_BYTES], copy)
    for file in files:
        if file.size > SMALL_BYTES:
            await copy(file)


def _walk_local(top: Path, is_wanted: Choice) -> list[Entry]:
    """Each directory comes before what it holds."""
    kinds = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "symlink"}
    entries = [Entry("", "directory", top.stat().st_mode & 0o777)]
    for parent in entries:
        for name in sorted(os.listdir(top / parent.path)) if parent.type == "directory" else ():
            if is_wanted(path := posixpath.join(parent.path, name)):
                status = (top / path).lstat()
                kind = kinds.get(stat.S_IFMT(status.st_mode), "other")
                target = os.readlink(top / path) if kind == "symlink" else ""
                entries.append(Entry(path, kind, status.st_mode & 0o777, status.st_size, target))
        _check_count(entries)
    return entries


async def _make_way(files: AsyncFiles, entries: list[Entry], top: str) -> list[Entry]:
    """Removes the links that would be written through, and returns the directories to make."""
    present: dict[str, str] = {}
    with suppress(NotFound):
        present[""] = (await files.stat(top)).type
    missing = []
    for entry in entries:
        found = present.get(entry.path)
        if found == "symlink" and entry.type in ("file", "directory"):
            await files.delete(f"{top}/{entry.path}")
        if entry.type == "directory" and found == "directory":
            for child in await files.list(f"{top}/{entry.path}"):
                present[posixpath.join(entry.path, child.name)] = child.type
        elif entry.type == "directory":
            missing.append(entry)
    return missing


async def upload(files: AsyncFiles, source: Path, top: str, is_wanted: Choice) -> None:
    runtime = files._route.runtime
    entries = await runtime.offload(_walk_local, source, is_wanted)
    _warn_of(_of_type("other", entries), "what is no file, directory or link")
    made = await _make_way(files, entries, top)

    def at(entry: Entry) -> str:
        return f"{top}/{entry.path}"

    await runtime.for_each(made, lambda entry: files.mkdir(at(entry)))
    await _copy_files(
        runtime, entries, lambda entry: files._send(source / entry.path, at(entry), entry.mode)
    )
    await runtime.for_each(
        _of_type("symlink", entries),
        lambda entry: files.link(at(entry), entry.target, overwrite=True),
    )
    # Last and from the bottom up, since a directory's mode may forbid what comes before.
    unusual = [entry for entry in reversed(made) if entry.mode != NEW_DIRECTORY_MODE]
    for _, level in groupby(unusual, lambda entry: entry.depth):
        await runtime.for_each(list(level), lambda entry: files.chmod(at(entry), entry.mode))


def _is_plain_name(name: str) -> bool:
    """On Windows, that rules out a backslash, a drive and a stream too."""
    is_special = name in ("", ".", "..") or "\0" in name or (os.name == "nt" and ":" in name)
    return not is_special and PurePath(name).name == name


async def _walk_remote(files: AsyncFiles, top: str, mode: int, is_wanted: Choice) -> list[Entry]:
    """Each directory comes before what it holds."""
    entries = [Entry("", "directory", mode)]

    async def add_children(parent: Entry) -> None:
        async for child in files._entries(f"{top}/{parent.path}"):
            if not _is_plain_name(child.name):
                raise Error(f"{child.name!r} cannot be the name of a file on this machine")
            if is_wanted(path := posixpath.join(parent.path, child.name)):
                mode = (child.mode or 0) & 0o777
                entries.append(Entry(path, child.type, mode, child.size, child.target or ""))
                _check_count(entries)

    walked = 0
    while level := entries[walked:]:
        walked = len(entries)
        await files._route.runtime.for_each(_of_type("directory", level), add_children)
    return entries


def _local_target(link: Entry, jail_path: str) -> str | None:
    """What the link should say here, or None if it could lead out of the folder. A ".." after a
    name might, since that name can be another link."""
    names = [name for name in link.target.split("/") if name not in ("", ".")]
    rest = list(dropwhile(lambda name: name == "..", names))
    if not all(map(_is_plain_name, rest)):
        return None
    if not link.target.startswith("/"):
        return link.target if len(names) - len(rest) <= link.depth else None
    absolute = "/" + "/".join(rest)
    if posixpath.commonpath([absolute, jail_path]) != jail_path:
        return None
    return posixpath.relpath(absolute, posixpath.dirname(f"{jail_path}/{link.path}"))


def _make_directories(target: Path, entries: list[Entry]) -> list[Entry]:
    """Returns those that are new. A link beneath `target` is replaced, and never entered."""
    made = []
    target.parent.mkdir(parents=True, exist_ok=True)
    for entry in _of_type("directory", entries):
        directory = target / entry.path
        if entry.path and directory.is_symlink():
            directory.unlink()
        if not directory.is_dir():
            directory.mkdir(entry.mode | stat.S_IRWXU)
            made.append(entry)
    return made


def _finish(target: Path, links: dict[str, str], made: list[Entry]) -> None:
    for path, text in links.items():
        draft = _local.draft_beside(target / path)
        try:
            draft.symlink_to(text)
            draft.replace(target / path)
        finally:
            draft.unlink(missing_ok=True)
    for entry in reversed(made):
        if withheld := stat.S_IRWXU & ~entry.mode:
            directory = target / entry.path
            directory.chmod(stat.S_IMODE(directory.stat().st_mode) & ~withheld)


async def download(files: AsyncFiles, top: str, target: Path, is_wanted: Choice) -> None:
    runtime, info = files._route.runtime, await files.stat(top)
    entries = await _walk_remote(files, top, info.mode or NEW_DIRECTORY_MODE, is_wanted)
    jail_path = await files._in_jail(top)
    links = _of_type("symlink", entries)
    safe = {link.path: text for link in links if (text := _local_target(link, jail_path))}
    _warn_of([link for link in links if link.path not in safe], "links that lead out of the folder")
    _warn_of(_of_type("other", entries), "what is no file, directory or link")

    async def copy(entry: Entry) -> None:
        chunks = files.chunks(f"{top}/{entry.path}")
        await _local.store(runtime, chunks, target / entry.path, entry.mode, umask=True)

    made = await runtime.offload(_make_directories, target, entries)
    await _copy_files(runtime, entries, copy)
    await runtime.offload(_finish, target, safe, made)
