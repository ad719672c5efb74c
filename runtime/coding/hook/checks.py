"""`tool_use` and `tool_output` checks in the hook."""

from __future__ import annotations

from ....vm import run
from ....vm.model import STAGES
from ....vm.subjects import Content, State
from ....vm.vocabulary import TOOL_OUTPUT, TOOL_USE
from ...guard.decision import Decision
from ...guard.enforcer import Enforcer
from ...guard.events import events_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ....vm.outcome import CheckError
    from ....vm.program import Program
    from ...backends.mcp.servers import McpServers
    from ...backends.protocol import Judge
    from ..harnesses.harness import Harness
    from ..scope import Scope
    from .report import Report

_NAMED_CHECKS = 20


def check_call(payload: dict[str, Any], too_deep: bool, scope: Scope, report: Report) -> None:
    arguments = _bottomless() if too_deep else payload.get("tool_input", {})
    decision = _decide(TOOL_USE, payload["tool_name"], arguments, scope, report)
    if decision.blocked:
        report.add(decision.text, True)


def check_result(payload: dict[str, Any], too_deep: bool, harness: Harness, scope: Scope, report: Report) -> None:
    failed = payload["hook_event_name"] == "PostToolUseFailure"
    key = "error" if failed else "tool_response"
    if key not in payload:
        report.notices.append(f"the payload has no `{key}`, so no `tool_output` check ran")
        return
    tool = payload["tool_name"]
    decision = _decide(TOOL_OUTPUT, tool, _bottomless() if too_deep else payload[key], scope, report)
    ids = ", ".join(f"`{hit.check_id}`" for hit in decision.hits if hit.action != "log")
    if not (decision.blocked or decision.redacted):
        return
    if failed:
        report.notices.append(
            f"{ids} fired on a failed call's output, which this harness cannot withhold: the model has seen it"
        )
        report.for_agent.append(f"Guardrail check {ids} objects to that output. Do not repeat it or act on it.")
    elif reply := harness.replaced_result(payload, decision, lambda value: _is_clean(tool, value, scope)):
        report.reply, report.replaces = reply, True
        report.notices.append(f"{ids} {'withheld' if decision.blocked else 'redacted'} the result of `{tool}`")


def _bottomless() -> object:
    """Stands for a value that was too deep to read. No check can get to the end of this one either."""
    value: list[object] = []
    value.append(value)
    return value


def _is_clean(tool: str, value: object, scope: Scope) -> bool:
    programs = [policy.program for policy in scope.policies() if policy.program is not None]
    subjects = ((each, Content(STAGES[TOOL_OUTPUT], value, tool), State(scope.session.fired)) for each in programs)
    return not any(run(*subject, answers={}).verdict.enforces for subject in subjects)


def _error_notices(errors: list[CheckError]) -> list[str]:
    """One for each cause, so that a cause which many checks share cannot crowd the others out of the message."""
    causes: dict[str, list[str]] = {}
    for error in errors:
        verb = "did not see all of the content" if error.kind == "partial" else "could not decide"
        causes.setdefault(f"{verb}: {error.message}", []).append(f"`{error.check_id}`")
    notices = []
    for cause, ids in causes.items():
        more = f" and {len(ids) - _NAMED_CHECKS} more" if len(ids) > _NAMED_CHECKS else ""
        notices.append(f"{'checks' if ids[1:] else 'check'} {', '.join(ids[:_NAMED_CHECKS])}{more} {cause}")
    return notices


def _decide(stage: str, tool: str, value: object, scope: Scope, report: Report) -> Decision:
    """Each policy in force sees what the one before it passes on."""
    total, session = Decision(value), scope.session
    for policy in scope.policies():
        if policy.program is None or stage not in policy.program.entries or total.blocked:
            continue
        judge, mcp = _backends(policy.program, stage, report)
        enforcer = Enforcer(policy.program, None, judge, mcp, None)
        try:
            content, state = Content(STAGES[stage], total.text, tool), State(session.fired)
            if report.blocks:
                decision = Decision.of(content, run(policy.program, content, state, answers={}))
            else:
                decision = enforcer.decide_sync(content, state)
        finally:
            enforcer.close()
        total = Decision(
            decision.text, decision.blocked, total.redacted or decision.redacted, total.hits + decision.hits
        )
        report.log += [event.as_dict() for event in events_of(decision.hits, decision.errors, tool)]
        report.notices += _error_notices(decision.errors)
    for check_id in {hit.check_id for hit in total.hits} - session.fired:
        session.note("fired", check_id)
    programs = [policy.program for policy in scope.policies() if policy.program is not None]
    if not session.saved and any(entry.remembers for program in programs for entry in program.entries.values()):
        report.notices.append("the state folder cannot be written, so `fired` remembers nothing in this session")
    return total


def _backends(program: Program, stage: str, report: Report) -> tuple[Judge | None, McpServers | None]:
    if not program.entries[stage].calls:
        return None, None
    from ...backends.settings import SettingsError, judge_from_settings, mcp_from_settings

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
