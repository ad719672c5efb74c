"""Sets of characters as ranges. Every result is sorted, merged and free of surrogates."""

from bisect import bisect_left
from functools import lru_cache
from itertools import chain

from .tree import Ranges

ANY: Ranges = ((0, 0xD7FF), (0xE000, 0x10FFFF))


@lru_cache(maxsize=1024)
def union(*sets: Ranges) -> Ranges:
    """The members of any of the sets, whose ranges may be unsorted, overlap or span the surrogates."""
    merged: list[tuple[int, int]] = []
    for low, high in sorted(chain.from_iterable(sets)):
        if not merged or low > merged[-1][1] + 1:
            merged.append((low, high))
        elif high > merged[-1][1]:
            merged[-1] = (merged[-1][0], high)
    return intersect(tuple(merged), ANY)


def intersect(a: Ranges, b: Ranges) -> Ranges:
    shared = []
    i = j = 0
    while i < len(a) and j < len(b):
        low, high = max(a[i][0], b[j][0]), min(a[i][1], b[j][1])
        if low <= high:
            shared.append((low, high))
        if a[i][1] < b[j][1]:
            i += 1
        else:
            j += 1
    return tuple(shared)


def subtract(a: Ranges, b: Ranges) -> Ranges:
    return intersect(a, negate(b))


def symmetric_difference(a: Ranges, b: Ranges) -> Ranges:
    return union(subtract(a, b), subtract(b, a))


@lru_cache(maxsize=1024)
def negate(a: Ranges) -> Ranges:
    lows = [0, *(high + 1 for _, high in a)]
    highs = [*(low - 1 for low, _ in a), 0x10FFFF]
    return intersect(tuple(gap for gap in zip(lows, highs, strict=True) if gap[0] <= gap[1]), ANY)


def contains(ranges: Ranges, code_point: int) -> bool:
    index = bisect_left(ranges, (code_point + 1,))
    return index > 0 and code_point <= ranges[index - 1][1]
