"""The instructions that decide gates, at a moment. Every gate of the moment gets a result, whether or not it fires."""

from __future__ import annotations

from . import limits
from . import opcodes as op
from .machine import Machine
from .model import ALLOW, JUDGE_GATE
from .outcome import GateResult, Outcome, Request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import ClassVar

    from .machine import Instructions
    from .program import Program
    from .state import State
    from .subjects import Evidence, History
    from .verifier import Entry


class GateMachine(Machine):
    subject: Evidence

    def __init__(
        self, program: Program, entry: Entry | None, evidence: Evidence, state: State | None, mode: str | None
    ) -> None:
        self.program = program
        self.subject = evidence
        self._rules = entry.rules if entry else []
        # For each gate that an instruction has decided, its outcome and any detail.
        self._decided: dict[int, tuple[str, str]] = {}
        self._history: list[History | None] = []

    def outcome(self, suspended: bool = False) -> Outcome:
        """A gate that nothing touched passed, if it had something to look at."""
        looked = bool(self.subject.paths or self.subject.command)
        results = []
        for index in self._rules:
            gate = self.program.gates[index]
            untouched = "pass" if looked and not gate.kind.watches_changes else "not_applicable"
            outcome, detail = self._decided.get(index, (untouched, ""))
            waits = index in self.calls and index not in self.answers
            results.append(GateResult(index, gate, outcome, self.candidates.get(index, []), detail, waits))
        verdict = max((result.action for result in results), key=lambda action: action.strength, default=ALLOW)
        return self.account(Outcome(verdict, gates=results), suspended)

    def abandon(self, cause: str) -> None:
        for index in self._rules:
            self._decided.setdefault(index, ("unknown", cause))

    def _if_touched(self, index: int, _: int) -> bool:
        return index in self.candidates

    def _if_ran(self, index: int, _: int) -> bool:
        from .match.gates import ran_since_last_edit

        if not self._history:
            self._history.append(self.subject.history() if self.subject.history else None)
        if self._history[0] is None:
            self._decided[index] = ("unknown", "the session's commands could not be collected")
            return False
        return ran_since_last_edit(self.program.gates[index], self._history[0], self.subject.ignore_case)

    def _pass(self, index: int, _: int) -> None:
        self._decided.setdefault(index, ("pass", ""))

    def _fail(self, index: int, _: int) -> None:
        self._decided.setdefault(index, ("fail", ""))

    def _delegate(self, index: int, _: int) -> None:
        kind = self.program.gates[index].kind
        cap = min(self.subject.max_judges, limits.JUDGE_GATES) if kind is JUDGE_GATE else limits.VERIFIER_GATES
        if len(self.calls) < cap:
            self.calls[index] = Request(kind.name, [index])
            self._decided[index] = ("not_run", "it was not run")
        else:
            self._decided[index] = ("not_run", f"it is past the cap of {cap} {kind.name} gates for one event")

    def _settle(self, index: int, _: int) -> None:
        if index in self.calls and index in self.answers:
            self._decided[index] = (self.answers[index].outcome, self.answers[index].detail)

    INSTRUCTIONS: ClassVar[Instructions] = {
        op.IF_TOUCHED: _if_touched,
        op.IF_RAN: _if_ran,
        op.PASS: _pass,
        op.FAIL: _fail,
        op.DELEGATE: _delegate,
        op.SETTLE: _settle,
    }
