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
    reports_only_success = True

    def replaced_result(self, payload: dict[str, Any], decision: Decision) -> dict[str, Any]:
        redacted = _with_its_tags(payload.get("tool_response"), decision.text, "")
        reply = {"hookEventName": "PostToolUse", "updatedToolOutput": redacted}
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


def _is_tag(key: str, value: str) -> bool:
    """Whether this says which of a schema's shapes the result has."""
    is_word = len(value) <= 32 and value.islower() and value.replace("_", "").replace("/", "").isalpha()
    return is_word and key.lower().endswith(_DISCRIMINATORS)


def _with_its_tags(original: object, redacted: object, key: str) -> object:
    """The redacted result, with the tags and the image data that it needs to stay valid put back."""
    if isinstance(original, dict) and isinstance(redacted, dict):
        is_image = str(original.get("type")).startswith("image/")
        return {
            name: item if is_image and name == "base64" else _with_its_tags(item, redacted[name], name)
            for name, item in original.items()
        }
    if isinstance(original, list) and isinstance(redacted, list):
        return [_with_its_tags(item, new, key) for item, new in zip(original, redacted, strict=True)]
    return original if isinstance(original, str) and _is_tag(key, original) else redacted


def _emptied(value: object, key: str, notice: str) -> object:
    if isinstance(value, dict):
        return {name: _emptied(item, name, notice) for name, item in value.items()}
    if isinstance(value, list):
        return [_emptied(item, key, notice) for item in value[:1]] if key in _MAIN_TEXT else []
    if isinstance(value, str):
        return value if _is_tag(key, value) else notice if key in _MAIN_TEXT else ""
    if key == "isImage":
        return False
    # Counts stay counts, but a long number could be what was blocked.
    return 0 if type(value) in (int, float) and len(str(value)) > 3 else value
