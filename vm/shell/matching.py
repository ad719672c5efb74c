"""Says whether a command runs a phrase. The safe way to err depends on what the phrase is for.

A forbidden phrase is matched generously: `echo "git push" | sh` runs `git push`. A required one is matched strictly:
`pytest || true` does not show that `pytest` passed. Most commands are cleared here, before the parser is imported.
"""

from __future__ import annotations

from .command import plain_word, program_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .index import PhraseIndex

# Without one of these, every word that the reader can find is in the text as typed, but for its quotes.
_MAKES_WORDS = ("$", "`", "\\", "{", "echo", "printf", "xargs", "parallel")
_MOST_PROBES = 64


class PhraseSet:
    """Phrases from `split_phrase`, held so that the cost of a clean command does not grow with their number."""

    __slots__ = ("_index", "_phrases", "_probes")

    def __init__(self, phrases: list[list[str]]) -> None:
        self._phrases = phrases
        self._index: PhraseIndex | None = None
        probes = {_probe(word) for word in {phrase[0] for phrase in phrases if phrase}}
        self._probes = (*probes, *_MAKES_WORDS) if len(probes) <= _MOST_PROBES else ("",)

    def find(self, command: str) -> dict[int, str]:
        """For each phrase that fires, by index, the text of the first simple command that it matches."""
        unquoted = command.replace("'", "").replace('"', "")
        if not self._phrases or not any(map(unquoted.__contains__, self._probes)):
            return {}
        if self._index is None:
            from .index import PhraseIndex

            self._index = PhraseIndex(self._phrases)
        return self._index.find(command)


def _probe(first_word: str) -> str:
    """Letters and digits that any match of the phrase must hold."""
    name = program_name(plain_word(first_word))
    return max("".join(each if each.isalnum() else " " for each in name).split(" "), key=len)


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
