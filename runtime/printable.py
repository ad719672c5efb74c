"""Text from a policy, a command or a model stays text wherever it is shown."""

from __future__ import annotations

import re

# Controls, line and paragraph separators, invisible and direction-changing characters, and lone surrogates.
_UNPRINTABLE = (
    "[\x00-\x1f\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ud800-\udfff\ufeff\U000e0000-\U000e007f]"
)


def printable(text: str) -> str:
    """One line in which nothing can move the cursor, hide, or pose as a command to a CI runner."""
    if not (text.isascii() and text.isprintable()):
        text = re.sub(_UNPRINTABLE, lambda match: match[0].encode("unicode_escape").decode(), text)
    text = text.replace("##[", r"##\x5b")
    return text.replace("::", r":\x3a", 1) if text.lstrip().startswith("::") else text
