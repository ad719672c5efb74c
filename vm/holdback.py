"""Decides how much of an unfinished message is safe to show. The verdict itself is the machine's, on the whole."""

from __future__ import annotations

from .engine import Regex, RegexSet, repaired, utf8
from .errors import Unchecked
from .patterns import Budget
from .redaction import DEFAULT_REPLACEMENT, Allowance

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from .canary import Canary
    from .patterns import PatternMatcher
    from .pools import Check
    from .program import Program
    from .redaction import Mark

# Held text longer than this is looked at again only once it has grown by a quarter, which keeps the work linear.
_SHORT = 256
_GROWTH = 4
# The fused prefix pattern is loose. It is taken at its word for this many characters, and checked exactly past them.
_TRUSTED = 32


def most_held(program: Program, check: Check) -> int | None:
    """The most characters that a blocking or redacting text check holds back, or None if there is no most.

    For a blocklist that folds, invisible characters and combining marks are not counted.
    """
    if check.type == "regex":
        lengths = [program.patterns[index].longest for index in check.patterns]
    elif check.case_sensitive:
        lengths = [len(word) for word in check.entries]
    else:
        from .folding import skeleton

        lengths = [len(skeleton(repaired(word))) for word in check.entries]
    if None in lengths:
        return None
    most = max((length or 0 for length in lengths), default=0)
    return most if most < _SHORT else most + most // _GROWTH + 1


class _WatchedPattern:
    __slots__ = ("check", "matcher", "replacement")

    def __init__(self, check: int, matcher: PatternMatcher, replacement: str | None) -> None:
        self.check = check
        self.matcher = matcher
        self.replacement = replacement


class _WatchedWords:
    def __init__(self, checks: Sequence[tuple[int, Check]]) -> None:
        from .folding import last_boundary, skeleton
        from .prefixes import Prefixes
        from .words import WordSet

        self.set = WordSet(checks)
        self._prefixes = Prefixes(self.set.words, skeleton if self.set.folds else str)
        self._starts_with_mark = self.set.folds and not all(skeleton(word[0]) for word in self.set.words)
        self.boundary_before = last_boundary

    def pending_from(self, text: str, start: int) -> int:
        offset = self._prefixes.pending_from(repaired(text), start)
        # A word that starts with a combining mark starts inside the character before its first letter.
        return max(self.boundary_before(text, offset), start) if self._starts_with_mark else offset


class Watch:
    """What a stream must look out for: the text checks that block or redact. Many streams share one."""

    def __init__(self, program: Program, indexes: Sequence[int]) -> None:
        checks = [(index, program.checks[index]) for index in indexes]
        # None for a check that blocks.
        self.replacements = {
            index: None
            if check.on_fail == "block"
            else DEFAULT_REPLACEMENT
            if check.replacement is None
            else check.replacement
            for index, check in checks
        }
        self.patterns = [
            _WatchedPattern(index, program.scanners.pattern(pattern), self.replacements[index])
            for index, check in checks
            for pattern in check.patterns
        ]
        lists = [(index, check) for index, check in checks if check.type == "blocklist"]
        groups = [[item for item in lists if item[1].case_sensitive == exact] for exact in (False, True)]
        self.words = [_WatchedWords(group) for group in groups if group]
        if self.patterns:
            forms = [watched.matcher.pattern for watched in self.patterns]
            self.begun = RegexSet([form.head for form in forms]).matching
            self.pending = Regex(rf"(?:{'|'.join(dict.fromkeys(form.prefix for form in forms))})\z").search
            self.trusted = min(_TRUSTED, max(_TRUSTED if form.longest is None else form.longest for form in forms))


