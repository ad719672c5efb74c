"""The generated tables of one Unicode version, so that no verdict depends on the running Python's own."""

import json
import os
import re
from bisect import bisect_right
from functools import cache, cached_property
from itertools import accumulate

_ASTRAL = 0x10000
_END = 0x110000


def unpack(packed: str) -> tuple[tuple[int, int], ...]:
    """Inclusive ranges, from the alternating lengths of the gaps and the runs of a set."""
    edges = list(accumulate(map(int, packed.split())))
    return tuple((start, stop - 1) for start, stop in zip(edges[::2], edges[1::2], strict=True))


class CharacterSet:
    def __init__(self, packed: str) -> None:
        self._packed = packed

    @cached_property
    def _edges(self) -> list[int]:
        return list(accumulate(map(int, self._packed.split())))

    def ranges(self) -> tuple[tuple[int, int], ...]:
        return unpack(self._packed)

    def __contains__(self, char: str) -> bool:
        return bisect_right(self._edges, ord(char)) % 2 == 1

    @cached_property
    def runs(self) -> re.Pattern[str]:
        """Captures a member, with the members and astral characters that follow it.

        `re` tests a class by bitmap below U+10000 and range by range above. So the class that every character meets
        takes the astral planes whole, and a look-behind then rules out the astral characters that are not members.
        """
        ranges = unpack(self._packed)
        rough = _class([*(pair for pair in ranges if pair[0] < _ASTRAL), (_ASTRAL, _END - 1)])
        edges = [max(edge, _ASTRAL) for edge in (0, *self._edges, _END)]
        gaps = [(start, stop - 1) for start, stop in zip(edges[::2], edges[1::2], strict=True) if start < stop]
        gaps.sort(key=lambda gap: gap[0] - gap[1])
        return re.compile(f"({rough}(?<!{_class(gaps)}){rough}*)")


def _class(ranges: list[tuple[int, int]]) -> str:
    return "[" + "".join(f"{re.escape(chr(low))}-{re.escape(chr(high))}" for low, high in ranges) + "]"


class Tables:
    def __init__(self) -> None:
        with open(os.path.join(os.path.dirname(__file__), "unicode_tables.json"), encoding="ascii") as file:
            data = json.load(file)
        sets = data["sets"]
        self.version: str = data["version"]
        self.folds = _by_code_point(data["folds"])
        for low, high in unpack(sets["invisible"]):
            self.folds.update(dict.fromkeys(range(low, high + 1), ""))
        self.lower = _by_code_point(data["lower"])
        self.decompositions = _by_code_point(data["decompositions"])
        self.compositions: dict[str, str] = data["compositions"]
        self.combining_classes: dict[str, int] = data["combining_classes"]
        # The keys of `folds`.
        self.changed = CharacterSet(sets["changed"])
        # What NFC may replace, move or join to the character before.
        self.unstable = CharacterSet(sets["unstable"])
        # What does not fold to exactly one stable character.
        self.irregular = CharacterSet(sets["irregular"])
        self.alphanumeric = CharacterSet(sets["alphanumeric"])
        self.cased = CharacterSet(sets["cased"])
        self.case_ignorable = CharacterSet(sets["case_ignorable"])

    @cached_property
    def attached(self) -> frozenset[str]:
        """What folds to nothing, or to something that starts with a combining mark."""
        marks = self.combining_classes
        unchanged = (mark for mark in marks if ord(mark) not in self.folds)
        return frozenset(unchanged).union(chr(point) for point, to in self.folds.items() if not to or to[0] in marks)


def _by_code_point(mapping: dict[str, str]) -> dict[int, str]:
    return dict(zip(map(ord, mapping), mapping.values(), strict=True))


@cache
def tables() -> Tables:
    return Tables()
