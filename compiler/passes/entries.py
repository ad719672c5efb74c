"""Load errors in a rule's entries: what cannot be compiled, folded or split."""

from __future__ import annotations

from collections.abc import Iterator

from ...vm.shell import PhraseError, split_phrase
from ...vm.text.folding import fold
from ..diagnostics import catalogue
from ..diagnostics.findings import Diagnostic, escape, quote
from ..ir import BlocklistCheck, Check, Gate, RegexCheck
from ..regex.compiled import compile_pattern
from ..regex.tree import RegexError
from ..syntax.nodes import narrow
from .phrases import phrases_of


def invalid_entries(rule: Check | Gate) -> Iterator[Diagnostic]:
    if isinstance(rule, RegexCheck):
        yield from _invalid_patterns(rule)
    elif isinstance(rule, BlocklistCheck):
        yield from _vanishing_words(rule)
    elif isinstance(rule, Gate):
        yield from _invalid_phrases(rule)


def _invalid_patterns(check: RegexCheck) -> Iterator[Diagnostic]:
    for pattern in check.patterns:
        try:
            compile_pattern(pattern.value)
        except RegexError as error:
            code = catalogue.PATTERN_TOO_LARGE if error.too_large else catalogue.INVALID_REGEX
            message = f"the pattern {quote(pattern.value)} cannot run: {escape(error.message)}"
            yield code.at(narrow(pattern, error.start, error.end), message, escape(error.help), check)


def _vanishing_words(check: BlocklistCheck) -> Iterator[Diagnostic]:
    for word in () if check.case_sensitive else check.words:
        if not fold(word.value):
            message = f"the word {quote(word.value)} has only invisible characters, so it folds to nothing"
            help = "remove it, or set `case_sensitive: true` to look for these very characters"
            yield catalogue.EMPTY_VALUE.at(word.span, message, help, check)


def _invalid_phrases(gate: Gate) -> Iterator[Diagnostic]:
    for phrase in phrases_of(gate):
        try:
            split_phrase(phrase.value)
        except PhraseError as error:
            if error.kind != "separator":
                message = f"the phrase {quote(phrase.value)} cannot be read: {escape(error.message)}"
                help = "write the words of one command, quoted as a shell would need them"
                yield catalogue.INVALID_PHRASE.at(phrase.span, message, help, gate)