class Holder:
    """One message in progress. What `feed` returns is a prefix of what the machine will pass on, if it allows."""

    __slots__ = (
        "_allowance",
        "_arrived",
        "_canary",
        "_covered",
        "_cursors",
        "_start",
        "_text",
        "_wait",
        "_watch",
        "blocked",
    )

    def __init__(self, watch: Watch, canary: Canary | None = None) -> None:
        self._watch = watch
        self._canary = canary
        self._allowance = Allowance()
        self.blocked = False
        # `_text` is what is held, after `_start` characters of context for assertions and word edges.
        self._text = ""
        self._start = 0
        self._arrived: list[str] = []
        self._wait: float = 0
        # Offsets into `_text`: the end of what a replacement already stands for, and of each pattern's last match.
        self._covered = 0
        self._cursors: dict[_WatchedPattern, int] = {}

    def feed(self, delta: str) -> str:
        if self._wait:
            self._arrived.append(delta)
            if self._wait > len(delta):
                self._wait -= len(delta)
                return ""
            delta, self._arrived, self._wait = "".join(self._arrived), [], 0
        text, watch = self._text + delta, self._watch
        marks: list[tuple[Mark, _WatchedPattern | None]] = []
        try:
            hold = self._patterns(text, marks) if watch.patterns else len(text)
            for words in watch.words:
                hold = min(hold, self._words(words, text, marks))
        except Unchecked:
            self._wait = float("inf")  # release nothing more, and let the machine decide at the end
            return ""
        if self._canary is not None:
            self.blocked |= self._canary.leaks(text[self._start :])
            hold = min(hold, self._canary.pending_from(text, self._start))
        if self.blocked:
            return ""
        safe = self._redacted(text, hold, marks) if marks or self._covered else text[self._start : hold]
        keep = watch.words[0].boundary_before(text, hold) if watch.words else hold - 1 if hold else 0
        self._text, self._start = text[keep:], hold - keep
        if self._covered:
            self._covered = self._covered - keep if self._covered > hold else 0
            self._cursors = {watched: at - keep for watched, at in self._cursors.items() if at > hold}
        if len(self._text) > _SHORT:
            self._wait = len(self._text) // _GROWTH
        return safe

    def _patterns(self, text: str, marks: list[tuple[Mark, _WatchedPattern | None]]) -> int:
        """Looks for matches that no further text can undo, and returns where one could still be under way."""
        watch, data, narrow = self._watch, utf8(text), text.isascii()
        start = self._start if narrow else len(utf8(text[: self._start]))
        hold = watch.pending(data, start)[0]
        if hold < 0:
            raise Unchecked("RE2 gave no answer")
        if not narrow:
            hold = len(data[:hold].decode())
        # A match under way is either still within its head, which `hold` covers, or has its head in the text.
        begun: Sequence[int] = watch.begun(data)
        if len(text) - hold > watch.trusted:
            begun, hold = range(len(watch.patterns)), len(text)
        for index in begun:
            watched = watch.patterns[index]
            pending = self._settle(watched, text, marks)
            if watched.replacement is None and pending < len(text) and (span := watched.matcher.search(text, pending)):
                # It may yet grow, but it is a match already, unless what comes next can undo it.
                self.blocked |= span[1] < len(text) or not watched.matcher.pattern.looks_ahead
            hold = min(hold, pending)
        return hold

    def _settle(self, watched: _WatchedPattern, text: str, marks: list[tuple[Mark, _WatchedPattern | None]]) -> int:
        """Takes note of the pattern's final matches, and returns where its unfinished one starts."""
        start = max(self._cursors.get(watched, 0), self._start)
        for begin, end in watched.matcher.spans(text, Budget(len(text)), start, more=True):
            if end == len(text):
                return begin
            if watched.replacement is None:
                self.blocked = True
                break
            self._allowance.take(watched.replacement)
            if begin < end:
                marks.append(((begin, watched.check, end, watched.replacement), watched))
        return len(text)

    def _words(self, words: _WatchedWords, text: str, marks: list[tuple[Mark, _WatchedPattern | None]]) -> int:
        hold = words.pending_from(text, self._start)
        for check, _, begin, end in words.set.located(text):
            if self._start <= begin < hold:
                replacement = self._watch.replacements[check]
                if replacement is None:
                    self.blocked = True
                    break
                if words.set.folds and end > words.boundary_before(text):
                    hold = begin  # it ends inside `ß` or the like, which a combining mark could still extend
                self._allowance.take(replacement)
                marks.append(((begin, check, end, replacement), None))
        return hold

    def _redacted(self, text: str, hold: int, marks: list[tuple[Mark, _WatchedPattern | None]]) -> str:
        """A match that starts before `hold` is final. Its replacement goes out now, even if it ends after `hold`."""
        pieces, position = [], max(self._start, self._covered)
        for (begin, _, end, replacement), watched in sorted(marks, key=lambda mark: mark[0]):
            if begin >= hold:
                break
            if begin >= position:
                pieces += [text[position:begin], replacement]
            position = self._covered = max(position, end)
            if watched is not None:
                self._cursors[watched] = end
        return "".join([*pieces, text[position:hold]])
