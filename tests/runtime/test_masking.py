"""A sample shows no part of any match, however the matches overlap."""

import pytest

from otari_guardrails.compiler import compile_policy
from otari_guardrails.runtime.replay.excerpts import Masker
from tests.support.machine import subject_at
from tests.support.policies import blocklist, regex

CARD = regex(r"\b\d{4} \d{4} \d{4} \d{4}\b")


@pytest.mark.parametrize(
    ("check", "text", "excerpt"),
    [
        (CARD, "order 2024 4111 1111 1111 1234 ok", "order *** ok"),
        (CARD, "né 1 2023 2024 2025 4111 1111 1111 1234 ok", "né 1 *** ok"),
        (CARD, "a 4111 1111 1111 1234 b 5678 c", "a *** b 5678 c"),
        (regex(r"key \w+"), "the key key hunter2 ok", "the *** ok"),
        (blocklist("go go"), "a go GO Go b", "a *** b"),
    ],
)
def test_overlapping_matches_are_masked(check, text, excerpt):
    masker = Masker([compile_policy({"checks": [check]})])
    assert masker.excerpt(subject_at("output", text), 0, (), ()) == excerpt
