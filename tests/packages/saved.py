"""Popular packages' models come back from a stop as they were."""

from packages.compare import gateway  # noqa: F401
from support.saved_cases import MODELS, carry
from support.v1 import Session


def test_models_come_back(gateway):  # noqa: F811
    with Session.create(gateway) as session:
        carry(session, MODELS, lost=[{"kind": "graph", "name": "loss"}])
