"""Rewrites any text so that RE2, whose classes and assertions are ASCII, matches it exactly as the dialect says.

Each character becomes a fixed-width cell: a code for its equivalence class under one pattern, between two wrapper
bytes. The wrappers are all that RE2's assertions see: `w` for a word character, a newline for a break, else a space.
"""

from __future__ import annotations

from bisect import bisect_right

from ..errors import Unchecked
from .engine import byte_class, repaired

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_CODES = 128  # a code byte has its top bit set and a wrapper has not, so only a whole cell can match


class Alphabet:
    """`breaks` says which characters `^` and `$` stand beside: `lines`, `crlf`, or for `words` every non-word one."""

    def __init__(self, classes: Sequence[Sequence[int]], word_class: Sequence[int], breaks: str) -> None:
        self._word_class = word_class
        self._breaks = breaks
        flips = {0: 0}
        for bit, edges in enumerate(classes):
            for edge in edges:
                flips[edge] = flips.get(edge, 0) ^ (1 << bit)
        self._edges = sorted(flips)
        self._code_of_stretch = []
        self._memberships: dict[int, int] = {}
        membership = 0
        for edge in self._edges:
            membership ^= flips[edge]
            self._code_of_stretch.append(self._memberships.setdefault(membership, len(self._memberships)))
        if len(self._memberships) > _CODES * _CODES:
            raise Unchecked("a pattern of the program tells too many characters apart")
        self.width = 3 if len(self._memberships) <= _CODES else 4

    def source(self, bit: int) -> str:
        """RE2 for one cell of the class at this index."""
        pages: dict[int, list[int]] = {}
        for membership, code in self._memberships.items():
            if membership >> bit & 1:
                pages.setdefault(code // _CODES, []).append(_CODES + code % _CODES)
        if self.width == 3 or not pages:
            return f"(?:.{byte_class(pages.get(0, []))}.)"
        return "(?:.(?:" + "|".join(byte_class([_CODES + page]) + byte_class(pages[page]) for page in pages) + ").)"

    def encode(self, text: str) -> bytes:
        text = repaired(text)
        cells = text.translate({ord(char): self._cell(char) for char in set(text)})
        if self._breaks == "crlf":
            # Nothing matches between a carriage return and its line feed. A tab stands in for the pair's inner sides.
            cells = cells.replace("\r\t", "  ").replace("\r", "\n").replace("\t", "\n")
        return cells.encode("latin-1")

    def _cell(self, char: str) -> str:
        code = self._code_of_stretch[bisect_right(self._edges, ord(char)) - 1]
        middle = chr(_CODES + code) if self.width == 3 else chr(_CODES + code // _CODES) + chr(_CODES + code % _CODES)
        if self._breaks == "crlf" and char in "\r\n":
            return f"\n{middle}\r" if char == "\r" else f"\t{middle}\n"
        if bisect_right(self._word_class, ord(char)) & 1:
            return f"w{middle}w"
        return f"\n{middle}\n" if char == "\n" or self._breaks == "words" else f" {middle} "
