"""A kernel manager for nbclient, and so for papermill and nbconvert."""

import os
from typing import Any

from jupyter_server.gateway.managers import GatewayKernelManager
from tornado import web

from ._gateway import gateway_settings
from .client import KernelClient


class KernelManager(GatewayKernelManager):
    """Runs the notebook's own kernel on the gateway. Name it in `kernel_manager_class`."""

    def __init__(self, **kwargs: Any) -> None:
        gateway_settings()  # fails early, and by name, when there is no URL
        super().__init__(**kwargs)  # type: ignore[no-untyped-call]
        # The inherited default is "python3"; None leaves the choice to the gateway.
        self._requested_name: str | None = kwargs.get("kernel_name") or None

    async def start_kernel(self, **kwargs: Any) -> None:  # type: ignore[override]
        kwargs.setdefault("kernel_name", self._requested_name)
        kwargs["cwd"] = os.path.abspath(kwargs.get("cwd") or os.curdir)
        await super().start_kernel(**kwargs)

    async def is_alive(self) -> bool:  # type: ignore[override]
        try:
            return self.has_kernel and bool(await self.refresh_model())  # type: ignore[no-untyped-call]
        except web.HTTPError as error:
            # nbclient asks while it cleans up, where raising would hide the first error.
            self.log.warning("Cannot ask the gateway about kernel %s: %s", self.kernel_id, error)
            return False

    def client(self, **kwargs: Any) -> KernelClient:  # type: ignore[override]
        if self.kernel_id is None:
            raise RuntimeError("there is no kernel yet: call start_kernel first")
        return KernelClient(self.kernel_id, parent=self, **kwargs)
