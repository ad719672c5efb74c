"""Codex."""

from __future__ import annotations

import re

from ...vm.content import compact_json
from ...vm.vocabulary import COMMAND, EDIT_TARGET
from ..gates.codex_syntax import patch_targets, unescaped
from .harness import Harness

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ..decision import Decision

_CODE_MODE = ("exec", "code_mode_exec")
_COMMAND_IN_SCRIPT = r"""(?s)\b(?:cmd|command)["']?\s*:\s*(["'`])((?:(?!\1)[^\\]|\\.)*+)"""


class Codex(Harness):
    name = "codex"
    judge_cli = "codex"
    tools = Harness.tools | dict.fromkeys(("apply_patch", *_CODE_MODE), (COMMAND, "command"))

    def subjects(self, tool: str, arguments: object) -> Iterator[tuple[str, str]]:
        for moment, subject in super().subjects(tool, arguments):
            if tool != "apply_patch":
                yield moment, subject
            if tool in _CODE_MODE:
                yield from ((COMMAND, unescaped(found[2])) for found in re.finditer(_COMMAND_IN_SCRIPT, subject))
            # The shell tool applies patches too, when its command is `apply_patch`.
            if tool == "apply_patch" or (moment == COMMAND and "apply_patch" in subject):
                patch = unescaped(subject) if tool in _CODE_MODE else subject
                yield from ((EDIT_TARGET, path) for path in patch_targets(patch))

    def replaced_result(self, payload: dict[str, Any], decision: Decision) -> dict[str, Any]:
        text = decision.text if isinstance(decision.text, str) else compact_json(decision.text)
        # An empty reason would void the reply.
        return {"decision": "block", "reason": text if text.strip() else "[A guardrail withheld this tool result.]"}
