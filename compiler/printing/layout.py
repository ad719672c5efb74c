"""What the printers share: line width, wrapping, and JSON that shows every character."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable

WIDTH = 100

# A line may break only at a space that stands alone, since joining the lines gives back just one.
_BREAK = re.compile(r"(?<=\S) (?=\S)")


def filled(pieces: Iterable[str], width: int) -> list[str]:
    """The pieces with spaces between, on as few lines of that width as they need."""
    lines: list[str] = []
    for piece in pieces:
        if lines and len(lines[-1]) + 1 + len(piece) <= width:
            lines[-1] += f" {piece}"
        else:
            lines.append(piece)
    return lines


def wrapped(line: str, width: int) -> list[str]:
    return filled(_BREAK.split(line), width)


def fits_a_block(text: str) -> bool:
    """Whether it can stand unquoted on lines of its own, with nothing unseen that an editor might trim."""
    return bool(text.strip()) and all(line.isprintable() and line == line.rstrip() for line in text.split("\n"))


def as_json(value: object, indent: int | None = None) -> str:
    lines = json.dumps(value, ensure_ascii=False, indent=indent).split("\n")
    return "\n".join(line if line.isprintable() else "".join(map(_visible, line)) for line in lines)


def _visible(character: str) -> str:
    return character if character.isprintable() else json.dumps(character)[1:-1]
