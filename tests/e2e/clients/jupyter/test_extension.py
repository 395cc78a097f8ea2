"""The package as pip installs it, in a JupyterLab that is given only the gateway's address."""

import shutil
import socket
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import ROOT, wait_for
from support.host import TOOLS
from support.jupyter_server import JupyterServer, gateway_env
from support.loopback import Origin

PIP = ["-m", "pip", "--disable-pip-version-check"]
OFFLINE = ["--no-index", "--no-build-isolation", "--no-deps"]


def install(scratch, origin):
    """Returns the Python of a new environment, which borrows the tools' other packages."""
    python = scratch.path / "venv/bin/python"
    scratch.run(sys.executable, "-m", "venv", "--without-pip", python.parents[1])
    (site,) = python.parents[1].glob("lib/*/site-packages")
    (site / "tools.pth").write_text(sysconfig.get_path("purelib"))
    shutil.copytree(TOOLS.parent / "etc/jupyter", python.parents[1] / "etc/jupyter")

    repository = scratch.path / "repository"
    litter = shutil.ignore_patterns("build", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT / "clients/python", repository / "clients/python", ignore=litter)
    if origin == "wheel":
        scratch.run(python, *PIP, "wheel", *OFFLINE, "--wheel-dir", scratch.path, source)
        (wanted,) = scratch.path.glob("cellblock-*.whl")
    else:
        git = ["git", "-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
        for words in (["init"], ["add", "."], ["commit", "-m", "All"]):
            scratch.run(*git, *words, cwd=repository)
        wanted = f"cellblock @ git+file://{repository}#subdirectory=clients/python"
    scratch.run(python, *PIP, "install", *OFFLINE, wanted)
    return python


def start_lab(scratch, python, env):
    env = env | {"JUPYTERLAB_DIR": TOOLS.parent / "share/jupyter/lab"}
    return JupyterServer(scratch, python, "-m", "jupyterlab", env=env)


@pytest.mark.parametrize("origin", ["git", pytest.param("wheel", marks=pytest.mark.long)])
def test_an_installed_package_needs_no_flags(origin, gateway, scratch):
    env = gateway_env(gateway) | {"KERNEL_WORKSPACE": f"no-flags-{origin}"}
    with start_lab(scratch, install(scratch, origin), env) as lab:
        with lab.open_notebook("n.ipynb") as kernel:
            shown = kernel.execute("import ipywidgets; ipywidgets.Image(value=b'\\xff')").ok()
            assert [b"\xff"] in [message.buffers for message in shown.of_type("comm_open")]
            kernel.execute("open('made.txt', 'w').close()").ok()
        assert [each["name"] for each in lab.get("/api/contents").json["content"]] == ["made.txt"]

        terminal = lab.post("/api/terminals", {}).expect(200).json
        gateway.get(f"/v1/sessions/{terminal['cellblock']['session_id']}").expect(200)
        lab.delete(f"/api/terminals/{terminal['name']}").expect(204)
        assert b'"name": "cellblock"' in lab.get("/lab").expect(200).body
        lab.get("/lab/extensions/cellblock/plugin.js").expect(200)
        assert lab.get("/cellblock/health").expect(200).json == {"problem": None}


@pytest.mark.long
def test_a_shared_folder_another_gateway_and_a_wrong_token(serve, scratch):
    python = install(scratch, "wheel")
    folder = scratch.write("project/mine.txt").parent
    gateway = serve("--mount", f"{folder}:/project:rw")
    with start_lab(scratch, python, gateway_env(gateway)) as lab:
        assert lab.get("/api/contents").json["content"] == []

    argv = [python, "-m", "jupyter_server", f"--ServerApp.root_dir={folder}"]
    with JupyterServer(scratch, *argv, env=gateway_env(gateway)) as lab:
        lab.get("/api/contents/mine.txt").expect(200)

    wrong = gateway_env(gateway) | {"JUPYTER_GATEWAY_AUTH_TOKEN": "wrong"}
    with start_lab(scratch, python, wrong) as lab:
        assert "refuses the token" in lab.get("/cellblock/health").json["problem"]

    with Origin() as other:
        other.pages["/api"] = b'{"version": "2.0"}'
        url = "http://{}:{}".format(*other.server_address)
        with start_lab(scratch, python, {"JUPYTER_GATEWAY_URL": url}) as lab:
            lab.get("/cellblock/health").expect(404)


@pytest.mark.long
def test_a_gateway_that_is_down_at_the_start(serve, scratch):
    python = install(scratch, "wheel")
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*reserved.getsockname())
        env = {"JUPYTER_GATEWAY_URL": f"http://{address}", "JUPYTER_GATEWAY_AUTH_TOKEN": "t" * 32}
        hasty = start_lab(scratch, python, env | {"JUPYTER_GATEWAY_CONNECT_TIMEOUT": "0.1"})
        assert "Cannot reach" in hasty.get("/cellblock/health").json["problem"]
        hasty.post("/api/terminals", {}).expect(502)
        assert "gateway" in hasty.get("/api/contents").expect(502).json["message"]

        with ThreadPoolExecutor() as pool:
            starting = pool.submit(start_lab, scratch, python, env)
            wait_for(lambda: any("Waiting up to 40 s" in each.log for each in scratch.processes))
            serve("--listen", address, env={"CELLBLOCK_TOKEN": "t" * 32})
    with hasty, starting.result() as patient:
        for lab in (hasty, patient):
            assert lab.get("/cellblock/health").json == {"problem": None}
            assert "cellblock" in lab.post("/api/terminals", {}).expect(200).json
