"""Canonical composition and decomposition (UAX #15), over the pinned tables."""

from functools import cache, lru_cache
from itertools import groupby

from .unicode_tables import tables

# Hangul syllables compose by arithmetic, from a leading consonant, a vowel and perhaps a trailing consonant.
_SYLLABLES = range(0xAC00, 0xD7A4)
_LEADS = range(0x1100, 0x1113)
_VOWELS = range(0x1161, 0x1176)
_TRAILS = range(0x11A8, 0x11C3)
_ENDINGS = len(_TRAILS) + 1

_LONGEST_REMEMBERED = 16


def compose(text: str) -> str:
    """NFC. Only runs of unstable characters, each with the character before it, are worked on."""
    parts = tables().unstable.runs.split(text)
    for index in range(1, len(parts), 2):
        before = parts[index - 1]
        segment = before[-1:] + parts[index]
        composed = _compose_short(segment) if len(segment) <= _LONGEST_REMEMBERED else _compose_segment(segment)
        if composed != segment:
            parts[index - 1], parts[index] = before[:-1], composed
    return "".join(parts)


def starters(text: str) -> str:
    """The canonical decomposition, less every character whose combining class is not zero."""
    return text.translate(_starters())


def may_join(before: str, after: str) -> bool:
    """Whether NFC might move or merge anything across the gap between two characters, in some context."""
    data = tables()
    first = data.decompositions.get(ord(after), after)[0]
    if first in data.combining_classes:
        return True
    if ord(first) in _VOWELS:
        return ord(before) in _LEADS
    if ord(first) in _TRAILS:
        return ord(before) in _VOWELS or _is_open_syllable(ord(before))
    return data.decompositions.get(ord(before), before)[-1] + first in _joining_pairs()


@cache
def _joining_pairs() -> frozenset[str]:
    data = tables()
    spellings = (data.decompositions[ord(composite)] for composite in data.compositions.values())
    return frozenset(spelling[index : index + 2] for spelling in spellings for index in range(len(spelling) - 1))


@cache
def _starters() -> dict[int, str]:
    data = tables()
    marks = dict.fromkeys(map(ord, data.combining_classes), "")
    endings = ["", *map(chr, _TRAILS)]
    jamo = (chr(lead) + chr(vowel) + ending for lead in _LEADS for vowel in _VOWELS for ending in endings)
    decomposed = {point: spelling.translate(marks) for point, spelling in data.decompositions.items()}
    return marks | decomposed | dict(zip(_SYLLABLES, jamo, strict=True))


def _compose_segment(segment: str) -> str:
    data = tables()
    classes, compositions = data.combining_classes, data.compositions
    ordered: list[str] = []
    for are_marks, run in groupby(segment.translate(data.decompositions), classes.__contains__):
        chars = list(run)
        if are_marks:
            # There are few classes, and merging runs of equal keys keeps this sort linear.
            chars.sort(key=classes.__getitem__)
        ordered += chars

    result: list[str] = []
    starter = -1
    last_class = 0
    for char in ordered:
        own_class = classes.get(char, 0)
        if starter >= 0 and (last_class == 0 or last_class < own_class):
            composite = compositions.get(result[starter] + char)
            if composite is None and own_class == 0:
                composite = _syllable(ord(result[starter]), ord(char))
            if composite:
                result[starter] = composite
                continue
        if own_class == 0:
            starter = len(result)
        last_class = own_class
        result.append(char)
    return "".join(result)


_compose_short = lru_cache(maxsize=4096)(_compose_segment)


def _syllable(first: int, second: int) -> str | None:
    if second in _VOWELS and first in _LEADS:
        return chr(_SYLLABLES[(_LEADS.index(first) * len(_VOWELS) + _VOWELS.index(second)) * _ENDINGS])
    if second in _TRAILS and _is_open_syllable(first):
        return chr(first + 1 + _TRAILS.index(second))
    return None


def _is_open_syllable(point: int) -> bool:
    return point in _SYLLABLES and _SYLLABLES.index(point) % _ENDINGS == 0
