"""Runs policies over recorded traffic, and keeps only counts and a few masked samples."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache
from typing import BinaryIO, NamedTuple

from msgspec import Struct

from ...vm import run
from ...vm.errors import Unchecked
from ...vm.match.spellings import forms_within, native, without_folder
from ...vm.model import MOMENTS, STAGES
from ...vm.program import Program
from ...vm.subjects import Content, Evidence, State
from ...vm.vocabulary import ASYNC_CHECKS, COMMAND, STOP_MOMENTS
from ..coding.transcripts.records import Unreadable
from .excerpts import MASK, Masker
from .traffic import Step, TrafficReader, gate_subjects

SUFFIXES = (".jsonl", ".ndjson")
_SHOWN_UNREADABLE = 10
_REMEMBERED_ROOTS = 10_000
_PROGRESS_BYTES = 1 << 18


class Sample(Struct):
    file: str
    line: int
    stage: str
    excerpt: str


class RuleHits(Struct):
    id: str
    kind: str
    type: str
    hits: int = 0
    samples: list[Sample] = []


class Change(Struct):
    file: str
    line: int
    stage: str
    old: str
    new: str
    old_rules: list[str]
    new_rules: list[str]


class Changes(Struct):
    total: int = 0
    counts: dict[str, int] = {}
    listed: list[Change] = []


class UnreadLine(Struct):
    file: str
    line: int
    reason: str


class Report(Struct):
    files: int = 0
    lines: int = 0
    steps: int = 0
    verdicts: dict[str, int] = {}
    rules: list[RuleHits] = []
    never_fired: list[str] = []
    skipped: dict[str, int] = {}  # for each async check, how often it would have been asked
    not_replayed: list[str] = []  # the gates that run only at Stop
    undecided: dict[str, int] = {}
    unreadable: int = 0
    unreadable_lines: list[UnreadLine] = []
    errors: list[str] = []
    changes: Changes | None = None


class _Subject(NamedTuple):
    moment: str
    written: str
    evidence: Evidence


class _Outcome(Struct):
    verdict: str = "allow"
    checks: list[int] = []
    gates: dict[int, list[str]] = {}  # with what each one matched
    asked: list[int] = []
    undecided: list[str] = []


class _Policy:
    """A program, and what its `fired` terms need to remember of each session."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._watched = {term.text for term in program.terms} & {check.id for check in program.checks}
        self._sessions: dict[Hashable, frozenset[str]] = {}
        self._shared = lru_cache(maxsize=1024)(lambda ids: ids)

    def decide(self, step: Step, subjects: list[_Subject]) -> _Outcome:
        outcome = _Outcome()
        for subject in subjects:
            for result in run(self.program, subject.evidence).gates:
                if result.outcome == "unknown":
                    outcome.undecided.append(result.gate.id)
                elif not result.passed:
                    parts = [part for _, part in result.touches] if subject.moment == COMMAND else [subject.written]
                    outcome.gates.setdefault(result.index, []).extend(parts)
                if not result.passed and result.gate.required:
                    outcome.verdict = "block"
        state = State([*self._sessions.get(step.session, ()), *step.fired])
        checked = run(self.program, Content(STAGES[step.stage], step.value, step.tool), state, answers={})
        outcome.checks = [hit.check_index for hit in checked.hits]
        outcome.undecided += [error.check_id for error in checked.errors]
        if outcome.verdict != "block":
            outcome.asked = list(checked.skipped)
            outcome.verdict = checked.verdict.name if checked.verdict.enforces else "allow"
        if step.session is not None and (kept := state.fired & self._watched):
            self._sessions[step.session] = self._shared(frozenset(kept))
        return outcome

    def ids(self, outcome: _Outcome) -> list[str]:
        checks, gates = self.program.checks, self.program.gates
        return [*(checks[index].id for index in outcome.checks), *(gates[index].id for index in outcome.gates)]


