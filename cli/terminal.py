"""Writing to a terminal or a CI log, where text from a policy, a command or a model must stay text."""

from __future__ import annotations

import re

from rich.console import Console

# Controls, line and paragraph separators, invisible and direction-changing characters, and lone surrogates.
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ud800-\udfff\ufeff\U000e0000-\U000e007f]"
)


def printable(text: str) -> str:
    """One line in which nothing can move the cursor, hide, or pose as a command to a CI runner."""
    text = _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text).replace("##[", r"##\x5b")
    return text.replace("::", r":\x3a", 1) if text.lstrip().startswith("::") else text


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
