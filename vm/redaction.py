"""Replaces matches in place. In content that holds JSON, only the inside of a string value can be replaced."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from itertools import accumulate

from . import limits
from .content import quoted
from .errors import Unchecked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from .content import View

    Finder = Callable[[str], Iterable[tuple[int, int]]]

DEFAULT_REPLACEMENT = "[redacted]"

# (start, check, end, replacement), so that where marks merge, sorting puts first the one that gives the replacement.
Mark = tuple[int, int, int, str]

_PUNCTUATION = '"{}[],: \t\r\n'
_ESCAPE = r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\."


def merged(marks: Iterable[Mark]) -> Iterator[tuple[int, int, str]]:
    """Overlapping marks as one. Marks that only touch stay apart."""
    current: tuple[int, int, str] | None = None
    for start, _, end, replacement in sorted(marks):
        if current is not None and start < current[1]:
            current = (current[0], max(current[1], end), current[2])
            continue
        if current is not None:
            yield current
        current = (start, end, replacement)
    if current is not None:
        yield current


class Allowance:
    """Counts the matches to redact in one piece of content, and what their replacements would add to it."""

    __slots__ = ("_characters", "_matches")

    def __init__(self) -> None:
        self._matches = self._characters = 0

    def take(self, replacement: str) -> None:
        self._matches += 1
        self._characters += len(replacement)
        if self._matches > limits.REDACTIONS:
            raise Unchecked(f"there are more matches to redact than the limit of {limits.REDACTIONS:,}")
        if self._characters > limits.REPLACED_CHARACTERS:
            raise Unchecked(f"the replacements are over the limit of {limits.REPLACED_CHARACTERS:,} characters")


class _Literal:
    """Maps offsets in a JSON string as written, without its quotes, to offsets in its value."""

    def __init__(self, written: str) -> None:
        escapes = [escape.span() for escape in re.finditer(_ESCAPE, written)]
        self._starts = [start for start, _ in escapes]
        self._ends = [end for _, end in escapes]
        self._saved = [0, *accumulate(end - start - 1 for start, end in escapes)]

    def decoded(self, start: int, end: int) -> tuple[int, int]:
        """A span that cuts an escape takes all of it. One that lies within an escape's digits takes nothing."""
        before = bisect_right(self._ends, start)
        if before < len(self._starts):
            if self._starts[before] < start and end <= self._ends[before]:
                return 0, 0
            start = min(start, self._starts[before])
        through = bisect_left(self._starts, end)
        if through:
            end = max(end, self._ends[through - 1])
        return start - self._saved[before], end - self._saved[through]


class Redaction:
    """The marks made on one piece of content."""

    def __init__(self, root: View) -> None:
        self._root = root
        self._allowance = Allowance()
        self._marks: dict[View, list[Mark]] = {}

    def mark(self, find: Finder, check: int, replacement: str, within: Iterable[tuple[View, str]]) -> None:
        """Marks every match that `find` gives in these values. Raises Unchecked if one cannot be replaced in place."""

        def counted(text: str) -> Iterator[tuple[int, int]]:
            for span in find(text):
                self._allowance.take(replacement)
                yield span

        found: dict[View, list[tuple[int, int]]] = {}
        for value, kind in within:
            in_the_way: dict[View, list[tuple[int, int]]] = {}
            if not self._collect(value, counted, found if kind == "string" else in_the_way) or in_the_way:
                raise Unchecked("a match lies in a key or a number, or across fields, so it cannot be redacted")
        for view, spans in found.items():
            self._marks.setdefault(view, []).extend((start, check, end, replacement) for start, end in spans)

    def text(self) -> str:
        return self._render(self._root, self._marks)

    def _collect(self, view: View, find: Finder, found: dict[View, list[tuple[int, int]]]) -> bool:
        """Adds the matches in a view and below it to `found`, and says whether all of them had a place."""
        placed = self._place(view, find(view.text), found)
        if view.document is not None:
            if view.document.compact_parts != view.document.parts:
                parts = view.document.compact_parts
                placed &= self._place(view, find("".join(parts)), found, parts)
            for index, child in enumerate(view.children):
                if view.document.is_key(index):
                    in_key: dict[View, list[tuple[int, int]]] = {}
                    placed &= self._collect(child, find, in_key) and not in_key
                else:
                    placed &= self._collect(child, find, found)
        return placed

    def _place(
        self,
        view: View,
        spans: Iterable[tuple[int, int]],
        found: dict[View, list[tuple[int, int]]],
        parts: list[str] | None = None,
    ) -> bool:
        """Hands each span down to the innermost string that holds it."""
        spans = [(start, end) for start, end in spans if start < end]
        if not spans:
            return True
        if view.document is None:
            found.setdefault(view, []).extend(spans)
            return True
        parts = parts or view.document.parts
        text, offsets = "".join(parts), [0, *accumulate(map(len, parts))]
        inside: dict[int, list[tuple[int, int]]] = {}
        placed = True
        for start, end in spans:
            part = (bisect_right(offsets, start) - 1) | 1
            if part < len(parts) and not view.document.is_key(part // 2):
                # A match may take in the quotes and brackets round its string, as `token=\S+` does on a last field.
                low, high = offsets[part] + 1, offsets[part + 1] - 1
                around = text[start:low] + text[high:end]
                if max(start, low) < min(end, high) and around.count('"') <= 2 and not around.strip(_PUNCTUATION):
                    inside.setdefault(part, []).append((max(start, low) - low, min(end, high) - low))
                    continue
            placed = False
        for part, written in inside.items():
            literal = _Literal(parts[part][1:-1])
            placed &= self._place(view.children[part // 2], [literal.decoded(*span) for span in written], found)
        return placed

    def _render(self, view: View, marks: dict[View, list[Mark]]) -> str:
        if view.document is None:
            pieces, position = [], 0
            for start, end, replacement in merged(marks.get(view, ())):
                pieces += [view.text[position:start], replacement]
                position = end
            return "".join([*pieces, view.text[position:]])
        parts = view.document.parts.copy()
        for index, child in enumerate(view.children):
            if (child in marks or child.document is not None) and (text := self._render(child, marks)) != child.text:
                parts[2 * index + 1] = quoted(text)
        return "".join(parts)
