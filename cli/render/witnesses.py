"""An example input, for people."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from ...vm.text.printable import inert_json, printable
from ...vm.vocabulary import OUTPUT, TOOL_OUTPUT

if TYPE_CHECKING:
    from ...compiler.prove.witnesses import Step, Witness


def shown(text: str) -> str:
    """In backticks if it can be copied as it stands, else as a JSON string."""
    from ...compiler.prove.witnesses import can_be_retyped

    plain = text and can_be_retyped(text) and text == text.strip() and "`" not in text
    return f"`{text}`" if plain and printable(f"`{text}") == f"`{text}" else inert_json(json.dumps(text))


def _describe_input(each: Witness | Step) -> str:
    parts = [] if each.text is None else [shown(each.text)]
    if each.tool_name is not None:
        parts.append(f"{'with' if parts else 'any call of'} the tool {shown(each.tool_name)}")
    return " ".join(parts)


def _describe_step(step: Step) -> str:
    noun = {OUTPUT: "the output", TOOL_OUTPUT: "the result"}.get(step.stage, "the call")
    return _describe_input(step) if step.text is None else f"{noun} {_describe_input(step)}"


def describe_witness(witness: Witness) -> str:
    parts = [_describe_input(witness)]
    if witness.earlier:
        parts.append(f"after {', then '.join(map(_describe_step, witness.earlier))}")
    if witness.fired:
        parts.append(f"after a hit of {' and '.join(map(shown, witness.fired))}")
    if witness.ran:
        parts.append(f"followed by {' and '.join(map(shown, witness.ran))}")
    return " ".join(parts)
