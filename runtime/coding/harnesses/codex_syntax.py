"""Codex's patches, and the string literals of its scripts."""

from __future__ import annotations

import os
import re

_PATCH_TARGET = r"(?m)^[ \t]*+\*\*\* (?:Add File|Update File|Delete File|Move to): (.*)"
_FOLDER_OF_PATCH = r"""(?<![\w-])cd[ \t]++(?:'([^'\n]*+)'|"([^"\n]*+)"|([^\s;&]++))\s*+&&\s*+apply_?patch"""
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}


def patch_targets(text: str) -> list[str]:
    """Each path that a patch adds, updates, deletes or moves to, after any `cd` that leads up to it."""
    moved = re.search(_FOLDER_OF_PATCH, text.partition("*** ")[0][-4096:])
    folder = (moved[1] or moved[2] or moved[3] or "") if moved else ""
    return [os.path.join(folder, path.strip()) for path in re.findall(_PATCH_TARGET, text) if path.strip()]


def unescaped(literal: str) -> str:
    def value(escape: re.Match[str]) -> str:
        return chr(int(escape[1][1:], 16)) if len(escape[1]) > 1 else _ESCAPES.get(escape[1], escape[1])

    return re.sub(r"(?s)\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", value, literal)
