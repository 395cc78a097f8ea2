"""The API's objects, as they were when the gateway answered. Fields have the API's names."""

import base64
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from .errors import CommandFailed, Error, ExecutionFailed

Json = dict[str, Any]
M = TypeVar("M", bound="Model")


@dataclass(frozen=True)
class Model:
    @classmethod
    def from_json(cls: type[M], json: Json) -> M:
        """Passes over unknown keys, which a newer gateway may send."""
        values = {}
        for member in fields(cls):
            if member.name in json:
                value, inner = json[member.name], member.metadata.get("model")
                if inner and isinstance(value, list):
                    value = [inner.from_json(item) for item in value]
                elif inner and value is not None:
                    value = inner.from_json(value)
                values[member.name] = value
        try:
            return cls(**values)
        except TypeError as error:
            raise Error(f"the gateway's answer is not what was asked for: {error}") from None


@dataclass(frozen=True)
class SessionInfo(Model):
    id: str
    state: str
    kernel: str | None
    kernel_id: str | None
    kernels: list[Json]
    profile: str
    owner: str
    workspace: str | None
    limits: Json
    usage: Json | None
    enforcement: Json | None
    network: Json | None
    metadata: Json
    created_at: str
    last_activity_at: str
    stop_reason: str | None
    forked_from: str | None
    gpus: list[str] | None = None
    packages: Json | None = None
    image: Json | None = None
    not_carried: list[Json] | None = None  # only as a fork, a roll-back or a waking left it
    saved: Json | None = None  # {"bytes", "not_carried"}, while it sleeps
    secrets: Json | None = None  # their names and hosts, and never a value
    isolation: str = "jail"
    last_disk_mb: float | None = None  # once it has stopped


@dataclass(frozen=True)
class FileLink(Model):
    url: str = field(repr=False)  # whoever has it may download the file
    expires_at: str


@dataclass(frozen=True)
class Preview(Model):
    url: str = field(repr=False)  # whoever has it may use the port
    port: int
    expires_at: str


@dataclass(frozen=True)
class Checkpoint(Model):
    name: str
    created_at: str
    not_carried: list[Json]


@dataclass(frozen=True)
class Snapshot(Model):
    name: str
    session_id: str
    kernel: str | None
    profile: str
    created_at: str
    bytes: int
    not_carried: list[Json]


@dataclass(frozen=True)
class KernelSpec(Model):
    name: str
    display_name: str
    language: str
    aliases: list[str]


@dataclass(frozen=True)
class Profile(Model):
    name: str
    limits: Json
    ceilings: Json
    network: Json
    packages: Json
    images: Json
    gpus: Json
    kernels: list[str] | None  # None if its image decides: see Client.kernels
    fork: bool


@dataclass(frozen=True)
class Column(Model):
    name: str
    type: str


@dataclass(frozen=True)
class Table(Model):
    columns: list[Column] = field(metadata={"model": Column})
    rows: list[list[Any]]
    row_count: int | None
    column_count: int | None = None  # of the whole result, if columns were left out
    columns_name: str | None = None  # what the names are values of, as after a pivot

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]


@dataclass(frozen=True)
class CellError(Model):
    ename: str
    evalue: str
    traceback: list[str] = field(repr=False)


@dataclass(frozen=True)
class ExceededLimit(Model):
    name: str
    at_ceiling: bool
    advice: str

    @classmethod
    def from_json(cls, json: Json) -> "ExceededLimit":
        """The gateway's advice is for those who write their own requests."""
        losses, found, _ = json["advice"].partition("To raise the limit, ")
        if found:
            how = f'call session.update(limits={{"{json["name"]}": N}}), or pass limits= at first.'
            json = json | {"advice": losses + found + how}
        return super().from_json(json)


@dataclass(frozen=True)
class Execution(Model):
    id: str
    status: str
    execution_count: int | None
    text: str
    outputs: list[Json] = field(repr=False)
    stdout: str = field(repr=False)
    stderr: str = field(repr=False)
    error: CellError | None = field(metadata={"model": CellError})
    table: Table | None = field(repr=False, metadata={"model": Table})
    files: list[str]
    session_id: str = field(repr=False)
    cell_id: str = field(repr=False)
    kernel: str = field(repr=False)
    code: str = field(repr=False)
    truncated: bool = field(repr=False)
    state_lost: bool = field(repr=False)
    restored: bool = field(repr=False)
    duration_ms: float
    created_at: str = field(repr=False)
    files_truncated: bool = field(default=False, repr=False)
    limit: ExceededLimit | None = field(default=None, metadata={"model": ExceededLimit})

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def finished(self) -> bool:
        return self.status not in ("queued", "running")

    def check(self) -> "Execution":
        """Returns itself if it is `ok`, and raises `ExecutionFailed` otherwise."""
        if not self.ok:
            raise ExecutionFailed(self)
        return self

    def images(self, media_type: str = "image/png") -> list[bytes]:
        """The images of that type in `outputs`, as the bytes of a file."""
        bundles = [output.get("data", {}) for output in self.outputs]
        items = [bundle[media_type] for bundle in bundles if media_type in bundle]
        is_text = media_type == "image/svg+xml"
        return [item.encode() if is_text else base64.b64decode(item) for item in items]


@dataclass(frozen=True)
class Command(Model):
    id: str
    status: str
    exit_code: int | None
    signal: str | None
    error: str | None
    argv: list[str]
    pid: int | None
    terminal: bool
    truncated: bool
    duration_ms: float
    created_at: str
    stdout: str = ""
    stderr: str = ""

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    @property
    def finished(self) -> bool:
        return self.status != "running"

    def check(self) -> "Command":
        """Returns itself if it exited with 0, and raises `CommandFailed` otherwise."""
        if not self.ok:
            raise CommandFailed(self)
        return self


@dataclass(frozen=True)
class Event:
    """A step in an execution or a command. Pass `id` as `after` to go on from it."""

    name: str
    data: Json
    id: str | None

    @property
    def text(self) -> str:
        """What it adds to stdout or stderr, if anything."""
        return "" if self.name == "done" else str(self.data.get("text", ""))


@dataclass(frozen=True)
class Cell(Model):
    id: str
    index: int
    cell_type: str
    source: str
    metadata: Json
    attachments: Json = field(default_factory=dict)
    outputs: list[Json] = field(default_factory=list)
    execution_count: int | None = None
    execution_id: str | None = None


@dataclass(frozen=True)
class FileInfo(Model):
    name: str
    path: str
    type: str
    size: int
    modified_at: str
    mode: int | None = None  # the permission bits
    target: str | None = None  # of a link


@dataclass(frozen=True)
class Edit(Model):
    path: str
    replacements: int
    line: int  # of the first


@dataclass(frozen=True)
class Match(Model):
    path: str
    line: int
    text: str


@dataclass(frozen=True)
class SearchResult(Model):
    matches: list[Match] = field(metadata={"model": Match})
    truncated: bool


@dataclass(frozen=True)
class WorkspaceInfo(Model):
    name: str
    in_use: bool
    modified_at: str


@dataclass(frozen=True)
class Variable(Model):
    name: str
    type: str
    shape: list[int] | None
    preview: str


@dataclass(frozen=True)
class Completion(Model):
    matches: list[str]
    cursor_start: int
    cursor_end: int


@dataclass(frozen=True)
class Inspection(Model):
    found: bool
    text: str
    data: Json
