"""The interpreter. One machine makes one run of one entry point, and performs no I/O."""

from __future__ import annotations

from . import opcodes as op
from .errors import Unchecked
from .match.checks import Match, matches_of
from .opcodes import IF_ANY, RETURN, SCAN_COMMAND, SCAN_TOOL
from .outcome import CheckError, Hit, Request
from .text.content import content_of
from .text.redaction import Redaction, replacement_of, worth_rescanning
from .vocabulary import TEXT_CHECKS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Mapping, Sequence
    from typing import Any

    from .outcome import Answer
    from .pools import Term
    from .program import Program
    from .text.content import Content
    from .verifier import Entry

_TEXT_SCANS = (op.SCAN_TEXT, op.SCAN_WORDS)


class Machine:
    """Call `run`. If it returns requests, perform them and call `resume`; a rule left unanswered counts as skipped.

    Most runs end after a scan that finds nothing, so state that they never touch has its default on the class.
    """

    trace: list[int] | None = None  # set to a list to collect the address of each instruction taken
    requests: Sequence[Request] = ()
    skipped: Sequence[int] = ()
    _answers: Mapping[int, Answer] = {}
    _candidates: Mapping[int, Any] = {}
    _calls: Mapping[int, Request] = {}

    program: Program
    entry: Entry
    subject: Any
    _at: int

    def run(self) -> Sequence[Request]:
        code, trace, at = self.program.code, self.trace, self._at
        try:
            while True:
                if trace is not None:
                    trace.append(at)
                opcode, a, b = code[at]
                at += 1
                if opcode == RETURN:
                    return ()
                if SCAN_TOOL <= opcode <= SCAN_COMMAND:
                    if found := self.program.scanners[a].scan(self.subject):
                        self._candidates = {**self._candidates, **found}
                elif opcode == IF_ANY:
                    if not self._candidates:
                        at = b
                elif opcode == op.JUMP:
                    at = b
                elif opcode == op.AWAIT:
                    self.requests, self._at = list(self._calls.values()), at
                    if self.requests:
                        return self.requests
                elif self._execute(opcode, a, b) is False:
                    at = b
        except Unchecked as cause:
            self.abandon(str(cause))
            return ()

    def resume(self, answers: Mapping[int, Answer]) -> None:
        self._answers = answers
        self.skipped = sorted(rule for request in self.requests for rule in request.rules if rule not in answers)
        self.run()

    def _execute(self, opcode: int, a: int, b: int) -> bool | None:
        """Performs an instruction that concerns rules. An `IF_` returns its test."""
        raise NotImplementedError

    def abandon(self, cause: str) -> None:
        """Accounts for every rule of the entry point when the run cannot go on."""
        raise NotImplementedError


def machine_for(program: Program, stage: str, value: object, tool_name: str | None) -> CheckMachine:
    """A machine that is ready to run on any value. On one that cannot be read, it has already given up."""
    try:
        return CheckMachine(program, program.entries[stage], content_of(value, stage, tool_name))
    except Unchecked as cause:
        return given_up(program, stage, tool_name, None, str(cause))


def given_up(program: Program, stage: str, tool_name: str | None, mode: str | None, cause: str) -> CheckMachine:
    machine = CheckMachine(program, program.entries[stage], content_of("", stage, tool_name), mode)
    machine.abandon(cause)
    machine._at = machine.entry.end - 1
    return machine


def scanned(program: Program, entry: Entry, content: Content, mode: str | None) -> CheckMachine | None:
    """A machine for the content, or None if the entry's opening scans show that it would end with no hit.

    Most content is clean, and making a machine to take those few steps would cost as much as the scan itself.
    """
    if not entry.deciding_scans:
        return CheckMachine(program, entry, content, mode)
    try:
        for scan in entry.deciding_scans:
            if found := program.scanners[scan].scan(content):
                machine = CheckMachine(program, entry, content, mode)
                machine._candidates = found
                machine._at += entry.deciding_scans.index(scan) + 1
                return machine
    except Unchecked:
        return CheckMachine(program, entry, content, mode)
    return None


