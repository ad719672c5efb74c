"""Simplifies word assertions by what the pattern itself says of the characters beside them."""

from collections.abc import Callable
from functools import lru_cache

from .charsets import intersect, subtract
from .properties import word
from .tree import EMPTY, Alt, Chars, Concat, Edge, Look, Node, Ranges, Repeat

ASCII_WORD_RANGES: Ranges = ((0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A))

# The kinds of character that may stand on one side of an assertion, as bits.
_ASCII_WORD, _WIDE_WORD, _OTHER = 1, 2, 4
_UNKNOWN = _ASCII_WORD | _WIDE_WORD | _OTHER

LINE_EDGES = (Edge.LINE_START, Edge.LINE_END)
CRLF_EDGES = (Edge.CRLF_LINE_START, Edge.CRLF_LINE_END)
SIDED_EDGES = (Edge.WORD_START, Edge.WORD_END, Edge.WORD_START_HALF, Edge.WORD_END_HALF)
WORD_EDGES = (Edge.WORD, Edge.NOT_WORD, *SIDED_EDGES)


def without_sides(tree: Node) -> Node:
    r"""The same pattern, with `\b` or `\B` for a one-sided assertion wherever its other side is known."""
    return _rewrite(tree, _UNKNOWN, _UNKNOWN, _unsided)


def with_ascii_words(tree: Node) -> Node:
    r"""A pattern that matches at least as much, whose only word assertions are RE2's own."""
    return _rewrite(tree, _UNKNOWN, _UNKNOWN, _ascii_or_nothing)


def _unsided(look: Look, before: int, after: int) -> Node:
    words = _ASCII_WORD if look.ascii else _ASCII_WORD | _WIDE_WORD
    if look.edge not in SIDED_EDGES:
        return look
    inner, outer = (after, before) if look.edge in (Edge.WORD_START, Edge.WORD_START_HALF) else (before, after)
    half = look.edge in (Edge.WORD_START_HALF, Edge.WORD_END_HALF)
    if not inner & ~words or (not half and not outer & words):
        return Look(Edge.WORD, look.ascii)
    return Look(Edge.NOT_WORD, look.ascii) if half and not inner & words else look


def _ascii_or_nothing(look: Look, before: int, after: int) -> Node:
    if look.edge not in WORD_EDGES or (look.ascii and look.edge not in SIDED_EDGES):
        return look
    # Beside an ASCII word character, a Unicode boundary has a non-word character on its other side, as RE2's has.
    return Look(Edge.WORD, True) if look.edge is Edge.WORD and _ASCII_WORD in (before, after) else EMPTY


@lru_cache(maxsize=4096)
def _kinds(chars: Chars) -> int:
    wide = subtract(chars.ranges, ASCII_WORD_RANGES)
    return (
        (_ASCII_WORD if intersect(chars.ranges, ASCII_WORD_RANGES) else 0)
        | (_WIDE_WORD if wide and intersect(wide, word()) else 0)
        | (_OTHER if wide and subtract(wide, word()) else 0)
    )


def _edge(node: Node, beyond: int, *, last: bool) -> int:
    """The kinds of a node's first or last character. Where it can be empty, those `beyond` it count too."""
    if isinstance(node, Chars):
        return _kinds(node)
    if isinstance(node, Look):
        return beyond
    if isinstance(node, Repeat):
        return _edge(node.item, beyond, last=last) | (beyond if node.least == 0 else 0)
    if isinstance(node, Alt):
        kinds = 0
        for item in node.items:
            kinds |= _edge(item, beyond, last=last)
        return kinds
    for item in node.items if last else reversed(node.items):
        beyond = _edge(item, beyond, last=last)
    return beyond


def _rewrite(node: Node, before: int, after: int, replace: Callable[[Look, int, int], Node]) -> Node:
    if isinstance(node, Chars):
        return node
    if isinstance(node, Look):
        return replace(node, before, after)
    if isinstance(node, Alt):
        return Alt(tuple(_rewrite(item, before, after, replace) for item in node.items))
    if isinstance(node, Repeat):
        before, after = before | _edge(node.item, before, last=True), after | _edge(node.item, after, last=False)
        return Repeat(_rewrite(node.item, before, after, replace), node.least, node.most, node.greedy)
    afters = [after]
    for item in reversed(node.items[1:]):
        afters.append(_edge(item, afters[-1], last=False))
    items = []
    for item in node.items:
        items.append(_rewrite(item, before, afters.pop(), replace))
        before = _edge(item, before, last=True)
    return Concat(tuple(items))
