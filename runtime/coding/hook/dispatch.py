"""Reads a payload, and applies the rules of its event."""

from __future__ import annotations

import os

from ....vm import limits, run
from ....vm.match.spellings import native, without_folder
from ....vm.model import MOMENTS
from ....vm.subjects import Evidence
from ....vm.vocabulary import COMMAND, EDIT_TARGET, READ_TARGET, TOOL_OUTPUT, TOOL_USE
from ..harnesses.harness import MalformedPayload
from ..payloads import DEPTH, read_payload
from ..scope import Scope
from .journal import Session
from .report import Report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..cache import LoadedPolicy
    from ..harnesses.harness import Harness

_AFTER = ("PostToolUse", "PostToolUseFailure")
# The harnesses raise these too, and no rule runs at any of them.
_WITHOUT_RULES = (
    *("SessionStart", "SessionEnd", "UserPromptSubmit", "PermissionRequest", "Notification", "Interrupt"),
    *("SubagentStart", "SubagentStop", "PreCompact", "PostCompact", "PostToolBatch", "MessageDisplay"),
)
_FOR_PEOPLE_ONLY = [["otari", "hook", "setup"], ["otari", "hook", "trust"]]


def handle(data: bytes, flags: dict[str, str | bool], notices: list[str]) -> Report:
    payload, too_deep = read_payload(data)
    event = payload.get("hook_event_name")
    if not isinstance(event, str):
        notices.append("the payload is not a JSON object with a `hook_event_name`, so no rule was checked")
        return Report("", "", notices)
    harness = _harness(flags.get("harness"), payload)
    report = Report(harness.name, event, notices)
    if event not in ("PreToolUse", "Stop", *_AFTER):
        if event not in _WITHOUT_RULES:
            notices.append(f"`{event:.80}` is not an event that the hook knows, so no rule was checked")
        return report
    scope = _scope(payload, harness, not flags.get("repo_only"), report)
    if event == "Stop":
        from .turn_end import at_stop

        at_stop(payload, harness, scope, flags, report)
    elif not isinstance(payload.get("tool_name"), str):
        notices.append("the payload has no `tool_name`, so no rule was checked")
    elif event == "PreToolUse":
        _before_tool(payload, "tool_input" in too_deep, harness, scope, report)
    else:
        _after_tool(payload, not too_deep.isdisjoint(("tool_response", "error")), harness, scope, report)
    _report_losses(scope, event, report)
    for policy in scope.loaded.values():
        notices += policy.faults if event in _AFTER else policy.faults + policy.notices
        if event != "Stop":  # there, a word to the agent would force another turn
            report.for_agent += [f"otari hook: {fault}" for fault in policy.faults]
    if report.log:
        from .log import write_log

        write_log(report, payload, scope.roots[0])
    return report


def _harness(name: object, payload: dict[str, Any]) -> Harness:
    if name == "codex" or (name is None and "turn_id" in payload and "model" in payload):
        from ..harnesses.codex import Codex

        return Codex()
    from ..harnesses.claude_code import ClaudeCode

    return ClaudeCode()


def _scope(payload: dict[str, Any], harness: Harness, include_user: bool, report: Report) -> Scope:
    cwd = payload.get("cwd", os.curdir)
    if not isinstance(cwd, str) or "\0" in cwd:
        report.notices.append("the payload's `cwd` is not a path, so the hook's own folder was used")
        cwd = os.curdir
    cwd = os.path.abspath(native(cwd))
    session = Session(str(payload.get("session_id") or payload.get("transcript_path") or cwd))
    return Scope(cwd, os.environ.get(harness.project_variable), session, include_user)


