"""JupyterLab in a real browser."""

import os
import select
import shutil
import socket
from http.server import BaseHTTPRequestHandler, HTTPServer

import nbformat
import pytest

from support import ROOT
from support.browser import find_browser
from support.host import TOOLS
from support.jupyter_server import JupyterServer, gateway_env
from support.lab import Lab
from support.loopback import Background
from support.relay import Relay

NOTIFICATION_SETTINGS = "lab/@jupyterlab/apputils-extension/notification.jupyterlab-settings"

pytestmark = pytest.mark.timeout(300)


@pytest.fixture
def browse(node, tmp_path):
    """SCREENSHOT=docs/images/jupyterlab.png refreshes the picture in the README."""
    browser = find_browser()
    screenshot = ROOT / os.environ.get("SCREENSHOT", tmp_path / "jupyterlab.png")

    def run(script, lab, notebook, **env):
        url = f"{lab.url}/lab/tree/{notebook}?token={lab.token}"
        node(script, BROWSER=browser, NOTEBOOK_URL=url, SCREENSHOT=screenshot, **env)

    return run


def blank_notebook():
    spec = {"name": "python3", "display_name": "Python 3"}
    cells = [nbformat.v4.new_code_cell()]
    return nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": spec})


def test_the_tour_outlasts_a_reload_then_interrupt_and_restart_work(scratch, browse, jail_probe):
    folder = scratch.write("notebooks/planets.csv", "name\nEarth\n").parent
    shutil.copy(ROOT / "examples/tour.ipynb", folder)
    with Lab(scratch, folder) as lab:
        browse("tour.cjs", lab, "tour.ipynb", JAIL_PROBE=jail_probe, RELOADS=1)


@pytest.mark.long
def test_the_tour_runs_in_a_stock_jupyterlab(gateway, scratch, browse, jail_probe):
    settings = scratch.write(NOTIFICATION_SETTINGS, '{"fetchNews": "false"}').parents[2]
    env = gateway_env(gateway) | {"JUPYTERLAB_SETTINGS_DIR": settings}
    shutil.copy(ROOT / "examples/tour.ipynb", scratch.home)
    with JupyterServer(scratch, TOOLS / "jupyter-lab", env=env) as lab:
        browse("tour.cjs", lab, "tour.ipynb", JAIL_PROBE=jail_probe)


@pytest.mark.long
def test_everyday_work_in_a_folder(scratch, browse):
    folder = scratch.write("project/work.ipynb", nbformat.writes(blank_notebook())).parent
    with Lab(scratch, folder, "--limit", "memory_mb=700") as lab:
        browse("everyday.cjs", lab, "work.ipynb", FOLDER=folder)


class Control(Background, HTTPServer):
    """Lets the browser's script call one of `actions`, by its name as the path."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.actions[self.path[1:]]()
            self.send_response(204)
            self.end_headers()

    def __init__(self, actions):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.actions = actions


class LossyRelay(Relay):
    """Also ends a connection in place of passing on a client's message, if `loses_request`."""

    loses_request = False

    class Handler(Relay.Handler):
        def pass_on(self, gateway):
            if self.request in select.select([self.request, gateway], [], [])[0]:
                data = self.request.recv(65536, socket.MSG_PEEK)
                if self.server.loses_request and data[:2] in (b"\x81\xfe", b"\x82\xfe"):
                    self.server.loses_request = False
                    return False
            return super().pass_on(gateway)


@pytest.mark.long
def test_outages_of_a_remote_gateway(scratch, serve, browse):
    relay = LossyRelay(serve("--state-dir", "state"))
    token = relay.gateway.token

    def start(token=token):
        relay.gateway = serve("--state-dir", "state", env={"CELLBLOCK_TOKEN": token})

    actions = {
        "start": start,
        "stop": lambda: relay.gateway.stop(),
        "crash": lambda: relay.gateway.crash(),
        "cut-output": lambda: relay.cuts.append(b"LOST"),
        "cut-request": lambda: setattr(relay, "loses_request", True),
        "change-token": lambda: (relay.gateway.stop(), start("another")),
    }
    env = {"CELLBLOCK_TOKEN": token}
    with relay, Control(actions) as control, Lab(scratch, "--url", relay.url, env=env) as lab:
        model = {"type": "notebook", "content": blank_notebook()}
        lab.request("PUT", "/api/contents/work.ipynb", model).expect(201)
        control_url = f"http://127.0.0.1:{control.port}"
        browse("outages.cjs", lab, "work.ipynb", CONTROL=control_url, OUTAGE_S=45)
