"""Codex."""

from __future__ import annotations

import re

from ....vm.text.values import json_text
from ....vm.vocabulary import COMMAND, EDIT_TARGET
from .codex_syntax import patch_targets, unescaped
from .harness import Harness

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from ...guard.decision import Decision

_CODE_MODE = ("exec", "code_mode_exec")
_COMMAND_KEY = r"""\b(?:cmd|command)["']?"""
_LITERAL = r"""(["'`])((?:(?!\1)[^\\]|\\.)*+)\1?"""


class Codex(Harness):
    name = "codex"
    judge_cli = "codex"
    tools = Harness.tools | dict.fromkeys(("apply_patch", *_CODE_MODE), (COMMAND, "command"))

    def subjects(self, tool: str, arguments: object) -> Iterator[tuple[str, str]]:
        for moment, subject in super().subjects(tool, arguments):
            is_script = tool in _CODE_MODE and "tools." in subject
            if is_script:
                yield from ((COMMAND, command) for command in _commands_in(subject))
            elif tool != "apply_patch":
                yield moment, subject
            # The shell tool applies patches too, when its command is `apply_patch`.
            if tool == "apply_patch" or (moment == COMMAND and ("apply_patch" in subject or "applypatch" in subject)):
                yield from ((EDIT_TARGET, path) for path in patch_targets(unescaped(subject) if is_script else subject))

    def moments(self, tool: str) -> tuple[str, ...]:
        moments = super().moments(tool)
        if COMMAND not in moments:
            return moments
        return (EDIT_TARGET,) if tool == "apply_patch" else (COMMAND, EDIT_TARGET)

    def advice_at_stop(self, advice: str) -> dict[str, Any]:
        return {"decision": "block", "reason": advice}

    def replaced_result(
        self, payload: dict[str, Any], decision: Decision, is_clean: Callable[[object], bool]
    ) -> dict[str, Any]:
        text = decision.text if isinstance(decision.text, str) else json_text(decision.text)
        # An empty reason would void the reply.
        return {"decision": "block", "reason": text if text.strip() else "[A guardrail withheld this tool result.]"}


def _commands_in(script: str) -> list[str]:
    """The literal commands of a Code Mode script. If one is put together at run time, any literal may be part of it."""
    commands = re.findall(_COMMAND_KEY + r"\s*:\s*" + _LITERAL, script, re.DOTALL)
    if len(commands) < len(re.findall(_COMMAND_KEY + r"\s*[:,}]", re.sub(_LITERAL, '""', script, flags=re.DOTALL))):
        commands = re.findall(_LITERAL, script, re.DOTALL)
    return [unescaped(text) for _, text in commands if not text.startswith("*** Begin Patch")]
