"""A host's `deps` or `context` has the host's own types in it."""

from datetime import date, datetime, time
from email.headerregistry import Address
from enum import Enum
from ipaddress import ip_address
from pathlib import PurePosixPath
from uuid import UUID

import pytest

from otari_guardrails.runtime.adapters.common import context_in
from tests.support.policies import guard_of, on_tool

pydantic = pytest.importorskip("pydantic")

ID = "12345678-1234-5678-1234-567812345678"
Plan = Enum("Plan", {"GOLD": "gold", "OWNER": UUID(ID), "UNSET": None, "PAIR": (1, 2)})
Tier = Enum("Tier", {"TOP": 3}, type=int)


@pytest.fixture
def guard():
    return guard_of(on_tool(["send"], "args.text not in [context.own]"))


def passes(guard, value, text):
    return not guard.session(None, context_in({"own": value}, guard)).tool_use_sync("send", {"text": text}).blocked


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (UUID(ID), ID),
        (Plan.GOLD, "gold"),
        (Plan.OWNER, ID),
        (Tier.TOP, "3"),
        (date(2026, 1, 2), "2026-01-02"),
        (datetime(2026, 1, 2, 3, 4), "2026-01-02T03:04:00"),
        (time(3, 4), "03:04:00"),
        (PurePosixPath("/srv/ann"), "/srv/ann"),
        (ip_address("192.0.2.1"), "192.0.2.1"),
        (Address("Ann", "ann", "a.example"), "ann@a.example"),
        (pydantic.NameEmail("Ann", "ann@a.example"), "ann@a.example"),
        (pydantic.HttpUrl("https://a.example/ann"), "https://a.example/ann"),
    ],
)
def test_a_plain_value_counts_as_its_text(guard, value, text):
    assert passes(guard, value, text)
    assert not passes(guard, value, "other")


@pytest.mark.parametrize("value", [None, Plan.UNSET])
def test_none_is_a_missing_name(guard, value):
    assert context_in({"own": value}, guard) == {}


@pytest.mark.parametrize("value", [object(), ["a"], b"a", True, Plan.PAIR, pydantic.SecretStr("a")])
def test_anything_else_is_an_error(guard, value):
    with pytest.raises(TypeError, match="'own' is a"):
        passes(guard, value, "a")