class CheckMachine(Machine):
    """Runs a stage. If it has `redacted`, `passed_on` is the content to pass on, in the type that it came in."""

    subject: Content
    fired: Container[str] = ()  # set to the ids of the checks that had a hit earlier in the session
    blocked = False
    redacted = False
    passed_on: object = None
    hits: Sequence[Hit] = ()
    errors: Sequence[CheckError] = ()
    _match: Match | None = None
    _redaction: Redaction | None = None

    def __init__(self, program: Program, entry: Entry, content: Content, mode: str | None = None) -> None:
        self.program = program
        self.entry = entry
        self.subject = content
        self._mode = mode
        self._at = entry.start

    def _execute(self, opcode: int, a: int, b: int) -> bool | None:
        if opcode == op.IF_MATCH:
            return self._matches(a)
        if opcode == op.IF_FIRED:
            return self.program.terms[a].text in self.fired
        if opcode in (op.IF_TOOL, op.IF_ARG):
            return self._holds(opcode, self.program.terms[a])
        if opcode == op.IF_ALLOWED:
            return not self.blocked
        if opcode == op.IF_FLAGGED:
            return self._flagged(a)
        if opcode == op.HIT:
            failed = a in self._answers and self._answers[a].outcome == "error"
            self._record(a, "block" if failed else self.program.checks[a].action(self._mode))
        elif opcode == op.REDACT:
            self._redact(a)
        elif opcode == op.REWRITE:
            self._rewrite()
        elif opcode == op.ASK:
            rules = self._calls[b].rules if b in self._calls else []
            self._calls = {**self._calls, b: Request(self.program.checks[a].type, [*rules, a])}
        return None

    def _matches(self, index: int) -> bool:
        self._match = None
        if index in self._candidates:
            self._match = self._candidates[index].first(self.subject.at(self.program.checks[index].paths())[0])
        return self._match is not None

    def _holds(self, opcode: int, term: Term) -> bool:
        from .match.globs import name_matches

        if opcode == op.IF_TOOL:
            return self.subject.tool_name is not None and name_matches(term.text, self.subject.tool_name)
        if not self.subject.has_fields() and self.subject.text.lstrip().startswith("{"):
            # A host may repair them and run the call, so they must not count as missing.
            raise Unchecked("the arguments are not valid JSON, so a condition on them cannot be tested")
        values = self.subject.values(term.path)
        if term.pattern is None:
            return any(name_matches(term.text, value) for value in values)
        return any(self.program.scanners.pattern(term.pattern).search(value) for value in values)

    def _record(self, index: int, action: str) -> None:
        answer = self._answers.get(index)
        reason = answer.detail if answer and answer.outcome == "fail" else None
        self.hits = [*self.hits, Hit(index, self.program.checks[index], action, self._match, reason)]
        self.blocked |= action == "block"

    def _note_error(self, index: int, kind: str, message: str) -> None:
        self.errors = [*self.errors, CheckError(index, self.program.checks[index], kind, message)]

    def _flagged(self, index: int) -> bool:
        self._match = None
        answer = self._answers.get(index)
        if answer is not None and answer.outcome == "error":
            self._note_error(index, answer.error_kind, answer.detail)
            return self.program.checks[index].blocks_on_error(self._mode)
        return answer is not None and answer.outcome == "fail"

    def _redact(self, index: int) -> None:
        check = self.program.checks[index]
        action = check.action(self._mode)
        if action == "redact" and index in self._candidates and not self.blocked:
            self._redaction = self._redaction or Redaction(self.subject, bool(self._rescanned()[0]))
            part, positions = self.subject.at(check.paths())
            try:
                self._redaction.mark(index, replacement_of(check), self._candidates[index].located(part), positions)
            except Unchecked as cause:
                self._note_error(index, "cannot_redact", str(cause))
                action = "block"
        self._record(index, action)

    def _rewrite(self) -> None:
        redaction, self._redaction = self._redaction, None
        if redaction is None or self.blocked:
            return
        try:
            rewritten = redaction.applied()
            if rewritten is not None:
                self.passed_on = self.subject.in_own_type(rewritten)
                self.subject = rewritten
                self._check_joins(redaction)
        except Unchecked as cause:
            for hit in self.hits:
                if hit.action == "redact":
                    hit.action, hit.replacement, self.blocked = "block", None, True
                    self._note_error(hit.check_index, "cannot_redact", str(cause))
        self.redacted = self.passed_on is not None and not self.blocked

    def _check_joins(self, redaction: Redaction) -> None:
        """Scans the redacted content once more, since taking `**` out of `AK**IA` makes a key."""
        again, blocking = self._rescanned()
        if not again:
            return
        self.subject.gather()
        program, content = self.program, self.subject
        scans = [scan for opcode, scan, _ in program.code[self.entry.start : self.entry.end] if opcode in _TEXT_SCANS]
        candidates = {index for scan in scans for index in program.scanners[scan].scan(content)}
        if candidates.isdisjoint(again):
            return
        probe = Probe(program, self.entry, content)
        probe.fired = self.fired
        suspects, joins = candidates.intersection(again, probe.armed()), redaction.joins()
        for index in sorted(suspects):
            for entry, reading, start, end in matches_of(program, index, content):
                own = joins.get(reading.source)
                if own.made(*reading.in_source(start, end), blocks=index in blocking) if own else index in blocking:
                    if index not in blocking:
                        self._note_error(index, "cannot_redact", "taking matches out joined the rest into a new match")
                    self._match = Match.of(content, entry, reading, start, end)
                    self._record(index, "block")
                    return

    def _rescanned(self) -> tuple[list[int], set[int]]:
        """The checks to scan for again, and those that block. It is the same at every run, so the entry keeps it."""
        if self._mode not in self.entry.rescanned:
            actions = {
                index: action
                for index in self.entry.rules
                if (check := self.program.checks[index]).type in TEXT_CHECKS
                and (action := check.action(self._mode)) != "log"
            }
            blocking = {index for index, action in actions.items() if action == "block"}
            self.entry.rescanned[self._mode] = worth_rescanning(self.program, list(actions), blocking), blocking
        return self.entry.rescanned[self._mode]

    def abandon(self, cause: str) -> None:
        self._match = None
        fired = {hit.check_index for hit in self.hits if hit.action != "redact"}
        for index in self.entry.rules:
            if index not in fired:
                self._note_error(index, "unchecked", cause)
                if not self.blocked and self.program.checks[index].enforces(self._mode):
                    self._record(index, "block")


class Probe(CheckMachine):
    """Finds which checks of a stage are armed, by taking the conditions' own jumps as if every check matched."""

    def armed(self) -> list[int]:
        self._armed: list[int] = []
        self._candidates = {-1: None}
        while SCAN_TOOL <= self.program.code[self._at][0] <= SCAN_COMMAND:
            self._at += 1
        self.run()
        return self._armed

    def _execute(self, opcode: int, a: int, b: int) -> bool | None:
        if opcode in (op.HIT, op.REDACT, op.ASK):
            self._armed.append(a)
            return None
        return opcode == op.IF_MATCH or super()._execute(opcode, a, b)
