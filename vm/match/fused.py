"""The one scan for all of a stage's patterns."""

from __future__ import annotations

from .engine import RegexSet, utf8

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from ..pools import Pattern

# A process that scans only a few times, as the hook does, never builds the full set of a large policy.
_COLD_SCANS = 4
_FEW_PATTERNS = 24


class FusedScan:
    """`matching(data)` has the index of every pattern that matches, and perhaps others."""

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
