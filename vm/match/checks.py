"""Finds which checks may fire on some content, and then exactly where they do.

A scan is one pass over all the content, for all of a stage's patterns or words. Only if it names a candidate is the
content looked at string by string, and that too is done once for all the candidates. So the cost follows the content
and its matches, not the rules times the strings.
"""

from __future__ import annotations

from ..errors import Cancelled
from ..opcodes import SCAN_TEXT, SCAN_WORDS
from ..text.content import LINES, SPACES, STRUCTURE
from ..text.documents import Form
from ..text.escapes import Batch, Reading
from .engine import utf8
from .fused import FusedScan
from .globs import NameSet
from .patterns import SHORT_TEXT, Budget

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Sequence

    from ..pools import Check
    from ..program import Program
    from ..text.content import Content
    from .patterns import PatternMatcher, Span
    from .words import WordSet

    # An entry of a check, a reading, and where the entry matches in that.
    Located = tuple[str, Reading, Iterable[Span]]

_PUNCTUATION = frozenset('"{}[]:,\\')
# Short strings are searched this many at a time.
_BATCH = 128
# In characters times candidates. Below it, searching everything for each candidate is quicker than another scan.
_NOT_WORTH_SORTING = 32_768


class Match:
    """Why a check fired: the first of its entries that matches, where, and what a dry run shows as matched."""

    __slots__ = ("entry", "matched", "span", "where")

    def __init__(self, entry: str, matched: str, span: Span, where: str) -> None:
        self.entry = entry
        self.matched = matched
        self.span = span
        self.where = where

    @classmethod
    def of(cls, content: Content, entry: str, reading: Reading, start: int, end: int) -> Match:
        reading, start, end = reading.narrowed(start, end)
        return cls(entry, reading.text[start:end], reading.in_source(start, end), content.label(reading))


class ToolCandidate:
    def __init__(self, glob: str, name: str) -> None:
        self._match = Match(glob, name, (0, len(name)), "the tool's name")

    def first(self, content: Content) -> Match | None:
        return self._match


class ToolScanner:
    def __init__(self, program: Program, checks: Sequence[int]) -> None:
        self._owners = [(index, glob) for index in checks for glob in program.checks[index].entries]
        self._set = NameSet([glob for _, glob in self._owners])

    def scan(self, content: Content) -> dict[int, ToolCandidate]:
        name = content.tool_name
        if name is None or not (found := self._set.match(name)):
            return {}
        owners = [self._owners[index] for index in sorted(found, reverse=True)]
        return {check: ToolCandidate(glob, name) for check, glob in owners}


class _Sightings:
    """For each pattern or list of words that one scan found, the readings in which it may match."""

    __slots__ = ("_by_content", "_content", "_found", "_matching", "_sight", "_singly")

    def __init__(
        self, content: Content, sight: int, found: Sequence[int], matching: Callable[[str], Sequence[int]]
    ) -> None:
        self._content = content
        self._sight = sight
        self._found = found
        self._matching = matching
        self._by_content: dict[Content, dict[int, list[Reading]]] = {}
        self._singly: dict[Batch, dict[int, list[Reading]]] = {}

    def of(self, content: Content, index: int) -> Sequence[Reading]:
        """`content` is that of the scan, or some of its fields."""
        if content not in self._by_content:
            self._by_content[content] = self._sorted(content)
        return self._by_content[content].get(index, ())

    def singly(self, batch: Batch, index: int) -> Sequence[Reading]:
        if len(batch.texts) == 1:
            return [Reading(batch.text)]
        if batch not in self._singly:
            self._singly[batch] = self._by_index(map(Reading, batch.texts))
        return self._singly[batch].get(index, ())

    def one_by_one(self, content: Content, index: int) -> Iterator[Reading]:
        for reading in self.of(content, index):
            yield from self.singly(reading, index) if type(reading) is Batch else [reading]

    def _sorted(self, content: Content) -> dict[int, list[Reading]]:
        texts, others = list(content.strings().plain), content.other_readings(self._sight)
        if content.size * len(self._found) <= _NOT_WORTH_SORTING:
            return dict.fromkeys(self._found, [Batch(texts), *others] if texts else others)
        readings = [*_batched(texts), *others]
        return dict.fromkeys(self._found, readings) if len(readings) == 1 else self._by_index(readings)

    def _by_index(self, readings: Iterable[Reading]) -> dict[int, list[Reading]]:
        sightings: dict[int, list[Reading]] = {}
        for reading in readings:
            if self._content.cancelled:
                raise Cancelled
            for index in self._matching(reading.text):
                sightings.setdefault(index, []).append(reading)
        return sightings


