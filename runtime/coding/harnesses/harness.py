"""What the coding harnesses have in common. Each one's own file says where it differs."""

from __future__ import annotations

from ....vm.vocabulary import COMMAND, EDIT_TARGET, READ_TARGET

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any, ClassVar

    from ...guard.decision import Decision


class MalformedPayload(Exception):
    pass


class Harness:
    name: ClassVar[str]
    judge_cli: ClassVar[str]
    # The environment variable that names the folder in which the agent started, if there is one.
    project_variable: ClassVar[str] = ""
    # Whether PostToolUse means that a command did not fail.
    reports_only_success: ClassVar[bool] = False
    # For each tool that gates know: the moment, and the key of `tool_input` that holds its subject.
    tools: ClassVar[dict[str, tuple[str, str]]] = {
        "Bash": (COMMAND, "command"),
        "PowerShell": (COMMAND, "command"),
        "Monitor": (COMMAND, "command"),
        "Edit": (EDIT_TARGET, "file_path"),
        "MultiEdit": (EDIT_TARGET, "file_path"),
        "Write": (EDIT_TARGET, "file_path"),
        "NotebookEdit": (EDIT_TARGET, "notebook_path"),
        "Read": (READ_TARGET, "file_path"),
        "Grep": (READ_TARGET, "path"),
    }

    def subjects(self, tool: str, arguments: object) -> Iterator[tuple[str, str]]:
        """Each (moment, command or path) of a call. Raises MalformedPayload if the call should have one and has not."""
        if tool not in self.tools:
            return
        moment, key = self.tools[tool]
        subject = arguments.get(key) if isinstance(arguments, dict) else None
        if tool == "Grep" and isinstance(arguments, dict) and isinstance(name := arguments.get("glob"), str):
            yield moment, f"{subject or '.'}/{name}"
        if isinstance(subject, str):
            yield moment, subject.replace("\\", "/") if tool == "PowerShell" else subject
        elif moment == COMMAND and isinstance(subject, list) and all(isinstance(word, str) for word in subject):
            import shlex

            yield moment, shlex.join(subject)
        elif not (isinstance(arguments, dict) and subject is None and tool in ("Grep", "Monitor")):
            raise MalformedPayload(f"this `{tool}` call has no text in `tool_input.{key}`, so no gate was checked")

    def moments(self, tool: str) -> tuple[str, ...]:
        """Those at which a gate could stop a call of this tool, whatever its arguments."""
        return self.tools[tool][:1] if tool in self.tools else ()

    def replaced_result(
        self, payload: dict[str, Any], decision: Decision, is_clean: Callable[[object], bool]
    ) -> dict[str, Any]:
        """The reply that makes the model read `decision.text` in place of the tool's result.

        It is empty if the model would read the same anyway. `is_clean` says whether a value passes the local checks.
        """
        raise NotImplementedError

    def advice_at_stop(self, advice: str) -> dict[str, Any]:
        """The reply that gives the model one more turn to read this."""
        return {"hookSpecificOutput": {"hookEventName": "Stop", "additionalContext": advice}}
