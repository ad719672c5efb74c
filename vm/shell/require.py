"""Required phrases, matched strictly: here a generous match is the unsafe one."""

from __future__ import annotations

from .command import plain_word, program_name


def satisfies(phrases: list[list[str]], command: str) -> bool:
    """Whether a command that ran and did not fail shows that one of the phrases was run."""
    candidates = [phrase for phrase in phrases if phrase and _is_spelt_out(phrase, command)]
    if not candidates:
        return False
    from .reader import read
    from .runs import Runs

    script = read(command)
    runs = Runs(candidates)
    return script.parsed and any(
        runs.find(row, program) for simple in script.commands if simple.counts for row, program in simple.rows()
    )


def _is_spelt_out(phrase: list[str], command: str) -> bool:
    """A cheap test that spares nearly every command of a transcript from being parsed."""
    if phrase[0] not in command and program_name(phrase[0]) not in command and not _needs_quoting(phrase[0]):
        return False
    return all(plain_word(word).lstrip("$") in command or _needs_quoting(word) for word in phrase[1:])


def _needs_quoting(word: str) -> bool:
    return " " in word or "'" in word or '"' in word or "\\" in word
