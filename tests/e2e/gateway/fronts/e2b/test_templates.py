"""Templates with packages and images. test_sdk.py has the rest."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import KERNEL_ENV, require
from support.images import c_libraries, entry, shell, write_image
from support.package_index import PackageIndex

PYTHON = Path("/usr/bin/python3")


@pytest.fixture
def index():
    require((KERNEL_ENV / "bin/uv").exists() or shutil.which("uv"), "uv")
    with PackageIndex() as served:
        served.wheel("templated")
        yield served


def ask_python(code):
    return subprocess.check_output([PYTHON, "-c", code], text=True).split()


def system_with_python():
    """This host's Python, pip's copy of `packaging`, and what carries a layer. No kernel."""
    (library,) = map(Path, ask_python("import os; print(os.path.dirname(os.__file__))"))
    (vendor,) = KERNEL_ENV.glob("lib/python3.??/site-packages/pip/_vendor/packaging")
    tools = ("bash", "tar", "find", "xargs", "rm", "sync")
    files = {f"/usr/bin/{name}": shutil.which(name) for name in tools} | {str(PYTHON): PYTHON}
    for program in [*files.values(), *library.glob("lib-dynload/*.so")]:
        needed = re.findall(r"\s(/\S+) \(", subprocess.check_output(["ldd", program], text=True))
        files |= {each: each for each in needed}
    for each in library.rglob("*"):
        if each.suffix in (".py", ".so") and "test" not in each.parts and each.exists():
            files[str(each)] = each
    files |= {f"{library}/pip/_vendor/packaging/{each.name}": each for each in vendor.glob("*.py")}
    return [
        *shell(),
        *c_libraries(),
        *(entry(path[1:], Path(file).read_bytes(), mode=0o755) for path, file in files.items()),
        entry("etc/motd", b"hello\n", mode=0o644),
    ]


def test_pip_install_needs_no_network_in_the_sandbox(sdk, serve, index):
    sdk("templates", "packages", serve(config={"profiles": {"default": index.profile}}))


@pytest.mark.long
@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_an_image_with_no_kernel_gets_packages_and_a_layer(sdk, scratch, serve, index):
    require(PYTHON.exists() and shutil.which("skopeo") and shutil.which("umoci"), "image tools")
    path = scratch.write("image/oci-layout", "").parent
    write_image(path, system_with_python())
    profile = index.profile | {"images": [f"oci:{path}"]}
    sdk(
        "templates",
        "packages",
        serve(config={"profiles": {"default": profile}}),
        IMAGE=f"oci:{path}",
    )
