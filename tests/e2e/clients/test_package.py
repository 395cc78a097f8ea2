import shutil
import sys

from support import ROOT


def test_the_package_installs_and_imports_without_jupyter(scratch):
    source = shutil.copytree(ROOT / "clients/python", scratch.path / "source")
    target = scratch.path / "site"
    flags = ["--no-index", "--no-build-isolation", "--target", target]
    scratch.run(sys.executable, "-m", "pip", "install", *flags, source)
    env = {"PYTHONPATH": target}

    # -S hides site-packages, and so Jupyter.
    scratch.run(sys.executable, "-S", "-c", "import cellblock", env=env)
    scratch.run(sys.executable, "-c", "from cellblock.jupyter import KernelManager", env=env)
    assert (target / "cellblock/py.typed").exists()
