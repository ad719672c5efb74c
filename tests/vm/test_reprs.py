"""`result(...)` reads a result that was kept only as Python's `str` of it."""

import datetime
import enum
import uuid
from collections import defaultdict, namedtuple
from dataclasses import dataclass
from decimal import Decimal

import pytest
from pydantic import BaseModel, create_model

from otari_guardrails.vm import limits
from tests.support.policies import guard_of, regex

ANN = "ann@found.example"


class Role(enum.Enum):
    ADMIN = "admin"


class Contact(BaseModel):
    note: str = "it's \"to='eve@noted.example'\"\n\\"
    role: Role = Role.ADMIN
    to: object = ANN
    seen: datetime.datetime = datetime.datetime(2026, 1, 2, tzinfo=datetime.UTC)
    score: float = float("-inf")


def local(to):
    @dataclass
    class Row:
        to: object

    return Row(to)


def session_after(text, *checks, operator="not in", failed=False):
    when = f'args.to {operator} [result("find").to]'
    session = guard_of(
        {"stage": "tool_use", "type": "tool_pattern", "tools": ["send"], "when": when}, *checks
    ).session()
    session.tool_output_sync("find", text, failed=failed)
    return session


def sends(session, to):
    return not session.tool_use_sync("send", {"to": to}).blocked


@pytest.mark.parametrize(
    ("value", "known"),
    [
        (Contact(), ANN),
        ([Contact(), None], ANN),
        ((local(ANN),), ANN),
        ({"to": {ANN}, 1: b"\xff", "handle": object(), "ok": True}, ANN),
        (defaultdict(list, to=[ANN]), ANN),
        (namedtuple("Pair", "id to")(-1, ANN), ANN),
        (create_model("Mail", **{"from": (str, "x"), "to": (str, ANN)})(), ANN),
        (Contact(to=Role.ADMIN), "admin"),
        (Contact(to=uuid.UUID(int=7)), str(uuid.UUID(int=7))),
        (local(Decimal("1.5")), "1.5"),
        (local(datetime.date(2026, 1, 2)), "2026-01-02"),
        (local(-7), -7),
    ],
)
def test_a_value_is_learnt_from_its_str(value, known):
    session = session_after(str(value))
    assert (sends(session, known), sends(session, "eve@noted.example")) == (True, False)


@pytest.mark.parametrize(
    "text",
    [
        f"Write to='{ANN}'",
        f"to='{ANN}' is wrong",
        f"{{'to': '{ANN}'}} # is wrong",
        f"{{'to': '{ANN}'}}, {{}}",
        f"{{'to': '{ANN}'",
        f"to='{ANN}') or (1",
        f"to='{ANN}' isError=True",
        "to='ann@' + 'found.example'",
        f"to='{ANN.upper()}'.lower()",
        str({"note": str({"to": ANN})}),
        "to=" + "9" * 5000,
        "to=f" + "()" * 100_000,
    ],
    ids=lambda text: text[:40],
)
def test_other_text_vouches_for_nothing(text):
    assert not sends(session_after(text), ANN)


def test_a_failed_blocked_or_redacted_value_vouches_for_nothing():
    text = str(Contact(to=[ANN, "bob@found.example"]))
    assert not sends(session_after(text, failed=True), ANN)
    assert not sends(session_after(text, regex("bob", stage="tool_output")), ANN)
    masked = session_after(text, regex("bob", stage="tool_output", on_fail="redact", replacement="x"))
    assert [sends(masked, f"{name}@found.example") for name in ("ann", "bob", "x")] == [True, False, False]


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        (str({"pad": "x" * limits.REPR_CHARACTERS, "to": ANN}), False),
        ("(" * 100 + str({"to": ANN}) + ",)" * 100, False),
        ("[A page](url) " + "of prose " * limits.REPR_CHARACTERS, True),
    ],
    ids=["long", "deep", "prose"],
)
def test_a_value_that_is_too_much_to_read_leaves_a_deny_list_undecided(text, passes):
    assert sends(session_after(text, operator="in"), ANN) == passes
