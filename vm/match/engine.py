"""RE2 over bytes: one pattern, a set of them, and the fused scan. No other module knows the binding.

It calls the extension's private classes, since the wrapper around them doubles the cost of a short search and keeps
every compiled pattern in a global cache. So `google-re2` has an upper bound.
"""

from __future__ import annotations

from re2 import _re2

from ..errors import Unchecked
from ..limits import MIB
from ..text.values import utf8

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from ..program import Pattern

_ANYWHERE = _re2.RE2.Anchor.UNANCHORED
_AT_START = _re2.RE2.Anchor.ANCHOR_START
_FLAGS = "(?ms)"
_NOTHING = r"[^\x00-\xff]"
_ESCAPED = [chr(byte) if bytes([byte]).isalnum() else f"\\x{byte:02x}" for byte in range(256)]
# A process that scans only a few times, as the hook does, never builds the full set of a large policy.
_COLD_SCANS = 4
_FEW_PATTERNS = 24


def _options() -> object:
    options = _re2.RE2.Options()
    options.encoding = _re2.RE2.Options.Encoding.LATIN1
    options.log_errors = False
    options.max_mem = 64 * MIB
    return options


def literal(data: bytes) -> str:
    return "".join([_ESCAPED[byte] for byte in data])


def byte_class(members: Sequence[int]) -> str:
    """RE2 source for any one of these bytes, which are in ascending order."""
    if len(members) < 2:
        return _ESCAPED[members[0]] if members else _NOTHING
    runs: list[list[int]] = []
    for byte in members:
        if runs and runs[-1][1] == byte - 1:
            runs[-1][1] = byte
        else:
            runs.append([byte, byte])
    return (
        "[" + "".join(_ESCAPED[low] if low == high else f"{_ESCAPED[low]}-{_ESCAPED[high]}" for low, high in runs) + "]"
    )


class Regex:
    """One pattern, in which `.` is any byte and `^` and `$` are line anchors."""

    __slots__ = ("_anchor", "_match")

    def __init__(self, source: str, *, anchored: bool = False) -> None:
        compiled = _re2.RE2(utf8(_FLAGS + source), _options())
        if not compiled.ok():
            raise Unchecked("a pattern of the program does not compile")
        self._match = compiled.Match
        self._anchor = _AT_START if anchored else _ANYWHERE

    def search(self, data: bytes, start: int = 0, stop: int | None = None) -> tuple[int, int]:
        """The span of the last group, else of the match; (-1, -1) for none. Bytes outside the range are context."""
        span: tuple[int, int] = self._match(self._anchor, data, start, len(data) if stop is None else stop)[-1]
        return span

    def several(self, data: bytes, start: int, most: int) -> list[tuple[int, int]]:
        """The next matches of a pattern that cannot match nothing."""
        match, length, spans = self._match, len(data), []
        for _ in range(most):
            span = match(_ANYWHERE, data, start, length)[0]
            if (start := span[1]) < 0:
                break
            spans.append(span)
        return spans


class RegexSet:
    """Many patterns in one pass."""

    __slots__ = ("_count", "_halves", "_match")

    def __init__(self, sources: Sequence[str]) -> None:
        self._count = len(sources)
        self._halves: tuple[RegexSet, RegexSet] | None = None
        native = _re2.Set(_ANYWHERE, _options())
        # The binding reports a failed search as "no match". The last pattern matches any text, so a failure shows.
        for source in (*sources, r"\A"):
            if native.Add(utf8(_FLAGS + source)) < 0:
                raise Unchecked("a pattern of the program does not compile")
        if native.Compile():
            self._match = native.Match
        elif self._count > 1:
            self._halves = RegexSet(sources[: self._count // 2]), RegexSet(sources[self._count // 2 :])
        else:
            raise Unchecked("a pattern of the program is too large for RE2")

    def matching(self, data: bytes) -> list[int]:
        """The indexes of the patterns that match, in no particular order."""
        if self._halves:
            first, second = self._halves
            return first.matching(data) + [first._count + index for index in second.matching(data)]
        found: list[int] = self._match(data)
        if len(found) == 1:
            return []
        if not found:
            raise Unchecked("RE2 ran out of memory")
        found.remove(self._count)
        return found


class FusedScan:
    """The one scan for all of a stage's patterns. `matching` gives every one that matches, and perhaps others."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self._patterns = patterns
        self._cold_scans = _COLD_SCANS if len(patterns) > _FEW_PATTERNS else 0
        self._heads: RegexSet | None = None
        self.matching: Callable[[bytes], list[int]] = self._while_cold

    def _while_cold(self, data: bytes) -> list[int]:
        """RE2 builds its automaton as it reads, which is slow for many patterns. Their heads rule most of them out."""
        self._cold_scans -= 1
        if self._cold_scans < 0:
            self.matching, self._heads = RegexSet([pattern.scan for pattern in self._patterns]).matching, None
            return self.matching(data)
        heads = self._heads = self._heads or RegexSet([pattern.head for pattern in self._patterns])
        begun = heads.matching(data)
        return begun and [begun[at] for at in RegexSet([self._patterns[index].scan for index in begun]).matching(data)]

    def among(self, found: Sequence[int]) -> Callable[[str], Sequence[int]]:
        """Like `matching`, for parts of a text in which these patterns were found."""
        if self._cold_scans < 0:
            matching = self.matching
            return lambda text: matching(utf8(text))
        few = RegexSet([self._patterns[index].scan for index in found]).matching
        return lambda text: [found[at] for at in few(utf8(text))]
