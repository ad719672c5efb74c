import pytest

from tests.support.agent import PUSH, SECRETS, Agent, Checkout


@pytest.fixture
def checkout(tmp_path):
    """A scratch repository that forbids pushing and touching `.env`."""
    made = Checkout(tmp_path / "shop")
    made.gates(PUSH, SECRETS)
    return made


@pytest.fixture
def agent(checkout):
    return Agent(checkout.root)
