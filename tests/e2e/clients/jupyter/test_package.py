import shutil
import sys

import pytest

from support import ROOT


@pytest.mark.long
def test_the_package_installs_and_works_without_jupyter(gateway, scratch):
    source = shutil.copytree(ROOT / "clients/python", scratch.path / "source")
    target = scratch.path / "site"
    flags = ["--no-index", "--no-build-isolation", "--target", target]
    scratch.run(sys.executable, "-m", "pip", "install", *flags, source)
    env = {"PYTHONPATH": target}

    # -S hides site-packages, and so Jupyter.
    code = "import cellblock, sys; print(cellblock.Client(*sys.argv[1:]).kernels()[0].name)"
    asked = scratch.run(sys.executable, "-S", "-c", code, gateway.url, gateway.token, env=env)
    assert asked.stdout == "python3\n"
    scratch.run(sys.executable, "-c", "from cellblock.jupyter import KernelManager", env=env)
    assert (target / "cellblock/py.typed").exists()
