"""Scanners for checks. Each gives, for a check that may fire, a candidate that can find its matches exactly."""

from __future__ import annotations

from .engine import utf8
from .fused import FusedScan
from .globs import NameSet

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from .content import Content
    from .patterns import Budget, Span
    from .pools import Check
    from .program import Program
    from .words import Found

    # Gives the labelled texts that a check sees. A check on the tool's name never asks, so nothing is decoded for it.
    Texts = Callable[[], list[tuple[str, str]]]


class Match:
    """Why a check fired: the first of its entries that matches, where, and what a dry run shows as matched."""

    __slots__ = ("entry", "matched", "span", "where")

    def __init__(self, entry: str, matched: str, span: Span, where: str) -> None:
        self.entry = entry
        self.matched = matched
        self.span = span
        self.where = where


class ToolCandidate:
    def __init__(self, glob: str, name: str) -> None:
        self._match = Match(glob, name, (0, len(name)), "the tool's name")

    def first(self, texts: Texts) -> Match | None:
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


class PatternCandidate:
    def __init__(self, program: Program, patterns: list[int]) -> None:
        self._matchers = [program.scanners.pattern(index) for index in patterns]

    def first(self, texts: Texts) -> Match | None:
        for matcher in self._matchers:
            for where, text in texts():
                if (span := matcher.search(text)) is not None:
                    return Match(matcher.pattern.source, text[span[0] : span[1]], span, where)
        return None

    def spans(self, text: str, budget: Budget) -> Iterator[Span]:
        for matcher in self._matchers:
            yield from matcher.spans(text, budget)


class TextScanner:
    def __init__(self, program: Program, checks: Sequence[int]) -> None:
        self._program = program
        self._owners: dict[int, list[int]] = {}
        for index in checks:
            for pattern in program.checks[index].patterns:
                self._owners.setdefault(pattern, []).append(index)
        self._patterns = list(self._owners)
        self.fused = FusedScan([program.patterns[index] for index in self._patterns])

    def scan(self, content: Content) -> dict[int, PatternCandidate]:
        found = self.fused.matching(utf8(content.scannable()))
        if not found:
            return {}
        program, patterns = self._program, {self._patterns[index] for index in found}
        return {
            check: PatternCandidate(program, [index for index in program.checks[check].patterns if index in patterns])
            for check in {check for pattern in patterns for check in self._owners[pattern]}
        }


class _WordGroup:
    """The blocklists of a stage that agree on `case_sensitive`."""

    def __init__(self, checks: Sequence[tuple[int, Check]]) -> None:
        from .words import WordSet

        self.words = WordSet(checks)
        self._redacting = [(index, check) for index, check in checks if check.on_fail == "redact"]
        self._to_redact = self.words if len(self._redacting) == len(checks) else None

    def spans_to_redact(self, text: str) -> dict[int, list[Span]]:
        from .redaction import Allowance
        from .words import WordSet

        self._to_redact = self._to_redact or WordSet(self._redacting)
        spans: dict[int, list[Span]] = {}
        allowance = Allowance()
        for check, _, start, end in self._to_redact.located(text):
            allowance.take("")
            spans.setdefault(check, []).append((start, end))
        return spans


class _WordPasses:
    """The passes over each text, which all the candidates of one scan share."""

    def __init__(self, group: _WordGroup) -> None:
        self.words = group.words
        self._group = group
        self._firsts: dict[str, dict[int, Found]] = {}
        self._spans: dict[str, dict[int, list[Span]]] = {}

    def firsts(self, text: str) -> dict[int, Found]:
        if text not in self._firsts:
            self._firsts[text] = self.words.located_firsts(text)
        return self._firsts[text]

    def spans_to_redact(self, text: str) -> dict[int, list[Span]]:
        if text not in self._spans:
            self._spans[text] = self._group.spans_to_redact(text)
        return self._spans[text]


class WordCandidate:
    def __init__(self, passes: _WordPasses, index: int, check: Check) -> None:
        self._passes = passes
        self._words = passes.words
        self._check = index
        self._entries = check.entries
        self._redacts = check.on_fail == "redact"

    def first(self, texts: Texts) -> Match | None:
        found = [(first, where) for where, text in texts() if (first := self._passes.firsts(text).get(self._check))]
        if not found:
            return None
        (entry, start, end), where = min(found, key=lambda item: item[0][0])
        word = self._entries[entry]
        if not self._words.folds:
            return Match(word, word, (start, end), where)
        from .folding import lower

        return Match(word, lower(word), (start, end), where)

    def spans(self, text: str, budget: Budget) -> Iterator[Span]:
        if self._check not in self._passes.firsts(text):
            return
        if self._redacts:
            yield from self._passes.spans_to_redact(text)[self._check]
        else:
            yield from ((start, end) for check, _, start, end in self._words.located(text) if check == self._check)


class WordScanner:
    def __init__(self, program: Program, checks: Sequence[int]) -> None:
        self._checks = program.checks
        groups = [[(i, self._checks[i]) for i in checks if self._checks[i].case_sensitive == s] for s in (False, True)]
        self._groups = [_WordGroup(group) for group in groups if group]

    def scan(self, content: Content) -> dict[int, WordCandidate]:
        candidates: dict[int, WordCandidate] = {}
        text = content.scannable()
        for group in self._groups:
            if found := group.words.firsts(group.words.comparable(text)):
                passes = _WordPasses(group)
                candidates |= {check: WordCandidate(passes, check, self._checks[check]) for check in found}
        return candidates
