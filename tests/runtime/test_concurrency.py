"""One guard, shared from its very first use, decides as it does for one caller."""

import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from otari_guardrails.vm.match import engine as fused
from tests.support.policies import KEY, KEY_PATTERN, blocklist, guard_of, regex

THREADS = 8
STREAMS = 1000
CHECKS = [
    *(regex(rf"\bcode{n}-\w{{3}}\b", on_fail=("redact", "log")[n % 2]) for n in range(fused._FEW_PATTERNS + 6)),
    regex(KEY_PATTERN),
    regex(r"(?i)é\d+中", on_fail="redact", replacement="#"),
    blocklist("straße", "quince", on_fail="redact", replacement="*"),
    blocklist("fig", whole_words=True, on_fail="log"),
    blocklist("Medlar", case_sensitive=True),
]
PIECES = [*["plain", "naïve 😀", "code", "AKIA", "figs"] * 6, "fig", "STRASSE", "ｑuin\u200bce", "É42中", KEY, "Medlar"]


def message(seed):
    rng = random.Random(seed)
    words = [*rng.choices(PIECES, k=5), f"code{rng.randrange(60)}-{rng.choice(['abc', 'äöü'])}"]
    text, size = " ".join(rng.sample(words, len(words))), rng.randint(3, 12)
    return [text[at : at + size] for at in range(0, len(text), size)]


def summary(decision):
    hits = [(hit.check_index, hit.action, hit.matched) for hit in decision.hits]
    return decision.blocked, decision.redacted, decision.text, hits, [error.message for error in decision.errors]


def whole(guard, messages, meet):
    meet()
    return [summary(guard.output_sync("".join(deltas))) for deltas in messages]


def streamed(guard, messages, meet):
    """All the streams are open at once, and take their deltas in turn."""
    meet()
    streams, shown = [guard.stream() for _ in messages], [[] for _ in messages]
    meet()
    for turn in range(max(map(len, messages))):
        for stream, deltas, pieces in zip(streams, messages, shown, strict=True):
            pieces += map(stream.feed, deltas[turn : turn + 1])
    meet()
    return [
        (*summary(end := each.finish_sync()), end.tail, pieces) for each, pieces in zip(streams, shown, strict=True)
    ]


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize(("work", "count", "rounds"), [(streamed, STREAMS, 1), (whole, 64, 20)])
def test_threads_on_a_cold_guard_agree_with_one_at_a_time(eager_switching, work, count, rounds):
    messages, alone = [message(seed) for seed in range(count)], guard_of(*CHECKS)
    expected = [work(alone, [deltas], lambda: None)[0] for deltas in messages]
    assert {result[:2] for result in expected} == {(True, False), (False, True), (False, False)}
    for _ in range(rounds):
        guard, barrier = guard_of(*CHECKS), threading.Barrier(THREADS, timeout=60)
        with ThreadPoolExecutor(THREADS) as pool:
            shares = [pool.submit(work, guard, messages[n::THREADS], barrier.wait) for n in range(THREADS)]
        assert [share.result() for share in shares] == [expected[n::THREADS] for n in range(THREADS)]
