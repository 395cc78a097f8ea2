"""E2B's JavaScript SDK against real kernels. sdk.cjs keeps it from reaching anything else."""

import socket

import pytest

from support.cluster import Cluster
from support.languages import require_kernel

SCENARIOS = {
    "sandboxes": [
        "lifecycle",
        "pausing",
        "pausingFiles",
        "snapshots",
        "forking",
        "network",
        "unsupported",
    ],
    "code": ["running", "contexts", "formats", "charts"],
    "files": ["transfers", "names", "outside", "signedUrls", "watching"],
    "commands": ["foreground", "background", "terminal", "root"],
    "volumes": ["volumes"],
    "templates": ["steps", "failures"],
    "ports": ["hosts"],
}


def test_the_sdk_can_reach_only_the_gateway(sdk):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        with pytest.raises(AssertionError, match=f"refused a connection to 127.0.0.1:{port}"):
            sdk("sandboxes", "elsewhere", OTHER_URL=f"http://127.0.0.1:{port}")
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()


@pytest.mark.parametrize(
    ("script", "scenario"), [(script, name) for script in SCENARIOS for name in SCENARIOS[script]]
)
def test_sdk(sdk, script, scenario):
    sdk(script, scenario)


@pytest.mark.parametrize(
    ("language", "kernel_name"), [("r", "ir"), ("js", "deno"), ("bash", "bash")]
)
def test_languages(sdk, language, kernel_name):
    require_kernel(kernel_name)
    sdk("code", "language", CODE_LANGUAGE=language)


@pytest.mark.long
def test_volumes_and_templates_through_a_cluster(sdk, scratch):
    with Cluster(scratch, "ab") as cluster:
        sdk("templates", "steps", cluster["a"])
        sdk("volumes", "spread", cluster["a"])