class Replay:
    """`root_of` gives the repository's root for a working folder that exists here."""

    def __init__(
        self, program: Program, against: Program | None, root_of: Callable[[str], str], samples: int, changes: int
    ) -> None:
        programs = [program] if against is None else [program, against]
        self._policies = [_Policy(each) for each in programs]
        self._masker = Masker(programs)
        self._has_gates = any(each.gates for each in programs)
        self._root_of = lru_cache(maxsize=256)(lambda cwd: root_of(cwd) if os.path.isdir(cwd) else cwd)
        self._roots: dict[Hashable, str] = {}
        self._most_samples, self._most_changes = samples, changes
        self._checks = [RuleHits(check.id, "check", check.type) for check in program.checks]
        self._gates = [RuleHits(gate.id, "gate", gate.type) for gate in program.gates]
        self._asked: Counter[str] = Counter({check.id: 0 for check in program.checks if check.type in ASYNC_CHECKS})
        self._undecided: Counter[str] = Counter()
        self._report = Report(verdicts=dict.fromkeys(("allow", "redact", "block"), 0))
        self._report.changes = None if against is None else Changes()

    def read(self, file: BinaryIO, name: str, advance: Callable[[int], None]) -> None:
        """`advance` is told now and then how many more bytes have been read."""
        report, reader, told = self._report, TrafficReader(file), 0
        for item in reader:
            if isinstance(item, Unreadable):
                report.unreadable += 1
                if len(report.unreadable_lines) < _SHOWN_UNREADABLE:
                    report.unreadable_lines.append(UnreadLine(name, item.line, item.reason))
            else:
                self._take(item, name)
            if reader.position - told >= _PROGRESS_BYTES:
                advance(reader.position - told)
                told = reader.position
        advance(reader.position - told)
        report.files += 1
        report.lines += reader.lines
        if not reader.understood:
            self.fail(f"nothing in `{name}` was understood: it should hold JSON Lines traffic or a transcript")

    def fail(self, message: str) -> None:
        self._report.errors.append(message)

    def finish(self) -> Report:
        report, gates = self._report, self._policies[0].program.gates
        if not report.steps and not report.errors:
            self.fail("the traffic holds no reply, tool call or tool result, so nothing was checked")
        rules = [*self._checks, *self._gates]
        at_stop = [set(gate.runs) <= set(STOP_MOMENTS) for gate in gates]
        replayed = [rule for rule in self._checks if rule.type not in ASYNC_CHECKS]
        replayed += [rule for rule, late in zip(self._gates, at_stop, strict=True) if not late]
        report.rules = sorted((rule for rule in rules if rule.hits), key=lambda rule: -rule.hits)
        report.never_fired = [rule.id for rule in replayed if not rule.hits]
        report.not_replayed = [gate.id for gate, late in zip(gates, at_stop, strict=True) if late]
        report.skipped, report.undecided = dict(self._asked), dict(self._undecided)
        return report

    def _take(self, step: Step, name: str) -> None:
        subjects = list(self._subjects(step)) if self._has_gates else []
        outcomes = [policy.decide(step, subjects) for policy in self._policies]
        new, changes = outcomes[0], self._report.changes
        self._report.steps += 1
        self._report.verdicts[new.verdict] += 1
        for index in new.asked:
            self._asked[self._checks[index].id] += 1
        for rule_id in new.undecided:
            self._undecided[rule_id] += 1
        for index in new.checks:
            self._count(self._checks[index], step, name, index, [], outcomes)
        for index, parts in new.gates.items():
            self._count(self._gates[index], step, name, None, parts, outcomes)
        if changes is not None and (old := outcomes[1]).verdict != new.verdict:
            changes.total += 1
            direction = f"{old.verdict} -> {new.verdict}"
            changes.counts[direction] = changes.counts.get(direction, 0) + 1
            if len(changes.listed) < self._most_changes:
                ids = self._policies[1].ids(old), self._policies[0].ids(new)
                changes.listed.append(Change(name, step.line, step.stage, old.verdict, new.verdict, *ids))

    def _count(
        self, rule: RuleHits, step: Step, name: str, check: int | None, own: list[str], outcomes: list[_Outcome]
    ) -> None:
        rule.hits += 1
        if len(rule.samples) >= self._most_samples:
            return
        touched = {part for outcome in outcomes for parts in outcome.gates.values() for part in parts}
        try:
            excerpt = self._masker.excerpt(Content(STAGES[step.stage], step.value), check, own, touched)
        except Unchecked:
            excerpt = MASK
        rule.samples.append(Sample(name, step.line, step.stage, excerpt))

    def _subjects(self, step: Step) -> Iterator[_Subject]:
        cwd = native(step.cwd) if step.cwd and "\0" not in step.cwd else os.getcwd()
        # The repository in which a session started stays in force after a `cd`.
        root = self._roots.get(step.session) or self._root_of(cwd)
        if step.session is not None and step.cwd:
            self._roots[step.session] = root
            if len(self._roots) > _REMEMBERED_ROOTS:
                del self._roots[next(iter(self._roots))]
        for moment, subject in gate_subjects(step):
            if moment == COMMAND:
                for command in dict.fromkeys((subject, without_folder(subject, cwd))):
                    yield _Subject(moment, subject, Evidence(MOMENTS[moment], command=command))
                continue
            path = os.path.join(cwd, native(subject))
            if forms := forms_within(root, path) or forms_within(self._root_of(cwd), path):
                yield _Subject(moment, subject, Evidence(MOMENTS[moment], paths=forms))


def files_in(path: str) -> list[str]:
    """The path itself, or a folder's JSON Lines files at any depth."""
    if path == "-" or not os.path.isdir(path):
        return [path]
    below = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    return sorted(file for file in below if file.lower().endswith(SUFFIXES) and os.path.isfile(file))
