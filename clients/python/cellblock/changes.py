"""What a session has changed in its private views of the host's folders."""

from collections.abc import Iterable
from dataclasses import dataclass

from ._route import Route
from .models import Json, Model


@dataclass(frozen=True)
class Change(Model):
    path: str
    kind: str


def _changes(answer: Json) -> list[Change]:
    return [Change.from_json(change) for change in answer["changes"]]


class Reviewable:
    """A part of a session. A path is a file or a directory, in the jail or within its one view."""

    _route: Route

    async def changes(self, path: str | None = None) -> list[Change]:
        """The files that were added, modified or deleted in its `cow` mounts."""
        return _changes(await (self._route / "changes").where(path=path).get())

    async def diff(self, path: str | None = None) -> str:
        """The same, as a patch that `git apply` takes in the mounted folder."""
        return (await (self._route / "changes").where(format="diff", path=path).fetch()).decode()

    async def apply(self, paths: str | Iterable[str] | None = None) -> list[Change]:
        """Writes them to the host, or raises `Conflict` and writes none. For an admin's token."""
        chosen = None if paths is None else [paths] if isinstance(paths, str) else list(paths)
        return _changes(await (self._route / "changes" / "apply").post(paths=chosen))
