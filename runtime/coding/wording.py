"""What a person is told about a gate that did not pass."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...vm.outcome import GateResult

_STOCK_MESSAGES = {
    "path": "this path is off limits",
    "command": "this command is not allowed",
    "command_if_changed": "these changes need a command that has not run since",
    "judge": "a model found that the change misses the rubric",
    "verifier": "the verifier script failed",
}
_NO_VERDICT = {"unknown": "its evidence is missing", "error": "it gave no verdict", "not_run": "it did not run"}


def message_for(result: GateResult) -> str:
    """On one line. The gate's own message would mislead where there was no verdict."""
    gate = result.gate
    return " ".join((_NO_VERDICT.get(result.outcome) or gate.message or _STOCK_MESSAGES[gate.type]).split())
