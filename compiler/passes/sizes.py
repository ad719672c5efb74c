"""The limits on a whole policy or stage. Each finding points at the first thing that does not fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...vm import limits
from ...vm.vocabulary import STAGES
from ..codegen.packing import calls_needed
from ..diagnostics import catalogue
from ..diagnostics.findings import Diagnostic
from ..ir import AsyncCheck, BlocklistCheck, Check, Gate, RegexCheck, Text, ToolPatternCheck
from ..regex.compiled import compile_pattern
from ..regex.tree import RegexError


def counts(checks: Sequence[Check], gates: Sequence[Gate]) -> Iterator[Diagnostic]:
    """The limits that cost nothing to test, and so guard the passes that do cost."""
    for rules, limit, noun in ((checks, limits.CHECKS, "checks"), (gates, limits.GATES, "gates")):
        if len(rules) > limit:
            message = f"there are {len(rules):,} {noun}, over the limit of {limit:,}"
            help = f"merge {noun} that differ only in their entries"
            yield catalogue.LIMIT_EXCEEDED.at(rules[limit].span, message, help, rules[limit])
    words = [(check, check.words) for check in checks if isinstance(check, BlocklistCheck)]
    yield from _count_entries(words, limits.WORDS, "words", "remove words that contain another listed word")
    tools = [(check, check.tools) for check in checks if isinstance(check, ToolPatternCheck)]
    yield from _count_entries(tools, limits.PATTERNS_IN_STAGE, "tool patterns", "cover similar names with `*`")
    for stage in STAGES:
        patterns = [(check, check.patterns) for check in _regex_checks(checks, stage)]
        help = "join patterns with `|`, or move plain words to a `blocklist`"
        yield from _count_entries(patterns, limits.PATTERNS_IN_STAGE, f"patterns on `{stage}`", help)


def stage_budgets(checks: Sequence[Check]) -> Iterator[Diagnostic]:
    for stage in STAGES:
        yield from _compiled_size(checks, stage)
        yield from _calls([check for check in checks if check.stage == stage and isinstance(check, AsyncCheck)], stage)


def _regex_checks(checks: Sequence[Check], stage: str) -> list[RegexCheck]:
    return [check for check in checks if isinstance(check, RegexCheck) and check.stage == stage]


def _count_entries(
    lists: Sequence[tuple[Check, tuple[Text, ...]]], limit: int, noun: str, help: str
) -> Iterator[Diagnostic]:
    room = limit
    for check, entries in lists:
        if len(entries) > room:
            message = f"there are {sum(len(each) for _, each in lists):,} {noun}, over the limit of {limit:,}"
            yield catalogue.LIMIT_EXCEEDED.at(entries[room].span, message, help, check)
            return
        room -= len(entries)


def _compiled_size(checks: Sequence[Check], stage: str) -> Iterator[Diagnostic]:
    size = 0
    for check in _regex_checks(checks, stage):
        for pattern in check.patterns:
            try:
                size += compile_pattern(pattern.value).size
            except RegexError:
                continue
            if size > limits.STAGE_SIZE:
                message = (
                    f"with this one, the patterns on `{stage}` compile past the size limit of {limits.STAGE_SIZE:,}"
                )
                yield catalogue.PATTERN_TOO_LARGE.at(
                    pattern.span, message, "replace large counts with `+` or `*`", check
                )
                return


def _calls(checks: list[AsyncCheck], stage: str) -> Iterator[Diagnostic]:
    if (needed := calls_needed(checks)) > limits.CALLS:
        first = next(check for end, check in enumerate(checks, 1) if calls_needed(checks[:end]) > limits.CALLS)
        message = f"the async checks on `{stage}` need {needed} outside calls, over the limit of {limits.CALLS}"
        help = "judges can share a call, but each `mcp` and `moderation` check needs its own: merge or remove some"
        yield catalogue.TOO_MANY_CALLS.at(first.span, message, help, first)
