"""What every adapter needs from a guard."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

from ...vm.vocabulary import OUTPUT, STAGES
from ..guard.guard import Guard, Session


class Gap(NamedTuple):
    """A path through a framework on which the checks of some stages cannot run. `name` is what accepts it."""

    name: str
    stages: tuple[str, ...]
    why: str


class UnguardedPathError(ValueError):
    """The policy needs a stage that part of this agent would bypass."""


def stages_of(guard: Guard) -> set[str]:
    """The stages that have checks. With none, an adapter attaches nothing."""
    return set(STAGES) & guard.program.entries.keys()


def enforces(guard: Guard, stage: str) -> bool:
    """Whether a check of the stage can block or redact, so that content must wait for it."""
    return any(check.stage == stage and check.enforces(guard.mode) for check in guard.program.checks)


def holds_output(guard: Guard, canary: bool) -> bool:
    return (canary and guard.mode != "advisory") or enforces(guard, OUTPUT)


def require_private(package: str, owner: type, *names: str) -> None:
    """An override of a method that has moved would never be called, and nothing else would say so."""
    for name in names:
        if not hasattr(owner, name):
            raise ImportError(f"this `{package}` has no `{owner.__name__}.{name}`: install a version that is tested")


def session_for(guard: Guard) -> Session:
    """A session of its own for one run, unless the caller gave one for the whole conversation."""
    return guard if isinstance(guard, Session) else guard.session()


def refuse_gaps(guard: Guard, gaps: Iterable[Gap], accepted: Collection[str]) -> None:
    accepted = [accepted] if isinstance(accepted, str) else accepted
    stages = stages_of(guard)
    open_gaps = {gap.name: gap for gap in gaps if gap.name not in accepted and stages & set(gap.stages)}
    if open_gaps:
        causes = [
            f"`{name}` would bypass checks on {' and '.join(f'`{s}`' for s in gap.stages if s in stages)}: {gap.why}"
            for name, gap in open_gaps.items()
        ]
        raise UnguardedPathError(f"{'; '.join(causes)}. To go on all the same, pass `accept_gaps={list(open_gaps)!r}`.")
