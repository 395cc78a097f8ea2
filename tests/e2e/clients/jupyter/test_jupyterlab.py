"""Stock JupyterLab in a real browser."""

import os
import shutil

import pytest

from cellblock import Client
from support import ROOT, require
from support.host import TOOLS
from support.jupyter_server import OUR_CLASS, OUR_CONTENTS, WITH_CLIENT_PACKAGE, JupyterServer

BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
NOTIFICATION_SETTINGS = "lab/@jupyterlab/apputils-extension/notification.jupyterlab-settings"


@pytest.mark.timeout(300)
@pytest.mark.parametrize("connection", ["stock", "ours"])
def test_the_tour_runs_then_interrupt_and_restart_work(
    connection, gateway, scratch, node, jail_probe, tmp_path
):
    """SCREENSHOT=docs/images/jupyterlab.png refreshes the picture in the README."""
    browser = require(next(filter(None, map(shutil.which, BROWSERS)), None), "Chromium")
    screenshot = ROOT / os.environ.get("SCREENSHOT", tmp_path / "jupyterlab.png")
    scratch.write(NOTIFICATION_SETTINGS, '{"fetchNews": "false"}')
    flags = [f"--gateway-url={gateway.url}"]
    env = {
        "JUPYTER_GATEWAY_AUTH_TOKEN": gateway.token,
        "JUPYTERLAB_SETTINGS_DIR": scratch.path / "lab",
    }
    if connection == "stock":
        shutil.copy(ROOT / "examples/tour.ipynb", scratch.home)
    else:
        workspace = Client(gateway.url, gateway.token).workspace("tour").create()
        workspace.files.upload(ROOT / "examples/tour.ipynb")
        flags += [OUR_CLASS, OUR_CONTENTS]
        env |= WITH_CLIENT_PACKAGE | {"KERNEL_WORKSPACE": workspace.name}

    with JupyterServer(scratch, TOOLS / "jupyter-lab", *flags, env=env) as lab:
        node(
            "jupyterlab.cjs",
            BROWSER=browser,
            NOTEBOOK_URL=f"{lab.url}/lab/tree/tour.ipynb?token={lab.token}",
            SCREENSHOT=screenshot,
            JAIL_PROBE=jail_probe,
        )
        (kernel,) = lab.get("/api/kernels").expect(200).json
        gateway.get(f"/api/kernels/{kernel['id']}").expect(200)


@pytest.mark.parametrize("token_from", ["file", "environment"])
def test_the_command_that_serve_prints_works(token_from, serve, scratch, jail_probe):
    gateway = serve(env={"CELLBLOCK_TOKEN": None} if token_from == "file" else None)
    lines = gateway.process.wait_until(
        lambda: [line for line in gateway.process.stdout.splitlines() if "jupyter-lab" in line],
        "the JupyterLab command",
    )
    env = {"CELLBLOCK_TOKEN": gateway.token} if token_from == "environment" else {}
    # Bash replaces itself with a lone command, so JupyterLab gets the signal that stops it.
    with JupyterServer(scratch, "bash", "-c", lines[0], env=env) as lab:
        assert b"JupyterLab" in lab.get("/lab").expect(200).body
        with lab.start_kernel() as kernel:
            assert kernel.execute(jail_probe).stdout == "JAILED\n"
