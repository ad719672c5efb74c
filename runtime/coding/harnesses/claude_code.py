"""Claude Code."""

from __future__ import annotations

from .harness import Harness

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ...guard.decision import Decision


class ClaudeCode(Harness):
    name = "claude-code"
    judge_cli = "claude"
    project_variable = "CLAUDE_PROJECT_DIR"
    reports_only_success = True

    def replaced_result(
        self, payload: dict[str, Any], decision: Decision, is_clean: Callable[[object], bool]
    ) -> dict[str, Any]:
        from .claude_code_results import redacted_result, withheld_result

        tool, result = payload["tool_name"], payload["tool_response"]
        reply: dict[str, object] = {"hookEventName": "PostToolUse"}
        if decision.blocked:
            reply["updatedToolOutput"] = withheld_result(tool, result, decision.text, is_clean)
            reply["additionalContext"] = decision.text
        elif (redacted := redacted_result(tool, result, decision.text)) != result:
            reply["updatedToolOutput"] = redacted
        else:
            return {}
        return {"hookSpecificOutput": reply}
