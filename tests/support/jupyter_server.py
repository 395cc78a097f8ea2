import contextlib
import json
import secrets

from .host import ROOT, TOOLS
from .http import Http
from .kernel import Kernel

OUR_CLASS = "--ServerApp.kernel_websocket_connection_class=cellblock.jupyter.WebSocketConnection"
OUR_CONTENTS = "--ServerApp.contents_manager_class=cellblock.jupyter.ContentsManager"

# Lets a program import the `cellblock` package from this checkout.
WITH_CLIENT_PACKAGE = {"PYTHONPATH": ROOT / "clients/python"}


def gateway_env(gateway):
    """The variables that point jupyter_server's gateway client at `gateway`."""
    return {"JUPYTER_GATEWAY_URL": gateway.url, "JUPYTER_GATEWAY_AUTH_TOKEN": gateway.token}


def server_info(runtime_dir):
    """What the server has written about itself, or None until that is complete."""
    with contextlib.suppress(StopIteration, ValueError):
        return json.loads(next(runtime_dir.glob("jpserver-*.json")).read_text())


class JupyterServer(Http):
    """jupyter_server or JupyterLab, started by `argv` on a free port, serving `scratch.home`."""

    def __init__(self, scratch, *argv, env=None):
        self.scratch = scratch
        name = f"jupyter-{len(scratch.processes)}"
        config = {
            "ServerApp": {"ip": "127.0.0.1", "port": 0, "allow_root": True, "open_browser": False},
            "IdentityProvider": {"token": secrets.token_hex(16)},
            # JupyterLab would otherwise look for news, updates and extensions online.
            "LabApp": {
                "open_browser": False,
                "news_url": None,
                "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
                "extension_manager": "readonly",
            },
        }
        directory = scratch.write(f"{name}/jupyter_server_config.json", json.dumps(config)).parent
        places = {"JUPYTER_CONFIG_DIR": directory, "JUPYTER_RUNTIME_DIR": directory}
        argv = argv or [TOOLS / "jupyter-server"]
        self.process = scratch.spawn(*argv, env=places | (env or {}))
        info = self.process.wait_until(lambda: server_info(directory), "jupyter_server")
        super().__init__(info["url"].rstrip("/"), info["token"])
        self.process.wait_until(self._answers, "jupyter_server to listen")

    def _answers(self):
        try:
            return self.get("/api").status == 200
        except ConnectionError:
            return False

    def start_kernel(self, name=None, env=None):
        return Kernel.start(self, name, env)

    def open_notebook(self, path):
        """Starts a kernel for the notebook at `path`, as JupyterLab does."""
        body = {"path": path, "name": path, "type": "notebook", "kernel": {"name": "python3"}}
        return Kernel(self, self.post("/api/sessions", body).expect(201).json["kernel"]["id"])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stop(status=None)
