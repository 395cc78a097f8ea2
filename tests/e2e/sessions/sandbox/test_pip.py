"""pip installs from an allowed index into the session's workspace, and nowhere else."""

import io
import zipfile
from pathlib import Path

import pytest

from support import IPYKERNEL, require
from support.package_index import make_tar, make_wheel

SYSTEM_PYTHON = "/usr/bin/python3"
BACKEND = """
import glob, shutil
def build_wheel(directory, config_settings=None, metadata_directory=None):
    [wheel] = glob.glob("*.whl")
    shutil.copy(wheel, directory)
    return wheel
"""


def wheel(name, version, source):
    return make_wheel(name, version, {f"{name}.py": source})


def sdist(name, source):
    """To build it, pip must first install a backend."""
    project = '[build-system]\nrequires = ["backend"]\nbuild-backend = "backend"\n'
    files = dict([("pyproject.toml", project), wheel(name, "1", source)])
    return f"{name}-1.tar.gz", make_tar({f"{name}-1/{path}": files[path] for path in files}, "gz")


def publish(origin):
    for file, data in (
        wheel("canary", "2", "VERSION = 2"),
        wheel("backend", "1", BACKEND),
        sdist("built", "WORKS = True"),
    ):
        origin.pages[f"/simple/{file.split('-')[0]}/"] = f'<a href="/{file}">{file}</a>'.encode()
        origin.pages[f"/{file}"] = data


def make_venv(scratch):
    """A venv closed to the system's packages, but for a .pth file that lends it ipykernel and pip.
    It holds an older canary."""
    venv = scratch.path / "venv"
    scratch.run(SYSTEM_PYTHON, "-m", "venv", "--without-pip", venv)
    [site] = venv.glob("lib/*/site-packages")
    (site / "lent.pth").write_text("/usr/lib/python3/dist-packages\n")
    zipfile.ZipFile(io.BytesIO(wheel("canary", "1", "VERSION = 1")[1])).extractall(site)
    launcher = f"#!{venv}/bin/python\nfrom pip._internal.cli.main import main\nexit(main())\n"
    scratch.write("venv/bin/pip", launcher).chmod(0o755)
    return venv / "bin/python"


def start(lab, kind):
    name = None
    if kind != "bundled":
        require(Path("/usr/lib/python3/dist-packages/pip").exists(), "python3-pip")
        python = make_venv(lab.scratch) if kind == "venv" else SYSTEM_PYTHON
        lab.scratch.kernelspec(name := kind, [python, *IPYKERNEL[1:]])
    publish(lab.origin)
    return lab.gateway.start_kernel(name, env={"KERNEL_PROFILE": "pip"})


def assert_imports(kernel, installation, module):
    imported = kernel.execute(f"import {module}; print({module}.__file__)")
    assert imported.stdout.startswith("/home/user/.local/lib/"), installation.stdout


@pytest.mark.parametrize(
    ("user", "kind", "command"),
    [("root", "bundled", "%pip"), ("ordinary", "bundled", "!pip"), ("ordinary", "system", "%pip")],
)
def test_a_package_can_be_imported_at_once(labs, user, kind, command):
    lab = labs(user)
    with start(lab, kind) as kernel:
        assert kernel.execute("import canary").status == "error"
        assert list(lab.workspace(kernel).iterdir()) == []

        assert_imports(kernel, kernel.execute(f"{command} install canary"), "canary")
        assert [each.name for each in lab.workspace(kernel).iterdir()] == [".local"]
        assert lab.kernel.execute("import canary").status == "error"


def test_a_venv_takes_upgrades_and_source_packages(one_lab):
    with start(one_lab, "venv") as kernel:
        assert_imports(kernel, kernel.execute("%pip install --upgrade canary"), "canary")
        assert_imports(kernel, kernel.execute("!pip install built"), "built")
        kernel.restart()
        assert kernel.execute("import canary; canary.VERSION").result == "2"


def test_without_an_index_pip_says_which_host_to_allow(one_lab):
    cell = "%pip install --retries 1 --index-url https://index.example.test/simple canary"
    assert "index.example.test:443" in "".join(one_lab.kernel.execute(cell).stdout.split())
