"""Phrases that match no command, or far too many."""

from __future__ import annotations

from collections.abc import Iterator

from ...vm.shell import PhraseError, split_phrase
from ..diagnostics import catalogue
from ..diagnostics.findings import Diagnostic, quote
from ..ir import CommandGate, CommandIfChangedGate, Gate, Policy, Text


def phrases_of(gate: Gate) -> tuple[Text, ...]:
    if isinstance(gate, CommandGate):
        return gate.forbidden
    return gate.require if isinstance(gate, CommandIfChangedGate) else ()


def words_of(phrase: Text) -> list[str]:
    """No words for a phrase that has drawn an error."""
    try:
        return split_phrase(phrase.value)
    except PhraseError:
        return []


def separators(policy: Policy) -> Iterator[Diagnostic]:
    for gate in policy.gates:
        for phrase in phrases_of(gate):
            try:
                split_phrase(phrase.value)
            except PhraseError as error:
                if error.kind == "separator":
                    message = f"the phrase {quote(phrase.value)} holds a shell separator, so no command can match it"
                    help = "a phrase is matched within one simple command: give each command an entry of its own"
                    yield catalogue.SEPARATOR_IN_PHRASE.at(phrase.span, message, help, gate)


def single_words(policy: Policy) -> Iterator[Diagnostic]:
    for gate in policy.gates:
        for phrase in gate.forbidden if isinstance(gate, CommandGate) else ():
            if len(words := words_of(phrase)) == 1:
                message = f"{quote(words[0])} is one word, so it matches anywhere in a command, even as an argument"
                help = "add the subcommand or flag that you mean, or accept the warning if any mention should fire"
                yield catalogue.SINGLE_TOKEN_PHRASE.at(phrase.span, message, help, gate)
