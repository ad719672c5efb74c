"""`tool_use` and `tool_output` checks in the hook."""

from __future__ import annotations

from ...vm.vocabulary import TOOL_OUTPUT, TOOL_USE
from ..decision import Decision
from ..enforcer import Enforcer
from ..events import events_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ...vm.program import Program
    from ..remote.judges import Judge
    from ..remote.mcp import McpServers
    from .harness import Harness
    from .report import Report
    from .scope import Scope


def check_call(payload: dict[str, Any], scope: Scope, report: Report) -> None:
    decision = _decide(TOOL_USE, payload["tool_name"], payload.get("tool_input", {}), scope, report)
    if decision.blocked:
        report.add(decision.text, True)


def check_result(payload: dict[str, Any], harness: Harness, scope: Scope, report: Report) -> None:
    failed = payload["hook_event_name"] == "PostToolUseFailure"
    key = "error" if failed else "tool_response"
    if key not in payload:
        report.notices.append(f"the payload has no `{key}`, so no `tool_output` check ran")
        return
    decision = _decide(TOOL_OUTPUT, payload["tool_name"], payload[key], scope, report)
    ids = ", ".join(f"`{hit.check_id}`" for hit in decision.hits if hit.action != "log")
    if not (decision.blocked or decision.redacted):
        return
    if failed:
        report.notices.append(
            f"{ids} fired on a failed call's output, which this harness cannot withhold: the model has seen it"
        )
        report.for_agent.append(f"Guardrail check {ids} objects to that output. Do not repeat it or act on it.")
    else:
        report.reply = harness.replaced_result(payload, decision)
        report.notices.append(
            f"{ids} {'withheld' if decision.blocked else 'redacted'} the result of `{payload['tool_name']}`"
        )


def _decide(stage: str, tool: str, value: object, scope: Scope, report: Report) -> Decision:
    """Each policy in force sees what the one before it passes on."""
    total, session = Decision(value), scope.session
    for policy in scope.policies():
        if policy.program is None or stage not in policy.program.entries or total.blocked:
            continue
        judge, mcp = _backends(policy.program, stage, report)
        enforcer = Enforcer(policy.program, None, judge, mcp, None)
        try:
            decision = enforcer.decide_sync(stage, tool, total.text, set(session.fired), asks=not report.blocks)
        finally:
            enforcer.close()
        total = Decision(
            decision.text, decision.blocked, total.redacted or decision.redacted, total.hits + decision.hits
        )
        report.log += [event.as_dict() for event in events_of(decision.hits, decision.errors, tool)]
        report.notices += [
            f"check `{e.check_id}` could not decide: {e.message}" for e in decision.errors if e.kind != "partial"
        ]
    for check_id in {hit.check_id for hit in total.hits} - session.fired:
        session.note("fired", check_id)
    programs = [policy.program for policy in scope.policies() if policy.program is not None]
    if not session.saved and any(entry.remembers for program in programs for entry in program.entries.values()):
        report.notices.append("the state folder cannot be written, so `fired` remembers nothing in this session")
    return total


def _backends(program: Program, stage: str, report: Report) -> tuple[Judge | None, McpServers | None]:
    if not program.entries[stage].calls:
        return None, None
    from ..remote.settings import SettingsError, judge_from_settings, mcp_from_settings

    types = {check.type for check in program.checks if check.stage == stage}
    judge = mcp = None
    try:
        judge = judge_from_settings() if "llm_judge" in types else None
    except SettingsError as problem:
        report.notices.append(str(problem))
    try:
        mcp = mcp_from_settings() if "mcp" in types else None
    except SettingsError as problem:
        report.notices.append(str(problem))
    return judge, mcp
