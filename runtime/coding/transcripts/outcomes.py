"""How a recorded tool call ended."""

from __future__ import annotations

import re

from .records import json_object

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .records import ToolResult

SUCCEEDED, FAILED, REFUSED, RUNNING = "succeeded", "failed", "refused", "running"

# A harness's own words come first, so what a command prints further on is never taken for them.
_HEADER_CHARACTERS = 512
_IN_BACKGROUND = re.compile(r"Command [^\n]{0,160}?background[^\n]{0,40}?\bID: ([\w-]+)")
_TASK_STATUS = re.compile(r"<status>(\w+)</status>(?:\s*<exit_code>(-?\d+)</exit_code>)?")
_CODEX_STATUS = re.compile(
    r"(?m)^(?:(?:Exit code:?|Process exited with code) (-?\d+)|(?:Process|Script) running with \w+ ID (\S+))"
)
_CODEX_REFUSAL = re.compile(
    r"(?i)(?:exec command |patch |command |tool call )?(?:rejected|blocked|denied)\b|otari hook: blocked"
    r"|apply_patch verification failed|invalid patch|failed to parse function arguments|unsupported call"
    r"|approval policy is|[^\n]{0,80}PreToolUse"
)
_CODEX_FAILURE = re.compile(
    r"(?i)(?:Wall time[^\n]*\n)?(?:aborted|execution error|failed (?:in sandbox|to)|command timed out"
    r"|(?:exec|exec_command|write_stdin|apply_patch|script) (?:failed|terminated|error))"
)
_FAILURE_IN_SCRIPT = re.compile(r'(?:exit_code\\?"?: ?|Exit code: |exited with code )-?[1-9]|session_id\\?"?: ?\d')


def outcome_of(result: ToolResult, *, of_script: bool = False) -> tuple[str, str]:
    """The outcome and, for a command that is still running, the handle by which later calls ask after it."""
    text = result.text
    header = text[:_HEADER_CHARACTERS].lstrip()
    if result.is_error:
        return FAILED if header.startswith(("Exit code", "Error: Exit code")) else REFUSED, ""
    if result.is_error is not None:
        return (RUNNING, started[1]) if (started := _IN_BACKGROUND.match(header)) else (SUCCEEDED, "")
    if of_script and _FAILURE_IN_SCRIPT.search(text):
        return FAILED, ""
    fields = json_object(text) if header.startswith("{") else result.content
    if isinstance(fields, dict):
        status = fields["metadata"] if isinstance(fields.get("metadata"), dict) else fields
        if status.get("exit_code") is None and status.get("session_id") is not None:
            return RUNNING, str(status["session_id"])
        return SUCCEEDED if status.get("exit_code") in (0, "0", None) else FAILED, ""
    if _CODEX_REFUSAL.match(header):
        return REFUSED, ""
    if found := _CODEX_STATUS.search(header.partition("Output:")[0]):
        return (RUNNING, found[2]) if found[2] else (SUCCEEDED if found[1] == "0" else FAILED, "")
    return FAILED if _CODEX_FAILURE.match(header) else SUCCEEDED, ""


def outcome_of_poll(result: ToolResult, *, of_script: bool = False) -> str:
    """How a command in the background stands, by the result of a call that asked after it."""
    if result.is_error is None:
        return outcome_of(result, of_script=of_script)[0]
    found = _TASK_STATUS.search(result.text[:_HEADER_CHARACTERS])
    return SUCCEEDED if found and not result.is_error and found.groups() == ("completed", "0") else RUNNING
