"""Reads a payload, and applies the rules of its event."""

from __future__ import annotations

import json
import os

from ...vm import limits
from ...vm.evidence import Evidence
from ...vm.gate_machine import GateMachine
from ...vm.vocabulary import COMMAND, EDIT_TARGET, READ_TARGET, TOOL_OUTPUT, TOOL_USE
from ..paths import native, without_folder
from .harness import MalformedPayload
from .report import Report
from .scope import Scope
from .session import Session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .harness import Harness
    from .policy import LoadedPolicy

_AFTER = ("PostToolUse", "PostToolUseFailure")
_FOR_PEOPLE_ONLY = [["otari", "hook", "setup"], ["otari", "hook", "trust"]]


def handle(data: bytes, flags: dict[str, str | bool], notices: list[str]) -> tuple[int, str, str]:
    """The exit code, standard output and standard error for one payload."""
    try:
        payload = json.loads(data.decode(errors="replace").removeprefix("\ufeff"), strict=False, parse_int=_number)
    except (ValueError, RecursionError):
        payload = None
    event = payload.get("hook_event_name") if isinstance(payload, dict) else None
    if not isinstance(event, str):
        notices.append("the payload is not a JSON object with a `hook_event_name`, so no rule was checked")
        return Report("", "", notices).render()
    harness = _harness(flags.get("harness"), payload, notices)
    report = Report(harness.name, event, notices)
    if event not in ("PreToolUse", "Stop", *_AFTER):
        return report.render()
    scope = _scope(payload, harness, not flags.get("repo_only"), report)
    if event == "Stop":
        from .turn_end import at_stop

        at_stop(payload, harness, scope, flags, report)
    elif not isinstance(payload.get("tool_name"), str):
        notices.append("the payload has no `tool_name`, so no rule was checked")
    elif event == "PreToolUse":
        _before_tool(payload, harness, scope, report)
    else:
        _after_tool(payload, harness, scope, report)
    for policy in scope.loaded.values():
        notices += policy.faults if event in _AFTER else policy.faults + policy.notices
        if event != "Stop":  # there, a word to the agent would force another turn
            report.for_agent += [f"otari hook: {fault}" for fault in policy.faults]
    if report.log:
        from .log import write_log

        write_log(report, payload, scope.roots[0])
    return report.render()


def _number(digits: str) -> int | str:
    """Python refuses to convert a very long number, which must not make the whole payload unreadable."""
    return int(digits) if len(digits) < 600 else digits


def _harness(name: object, payload: dict[str, Any], notices: list[str]) -> Harness:
    if name not in (None, "claude-code", "codex"):
        notices.append(f"`--harness` is `claude-code` or `codex`, not `{name}`")
        name = None
    if name == "codex" or (name is None and "turn_id" in payload and "model" in payload):
        from .codex import Codex

        return Codex()
    from .claude_code import ClaudeCode

    return ClaudeCode()


def _scope(payload: dict[str, Any], harness: Harness, include_user: bool, report: Report) -> Scope:
    cwd = payload.get("cwd", os.curdir)
    if not isinstance(cwd, str) or "\0" in cwd:
        report.notices.append("the payload's `cwd` is not a path, so the hook's own folder was used")
        cwd = os.curdir
    cwd = os.path.abspath(native(cwd))
    session = Session(str(payload.get("session_id") or payload.get("transcript_path") or cwd))
    return Scope(cwd, os.environ.get(harness.project_variable), session, include_user)


def _has_checks(scope: Scope, stage: str) -> bool:
    return any(policy.program is not None and stage in policy.program.entries for policy in scope.policies())


def _before_tool(payload: dict[str, Any], harness: Harness, scope: Scope, report: Report) -> None:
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
    if _has_checks(scope, TOOL_USE):
        from .checks import check_call

        check_call(payload, scope, report)
    if not report.blocks and ("agent_id" in payload or scope.session.steps) and harness.reports_only_success:
        for path in edits:
            scope.session.note("edit", path)


def _after_tool(payload: dict[str, Any], harness: Harness, scope: Scope, report: Report) -> None:
    arguments = payload.get("tool_input")
    ran = payload["hook_event_name"] == "PostToolUse" and payload["tool_name"] == "Bash" and isinstance(arguments, dict)
    if scope.session.steps and ran and arguments and not arguments.get("run_in_background"):
        scope.session.note("command", str(arguments.get("command")))
    if _has_checks(scope, TOOL_OUTPUT):
        from .checks import check_result

        check_result(payload, harness, scope, report)


def _judge_command(command: str, scope: Scope, report: Report) -> None:
    _refuse_self_service(command, report)
    # A phrase names a file from the working folder, and agents often spell that folder out.
    for reading in dict.fromkeys((command, without_folder(command, scope.cwd))):
        for policy in scope.policies():
            _run_gates(policy, COMMAND, Evidence(command=reading), report)
        if report.blocks:
            break


def _judge_path(moment: str, path: str, scope: Scope, report: Report) -> None:
    if moment == READ_TARGET and os.path.isdir(os.path.join(scope.cwd, native(path))):
        return
    for policy, forms, ignore_case in scope.holders(path):
        if moment == EDIT_TARGET and policy.program is not None:
            scope.work_in(policy.root)
        _run_gates(policy, moment, Evidence(paths=forms, ignore_case=ignore_case), report)


def _run_gates(policy: LoadedPolicy, moment: str, evidence: Evidence, report: Report) -> None:
    if policy.program is None or moment not in policy.program.entries:
        return
    machine = GateMachine(policy.program, policy.program.entries[moment], evidence)
    machine.run()
    for result in machine.results():
        if not result.passed:
            report.add_gate(policy.program, result, result.gate.required)


def _refuse_self_service(command: str, report: Report) -> None:
    from ...vm.shell import PhraseSet

    too_long_to_read = len(command) > limits.COMMAND_BYTES
    if "otari" in command if too_long_to_read else PhraseSet(_FOR_PEOPLE_ONLY).find(command):
        report.add("`otari hook setup` and `otari hook trust` are for a person to run: ask the user", True)
