import shutil
import subprocess
from pathlib import Path

import pytest

from container.rig import DEB, ROOT, attempt, run

BASE = "localhost/base"


def pytest_runtest_logreport(report):
    """The guest is slow, so a failure is shown at once."""
    if report.failed:
        print(f"\n{report.longreprtext}\n{report.capstdout}", flush=True)


@pytest.fixture(scope="session")
def built():
    """The Containerfile's last stage. DEB stands in for its first, which needs a network."""
    if attempt("podman", "image", "exists", BASE)[0] != 0:
        run("sh", "-c", f"podman import - {BASE} </dev/vdb")
    stage = Path("/tmp/stage")
    (stage / "source/build").mkdir(parents=True)
    shutil.copy(DEB, stage / "source/build")
    options = [f"--build-context=build={stage}", f"--build-arg=BASE={BASE}", "--network=none"]
    options += ["--build-arg=KERNEL_PACKAGES=python3-ipykernel", "--tag=cellblock"]
    print(run("podman", "build", *options, "--file", ROOT / "packaging/Containerfile", stage))
    return "localhost/cellblock"


@pytest.fixture
def image(built):
    yield built
    for name in run("podman", "ps", "--all", "--quiet").split():
        subprocess.run(["podman", "logs", name])
    run("podman", "rm", "--all", "--force", "--time=0")
    run("podman", "volume", "prune", "--force")
