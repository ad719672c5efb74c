"""Exact matching of one pattern. Nothing is compiled until a scan makes the pattern a candidate."""

from __future__ import annotations

from bisect import bisect_right

from .cells import Alphabet
from .engine import Regex, byte_class
from .errors import Unchecked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from .pools import Pattern

Span = tuple[int, int]

# Finding every match is quadratic when each search reads far past the match it reports, as `a*b|a` does on a run of
# `a`. Reading within one window is free. Reading further is charged against this many characters for each in the text.
_WINDOW = 512
_BUDGET_PER_CHARACTER = 32
# In place of a cell's width: text with `?` for each character outside ASCII.
_OUTLINE = 0


class Budget:
    """What is left of the work allowed for finding every match in some content."""

    __slots__ = ("_left",)

    def __init__(self, characters: int) -> None:
        self._left = _BUDGET_PER_CHARACTER * (characters + 64 * _WINDOW)

    def spend(self, characters: int) -> None:
        self._left -= characters
        if self._left < 0:
            raise Unchecked("finding every match to redact would take more than linear time")


class PatternMatcher:
    def __init__(self, pattern: Pattern, class_pool: Sequence[Sequence[int]]) -> None:
        self.pattern = pattern
        self._classes = [class_pool[index] for index in pattern.classes]
        self._word_class = () if pattern.word_class is None else class_pool[pattern.word_class]
        self._alphabet: Alphabet | None = None
        self._regexes: dict[tuple[int, bool], Regex] = {}

    def search(self, text: str, start: int = 0) -> Span | None:
        offset = 0
        if len(text) > _WINDOW and not text.isascii():
            # Making cells of long text is slow, so first rule out what a byte for each character can.
            start = self._regex(_OUTLINE, False).search(text.encode("ascii", "replace"), start)[0]
            if start < 0:
                return None
            offset = max(start - 1, 0)
        data, width = self._encode(text[offset:])
        begin, end = self._regex(width, False).search(data, (start - offset) * width)
        return None if begin < 0 else (offset + begin // width, offset + end // width)

    def spans(self, text: str, budget: Budget, start: int = 0, *, more: bool = False) -> Iterator[Span]:
        """Every match from `start` on, each searched for from the end of the last.

        With `more`, the text may go on. The last span then reaches its end, and starts where a match could still be
        under way; those before it are matches whatever follows.
        """
        data, width = self._encode(text)
        position, window = start, _WINDOW
        while position <= len(text):
            context = max(position - 1, 0)
            stop = min(position + window, len(text)) if self.pattern.settles else len(text)
            open_ended = more or stop < len(text)
            part = data[context * width : stop * width]
            begin, end = self._regex(width, open_ended).search(part, (position - context) * width)
            if begin < 0:
                return
            begin, end = context + begin // width, context + end // width
            if more and not self.pattern.settles:
                end = len(text)
            if stop - position > _WINDOW:
                budget.spend(stop - position)
            if end == stop < len(text):
                position, window = begin, max(_WINDOW, 2 * (stop - begin))
                continue
            yield begin, end
            if end == len(text) and more:
                return
            position, window = max(end, begin + 1), _WINDOW

    def _encode(self, text: str) -> tuple[bytes, int]:
        if text.isascii() and self.pattern.breaks == "lines":
            return text.encode(), 1
        alphabet = self._cells()
        return alphabet.encode(text), alphabet.width

    def _cells(self) -> Alphabet:
        if self._alphabet is None:
            self._alphabet = Alphabet(self._classes, self._word_class, self.pattern.breaks)
        return self._alphabet

    def _regex(self, width: int, open_ended: bool) -> Regex:
        regex = self._regexes.get((width, open_ended))
        if regex is None:
            regex = self._regexes[width, open_ended] = self._compile(width, open_ended)
        return regex

    def _compile(self, width: int, open_ended: bool) -> Regex:
        """In the open-ended form every step also succeeds at the end of the data.

        So a match that stops short of the end was preferred to every attempt that reached it, and is final.
        """
        if width <= 1:
            sources = [_ascii_class(edges, width == _OUTLINE) for edges in self._classes]
        else:
            sources = [self._cells().source(index) for index in range(len(self._classes))]
        steps = {str(index): source for index, source in enumerate(sources)}
        if width == _OUTLINE:
            steps |= dict.fromkeys(
                (r"\b", r"\B", r"^\b", r"\b$", *("^$" if self.pattern.breaks != "lines" else "")), ""
            )
        pieces = self.pattern.exact.replace(">", "<").split("<")
        wrapping = r"(?:{}|\z)" if open_ended else "{}"
        pieces[1::2] = [wrapping.format(steps.get(piece, piece)) for piece in pieces[1::2]]
        if self.pattern.nullable and width > 1:
            # An empty match could be found inside a cell, so step from cell to cell.
            return Regex(f"(?:{'.' * width})*?({''.join(pieces)})", anchored=True)
        return Regex("".join(pieces))


def _ascii_class(edges: Sequence[int], with_stand_in: bool) -> str:
    ends = [*edges[: bisect_right(edges, 128)], 128]
    members = {byte for low, high in zip(ends[::2], ends[1::2], strict=False) for byte in range(max(low, 0), high)}
    if with_stand_in and edges and edges[-1] > 128:
        members.add(ord("?"))
    return byte_class(sorted(members))
