"""Finds where the end of a text could be the start of a word."""

from __future__ import annotations

from bisect import bisect_left

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable


class Prefixes:
    """Compares under `key`, for which `key(a + b) == key(a) + key(b)`, so that cutting a text changes nothing."""

    def __init__(self, words: Iterable[str], key: Callable[[str], str]) -> None:
        self._key = key
        self._words = sorted(set(map(key, words)))
        self._longest = max(map(len, self._words))

    def pending_from(self, text: str, start: int) -> int:
        """The first offset from `start` on at which the rest of the text is a word, or the beginning of one."""
        words, keyed = self._words, self._key(text[start:])
        for at in range(max(len(keyed) - self._longest, 0), len(keyed)):
            rest = keyed[at:]
            place = bisect_left(words, rest)
            if place < len(words) and words[place].startswith(rest):
                if len(keyed) == len(text) - start and text.isascii():
                    return start + at
                offset, needed = len(text), len(rest)
                while needed > 0:
                    offset -= 1
                    needed -= len(self._key(text[offset]))
                return offset
        return len(text)
