"""The way in: a gateway's address and token."""

import os
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from pathlib import Path

from ._blocking import Blocking, blocking, blocking_as, iterate, wrapping
from ._blocking_runtime import BlockingRuntime
from ._connections import Address
from ._functions import Functions, OnProgress, attend, describe
from ._local import LocalPath
from ._one_call import Inputs, collect, encode_files
from ._parameters import Parameters, encode_parameters
from ._route import Route
from ._runtime import Runtime
from .files import AsyncWorkspace, Workspace
from .models import Execution, Json, KernelSpec, Profile, Snapshot, WorkspaceInfo
from .session import AsyncSession, Session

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


class AsyncClient:
    """A gateway, at `http://HOST:PORT`, `https://HOST:PORT` or `unix:PATH`.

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
        address, runtime = Address(self.url, tls, timeout_s), self._make_runtime()
        top = f"{address.base}/v1"
        self._route = Route(runtime, runtime.pool(address), self.headers, reconnect_s, top)
        self._sessions = self._route / "sessions"

    def _make_runtime(self) -> Runtime:
        from ._async_runtime import AsyncRuntime  # only now is httpx needed

        return AsyncRuntime()

    async def create_session(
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
        secrets: Mapping[str, Json] | None = None,
        on_progress: OnProgress | None = None,
        idempotency_key: str | None = None,
    ) -> AsyncSession:
        """A new session, ready to execute. `git` is a URL to clone, or {"url", "ref"}.

        If `packages` or `image` must be fetched first, `on_progress` gets each line of progress.
        `secrets` maps a variable's name to {"value", "hosts"}; the jail gets only a placeholder.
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
            "secrets": secrets and dict(secrets),
        }
        events = self._sessions.post_for_events(body, idempotency_key)
        model = await attend(self._sessions, events, None, on_progress)
        return AsyncSession(self._sessions, model)

    async def session(self, id: str) -> AsyncSession:
        """An existing session, running or stopped."""
        return AsyncSession(self._sessions, await (self._sessions / id).get())

    async def sessions(self, *, state: str | None = None) -> AsyncGenerator[AsyncSession, None]:
        """Oldest first, fetched a page at a time. `state` is "running" or "stopped"."""
        async for model in self._sessions.where(state=state).pages("sessions"):
            yield AsyncSession(self._sessions, model)

    async def execute(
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
        secrets: Mapping[str, Json] | None = None,
        on_progress: OnProgress | None = None,
        timeout_s: float | None = None,
        inputs: list[str] | None = None,
        table_rows: int | None = None,
        parameters: Parameters | None = None,
        result_variable: str | None = None,
        functions: Functions | None = None,
        call_timeout_s: float | None = None,
        files: Inputs | None = None,
        keep_files: bool | None = None,
        download_to: LocalPath | None = None,
    ) -> Execution:
        """Runs `code` in a session that lasts one call.

        `files` are in place before it runs: text, bytes or a local `Path`, by their paths.
        Those that it writes go into the folder `download_to`. Without that or a `workspace`, they
        stay in the stopped `client.session(execution.session_id)`, unless `keep_files` is False.
        """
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
            "secrets": secrets and dict(secrets),
            "functions": describe(functions),
            "call_timeout_s": call_timeout_s,
            "files": await self._route.runtime.offload(encode_files, files) if files else None,
            "keep_files": keep_files if download_to is None else keep_files or None,
        }
        route = self._route / "execute"
        if packages or image or on_progress or functions:
            model = await attend(route, route.post_for_events(body, None), functions, on_progress)
        else:
            model = await route.post(**body)
        execution = Execution.from_json(model)
        if download_to is not None:
            await collect(self._route, execution, workspace, Path(download_to), bool(keep_files))
        return execution

    async def kernels(
        self, *, profile: str | None = None, image: str | None = None
    ) -> list[KernelSpec]:
        """What `kernel` can name, with the default first."""
        listing = await (self._route / "kernels").where(profile=profile, image=image).get()
        return [KernelSpec.from_json(spec) for spec in listing["kernels"]]

    async def profiles(self) -> list[Profile]:
        """Those that the token may use, with what each allows, and the default first."""
        listing = await (self._route / "profiles").get()
        profiles = [Profile.from_json(each) for each in listing["profiles"]]
        return sorted(profiles, key=lambda profile: profile.name != listing["default"])

    async def snapshots(self) -> list[Snapshot]:
        """The token's own, oldest first."""
        return [
            Snapshot.from_json(each)
            async for each in (self._route / "snapshots").pages("snapshots")
        ]

    async def delete_snapshot(self, name: str) -> None:
        await (self._route / "snapshots" / name).delete()

    def workspace(self, name: str) -> AsyncWorkspace:
        """A named workspace, which need not exist yet."""
        return AsyncWorkspace(self._route / "workspaces", name)

    async def workspaces(self) -> list[WorkspaceInfo]:
        pages = (self._route / "workspaces").pages("workspaces")
        return [WorkspaceInfo.from_json(workspace) async for workspace in pages]

    async def close(self) -> None:
        """Closes the idle connections. Sessions run on."""
        await self._route.pool.close()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"<AsyncClient {self.url}>"


class _BlockingClient(AsyncClient):
    def _make_runtime(self) -> Runtime:
        return BlockingRuntime()


def _sessions(sessions: AsyncIterator[AsyncSession]) -> Iterator[Session]:
    return map(Session, iterate(sessions))


class Client(Blocking[AsyncClient]):
    __doc__ = AsyncClient.__doc__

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
        inner = _BlockingClient(
            url, token, tls=tls, headers=headers, timeout_s=timeout_s, reconnect_s=reconnect_s
        )
        super().__init__(inner)
        self.url = inner.url
        self.headers = inner.headers

    create_session = blocking_as(AsyncClient.create_session, Session)
    session = blocking_as(AsyncClient.session, Session)
    sessions = wrapping(AsyncClient.sessions, _sessions)
    workspace = wrapping(AsyncClient.workspace, Workspace)
    execute = blocking(AsyncClient.execute)
    kernels = blocking(AsyncClient.kernels)
    profiles = blocking(AsyncClient.profiles)
    snapshots = blocking(AsyncClient.snapshots)
    delete_snapshot = blocking(AsyncClient.delete_snapshot)
    workspaces = blocking(AsyncClient.workspaces)
    close = blocking(AsyncClient.close)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