def _batched(texts: list[str]) -> list[Reading]:
    readings: list[Reading] = []
    for at in range(0, len(texts), _BATCH):
        some = texts[at : at + _BATCH]
        if max(map(len, some)) > SHORT_TEXT:
            readings += [Reading(text) for text in some if len(text) > SHORT_TEXT]
            some = [text for text in some if len(text) <= SHORT_TEXT]
        if some:
            readings.append(Batch(some) if len(some) > 1 else Reading(some[0]))
    return readings


class PatternCandidate:
    __slots__ = ("_in_batches", "_patterns", "_redacts", "_sightings")

    def __init__(self, sightings: _Sightings, redacts: bool) -> None:
        self._sightings = sightings
        self._redacts = redacts
        self._patterns: list[tuple[int, PatternMatcher]] = []
        # A redacting check needs every match next, so what the search for the first one found is kept.
        self._in_batches: dict[tuple[int, Batch], list[Span] | None] = {}

    def first(self, content: Content) -> Match | None:
        for entry, reading, spans in self.located(content, first_only=True):
            for span in spans:
                return Match.of(content, entry, reading, *span)
        return None

    def located(self, content: Content, *, first_only: bool = False) -> Iterator[Located]:
        """Every match, pattern by pattern. With `first_only`, a reading need give no more than one."""
        budget = None
        for index, matcher in self._patterns:
            entry = matcher.pattern.source
            for reading in self._sightings.of(content, index):
                strings: Sequence[Reading]
                if type(reading) is Batch:
                    spans = self._in_batches.pop((index, reading), None)
                    if spans is None:
                        spans = matcher.in_batch(reading, first_only=first_only and not self._redacts)
                    if spans is not None:
                        if first_only and self._redacts:
                            self._in_batches[index, reading] = spans
                        if spans:
                            yield entry, reading, spans
                        continue
                    strings = self._sightings.singly(reading, index)
                elif type(reading) is Form:
                    if matcher.sight(self._redacts) & (SPACES if reading.has_spaces else STRUCTURE):
                        yield entry, reading, matcher.in_form(reading, budget := budget or Budget(0))
                    continue
                else:
                    strings = [reading] if reading.redactable or not self._redacts else []
                for string in strings:
                    if not first_only:
                        budget = (budget or Budget(0)).with_room_for(string.text)
                        yield entry, string, matcher.spans(string.text, budget)
                    elif span := matcher.search(string.text):
                        yield entry, string, [span]


class TextScanner:
    def __init__(self, program: Program, checks: Sequence[int]) -> None:
        self._program = program
        # For each pattern, the checks that have it, each with its place in that check's list.
        owners: dict[int, list[tuple[int, int]]] = {}
        self._sight = 0
        for index in checks:
            check = program.checks[index]
            for place, pattern in enumerate(check.patterns):
                owners.setdefault(pattern, []).append((place, index))
                self._sight |= program.scanners.pattern(pattern).sight(check.on_fail == "redact")
        self._patterns, self._owners = list(owners), list(owners.values())
        self.fused = FusedScan([program.patterns[index] for index in self._patterns])

    def scan(self, content: Content) -> dict[int, PatternCandidate]:
        found = self.fused.matching(utf8(content.scannable(self._sight)))
        if not found:
            return {}
        program, sightings = self._program, _Sightings(content, self._sight, found, self.fused.among(found))
        candidates: dict[int, PatternCandidate] = {}
        for _, check, index in sorted([(*owner, at) for at in found for owner in self._owners[at]]):
            if check not in candidates:
                candidates[check] = PatternCandidate(sightings, program.checks[check].on_fail == "redact")
            candidates[check]._patterns.append((index, program.scanners.pattern(self._patterns[index])))
        return candidates


class _WordGroup:
    """The blocklists of a stage that agree on `case_sensitive`."""

    def __init__(self, checks: Sequence[tuple[int, Check]]) -> None:
        from .words import WordSet

        self.checks = dict(checks)
        self.words = WordSet(checks)
        self._redacting = [(index, check) for index, check in checks if check.on_fail == "redact"]
        self._to_redact = self.words if len(self._redacting) == len(checks) else None
        used = set("".join(self.words.words))
        self.sight = (LINES if "\n" in used else 0) | (STRUCTURE if used & _PUNCTUATION else 0)
        if '"' in used and any('"' in word and (": " in word or ", " in word) for word in self.words.words):
            self.sight |= SPACES

    def to_redact(self) -> WordSet:
        from .words import WordSet

        self._to_redact = self._to_redact or WordSet(self._redacting)
        return self._to_redact


