"""Streams of 4-character deltas, beside rescanning the accumulated text with `re` at each delta."""

import time
from functools import partial

from otari_guardrails.runtime import Guard

from .timing import duration, report, report_faster, report_within, side_by_side
from .workloads import TWELVE, guard_of, prose, with_re


def deltas_of(text: str) -> list[str]:
    return [text[at : at + 4] for at in range(0, len(text), 4)]


def stream_all(guard: Guard, deltas: list[str]) -> None:
    stream = guard.stream()
    for delta in deltas:
        stream.feed(delta)
    assert not stream.finish_sync().blocked


def rescan_seconds(deltas: list[str]) -> float:
    patterns, text, start = with_re(TWELVE), "", time.perf_counter()
    for delta in deltas:
        text += delta
        assert not any(pattern.search(text) for pattern in patterns)
    return time.perf_counter() - start


def main() -> None:
    guard, short = guard_of(TWELVE, "output"), deltas_of(prose(16_000))
    [ours] = side_by_side(partial(stream_all, guard, short))
    report_faster("A 16,000-character message, 12 patterns", ours, rescan_seconds(short), 50)

    for name, subject, lead in (
        ("12 patterns", guard, ""),
        ("all held", guard_of(["(?s)BEGIN.*END"], "output"), "BEGIN "),
    ):
        runs = [deltas_of(lead + prose(size).replace("END", "end")) for size in (160_000, 16_000)]
        long, base = side_by_side(*(partial(stream_all, subject, deltas) for deltas in runs))
        report_within(f"A delta at 160,000 and at 16,000, {name}", long / len(runs[0]), base / len(runs[1]), 1.3)

    stream, held, total = guard.stream(), 0, 0
    for delta in short:
        held += len(delta) - len(stream.feed(delta))
        total += held
    report("Mean hold-back on prose", f"{total / len(short):.1f} characters", total / len(short) < 8, "under 8")

    empty = guard_of([])
    small, large = side_by_side(partial(empty.output_sync, "a"), partial(empty.output_sync, prose(1 << 20)))
    report_within("An empty policy, on 1 MiB and on one character", large, small, 1.3)
    [passing] = side_by_side(partial(stream_all, empty, short))
    report("An empty policy, a delta", duration(passing / len(short)))
