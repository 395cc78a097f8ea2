"""The way in: a gateway's address and token."""

import os
import ssl
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from ._connections import Pool
from ._parameters import Parameters, encode_parameters
from ._route import Route
from .files import Workspace
from .models import Execution, Json, KernelSpec, Profile, Snapshot, WorkspaceInfo
from .session import Session

DEFAULT_URL = "http://127.0.0.1:9888"


def _local_token() -> str:
    """The one that `cellblock serve` made for this user."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    try:
        return Path(state, "cellblock/token").read_text()
    except (FileNotFoundError, NotADirectoryError):
        return ""


def _authorization(url: str, token: str | None) -> dict[str, str]:
    if token is None:
        # The local gateway's token goes to no other address.
        token = os.environ.get("CELLBLOCK_TOKEN") or (_local_token() if url == DEFAULT_URL else "")
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise ValueError("a token holds only printable ASCII characters")
    return {"Authorization": f"Bearer {token}"} if token else {}


class Client:
    """A gateway, at `http://HOST:PORT`, `https://HOST:PORT` or `unix:PATH`. Threads may share it.

    `timeout_s` is the longest silence on a connection, and no limit on how long a cell runs.
    `reconnect_s` is how long to try to get a lost connection back. `headers` go with each request.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        tls: ssl.SSLContext | None = None,
        headers: Mapping[str, str] | None = None,
        timeout_s: float = 120,
        reconnect_s: float = 30,
    ) -> None:
        self.url = (url or os.environ.get("CELLBLOCK_URL") or DEFAULT_URL).rstrip("/")
        self.headers = _authorization(self.url, token) | dict(headers or {})
        self._pool = Pool(self.url, tls, timeout_s)
        self._route = Route(self._pool, self.headers, reconnect_s, f"{self._pool.base}/v1")
        self._sessions = self._route / "sessions"

    def create_session(
        self,
        *,
        kernel: str | None = None,
        profile: str | None = None,
        workspace: str | None = None,
        limits: Json | None = None,
        env: dict[str, str] | None = None,
        allow_hosts: list[str] | None = None,
        metadata: Json | None = None,
        git: str | Json | None = None,
        snapshot: str | None = None,
        packages: list[str] | Json | None = None,
        image: str | None = None,
        on_progress: Callable[[str], object] | None = None,
        idempotency_key: str | None = None,
    ) -> Session:
        """A new session, ready to execute. `git` is a URL to clone, or {"url", "ref"}.

        If `packages` or `image` must be fetched first, `on_progress` gets each line of progress.
        """
        body = {
            "kernel": kernel,
            "profile": profile,
            "workspace": workspace,
            "limits": limits,
            "env": env,
            "network": None if allow_hosts is None else {"allow": allow_hosts},
            "metadata": metadata,
            "snapshot": snapshot,
            "git": {"url": git} if isinstance(git, str) else git,
            "packages": packages,
            "image": image,
        }
        model = self._sessions.build(body, idempotency_key, on_progress or (lambda _: None))
        return Session(self._sessions, model)

    def session(self, id: str) -> Session:
        """An existing session, running or stopped."""
        return Session(self._sessions, (self._sessions / id).get())

    def sessions(self, *, state: str | None = None) -> Iterator[Session]:
        """Oldest first, fetched a page at a time. `state` is "running" or "stopped"."""
        for model in self._sessions.where(state=state).pages("sessions"):
            yield Session(self._sessions, model)

    def execute(
        self,
        code: str,
        *,
        kernel: str | None = None,
        profile: str | None = None,
        workspace: str | None = None,
        limits: Json | None = None,
        env: dict[str, str] | None = None,
        allow_hosts: list[str] | None = None,
        packages: list[str] | Json | None = None,
        image: str | None = None,
        on_progress: Callable[[str], object] | None = None,
        timeout_s: float | None = None,
        inputs: list[str] | None = None,
        table_rows: int | None = None,
        parameters: Parameters | None = None,
        result_variable: str | None = None,
    ) -> Execution:
        """Runs `code` in a session that lasts one call."""
        body: Json = {
            "code": code,
            "kernel": kernel,
            "profile": profile,
            "workspace": workspace,
            "limits": limits,
            "env": env,
            "packages": packages,
            "image": image,
            "network": None if allow_hosts is None else {"allow": allow_hosts},
            "timeout_s": timeout_s,
            "inputs": inputs,
            "table_rows": table_rows,
            "parameters": encode_parameters(parameters),
            "result_variable": result_variable,
        }
        route = self._route / "execute"
        if packages or image or on_progress:
            return Execution.from_json(route.build(body, None, on_progress or (lambda _: None)))
        return Execution.from_json(route.post(**body))

    def kernels(self, *, profile: str | None = None, image: str | None = None) -> list[KernelSpec]:
        """What `kernel` can name, with the default first."""
        listing = (self._route / "kernels").where(profile=profile, image=image).get()
        return [KernelSpec.from_json(spec) for spec in listing["kernels"]]

    def profiles(self) -> list[Profile]:
        """Those that the token may use, with what each allows, and the default first."""
        listing = (self._route / "profiles").get()
        profiles = [Profile.from_json(each) for each in listing["profiles"]]
        return sorted(profiles, key=lambda profile: profile.name != listing["default"])

    def snapshots(self) -> list[Snapshot]:
        """The token's own, oldest first."""
        return [Snapshot.from_json(each) for each in (self._route / "snapshots").pages("snapshots")]

    def delete_snapshot(self, name: str) -> None:
        (self._route / "snapshots" / name).delete()

    def workspace(self, name: str) -> Workspace:
        """A named workspace, which need not exist yet."""
        return Workspace(self._route / "workspaces", name)

    def workspaces(self) -> list[WorkspaceInfo]:
        pages = (self._route / "workspaces").pages("workspaces")
        return [WorkspaceInfo.from_json(workspace) for workspace in pages]

    def close(self) -> None:
        """Closes the idle connections. Sessions run on."""
        self._pool.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Client {self.url}>"
