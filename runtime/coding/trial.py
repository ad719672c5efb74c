"""Runs a policy on a sample with the instructions that a live agent runs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ...vm import run
from ...vm.model import STAGES, VERDICTS
from ...vm.outcome import Hit, Outcome
from ...vm.program import Program
from ...vm.subjects import Content, State
from ..backends.usage import NO_USAGE
from ..guard.decision import Decision
from ..guard.drivers import drive_sync
from ..guard.enforcer import Enforcer

if TYPE_CHECKING:
    from ..backends.mcp.servers import McpServers
    from ..backends.protocol import Judge


class DryRun:
    """`trace` has the address of each instruction taken, and `skipped` the id of each async check that did not run."""

    def __init__(self, decision: Decision, outcome: Outcome, skipped: list[str]) -> None:
        self.decision = decision
        self.outcome = outcome
        self.trace = outcome.trace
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
    content, enforcer = Content(STAGES[stage], text, tool_name), Enforcer(program, None, *(live or ()))
    outcome, usage = drive_sync(
        enforcer.answered(content, run(program, content, State(fired), None, None if live else {}, trace=True))
    )
    decision = Decision.of(content, outcome, usage)
    remote = [index for index, check in enumerate(program.checks) if check.stage == stage and check.kind.backend]
    # A check behind a false condition would not have run anyway, so it was not skipped.
    skipped = remote if decision.blocked and usage is NO_USAGE else outcome.skipped
    return DryRun(decision, outcome, [program.checks[index].id for index in skipped])


def _hit_json(hit: Hit) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "check_index": hit.check_index,
        "check_id": hit.check_id,
        "stage": hit.stage,
        "rule_type": hit.rule_type,
        # That shape knows two actions, and its client refuses any other.
        "action": "log" if VERDICTS[hit.action].passes else "block",
        "reason_code": hit.reason_code,
    }
    if hit.replacement is not None:
        fields["replacement"] = hit.replacement
    if hit.matched is not None:
        fields["matched"] = hit.matched
    if VERDICTS[hit.action].rewrites:
        fields["redacted"] = True
    return fields