class _WordPasses:
    """The passes over each text, which all the candidates of one scan share."""

    def __init__(self, group: _WordGroup, content: Content, found: Sequence[int]) -> None:
        self.group = group
        self.sightings = _Sightings(content, group.sight, found, self._matching)
        self._firsts: dict[str, dict[int, tuple[int, int, int]]] = {}
        self._every: dict[tuple[str, bool], dict[int, list[tuple[int, int, int]]]] = {}

    def _matching(self, text: str) -> list[int]:
        return list(self.group.words.firsts(self.group.words.comparable(text)))

    def firsts(self, text: str) -> dict[int, tuple[int, int, int]]:
        if text not in self._firsts:
            self._firsts[text] = self.group.words.located_firsts(text)
        return self._firsts[text]

    def every(self, text: str, redacts: bool) -> dict[int, list[tuple[int, int, int]]]:
        """Each occurrence by check. Those to redact are sought apart, since others may be far more frequent."""
        from ..text.redaction import Allowance

        if (text, redacts) not in self._every:
            found: dict[int, list[tuple[int, int, int]]] = {}
            allowance = Allowance()
            for check, entry, start, end in (self.group.to_redact() if redacts else self.group.words).located(text):
                allowance.take("")
                found.setdefault(check, []).append((entry, start, end))
            self._every[text, redacts] = found
        return self._every[text, redacts]


class WordCandidate:
    def __init__(self, passes: _WordPasses, index: int) -> None:
        self._passes = passes
        self._index = index
        self._check = passes.group.checks[index]
        self._redacts = self._check.on_fail == "redact"

    def first(self, content: Content) -> Match | None:
        best = min(self._found(content, first_only=True), key=lambda found: found[0], default=None)
        if best is None:
            return None
        match = Match.of(content, self._check.entries[best[0]], *best[1:])
        match.matched = match.entry
        if self._passes.group.words.folds:
            from ..text.folding import lower

            match.matched = lower(match.entry)
        return match

    def located(self, content: Content) -> Iterator[Located]:
        for entry, reading, start, end in self._found(content, first_only=False):
            yield self._check.entries[entry], reading, [(start, end)]

    def _found(self, content: Content, *, first_only: bool) -> Iterator[tuple[int, Reading, int, int]]:
        passes, entries = self._passes, self._check.entries
        for reading in passes.sightings.one_by_one(content, self._index):
            if type(reading) is Form:
                for entry, start, end in passes.every(reading.text, self._redacts).get(self._index, ()):
                    word = passes.group.words.comparable(entries[entry])
                    sees_it = '"' in word if self._redacts else not _PUNCTUATION.isdisjoint(word)
                    if reading.has_spaces:
                        sees_it = '"' in word
                    if sees_it and reading.counts(start, end, "\\" in word):
                        yield entry, reading, start, end
            elif self._redacts and not reading.redactable:
                continue
            elif not first_only:
                for entry, start, end in passes.every(reading.text, self._redacts).get(self._index, ()):
                    yield entry, reading, start, end
            elif first := passes.firsts(reading.text).get(self._index):
                yield first[0], reading, first[1], first[2]


class WordScanner:
    def __init__(self, program: Program, checks: Sequence[int]) -> None:
        groups = [[(i, program.checks[i]) for i in checks if program.checks[i].case_sensitive == s] for s in (0, 1)]
        self._groups = [_WordGroup(group) for group in groups if group]

    def scan(self, content: Content) -> dict[int, WordCandidate]:
        candidates: dict[int, WordCandidate] = {}
        for group in self._groups:
            if found := group.words.firsts(group.words.comparable(content.scannable(group.sight))):
                passes = _WordPasses(group, content, list(found))
                candidates |= {check: WordCandidate(passes, check) for check in found}
        return candidates


def matches_of(program: Program, index: int, content: Content) -> Iterator[tuple[str, Reading, int, int]]:
    """Every match of one text check in the content's fields, whatever its condition. For tools that show them."""
    check = program.checks[index]
    for number, scan in enumerate(program.scans):
        scans_it = scan.opcode in (SCAN_TEXT, SCAN_WORDS) and index in scan.rules
        if scans_it and (candidate := program.scanners[number].scan(content).get(index)):
            for entry, reading, spans in candidate.located(content.at(check.paths())[0]):
                yield from ((entry, *reading.narrowed(*span)) for span in spans)
