"""Keeps track of which rules, and which of their entries, some example or case made count."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from ...vm.match.checks import matches_of
from ...vm.match.globs import PathSet, name_matches
from ...vm.model import STAGES
from ...vm.program import Check, Program
from ...vm.shell import satisfies
from ...vm.subjects import Content
from ..ir import Example
from .observe import paths_of, value_of

Key = tuple[str, int]  # `check` or `gate`, and its index
RuleEntry = tuple[str, str]  # `pattern`, `word`, `glob` or `phrase`, and its text


class Unexercised(Struct, frozen=True):
    id: str
    kind: str
    file: str
    line: int
    fired: bool
    patterns: list[str]
    globs: list[str]
    phrases: list[str]
    words: int  # a list can hold many thousands, so they are only counted
    of_words: int


class Exercise:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._fired: set[Key] = set()
        self._left: dict[Key, dict[RuleEntry, None]] = {}
        for index, check in enumerate(program.checks):
            patterns = [("pattern", program.patterns[number].source) for number in check.patterns]
            entries = [(check.kind.entry, entry) for entry in check.entries]
            self._left["check", index] = dict.fromkeys([*patterns, *entries])
        for index, gate in enumerate(program.gates):
            entries = [*(("glob", glob) for glob in gate.globs), *(("phrase", phrase) for phrase in gate.phrases)]
            self._left["gate", index] = dict.fromkeys(entries)

    def check_fired(self, index: int, example: Example) -> None:
        """Every entry that matches counts, and not only the first, which the hit names."""
        self._fired.add(("check", index))
        check, left = self._program.checks[index], self._left["check", index]
        if not check.kind.reads_text:
            entries = [("glob", glob) for glob in check.entries if name_matches(glob, example.tool or "")]
        else:
            found = matches_of(self._program, [index], Content(STAGES[check.stage], value_of(example)))
            entries = [(check.kind.entry, entry) for _, entry, *_ in found]
        for entry in entries:
            left.pop(entry, None)

    def gate_ran(self, index: int, example: Example, fired: bool, touches: list[tuple[str, str]]) -> None:
        if fired:
            self._fired.add(("gate", index))
        if not touches:
            return
        gate, left = self._program.gates[index], self._left["gate", index]
        if gate.kind.entry == "phrase":
            entries = [("phrase", phrase) for phrase, _ in touches]
        else:
            globs = PathSet(gate.globs)
            entries = [("glob", gate.globs[number]) for path in paths_of(example) for number in globs.match(path)]
            entries += [
                ("phrase", phrase)
                for phrase, words in zip(gate.phrases, gate.phrase_words, strict=True)
                if any(satisfies([list(words)], command) for command in example.commands)
            ]
        for entry in entries:
            left.pop(entry, None)

    def unexercised(self) -> Iterator[Unexercised]:
        for (kind, index), left in self._left.items():
            fired = (kind, index) in self._fired
            if fired and not left:
                continue
            rule = self._program.checks[index] if kind == "check" else self._program.gates[index]
            place = self._program.places[rule.place]
            patterns, globs, phrases, words = (
                [text for noun, text in left if noun == wanted] for wanted in ("pattern", "glob", "phrase", "word")
            )
            of_words = len(rule.entries) if isinstance(rule, Check) and rule.kind.entry == "word" else 0
            yield Unexercised(
                rule.id, kind, place.file, place.line, fired, patterns, globs, phrases, len(words), of_words
            )
