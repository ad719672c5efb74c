"""Runs the gates of one moment."""

from __future__ import annotations

from . import limits
from . import opcodes as op
from .machine import Machine
from .outcome import GateResult, Request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .program import Program
    from .subjects import Evidence, History
    from .verifier import Entry


class GateMachine(Machine):
    """Runs a moment. Afterwards `results` has an outcome for each of its gates."""

    subject: Evidence

    def __init__(self, program: Program, entry: Entry, evidence: Evidence) -> None:
        self.program = program
        self.entry = entry
        self.subject = evidence
        self._at = entry.start
        self._outcomes: dict[int, tuple[str, str]] = {}
        self._history: list[History | None] = []

    def results(self) -> list[GateResult]:
        """In declaration order. A gate that nothing touched passed if it had something to look at."""
        looked = bool(self.subject.paths or self.subject.command)
        results = []
        for index in self.entry.rules:
            gate = self.program.gates[index]
            untouched = "pass" if looked and gate.type in ("path", "command") else "not_applicable"
            outcome, detail = self._outcomes.get(index, (untouched, ""))
            results.append(GateResult(index, gate, outcome, self._candidates.get(index, []), detail))
        return results

    def _execute(self, opcode: int, a: int, b: int) -> bool | None:
        if opcode == op.IF_TOUCHED:
            return a in self._candidates
        if opcode == op.IF_RAN:
            return self._ran(a)
        if opcode in (op.PASS, op.FAIL):
            self._outcomes.setdefault(a, ("pass" if opcode == op.PASS else "fail", ""))
        elif opcode == op.DELEGATE:
            kind = self.program.gates[a].type
            cap = min(self.subject.max_judges, limits.JUDGE_GATES) if kind == "judge" else limits.VERIFIER_GATES
            if len(self._calls) < cap:
                self._calls = {**self._calls, a: Request(kind, [a])}
                self._outcomes[a] = ("not_run", "it was not run")
            else:
                self._outcomes[a] = ("not_run", f"it is past the cap of {cap} {kind} gates for one event")
        elif opcode == op.SETTLE and a in self._calls and a in self._answers:
            self._outcomes[a] = (self._answers[a].outcome, self._answers[a].detail)
        return None

    def _ran(self, index: int) -> bool:
        from .match.gates import ran_since_last_edit

        if not self._history:
            self._history.append(self.subject.history() if self.subject.history else None)
        if self._history[0] is None:
            self._outcomes[index] = ("unknown", "the session's commands could not be collected")
            return False
        return ran_since_last_edit(self.program.gates[index], self._history[0], self.subject.ignore_case)

    def abandon(self, cause: str) -> None:
        for index in self.entry.rules:
            self._outcomes.setdefault(index, ("unknown", cause))
