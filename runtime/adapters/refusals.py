"""A history does not say whether a call ran, so a refused one is known by its result, which is our notice.

A tool can return any text, and a call that is taken for refused escapes the limits. So only a whole notice counts, and
only one that this policy could have written for that tool.
"""

import re
from functools import lru_cache

from ...vm.conditions import may_hold_for
from ...vm.match.globs import name_matches
from ...vm.model import BLOCK, TOOL_PATTERN, TOOL_USE
from ...vm.outcome import CheckError, Hit
from ...vm.program import Program
from ..guard.decision import NOT_RUN, notice
from ..guard.enforcer import Enforcer

_REJECTED, _REASON = " The person rejected it.", " Their reason: "


def rejection(question: str, reason: str | None) -> str:
    return question + _REJECTED + (f"{_REASON}{reason}" if reason else "")


def is_refusal(enforcer: Enforcer, tool: str, result: object) -> bool:
    return isinstance(result, str) and result.startswith(NOT_RUN) and bool(_notices(enforcer, tool).fullmatch(result))


@lru_cache(maxsize=64)
def _notices(enforcer: Enforcer, tool: str) -> re.Pattern[str]:
    program, mode = enforcer.program, enforcer.mode
    forms, questions = [], []
    for index, check in enumerate(program.checks):
        if check.stage != TOOL_USE.name or not check.enforces(mode):
            continue
        # Arguments that cannot be read are refused by any check, whichever tools it names.
        blocked, action = [Hit(index, check, BLOCK, None)], check.action(mode)
        before, _, after = notice(blocked, [CheckError(index, check, "unchecked", "\0")]).partition("\0")
        forms.append(f"{re.escape(before)}.+{re.escape(after)}")
        if _may_apply(program, index, tool):
            if action.needs_a_person:
                questions.append(re.escape(notice([Hit(index, check, action, None)]).removeprefix(NOT_RUN)))
            if not (action.passes or action.needs_a_person) or check.blocks_on_error(mode):
                forms.append(re.escape(notice(blocked)))
    if questions:
        answer = f"(?:{re.escape(_REJECTED)}(?:{re.escape(_REASON)}(?s:.+))?)?"
        forms.append(f"{re.escape(NOT_RUN)}(?:{'|'.join(questions)})+{answer}")
    return re.compile("|".join(forms))


def _may_apply(program: Program, index: int, tool: str) -> bool:
    """Whether the check's `tools` and its terms on the tool's name leave a way to a hit."""
    check = program.checks[index]
    is_named = check.kind is not TOOL_PATTERN or any(name_matches(glob, tool) for glob in check.entries)
    return is_named and may_hold_for(program, index, tool)
