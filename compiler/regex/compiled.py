"""Policies write patterns in Rust's dialect, and the VM runs RE2. This turns a pattern into the forms that it runs.
docs/internals/patterns.md explains them.
"""

from functools import lru_cache

from msgspec import Struct

from ...vm import limits
from . import measure
from .assertions import ASCII_WORD_RANGES, CRLF_EDGES, LINE_EDGES, SIDED_EDGES, WORD_EDGES, without_sides
from .emit import emit
from .loose import head_of, head_source, prefix_source, scan_source
from .parser import parse
from .properties import word
from .tree import Chars, Edge, Look, Node, Ranges, RegexError

# In the cells that the VM matches on, a line break is whatever the pattern's `breaks` makes it.
_LOOKS = {
    Edge.TEXT_START: r"<\A>",
    Edge.TEXT_END: r"<\z>",
    Edge.LINE_START: "<^>",
    Edge.LINE_END: "<$>",
    Edge.CRLF_LINE_START: "<^>",
    Edge.CRLF_LINE_END: "<$>",
    Edge.WORD: r"<\b>",
    Edge.NOT_WORD: r"<\B>",
    Edge.WORD_START: r"<^\b>",
    Edge.WORD_END: r"<\b$>",
    Edge.WORD_START_HALF: "<^>",
    Edge.WORD_END_HALF: "<$>",
}
_LOOKS_BEHIND_ONLY = (Edge.TEXT_START, Edge.LINE_START, Edge.WORD_START_HALF)
_TRUE_AT_START = tuple(Look(edge) for edge in (Edge.TEXT_START, Edge.LINE_START, Edge.CRLF_LINE_START))
_TRUE_AT_END = tuple(Look(edge) for edge in (Edge.TEXT_END, Edge.LINE_END, Edge.CRLF_LINE_END))


class CompiledPattern(Struct, frozen=True, kw_only=True):
    """The fields of `vm.pools.Pattern`, with classes not yet pooled, and what validation wants to know."""

    tree: Node
    size: int
    matches_everything: bool
    scan: str
    head: str
    prefix: str
    exact: str
    classes: tuple[Ranges, ...]
    breaks: str
    word_class: Ranges | None
    nullable: bool
    looks_ahead: bool
    settles: bool
    longest: int | None


@lru_cache(maxsize=3 * limits.PATTERNS_IN_STAGE)
def compile_pattern(text: str) -> CompiledPattern:
    """Raises RegexError."""
    tree = parse(text)
    size = measure.size(tree)
    if size > limits.PATTERN_SIZE:
        raise RegexError(
            f"the pattern has {size:,} steps once its counts are written out; the limit is {limits.PATTERN_SIZE:,}",
            0,
            len(text),
            "lower the counts, or use `+` or `*` in their place",
            too_large=True,
        )
    has_looks = any(isinstance(node, Look) for node in measure.walk(tree))
    simple = without_sides(tree) if has_looks else tree
    looks = {node for node in measure.walk(simple) if isinstance(node, Look)}
    head = head_of(simple)
    classes: dict[Chars, int] = {}

    def placeholder(leaf: Chars | Look) -> str:
        return _LOOKS[leaf.edge] if isinstance(leaf, Look) else f"<{classes.setdefault(leaf, len(classes))}>"

    return CompiledPattern(
        tree=tree,
        size=size,
        matches_everything=measure.nullable(tree, _TRUE_AT_START) or measure.nullable(tree, _TRUE_AT_END),
        scan=scan_source(simple),
        head=head_source(head),
        prefix=prefix_source(head),
        exact=emit(simple, placeholder),
        classes=tuple(chars.ranges for chars in classes),
        breaks=_breaks(looks, text),
        word_class=_word_class(looks, text),
        nullable=measure.nullable(tree),
        looks_ahead=any(look.edge not in _LOOKS_BEHIND_ONLY for look in looks),
        settles=not measure.prefers_an_empty_round(tree),
        longest=measure.longest(tree),
    )


def _breaks(looks: set[Look], text: str) -> str:
    """RE2 has one pair of line anchors, so a pattern can put them to only one use."""
    uses = {"lines": LINE_EDGES, "crlf": CRLF_EDGES, "words": SIDED_EDGES}
    needed = [use for use, edges in uses.items() if any(look.edge in edges for look in looks)]
    if len(needed) < 2:
        return needed[0] if needed else "lines"
    if "words" in needed:
        message = "a one-sided word boundary with no word character beside it cannot run together with `(?m)` anchors"
        raise RegexError(message, 0, len(text), r"write `\b` there, or split the pattern in two")
    message = "line anchors with and without `(?R)` cannot run in one pattern"
    raise RegexError(message, 0, len(text), "put `(?R)` at the start, or split the pattern in two")


def _word_class(looks: set[Look], text: str) -> Ranges | None:
    kinds = {look.ascii for look in looks if look.edge in WORD_EDGES}
    if len(kinds) > 1:
        message = "ASCII and Unicode word boundaries cannot run in one pattern"
        raise RegexError(message, 0, len(text), "use one kind throughout, or split the pattern in two")
    return None if not kinds else ASCII_WORD_RANGES if True in kinds else word()
