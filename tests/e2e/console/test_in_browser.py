"""The console in a real browser. Each script beside this says what it does."""

import json
import os
import random
import secrets
import shutil
import sqlite3
import sys
import time
import uuid
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support import ROOT, require
from support.browser import find_browser
from support.cluster import Cluster
from support.console import keep_output_private, printed_link
from support.host import BUILD, TIMEOUT_S
from support.languages import languages_path, require_kernel
from support.loopback import Background, Origin
from support.records import notebook_of
from support.v1 import Session

pytestmark = pytest.mark.timeout(300)

WAITING_CELL = """import os, time
print("before", flush=True)
while not os.path.exists("go"):
    time.sleep(0.05)
print("after")"""


class Orders(Background, HTTPServer):
    """Lets a script have the test call one of `actions`, by its name."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.actions[self.path[1:]]()
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    def __init__(self, **actions):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.actions = actions


@pytest.fixture
def browse(node, tmp_path):
    def run(script, gateway, **env):
        require(gateway.get("/").status == 200, "the console, which `make console` builds")
        return node(
            script,
            **{"URL": gateway.url, "TOKEN": gateway.token, "TIMEOUT_S": str(TIMEOUT_S)} | env,
            BROWSER=find_browser(),
            PICTURES=tmp_path,
        )

    return run


@pytest.fixture
def project(scratch):
    return scratch.write("project/app.py", "one = 1\ntwo = 2\n").parent


@pytest.fixture
def restartable(serve, scratch):
    """`restartable(*flags, config=)` gives a gateway, and the URL that takes orders for it."""
    with ExitStack() as stack:

        def begin(*flags, config=None):
            # On an address of its own, nothing else takes the gateway's port while it is down.
            host = f"127.{random.randint(1, 254)}.{random.randint(0, 255)}.1"
            flags += ("--state-dir", scratch.path / "state")
            config = {"token": secrets.token_hex(24)} | (config or {})
            gateway = serve(*flags, "--listen", f"{host}:0", config=config)
            orders = Orders(
                crash=gateway.crash,
                start=lambda: serve(*flags, "--listen", gateway.host, config=config),
            )
            return gateway, f"http://127.0.0.1:{stack.enter_context(orders).port}"

        yield begin


def test_a_tour(restartable, scratch, browse, project):
    config = {"profiles": {"default": {"network": {"may_allow": ["refused.invalid"]}}}}
    keep_output_private(scratch)
    gateway, orders = restartable("--mount", f"{project}:/project:cow", config=config)
    with Origin() as outside:
        browse(
            "tour.cjs",
            gateway,
            LINK=printed_link(gateway),
            PROJECT=project,
            OUTSIDE="http://{}:{}".format(*outside.server_address),
            ORDERS=orders,
        )
    assert outside.requests == []


@pytest.mark.long
def test_cells_are_followed_and_sent_through_an_outage(restartable, browse):
    gateway, orders = restartable()
    kernel = gateway.start_kernel()
    kernel.channels.submit(WAITING_CELL)
    browse("outage.cjs", gateway, ORDERS=orders)


@pytest.mark.long
def test_charts_and_formulas_are_drawn(serve, scratch, browse):
    require_kernel("python3")
    gateway = serve(env={"JUPYTER_PATH": languages_path(scratch.path / "languages")})
    with Origin() as outside:
        browse("figures.cjs", gateway, OUTSIDE="http://{}:{}".format(*outside.server_address))
    assert outside.requests == []


@pytest.mark.long
def test_watching_is_not_activity(serve, browse):
    browse("watching.cjs", serve(config={"allow_anonymous": True}))


@pytest.mark.long
def test_an_admin_drains_a_node_of_a_cluster(scratch, browse):
    with Cluster(scratch, "ab") as cluster:
        Session.create(cluster.alone("b"))
        browse("nodes.cjs", cluster["a"])


@pytest.mark.long
def test_an_admin_manages_a_gateway_under_a_base_url(serve, scratch, browse, tmp_path):
    gateway = serve("--base-url", "/a/b", config={"profiles": {"default": {"pool": 1}}})
    browse("admin.cjs", gateway, RECIPES=tmp_path / "recipes.json")

    scratch.write("home/report.ipynb", json.dumps(notebook_of(["1"])))
    env = {
        "CELLBLOCK_TOKEN": gateway.token,
        "PATH": f"{BUILD}:{scratch.env['PATH']}",
        "PYTHONPATH": ROOT / "clients/python",
    }
    for title, text in json.loads((tmp_path / "recipes.json").read_text()).items():
        program = [sys.executable] if title == "Python" else ["bash", "-e"]
        assert scratch.run(*program, "-c", text, env=env).stdout.split()[0] == "42"


@pytest.mark.long
def test_previews_and_other_ports_cannot_use_the_cookie(serve, browse):
    gateway = serve()
    browse("neighbours.cjs", gateway, URL=f"http://localhost:{gateway.port}")


@pytest.mark.long
def test_it_works_by_keyboard_in_dark_and_in_a_narrow_window(serve, browse, project, tmp_path):
    """SCREENSHOT=docs/images/console.png refreshes the picture in the README."""
    browse("looks.cjs", serve("--mount", f"{project}:/project:cow"))
    if "SCREENSHOT" in os.environ:
        shutil.copy(tmp_path / "light-cells.png", ROOT / os.environ["SCREENSHOT"])


def copy_the_session(state_dir, count):
    """Brings the store's one session up to `count`, in families of four."""
    with closing(sqlite3.connect(state_dir / "store.db")) as store, store:
        [(parent, settings)] = store.execute("SELECT id, settings FROM sessions")
        for number in range(1, count):
            own = str(uuid.uuid4())
            more = {"metadata": {"name": f"job-{number}"}}
            if number % 4:
                more["forked_from"] = parent
            else:
                parent = own
            store.execute(
                "INSERT INTO sessions (id, owner, settings, created, last_activity, stopped, "
                "stop_reason) SELECT ?, owner, ?, created, last_activity, stopped, stop_reason "
                "FROM sessions LIMIT 1",
                (own, json.dumps(json.loads(settings) | more).encode()),
            )


@pytest.mark.long
def test_the_list_draws_only_what_is_in_view_of_2000_sessions(serve, browse):
    """With -s it prints the figures of docs/console.md."""
    with serve() as first:
        Session.create(first).post("/stop").expect(200)
    copy_the_session(first.state_dir, 2000)
    gateway = serve("--state-dir", first.state_dir)
    print(browse("crowd.cjs", gateway, SESSIONS="2000").stdout)

    for path in ("overview?limit=1000", "overview?state=running", "overview/stopped"):
        with closing(gateway.connection()) as connection:
            start = time.perf_counter()
            for _ in range(20):
                connection.request("GET", f"/v1/{path}", headers=gateway.headers())
                size = len(connection.getresponse().read())
        print(f"{path}: {(time.perf_counter() - start) * 50:.1f} ms, {size} bytes")
