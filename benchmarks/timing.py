"""Timing and reporting."""

import timeit
from collections.abc import Callable

_ROUNDS = 7
_ROUND_SECONDS = 0.05


def side_by_side(*jobs: Callable[[], object]) -> list[float]:
    """Seconds for one call of each: the best of several rounds, taken in turn so that drift hits all alike."""
    timers = [timeit.Timer(job) for job in jobs]
    counts = [max(1, int(_ROUND_SECONDS / min(timer.repeat(2, 1)))) for timer in timers]
    rounds = [[timer.timeit(n) / n for timer, n in zip(timers, counts, strict=True)] for _ in range(_ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:,.1f} µs" if seconds < 1e-3 else f"{seconds * 1e3:,.1f} ms"


def report(work: str, figures: str, met: bool | None = None, goal: str = "") -> None:
    verdict = "" if met is None else f"  [{'met' if met else 'MISSED'}: {goal}]"
    print(f"  {work:<56}{figures}{verdict}", flush=True)


def report_faster(work: str, ours: float, theirs: float, at_least: float) -> None:
    figures = f"{duration(ours)} against {duration(theirs)}: {theirs / ours:,.1f} times faster"
    report(work, figures, theirs / ours >= at_least, f"at least {at_least:g}")


def report_within(work: str, ours: float, base: float, at_most: float) -> None:
    figures = f"{duration(ours)} against {duration(base)}: {ours / base:,.2f} times"
    report(work, figures, ours / base <= at_most, f"at most {at_most:g}")