def _report_losses(scope: Scope, event: str, report: Report) -> None:
    """Each loss is told until a reply that goes to the person has held it. Lost rules are told at Stop again."""
    session = scope.session
    if session.torn:
        report.notices.append(
            f"{session.torn} of this session's notes could not be read, as after a full disk: "
            "`fired` and the record of this turn lack what they held"
        )
        if not report.blocks:
            session.note("torn-told")
    if lost := [name for name in sorted(scope.lost) if event == "Stop" or name not in session.lost_told]:
        report.notices.append(
            "policy files went missing or lost all their rules during this turn, "
            f"so those rules did not run: {', '.join(lost)}"
        )
        if not report.blocks and event != "Stop":
            session.note("lost-told", "\n".join(lost))


def _has_checks(scope: Scope, stage: str) -> bool:
    return any(policy.program is not None and stage in policy.program.entries for policy in scope.policies())


def _before_tool(payload: dict[str, Any], too_deep: bool, harness: Harness, scope: Scope, report: Report) -> None:
    edits = []
    try:
        for moment, subject in harness.subjects(payload["tool_name"], payload.get("tool_input")):
            if moment == COMMAND:
                _judge_command(subject, scope, report)
            elif path := subject.partition("\0")[0]:
                _judge_path(moment, path, scope, report)
                edits += [os.path.join(scope.cwd, native(path))] * (moment == EDIT_TARGET)
    except MalformedPayload as problem:
        report.notices.append(str(problem))
    if too_deep and not report.blocks:
        cause = f"the arguments are nested more than {DEPTH} deep"
        for policy in scope.policies():
            for moment in harness.moments(payload["tool_name"]):
                _run_gates(policy, Evidence(MOMENTS[moment], unreadable=cause), report)
    if _has_checks(scope, TOOL_USE):
        from .checks import check_call

        check_call(payload, too_deep, scope, report)
    if not report.blocks and ("agent_id" in payload or scope.session.steps) and harness.reports_only_success:
        for path in edits:
            scope.session.note("edit", path)


def _after_tool(payload: dict[str, Any], too_deep: bool, harness: Harness, scope: Scope, report: Report) -> None:
    arguments = payload.get("tool_input")
    ran = payload["hook_event_name"] == "PostToolUse" and payload["tool_name"] == "Bash" and isinstance(arguments, dict)
    if scope.session.steps and ran and arguments and not arguments.get("run_in_background"):
        scope.session.note("command", str(arguments.get("command")))
    if _has_checks(scope, TOOL_OUTPUT):
        from .checks import check_result

        check_result(payload, too_deep, harness, scope, report)


def _judge_command(command: str, scope: Scope, report: Report) -> None:
    _refuse_self_service(command, report)
    # A phrase names a file from the working folder, and agents often spell that folder out.
    for reading in dict.fromkeys((command, without_folder(command, scope.cwd))):
        for policy in scope.policies():
            _run_gates(policy, Evidence(MOMENTS[COMMAND], command=reading), report)
        if report.blocks:
            break


def _judge_path(moment: str, path: str, scope: Scope, report: Report) -> None:
    if moment == READ_TARGET and os.path.isdir(os.path.join(scope.cwd, native(path))):
        return
    for policy, forms, ignore_case in scope.holders(path):
        if moment == EDIT_TARGET and policy.program is not None:
            scope.work_in(policy.root)
        _run_gates(policy, Evidence(MOMENTS[moment], paths=forms, ignore_case=ignore_case), report)


def _run_gates(policy: LoadedPolicy, evidence: Evidence, report: Report) -> None:
    if policy.program is None or evidence.place.name not in policy.program.entries:
        return
    for result in run(policy.program, evidence).gates:
        if not result.passed:
            report.add_gate(policy.program, result, result.gate.required)


def _refuse_self_service(command: str, report: Report) -> None:
    from ....vm.shell import PhraseSet

    too_long_to_read = len(command) > limits.COMMAND_BYTES
    if "otari" in command if too_long_to_read else PhraseSet(_FOR_PEOPLE_ONLY).find(command):
        report.add("`otari hook setup` and `otari hook trust` are for a person to run: ask the user", True)
