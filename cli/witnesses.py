"""An example input, for people."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..compiler.analysis.witnesses import Witness


def _shown(text: str) -> str:
    """In backticks if it can be copied as it stands, else as a JSON string."""
    plain = text and text.isprintable() and text == text.strip() and "`" not in text
    return f"`{text}`" if plain else json.dumps(text)


def describe_witness(witness: Witness) -> str:
    parts = [] if witness.text is None else [_shown(witness.text)]
    if witness.tool_name is not None:
        parts.append(f"{'with' if parts else 'any call of'} the tool {_shown(witness.tool_name)}")
    if witness.fired:
        parts.append(f"after a hit of {' and '.join(map(_shown, witness.fired))}")
    if witness.ran:
        parts.append(f"followed by {' and '.join(map(_shown, witness.ran))}")
    return " ".join(parts)
