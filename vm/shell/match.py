"""Forbidden phrases. Most commands are cleared here, before the parser is even imported."""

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
