"""What one event found, and the reply that tells the harness. No reply ever grants a permission."""

from __future__ import annotations

import json

from ....vm.text.printable import printable
from ..wording import message_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ....vm.outcome import GateResult
    from ....vm.program import Program

_DETAIL_CHARACTERS = 500
_MESSAGE_CHARACTERS = 9000  # a harness keeps 10,000


def _clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}..."


def describe(program: Program, result: GateResult) -> str:
    gate, detail = result.gate, result.detail.strip()
    message = message_for(result)
    if result.outcome == "fail" and gate.type == "command":
        detail = "; ".join(f"`{phrase}` matches `{_clipped(part, 200)}`" for phrase, part in result.touches)
    elif result.outcome == "fail" and gate.type in ("path", "command_if_changed"):
        detail = ", ".join(sorted({path for _, path in result.touches}))
        if gate.type == "command_if_changed" and not gate.message:
            message += ": run " + " or ".join(f"`{phrase}`" for phrase in gate.phrases)
    where = f" [{program.places[gate.place].file}]" if len(program.files) > 1 else ""
    return f"{gate.id}: {message}{f' ({_clipped(detail, _DETAIL_CHARACTERS)})' if detail else ''}{where}"


class Report:
    def __init__(self, harness: str, event: str, notices: list[str]) -> None:
        self._title = f"({harness}, {event}):"
        self._event = event
        # Each line, and whether it blocks.
        self.lines: dict[str, bool] = {}
        self.notices = notices
        self.for_agent: list[str] = []
        self.reply: dict[str, Any] = {}
        # Whether the reply stands in for a result that the model must not read.
        self.replaces = False
        self.log: list[dict[str, object]] = []

    @property
    def blocks(self) -> bool:
        return any(self.lines.values())

    def add(self, line: str, blocks: bool) -> None:
        self.lines[line] = blocks or self.lines.get(line, False)

    def add_gate(self, program: Program, result: GateResult, blocks: bool) -> None:
        self.add(describe(program, result), blocks)
        action = "block" if blocks else "warn"
        gate = result.gate
        self.log.append(
            {"kind": "gate", "gate_id": gate.id, "rule_type": gate.type, "outcome": result.outcome, "action": action}
        )

    def render(self) -> tuple[int, str, str]:
        """The exit code, standard output and standard error."""
        lines = [f"  [{'x' if blocks else '!'}] {printable(line)}" for line, blocks in self.lines.items()]
        notices = [printable(notice) for notice in dict.fromkeys(self.notices)]
        if lines:
            heading = f"otari hook: {'blocked' if self.blocks else 'advisory warning(s)'} {self._title}"
            message = "\n".join([heading, *lines, *(f"  ({notice})" for notice in notices)])
        else:
            message = "\n".join(f"otari hook: {notice}" for notice in notices)
        if self.blocks:
            return 2, "", message
        reply = self.reply
        if message:
            reply["systemMessage"] = _clipped(message, _MESSAGE_CHARACTERS)
        if self.for_agent:
            specific = reply.setdefault("hookSpecificOutput", {"hookEventName": self._event})
            said = [specific.get("additionalContext"), *map(printable, dict.fromkeys(self.for_agent))]
            specific["additionalContext"] = _clipped("\n".join(filter(None, said)), _MESSAGE_CHARACTERS)
        return 0, json.dumps(reply) if reply else "", "" if lines else message
