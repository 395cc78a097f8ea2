import secrets
import shutil
from dataclasses import dataclass

import pytest

from support import KERNEL_ENV, Gateway, Http, Scratch, require
from support.package_index import PackageIndex


@dataclass
class Shop:
    """A gateway whose only indexes are the test's own, with a second token."""

    index: PackageIndex
    gateway: Gateway
    alice: Http


@pytest.fixture(scope="session")
def index():
    """Each test publishes packages under names of its own."""
    for tool in ("uv", "micromamba"):
        require((KERNEL_ENV / "bin" / tool).exists() or shutil.which(tool), tool)
    with PackageIndex() as served:
        yield served


@pytest.fixture(scope="session")
def _shop(index):
    token = secrets.token_hex(16)
    index.wheel("house")
    config = {
        "tokens": [{"name": "alice", "token": token}],
        "profiles": {
            "default": index.profile,
            "strict": index.profile,
            "preloading": index.profile | {"preload": ["tabulate", "jinja2"]},
            "pandas": index.profile | {"preload": ["numpy", "pandas"]},
            "stocked": index.profile | {"extends": "strict", "packages": ["house"]},
        },
    }
    with Scratch() as scratch, Gateway(scratch, config=config) as gateway:
        yield Shop(index, gateway, Http(gateway.url, token))


@pytest.fixture
def shop(_shop):
    yield _shop
    _shop.gateway.check()
