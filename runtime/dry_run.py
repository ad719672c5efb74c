"""Runs a policy on a sample with the instructions that a live agent runs, and makes no outside call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..vm.content import Content
from ..vm.evidence import Evidence
from ..vm.machine import CheckMachine, GateMachine
from ..vm.program import Program
from ..vm.results import GateResult, Hit
from ..vm.vocabulary import ASYNC_CHECKS, OUTPUT
from .decision import Decision, notice


class DryRun:
    """`trace` has the address of each instruction taken, and `skipped` the id of each async check that did not run."""

    def __init__(self, decision: Decision, trace: list[int], skipped: list[str]) -> None:
        self.decision = decision
        self.trace = trace
        self.skipped = skipped

    def response(self) -> dict[str, Any]:
        """In the shape of Everruns' dry-run endpoint."""
        response = {"hits": [_hit_json(hit) for hit in self.decision.hits], "blocked": self.decision.blocked}
        if self.decision.errors:
            response["errors"] = [error.as_dict() for error in self.decision.errors]
        return response


def dry_run(program: Program, stage: str, text: str, tool_name: str | None = None) -> DryRun:
    entry = program.entries.get(stage)
    if entry is None:
        return DryRun(Decision(text), [], [])
    machine = CheckMachine(program, entry, Content(text, tool_name, stage != OUTPUT))
    trace: list[int] = []
    machine.trace = trace
    if machine.run():
        machine.resume({})
    passed_on = notice(machine.hits, machine.errors) if machine.blocked else machine.subject.text
    decision = Decision(passed_on, machine.blocked, machine.redacted, list(machine.hits), list(machine.errors))
    checks = [program.checks[index] for index in entry.rules]
    return DryRun(decision, trace, [check.id for check in checks if check.type in ASYNC_CHECKS])


def dry_run_gates(
    program: Program, moment: str, evidence: Evidence, trace: list[int] | None = None
) -> tuple[list[GateResult], Sequence[int]]:
    """Each gate's result, and the indexes of the judges and verifiers that would run."""
    entry = program.entries.get(moment)
    if entry is None:
        return [], ()
    machine = GateMachine(program, entry, evidence)
    machine.trace = trace
    if machine.run():
        machine.resume({})
    return machine.results(), machine.skipped


def _hit_json(hit: Hit) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "check_index": hit.check_index,
        "check_id": hit.check_id,
        "stage": hit.stage,
        "rule_type": hit.rule_type,
        # That shape knows two actions, and its client refuses any other.
        "action": "block" if hit.action == "block" else "log",
        "reason_code": hit.reason_code,
    }
    if hit.replacement is not None:
        fields["replacement"] = hit.replacement
    if hit.matched is not None:
        fields["matched"] = hit.matched
    if hit.action == "redact":
        fields["redacted"] = True
    return fields
