"""Blocklist words, matched together by one Aho-Corasick automaton."""

from __future__ import annotations

from ahocorasick_rs import AhoCorasick

from .engine import repaired
from .errors import Unchecked
from .folding import Folded, fold, is_alphanumeric

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from .pools import Check

# The library lists every occurrence at once, so long text goes through it in pieces.
_PIECE = 1 << 16


def stands_alone(text: str, start: int, end: int) -> bool:
    return not (start > 0 and is_alphanumeric(text[start - 1])) and not (end < len(text) and is_alphanumeric(text[end]))


class WordSet:
    """The words of some checks that agree on `case_sensitive`."""

    def __init__(self, checks: Sequence[tuple[int, Check]]) -> None:
        self.folds = not checks[0][1].case_sensitive
        owners: dict[str, list[tuple[int, int, bool]]] = {}
        for index, check in checks:
            for entry, word in enumerate(check.entries):
                owners.setdefault(self.comparable(word), []).append((index, entry, check.whole_words))
        if "" in owners or not owners:
            raise Unchecked("a blocklist of the program has no word, or one that folds to nothing")
        self.words = list(owners)
        self.longest = max(map(len, self.words))
        self._owners = list(owners.values())
        self._occurrences = AhoCorasick(self.words, store_patterns=False).find_matches_as_indexes

    def comparable(self, text: str) -> str:
        return fold(repaired(text)) if self.folds else repaired(text)

    def matches(self, comparable: str) -> Iterator[tuple[int, int, int, int]]:
        """Each occurrence as (check, entry, start, end), overlapping ones included."""
        for offset in range(0, len(comparable), _PIECE):
            piece = comparable[offset : offset + _PIECE + self.longest - 1]
            for word, start, end in self._occurrences(piece, True):
                if start < _PIECE:
                    for check, entry, whole in self._owners[word]:
                        if not whole or stands_alone(comparable, offset + start, offset + end):
                            yield check, entry, offset + start, offset + end

    def located(self, text: str) -> Iterator[tuple[int, int, int, int]]:
        """Like `matches`, but in text as it came, and with offsets into that."""
        if not self.folds or text.isascii():
            yield from self.matches(self.comparable(text))
            return
        folded = Folded(repaired(text))
        for check, entry, start, end in self.matches(folded.text):
            yield check, entry, *folded.origin(start, end)
