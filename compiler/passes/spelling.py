"""Entries that do not say what their author meant."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .. import catalogue
from ..diagnostics import Diagnostic, quote
from ..frontend.nodes import as_typed, narrow
from ..ir import BlocklistCheck, Check, Gate, Policy, RegexCheck, Text, ToolPatternCheck
from ..regex.compiled import compile_pattern
from ..regex.tree import RegexError
from .globs import globs_of
from .phrases import phrases_of

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
# What pasting from a web page brings. A blocklist folds these away, and a pattern may be looking for them.
_PASTED = re.compile(r"[\xa0\xad\u2000-\u200b\u202f\u2060\ufeff]")
_IGNORES_SPACE = re.compile(r"\(\?[a-zA-Z]*x")


def match_everything(policy: Policy) -> Iterator[Diagnostic]:
    for check in policy.checks:
        for pattern in check.patterns if isinstance(check, RegexCheck) else ():
            try:
                everything = compile_pattern(pattern.value).matches_everything
            except RegexError:
                continue
            if everything:
                message = (
                    f"the pattern {quote(pattern.value)} can match no characters at all, so it fires on every text"
                )
                help = "look for a stray `|`, or a `*` or `?` where `+` was meant"
                yield catalogue.MATCHES_EVERYTHING.at(pattern.span, message, help, check)


def control_characters(policy: Policy) -> Iterator[Diagnostic]:
    rules: tuple[Check | Gate, ...] = (*policy.checks, *policy.gates)
    for rule in rules:
        for entry in _entries(rule):
            if found := _CONTROL.search(entry.value):
                message = f"{quote(entry.value)} holds the control character U+{ord(found[0]):04X}"
                help = _backslash_help(entry, rule)
                yield catalogue.CONTROL_CHARACTER.at(narrow(entry, *found.span()), message, help, rule)
            elif isinstance(rule, Gate | ToolPatternCheck) and (found := _PASTED.search(entry.value)):
                message = f"{quote(entry.value)} holds U+{ord(found[0]):04X}, which looks like a space or like nothing"
                help = "it matches only itself: remove it, or type a plain space"
                yield catalogue.CONTROL_CHARACTER.at(narrow(entry, *found.span()), message, help, rule)
            elif _has_stray_line_break(entry, rule):
                message = f"{quote(entry.value)} ends in a line break, which must then match too"
                help = "start the block with `|-` or `>-`, which drop the last line break"
                yield catalogue.CONTROL_CHARACTER.at(entry.span, message, help, rule)


def _backslash_help(entry: Text, rule: Check | Gate) -> str:
    if not entry.span.file.lower().endswith(".otari"):
        return "if a backslash was meant, double it, or use single quotes in YAML and a raw string in Python"
    if isinstance(rule, RegexCheck):
        return "if a backslash was meant, write the pattern as `/.../`, where it needs no doubling"
    return "if a backslash was meant, double it"


def _has_stray_line_break(entry: Text, rule: Check | Gate) -> bool:
    """Whether a block scalar left one where it counts. In double quotes it was written on purpose."""
    if not entry.value.endswith("\n") or not entry.span.line:
        return False
    typed = as_typed(entry.span)
    if typed.startswith('"') and not entry.value.startswith(typed):
        return False
    if isinstance(rule, Gate):
        return entry in globs_of(rule)
    return not (isinstance(rule, RegexCheck) and _IGNORES_SPACE.search(entry.value))


def _entries(rule: Check | Gate) -> tuple[Text, ...]:
    if isinstance(rule, Gate):
        return globs_of(rule) + phrases_of(rule)
    if isinstance(rule, RegexCheck):
        return rule.patterns
    if isinstance(rule, BlocklistCheck):
        return rule.words
    return rule.tools if isinstance(rule, ToolPatternCheck) else ()
