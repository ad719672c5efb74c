"""Small RE2 patterns over UTF-8 that match at least what a pattern matches. They decide what to look at exactly."""

import math
from functools import lru_cache
from itertools import accumulate, dropwhile

from ...vm.match.engine import byte_class, literal
from .assertions import with_ascii_words
from .charsets import intersect
from .emit import emit
from .measure import nullable
from .tree import EMPTY, Alt, Chars, Concat, Edge, Look, Node, Repeat

# Counting costs a DFA a state for each count. A scan counts just far enough to tell a key from a long word.
_SCAN_COUNT = 32
_SCAN_SPREAD = 3
_MOST_SPELLED_OUT = 6
# About five letters: enough that ordinary text seldom gets to the end of a head.
_HEAD_BITS = 24

_STARTS = (Edge.TEXT_START, Edge.LINE_START, Edge.CRLF_LINE_START)
_ENDS = (Edge.TEXT_END, Edge.LINE_END, Edge.CRLF_LINE_END)
_WORDS = {Edge.WORD: r"\b", Edge.NOT_WORD: r"\B"}
# A scan reads a JSON value's strings where they stand, between quotes, and its numbers between punctuation.
_SCAN_LOOKS = _WORDS | {
    Edge.TEXT_START: r'(?:\A|[":,\[])',
    Edge.TEXT_END: r'(?:\z|[",\]}])',
    Edge.LINE_START: r'(?:^|[":,\[])',
    Edge.LINE_END: r'(?:$|[",\]}])',
    Edge.CRLF_LINE_START: r'(?:^|[":,\[\r])',
    Edge.CRLF_LINE_END: r'(?:$|[",\]}\r])',
}
_PREFIX_LOOKS = _WORDS | {Edge.TEXT_START: r"\A", Edge.TEXT_END: r"\z", Edge.LINE_START: "^", Edge.LINE_END: "$"}


def scan_source(tree: Node) -> str:
    """Matches any text in which the pattern matches, and any in which such a text stands between quotes."""
    core = _widened(_core(with_ascii_words(tree), True, True), _SCAN_COUNT, _SCAN_SPREAD)
    return emit(core, lambda leaf: _class_source(leaf) if isinstance(leaf, Chars) else _SCAN_LOOKS[leaf.edge])


def prefix_source(tree: Node) -> str:
    r"""Followed by `\z`, matches from wherever a match could be under way at the end of a text."""

    def step(leaf: Chars | Look) -> str:
        source = _class_source(leaf) if isinstance(leaf, Chars) else _PREFIX_LOOKS.get(leaf.edge, "")
        return rf"(?:{source}|\z)"

    return emit(_widened(with_ascii_words(tree), 1, 0), step)


def head_of(tree: Node) -> Node:
    """A short pattern that every match of this one starts with."""
    if isinstance(tree, Alt):
        return Alt(tuple(map(head_of, tree.items)))
    if isinstance(tree, Repeat) and (each := _bits(tree.item)) * tree.least > _HEAD_BITS:
        return Repeat(tree.item, count := math.ceil(_HEAD_BITS / each), count)
    items, bits = tree.items if isinstance(tree, Concat) else (), 0
    for count, item in enumerate(items):
        # A gap or a long count multiplies the states of every other head, so half the bits will do before one.
        if isinstance(item, Repeat) and bits >= _HEAD_BITS / 2:
            return Concat(items[:count])
        bits += _bits(item)
        if bits >= _HEAD_BITS:
            return Concat((*items[:count], head_of(item)))
    return tree


def head_source(head: Node) -> str:
    """Like `scan_source`, less what comes before the first telling character, which only adds states."""

    def telling(node: Node) -> Node:
        if isinstance(node, Alt):
            return Alt(tuple(map(telling, node.items)))
        if isinstance(node, Concat) and _bits(node) >= _HEAD_BITS / 2:
            first, *rest = dropwhile(lambda item: not _bits(item), node.items)
            return Concat((telling(first), *rest))
        return node

    return scan_source(telling(head))


def _bits(node: Node) -> int:
    """Roughly how unlikely a match is at a given place in ordinary text, as a power of two."""
    if isinstance(node, Chars):
        members = sum(high - low + 1 for low, high in intersect(node.ranges, ((0, 0x7F),)) or node.ranges)
        return 7 - max(members, 1).bit_length() if members < 32 else 0
    if isinstance(node, Repeat):
        return _bits(node.item) * node.least
    if isinstance(node, Look):
        return 0
    return sum(map(_bits, node.items)) if isinstance(node, Concat) else min(map(_bits, node.items), default=0)


def _core(node: Node, first: bool, last: bool) -> Node:
    """Drops what cannot decide whether there is a match: what is optional at either end, and inner anchors."""
    if isinstance(node, Chars):
        return node
    if isinstance(node, Look):
        return EMPTY if (node.edge in _STARTS and not first) or (node.edge in _ENDS and not last) else node
    if (first or last) and nullable(node, ()):
        return EMPTY
    if isinstance(node, Alt):
        return Alt(tuple(_core(item, first, last) for item in node.items))
    if isinstance(node, Repeat):
        return Repeat(_core(node.item, False, False), node.least, node.least if first or last else node.most)
    items = list(node.items)
    while first and items and nullable(items[0], ()):
        del items[0]
    while last and items and nullable(items[-1], ()):
        del items[-1]
    return Concat(tuple(_core(item, first and at == 0, last and at == len(items) - 1) for at, item in enumerate(items)))


def _widened(node: Node, count: int, spread: int) -> Node:
    if isinstance(node, Chars | Look):
        return node
    if isinstance(node, Alt):
        return Alt(tuple(_widened(item, count, spread) for item in node.items))
    if isinstance(node, Concat):
        # A gap after a keyword is seldom entered twice at once, so it can be counted without many states.
        bits = accumulate(map(_bits, node.items), initial=0)
        spreads = (max(spread, count - 1) if before >= _HEAD_BITS / 2 else spread for before in bits)
        return Concat(tuple(_widened(item, count, own) for item, own in zip(node.items, spreads, strict=False)))
    item = _widened(node.item, count, spread)
    if node.most is not None and (node.most <= 1 or (node.most <= count and node.most - node.least <= spread)):
        return Repeat(item, node.least, node.most)
    return Repeat(item, min(node.least, count), None)


@lru_cache(maxsize=4096)
def _class_source(chars: Chars) -> str:
    """Exact for ASCII and for a few other characters. For many, any character that shares a first byte with one."""
    narrow = [code for low, high in intersect(chars.ranges, ((0, 0x7F),)) for code in range(low, high + 1)]
    wide = intersect(chars.ranges, ((0x80, 0x10FFFF),))
    if not wide:
        return byte_class(narrow)
    options = [byte_class(narrow)] if narrow else []
    if sum(high - low + 1 for low, high in wide) <= _MOST_SPELLED_OUT:
        options += [literal(chr(code).encode()) for low, high in wide for code in range(low, high + 1)]
    else:
        leads = {lead for low, high in wide for lead in range(chr(low).encode()[0], chr(high).encode()[0] + 1)}
        options.append(byte_class(sorted(leads)) + r"[\x80-\xbf]+")
    return f"(?:{'|'.join(options)})"
