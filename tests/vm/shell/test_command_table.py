import pytest

from otari_guardrails.vm.shell import PhraseSet, split_phrase
from tests.support.data import cases


@pytest.mark.parametrize("row", cases("commands"))
def test_row(row):
    phrases = PhraseSet([split_phrase(phrase) for phrase in row["forbidden"]])
    assert bool(phrases.find(row["command"])) == row["fires"]
