"""The pass that drops words once they are seen, against the one that lists every occurrence."""

import random

from otari_guardrails.vm.match.words import WordSet
from tests.support.policies import blocklist, guard_of


def test_firsts_are_the_first_of_all_matches():
    rng = random.Random(5)

    def word():
        return "".join(rng.choices("ab", k=rng.randint(1, 4)))

    for _ in range(200):
        lists = [blocklist(*sorted({word(), word()}), whole_words=rng.random() < 0.5) for _ in range(4)]
        words = WordSet(list(enumerate(guard_of(*lists).program.checks)))
        text = "".join(rng.choices("aaabb ", k=rng.randint(0, 80)))
        expected = {}
        for check, *found in sorted(words.matches(text)):
            expected.setdefault(check, tuple(found))
        assert words.firsts(text) == expected
        words._piece, words._most_repeats = 3, 1
        assert words.firsts(text) == expected
