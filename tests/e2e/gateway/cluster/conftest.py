import pytest

from support import Scratch
from support.cluster import Cluster
from support.v1 import Session

CONFIG = {
    "base_url": "/kernels",
    "allow_origins": ["https://app.invalid"],
    "tokens": [{"name": "guest", "token": "guest-token"}],
}


@pytest.fixture(scope="module")
def shared_cluster():
    with Scratch() as scratch, Cluster(scratch, "abc", CONFIG) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """The nodes a, b and c, shared between tests."""
    yield shared_cluster
    for node in shared_cluster.nodes.values():
        node.check()


@pytest.fixture(scope="module")
def far(shared_cluster):
    """A session on b, reached through a."""
    with Session.create(shared_cluster.alone("b")) as session:
        yield Session(shared_cluster["a"], session.id)
