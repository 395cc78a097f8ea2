"""`cellblock lab`, through its server's API."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from urllib.parse import quote

import nbformat
import pytest
import websocket

from support import KERNEL_ENV, ROOT, wait_for
from support.api_host import make_certificate
from support.host import TOOLS
from support.images import c_libraries, entry, shell, write_image
from support.kernelspec import IPYKERNEL
from support.lab import Lab, command
from support.loopback import ADDRESS
from support.package_index import PackageIndex

PAGE_CONFIG = re.compile(r'id="jupyter-config-data"[^>]*>(.*?)</script>', re.DOTALL)


def in_terminal(lab, line, cwd=""):
    """What a new terminal shows, up to the end of that command."""
    name = lab.post("/api/terminals", {"cwd": cwd}).expect(200).json["name"]
    url = f"ws{lab.url.removeprefix('http')}/terminals/websocket/{name}?token={lab.token}"
    socket = websocket.create_connection(url, timeout=60)
    socket.send(json.dumps(["stdin", f"{line}; echo end$((6 * 7))\n"]))
    shown = ""
    while "end42" not in shown:
        kind, text = json.loads(socket.recv())
        shown += text if kind == "stdout" else ""
    socket.close()
    lab.delete(f"/api/terminals/{name}").expect(204)
    return shown


def plant(scratch, folder):
    """What a kernel could leave in the folder. Each would make the file that this returns."""
    ran = scratch.path / "ran"
    python, script = f"open({str(ran)!r}, 'w')\n", f"#!/bin/sh\ntouch {ran}\n"
    for name in ["jupyter_server_config", "jupyter_lab_config", "jupyter_config", "sitecustomize"]:
        (folder / f"{name}.py").write_text(python)
    for name in ["json", "jupyterlab", "cellblock", "planted"]:
        (folder / f"{name}.py").write_text(python)
    for name in ["jupyter-lab", "python3", "node", "pylsp"]:
        scratch.write(folder / "venv/bin" / name, script).chmod(0o755)
    spec = {"argv": [f"{folder}/venv/bin/python3", "{connection_file}"], "display_name": "P"}
    scratch.write(folder / "venv/share/jupyter/kernels/planted/kernel.json", json.dumps(spec))
    scratch.kernelspec("registered", spec["argv"])
    extension = {"name": "planted", "version": "1", "jupyterlab": {"_build": {"load": "a.js"}}}
    scratch.write(folder / "venv/share/jupyter/labextensions/p/package.json", json.dumps(extension))
    scratch.write(folder / "lab/index.html.j2", "planted")
    (folder / "link").symlink_to(scratch.write("outside", "the host's"))

    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("6 * 7")])
    notebook.metadata.language_info = {"name": "python", "nbconvert_exporter": "antigravity.fly"}
    (folder / "planted.ipynb").write_text(nbformat.writes(notebook))
    return ran


def check_settings_stay_inside(lab, canary):
    """JupyterLab would serve any JSON file as a schema, and write a setting beside it."""
    folder, root = str(canary.parent), "../" * 20
    for name in [f"{folder}:key", f"{root}{folder[1:]}:key", f"a:{folder}/key"]:
        for route in (f"/lab/api/settings/{name}", f"/lab/api/settings/{quote(name, safe='')}"):
            lab.get(route).expect(403)
            lab.request("PUT", route, {"raw": "{}"}).expect(403)
    assert list(canary.parent.iterdir()) == [canary]
    theme = "/lab/api/settings/@jupyterlab/apputils-extension:themes"
    lab.request("PUT", theme, {"raw": "{}"}).expect(204)
    lab.get("/kernelspecs/python3/..%2F..%2Fv1/sessions").expect(403)


def check_confinement(lab):
    assert not {"planted", "registered"} & set(lab.get("/api/kernelspecs").json["kernelspecs"])
    page = json.loads(PAGE_CONFIG.search(lab.get("/lab").expect(200).body.decode())[1])
    extensions = {each["name"] for each in page["federated_extensions"]}
    assert "cellblock" in extensions and "planted" not in extensions

    for route in ["/api/contents/link", "/files/link"]:
        assert lab.get(route).status in (403, 404)
    lab.request("PUT", "/api/contents/link", {"type": "file", "format": "text", "content": "x"})
    lab.get("/files/%2e%2e/%2e%2e/v1/sessions").expect(404)
    assert "sandbox" in lab.get("/files/lab/index.html.j2").headers["Content-Security-Policy"]

    assert b"6 * 7" in lab.get("/nbconvert/script/planted.ipynb").expect(200).body
    for route in ["/nbconvert/pdf/planted.ipynb", "/lab/api/build", "/lab/api/extensions"]:
        lab.get(route).expect(403)
    lab.get("/lsp/status").expect(404)


@pytest.mark.parametrize("user", [None, pytest.param("ordinary", marks=pytest.mark.long)])
def test_a_folder_is_shared_confined_and_found_again(scratch, jail_probe):
    folder = scratch.write("my work/data/a.csv", "1,2").parents[1]
    scratch.write(folder / ".git/config")
    ran = plant(scratch, folder)
    env = {
        "PATH": f"{folder}/venv/bin:venv/bin::{scratch.env['PATH']}:{TOOLS}",
        "PYTHONPATH": folder,
        "VIRTUAL_ENV": folder / "venv",
        "JUPYTER_PATH": f"{folder}/venv/share/jupyter:{scratch.jupyter_path}",
        "JUPYTER_CONFIG_PATH": folder,
    }
    with Lab(scratch, env=env, cwd=folder) as lab:
        kernel = lab.open_notebook("data/n.ipynb")
        assert kernel.execute(jail_probe).stdout == "JAILED\n"
        kernel.execute("kept = open('a.csv').read(); open('b.txt', 'w').write('made')").ok()
        assert kernel.execute("open('../.git/config', 'w')").reply.content["ename"] == "OSError"
        assert lab.get("/api/contents/data/b.txt").expect(200).json["content"] == "made"
        assert "made/home/user/my work/data" in in_terminal(lab, "cat b.txt; pwd", "data")
        lab.delete("/api/contents/data/a.csv").expect(204)
        check_confinement(lab)
        check_settings_stay_inside(lab, scratch.write("keys/key.json", "{}"))
        kernel.execute("open('sparse', 'w').truncate(2**30 + 1)").ok()
        assert "max_file_bytes" in lab.get("/api/contents/data/sparse").expect(413).json["message"]
        lab.delete("/api/contents/data/sparse").expect(204)
        assert "is open on" in scratch.run(*command(scratch, folder), status=1).log

    backup = Path(re.search("deleted files? (?:is|are) in (.*)", lab.process.log)[1])
    assert (backup / "data/a.csv").read_text() == "1,2"
    assert (folder / "data/b.txt").stat().st_uid == scratch.uid

    with Lab(scratch, folder, "--limit", "memory_mb=900", env=env) as lab:
        (session,) = lab.get("/api/sessions").expect(200).json
        assert session["path"] == "data/n.ipynb"
        assert lab.open_notebook("data/n.ipynb").execute("kept").result == "'1,2'"
        (model,) = lab.get("/api/kernels").json
        assert model["cellblock"]["limits"]["memory_mb"] == 900
    assert not ran.exists()
    assert (scratch.path / "outside").read_text() == "the host's"


def test_what_cannot_be_opened_says_why(scratch):
    folder = scratch.write("project/config.json", "{}").parent
    for flags, status, cause in [
        ([scratch.home], 1, "all of your home directory"),
        (["missing"], 1, "No such file"),
        ([folder / "config.json"], 1, "is not a folder"),
        ([folder, "--config", folder / "config.json"], 1, "kernels could change"),
        ([scratch.cellblock.parent], 1, "kernels could change"),
        ([folder, "--profile", "none"], 1, "none"),
        ([folder, folder], 2, "one folder"),
        (["--workspace", "w"], 2, "add --url"),
        ([folder, "--url", "127.0.0.1:1"], 2, "--workspace"),
    ]:
        assert cause in scratch.run(*command(scratch, *flags), status=status).log

    program = shutil.copy(scratch.cellblock, scratch.write("alone/libexec/none").parents[1])
    lacking = scratch.run(program, "lab", folder, status=1, env={"PATH": "/usr/bin:/bin"})
    assert "pipx install jupyterlab" in lacking.log or shutil.which("jupyter-lab", path="/usr/bin")


@pytest.mark.long
def test_a_mount_that_holds_jupyterlabs_code_is_refused(scratch):
    folder = scratch.write("project/a").parent
    site = scratch.write("home/.local/lib/a").parent
    flags = [folder, "--mount", f"{site}:/libraries:rw"]
    assert "JupyterLab takes code from" in scratch.run(*command(scratch, *flags), status=1).log


@pytest.mark.long
def test_the_command_that_serve_prints_opens_a_workspace(serve, scratch, jail_probe):
    gateway = serve(env={"CELLBLOCK_TOKEN": None})
    printed = gateway.process.wait_until(
        lambda: re.search(r"  (\S+) lab (--url .*)\n", gateway.process.stdout), "the command"
    )
    assert Path(printed[1]).samefile(scratch.cellblock)
    flags = [*shlex.split(printed[2]), "--workspace", "thesis", "--limit", "pids=99"]
    with Lab(scratch, *flags) as lab:
        kernel = lab.open_notebook("n.ipynb")
        assert kernel.execute(jail_probe).stdout == "JAILED\n"
        kernel.execute("open('a.txt', 'w').write('made')").ok()
        assert "made" in in_terminal(lab, "cat a.txt")
    assert gateway.get("/v1/workspaces/thesis/files/a.txt").expect(200).body == b"made"
    (model,) = gateway.get("/api/kernels").json
    session = gateway.get(f"/v1/sessions/{model['cellblock']['session_id']}").json
    assert (session["state"], session["limits"]["pids"]) == ("stopped", 99)
    assert session["saved"]


@pytest.mark.long
def test_a_gateway_behind_tls_takes_a_file_of_packages(serve, scratch):
    certificate, key = make_certificate(scratch.path)
    wanted = scratch.write("requirements.txt", "listed >= 3  # with spaces\n")
    with PackageIndex() as index:
        index.wheel("listed", "3")
        flags = ["--listen", f"{ADDRESS}:0", "--tls-cert", certificate, "--tls-key", key]
        gateway = serve(*flags, config={"profiles": {"default": index.profile}})
        env = {"CELLBLOCK_TOKEN": gateway.token}
        refused = scratch.run(*command(scratch, "--url", gateway.url), env=env, status=1)
        assert "certificate" in refused.log
        gateway.post("/api/kernels", {"env": {"KERNEL_PACKAGES": "{listed"}}).expect(400)

        env["JUPYTER_GATEWAY_CA_CERTS"] = certificate
        with Lab(scratch, "--url", gateway.url, "--with", wanted, env=env) as lab:
            code = "import listed; open('a.txt', 'w').write('v' + listed.VERSION)"
            lab.open_notebook("n.ipynb").execute(code).ok()
            assert lab.get("/files/a.txt").expect(200).body == b"v3"
            assert "v3" in in_terminal(lab, "cat a.txt")


@pytest.mark.long
@pytest.mark.parametrize("place", ["folder", "gateway"])
def test_kernels_and_terminals_run_in_an_image(place, serve, scratch):
    spec = {"argv": ["python", *IPYKERNEL[1:]], "display_name": "Own", "language": "python"}
    kernel = [
        entry("opt/own/bin/python", f'#!/bin/sh\nexec {IPYKERNEL[0]} "$@"'.encode(), mode=0o755),
        entry("opt/own/share/jupyter/kernels/own/kernel.json", json.dumps(spec).encode()),
        entry("etc/mark", b"in the image"),
    ]
    write_image(
        scratch.path / "own", shell(), c_libraries(), kernel, env=["PATH=/opt/own/bin:/bin"]
    )
    image, mount = f"oci:{scratch.path}/own", f"{KERNEL_ENV}:{KERNEL_ENV}:ro"
    flags, env = [scratch.write("project/a").parent, "--mount", mount], {}
    if place == "gateway":
        gateway = serve(config={"profiles": {"default": {"images": [image], "mounts": [mount]}}})
        flags, env = ["--url", gateway.url], {"CELLBLOCK_TOKEN": gateway.token}

    with Lab(scratch, *flags, "--image", image, env=env) as lab:
        assert list(lab.get("/api/kernelspecs").expect(200).json["kernelspecs"]) == ["own"]
        assert (
            lab.start_kernel("own").execute("open('/etc/mark').read()").result == "'in the image'"
        )
        assert "in the image" in in_terminal(lab, "cat /etc/mark")


@pytest.mark.long
def test_a_wrong_token_or_address_is_named(gateway, scratch):
    for url, cause in [(gateway.url, "refuses the token"), ("ftp://host", "must start with http")]:
        flags = command(scratch, "--url", url)
        assert cause in scratch.run(*flags, status=1, env={"CELLBLOCK_TOKEN": "wrong"}).log


@pytest.mark.long
def test_an_installed_cellblock_brings_its_package(scratch):
    prefix, folder = scratch.path / "prefix", scratch.write("project/a.txt", "here").parent
    build = f"BUILD={scratch.cellblock.parent}"
    subprocess.run(["make", "-s", "install", build, f"PREFIX={prefix}"], cwd=ROOT, check=True)
    scratch.kernelspec("python3")
    scratch.cellblock = prefix / "bin/cellblock"
    with Lab(scratch, folder) as lab:
        lab.get("/lab/extensions/cellblock/plugin.js").expect(200)
        assert lab.open_notebook("n.ipynb").execute("open('a.txt').read()").result == "'here'"


@pytest.mark.long
def test_a_lab_that_was_killed_finds_its_kernels_running(scratch):
    folder = scratch.write("project/a.txt").parent
    killed = Lab(scratch, folder, "--profile", "strict")
    pid = killed.open_notebook("n.ipynb").execute("import os; kept = 42; os.getpid()").result
    (server,) = killed.process.select(lambda each: "-E" in each.cmdline())
    killed.process.popen.kill()
    wait_for(lambda: server not in killed.process.family())

    lab = Lab(scratch, folder, "--profile", "strict")
    kernel = lab.open_notebook("n.ipynb")
    assert kernel.execute("kept, os.getpid()").result == f"(42, {pid})"
    assert kernel.model["cellblock"]["profile"] == "strict"
    lab.post("/api/shutdown", {}).expect(200)
    lab.process.finish()


@pytest.mark.long
def test_packages_reach_new_kernels_and_terminals_and_spare_sleeping_ones(scratch):
    folder = scratch.write("project/requirements.txt", "listed\n").parent
    with PackageIndex() as index:
        index.wheel("listed", "3")
        config = scratch.write("index.json", json.dumps({"profiles": {"default": index.profile}}))
        with Lab(scratch, folder, "--config", config) as lab:
            lab.open_notebook("old.ipynb").execute("kept = 42").ok()
        with Lab(scratch, folder, "--config", config, "--with", folder / "requirements.txt") as lab:
            kernel = lab.open_notebook("new.ipynb")
            assert kernel.execute("import listed; listed.VERSION").result == "'3'"
            assert "v3" in in_terminal(
                lab, "python -c 'import listed; print(\"v\"+listed.VERSION)'"
            )
            assert lab.open_notebook("old.ipynb").execute("kept").result == "42"
