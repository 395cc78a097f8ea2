"""jupyter_server's lists of kernels and notebooks, made to outlast an outage and a restart."""

import asyncio
from typing import Any
from urllib.parse import quote

from jupyter_server.gateway.managers import GatewayMappingKernelManager, GatewaySessionManager
from tornado import web
from tornado.httpclient import HTTPClientError
from traitlets import Dict

from ._gateway import request


class Kernels(GatewayMappingKernelManager):
    async def list_kernels(self, **kwargs: Any) -> Any:
        """An error here would make JupyterLab say that its own server is down."""
        try:
            return await super().list_kernels(**kwargs)  # type: ignore[no-untyped-call]
        except (web.HTTPError, HTTPClientError, OSError):
            return [manager.kernel for manager in self._kernels.values() if manager.kernel]


class SleepingKernels(Kernels):
    """Quitting puts them to sleep."""

    is_gateway_ours = False  # that one does so itself, as it stops

    async def shutdown_all(self, now: bool = False) -> None:  # type: ignore[override]
        if not self.is_gateway_ours:
            models = [manager.kernel for manager in self._kernels.values() if manager.kernel]
            await asyncio.gather(*map(self._put_to_sleep, models))

    async def _put_to_sleep(self, model: dict[str, Any]) -> None:
        if session := model.get("cellblock", {}).get("session_id"):
            try:
                await request("POST", f"/v1/sessions/{session}/stop", json={})
            except web.HTTPError as error:
                self.log.warning("The session %s was not put to sleep: %s", session, error)


class LastingSessions(GatewaySessionManager):
    """Finds the kernels that its `database_filepath` has from an earlier server."""

    limits = Dict(help="Limits for the kernels that it finds.").tag(config=True)

    async def kernel_culled(self, kernel_id: str) -> bool:
        if kernel_id in self.kernel_manager:
            return False
        try:
            model = await request("GET", f"/api/kernels/{quote(kernel_id, safe='')}")
        except web.HTTPError as error:
            if error.status_code != 404:
                raise
            return True
        if self.limits and (session := model["cellblock"].get("session_id")):
            try:
                await request("PATCH", f"/v1/sessions/{session}", json={"limits": self.limits})
            except web.HTTPError as error:
                self.log.warning("The session %s keeps its limits: %s", session, error)
        await self.kernel_manager.start_kernel(kernel_id=kernel_id)
        return False
