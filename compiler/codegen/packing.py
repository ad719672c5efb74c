"""Fits a stage's async checks into its few outside calls."""

from __future__ import annotations

from collections.abc import Iterable

from ...vm import limits
from .. import ir


def calls_needed(checks: Iterable[ir.Check]) -> int:
    """The fewest calls for the checks of one stage: judges can all share one, and every other check needs its own."""
    remote = [check for check in checks if isinstance(check, ir.AsyncCheck)]
    judges = sum(isinstance(check, ir.JudgeCheck) for check in remote)
    return len(remote) - judges + bool(judges)


def assign_calls(checks: list[ir.AsyncCheck]) -> list[int]:
    """The call of each check. Judges share only when they must, and then neighbours share, in even groups."""
    judges = sum(isinstance(check, ir.JudgeCheck) for check in checks)
    room = min(judges, limits.CALLS - (len(checks) - judges))
    numbers: dict[tuple[bool, int], int] = {}
    calls, judges_seen = [], 0
    for position, check in enumerate(checks):
        is_judge = isinstance(check, ir.JudgeCheck)
        group = (is_judge, judges_seen * room // judges if is_judge else position)
        calls.append(numbers.setdefault(group, len(numbers)))
        judges_seen += is_judge
    return calls
