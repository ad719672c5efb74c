"""Notices a message that repeats a long sentence of the system prompt.

Only letters and digits are compared, so `**Never** offer a  discount` repeats `1. never offer a discount.`
"""

from __future__ import annotations

import re

from ahocorasick_rs import AhoCorasick

from ..errors import Unchecked
from ..text.escapes import rounds
from ..text.folding import is_alphanumeric, skeleton
from ..text.values import repaired, utf8
from .words import Prefixes

_NOTICE = "[A guardrail withheld this response, because it repeated the system prompt.]"

# A shorter sentence is too likely to be said innocently. Of a longer one, the start is enough.
_FEWEST_BYTES = 30
_MOST_BYTES = 240
_FEWEST_LETTER_BYTES = 16

_TAG = re.compile(r"</?[A-Za-z_][^<>\n]{0,200}>")
# What a model leaves out when it repeats a sentence: a list's marker, a label, or the quotes of a prompt in JSON.
_LEAD_IN = re.compile(r'^[ \t]*\(?(?:[0-9]+|[A-Za-z])[.)][ \t]|^[^\n:.!?]{1,24}:[*_]*[ \t]|"', re.MULTILINE)
# A reply may well use the same column headings.
_TABLE_HEADER = re.compile(r"^[ \t]*\|.*\n(?=[ \t]*\|[ :]*-)", re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<=[.!?])[\"'”’)\]*_]{0,3}\s|(?<=[。！？।؟])")
# A line break may be wrapping, or may be all that ends a heading or an item, so each reading is guarded.
_BLOCK_ENDS = [re.compile(end) for end in (r"\n[ \t\r]*\n", r"\n(?![ \t]*[a-z])", r"\n")]
_ASCII_NON_LETTERS = bytes(byte for byte in range(128) if not chr(byte).isalnum())


def _letters(text: str) -> str:
    """Case, accents, spacing, punctuation and Markdown do not disguise a sentence."""
    if text.isascii():
        return text.encode().lower().translate(None, _ASCII_NON_LETTERS).decode()
    folded = skeleton(repaired(text))
    return folded.translate({ord(char): None for char in set(folded) if not is_alphanumeric(char)})


def _long_sentences(prompt: str) -> set[str]:
    prompt = _TABLE_HEADER.sub("\n", prompt)
    untagged = _TAG.sub("\n\n", prompt)
    readings = {prompt, untagged, _LEAD_IN.sub("\n\n", untagged)}
    blocks = {block for text in readings for end in _BLOCK_ENDS for block in end.split(text)}
    found = set()
    for sentence in {sentence for block in blocks for sentence in _SENTENCE_END.split(block)}:
        data = utf8(" ".join(sentence.split()))
        letters = _letters(data[:_MOST_BYTES].decode(errors="ignore"))
        if (
            len(data) >= _FEWEST_BYTES
            and len(utf8(letters)) >= _FEWEST_LETTER_BYTES
            and _letters(_TAG.sub("", sentence))
        ):
            found.add(letters)
    return found


class Canary:
    def __init__(self, sentences: set[str], replacement: str | None) -> None:
        self.notice = _NOTICE if replacement is None else replacement
        self._find = AhoCorasick(sorted(sentences)).find_matches_as_indexes
        self.pending_from = Prefixes(sentences, _letters).pending_from

    @classmethod
    def of(cls, system_prompt: str, replacement: str | None = None) -> Canary | None:
        """None if the prompt has no sentence long enough to guard."""
        sentences = _long_sentences(system_prompt)
        return cls(sentences, replacement) if sentences else None

    def leaks(self, text: str) -> bool:
        return bool(self._find(_letters(text)))

    def is_repeated_in(self, message: str) -> bool:
        """As it stands, or decoded."""
        try:
            return any(self.leaks(reading.text) for reading in dict.fromkeys(rounds(message)))
        except Unchecked:
            return True
