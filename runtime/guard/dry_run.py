"""Runs a policy on a sample with the instructions that a live agent runs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ...vm.gate_machine import GateMachine
from ...vm.opcodes import ASK
from ...vm.outcome import GateResult, Hit
from ...vm.program import Program
from ...vm.subjects import Evidence
from ...vm.vocabulary import ASYNC_CHECKS
from ..backends.usage import NO_USAGE
from .decision import Decision
from .enforcer import Enforcer

if TYPE_CHECKING:
    from ..backends.judges import Judge
    from ..backends.mcp.servers import McpServers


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


def dry_run(
    program: Program,
    stage: str,
    text: str,
    tool_name: str | None = None,
    live: tuple[Judge | None, McpServers | None] | None = None,
    fired: Iterable[str] = (),
) -> DryRun:
    """Outside calls are made only if `live` gives their back ends. Nothing is logged."""
    trace: list[int] = []
    enforcer = Enforcer(program, None, *(live or (None, None)), None, trace)
    decision = enforcer.decide_sync(stage, tool_name, text, set(fired), asks=live is not None)
    remote = {index: check.id for index, check in enforcer.checks_at(stage).items() if check.type in ASYNC_CHECKS}
    # A check behind a false condition would not have run anyway, so it was not skipped.
    queued = {program.code[address][1] for address in trace if program.code[address][0] == ASK}
    skipped = [name for index, name in remote.items() if decision.blocked or index in queued]
    return DryRun(decision, trace, [] if decision.usage is not NO_USAGE else skipped)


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
