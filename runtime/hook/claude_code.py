"""Claude Code."""

from __future__ import annotations

from .harness import Harness

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..decision import Decision

_MAIN_TEXT = ("stdout", "content", "result", "text")
_DISCRIMINATORS = ("type", "mode", "status")


class ClaudeCode(Harness):
    name = "claude-code"
    judge_cli = "claude"
    project_variable = "CLAUDE_PROJECT_DIR"

    def replaced_result(self, payload: dict[str, Any], decision: Decision) -> dict[str, Any]:
        reply = {"hookEventName": "PostToolUse", "updatedToolOutput": decision.text}
        if decision.blocked:
            reply["updatedToolOutput"] = _withheld(payload["tool_name"], payload.get("tool_response"), decision.text)
            reply["additionalContext"] = decision.text
        return {"hookSpecificOutput": reply}


def _withheld(tool: str, result: object, notice: str) -> object:
    """A replacement that does not fit a built-in tool's schema is dropped, and the model then reads the original."""
    if tool.startswith("mcp__") or not isinstance(result, dict):
        return [{"type": "text", "text": notice}] if isinstance(result, list | dict) else notice
    if tool == "Read" and result.get("type", "text") != "text":
        # An emptied image or PDF is not a valid one.
        return {
            "type": "text",
            "file": {"filePath": "", "content": notice, "numLines": 1, "startLine": 1, "totalLines": 1},
        }
    return _emptied(result, "", notice)


def _emptied(value: object, key: str, notice: str) -> object:
    if isinstance(value, dict):
        return {name: _emptied(item, name, notice) for name, item in value.items()}
    if isinstance(value, list):
        return [_emptied(item, key, notice) for item in value[:1]] if key in _MAIN_TEXT else []
    if isinstance(value, str):
        is_enum = len(value) <= 32 and value.islower() and value.replace("_", "").isalpha()
        return value if is_enum and key.lower().endswith(_DISCRIMINATORS) else notice if key in _MAIN_TEXT else ""
    if key == "isImage":
        return False
    # Counts stay counts, but a long number could be what was blocked.
    return 0 if type(value) in (int, float) and len(str(value)) > 3 else value
