"""Errors in a check's `when` and `fields`. A term that could only ever be false is refused, not run."""

from __future__ import annotations

from collections.abc import Iterator

from ...vm.vocabulary import OUTPUT, TOOL_USE
from ..conditions import ArgumentIs, ArgumentMatches, ConditionError, Fired, Term, ToolIs, parse_condition, parse_field
from ..diagnostics import catalogue
from ..diagnostics.findings import Diagnostic, closest, escape, quote
from ..ir import Check, Policy, Text, TextCheck
from ..regex.compiled import compile_pattern
from ..regex.tree import RegexError
from ..syntax.nodes import narrow

_MOST_GUESSES = 20  # each compares a name with every id


def placed_terms(check: Check) -> Iterator[tuple[Text, Term, int, int]]:
    """The terms of a condition that parses, each with the condition and its own offsets there."""
    try:
        terms = parse_condition(check.when.value).terms if check.when else ()
    except ConditionError:
        return
    yield from ((check.when, *placed) for placed in terms if check.when)


def invalid_condition(check: Check) -> Iterator[Diagnostic]:
    if check.when is None:
        return
    try:
        parse_condition(check.when.value)
    except ConditionError as error:
        span = narrow(check.when, error.start, error.end)
        yield catalogue.INVALID_CONDITION.at(span, f"in `when`: {escape(error.message)}", error.help, check)
    for when, term, start, end in placed_terms(check):
        span = narrow(when, start, end)
        if isinstance(term, ToolIs) and check.stage == OUTPUT:
            message = "`tool is` can never hold on `output`, where there is no tool"
            yield catalogue.INVALID_CONDITION.at(span, message, "remove the term, or use a tool stage", check)
        elif isinstance(term, ArgumentIs | ArgumentMatches) and check.stage not in (TOOL_USE, ""):
            message = f"`args` can never hold on `{check.stage}`, which does not see a call's arguments"
            help = "put a `log` check on `tool_use`, and test it here with `fired`"
            yield catalogue.INVALID_CONDITION.at(span, message, help, check)
        elif isinstance(term, ArgumentMatches):
            try:
                compile_pattern(term.pattern)
            except RegexError as error:
                code = catalogue.PATTERN_TOO_LARGE if error.too_large else catalogue.INVALID_REGEX
                message = f"the pattern {quote(term.pattern)} cannot run: {escape(error.message)}"
                yield code.at(narrow(when, start + error.start, start + error.end), message, escape(error.help), check)


def invalid_fields(check: Check) -> Iterator[Diagnostic]:
    for field in check.fields if isinstance(check, TextCheck) else ():
        if check.stage == OUTPUT:
            message = "`fields` means nothing on `output`, which is plain text"
            yield catalogue.INVALID_VALUE.at(field.span, message, "remove it, or use a tool stage", check)
            return
        if parse_field(field.value) is None:
            help = 'write keys with dots, as in `edits.path`; a list needs no index, and an odd key goes in "quotes"'
            yield catalogue.INVALID_VALUE.at(field.span, f"{quote(field.value)} is not a path of keys", help, check)


def unknown_checks(policy: Policy) -> Iterator[Diagnostic]:
    ids, guesses = {check.id for check in policy.checks}, 0
    for check in policy.checks:
        for when, term, start, end in placed_terms(check):
            if isinstance(term, Fired) and term.check_id not in ids:
                guesses += 1
                guess = closest(term.check_id, ids) if guesses <= _MOST_GUESSES else None
                help = f"did you mean {quote(guess)}?" if guess else "name a check of this policy that is not disabled"
                message = f"`fired` names {quote(term.check_id)}, which is no check's id, so it can never hold"
                yield catalogue.UNKNOWN_CHECK.at(narrow(when, start, end), message, help, check)
