"""From a pattern in the dialect of Rust's regex 1.13 to a tree."""

from collections.abc import Iterator
from functools import cache
from typing import Any, cast

from lark import Lark, Transformer, UnexpectedToken
from lark.lexer import Lexer

from ... import grammar
from ...vm.limits import NESTING
from .charsets import negate, union
from .cursor import Cursor
from .lexer import Lexeme, PatternLexer, chars, too_deep
from .tree import Alt, Concat, Node, Ranges, Repeat

# What a rule built, and how many levels of groups, classes and repeats it holds.
_Piece = tuple[Node, int]
_Set = tuple[Ranges, int]


def parse(pattern: str) -> Node:
    """The tree of a pattern, with its flags, groups and case folding resolved. Raises `RegexError`."""
    try:
        node, _ = cast(_Piece, _parser().parse(pattern))
    except UnexpectedToken as error:
        # The lexer pairs the brackets, so a repeat is the only token that can be out of place.
        start, end = cast(Lexeme, error.token).span
        advice = rf"put what should repeat before it (`.*` is any text), or write `\{pattern[start]}` to match it"
        raise Cursor(pattern).error("{} has nothing to repeat", start, advice, end) from None
    return node


@cache
def _parser() -> Lark:
    return grammar.load("regex", transformer=_TreeBuilder(), lexer=_Lexer)


class _Lexer(Lexer):
    def __init__(self, configuration: object) -> None:
        pass

    # Lark calls a custom lexer with the text alone, whatever the base class declares.
    def lex(self, pattern: str) -> Iterator[Lexeme]:  # type: ignore[override]
        return PatternLexer(pattern).tokens()


def _deeper(depth: int, token: Lexeme) -> int:
    if depth >= NESTING:
        raise too_deep(*token.span)
    return depth + 1


def _deepest(children: list[_Piece] | list[_Set]) -> int:
    return max((depth for _, depth in children), default=0)


class _TreeBuilder(Transformer[Lexeme, _Piece]):
    def alternation(self, branches: list[_Piece]) -> _Piece:
        if len(branches) == 1:
            return branches[0]
        return Alt(tuple(node for node, _ in branches)), _deepest(branches)

    def sequence(self, pieces: list[_Piece]) -> _Piece:
        items: list[Node] = []
        for node, _ in pieces:
            items.extend(node.items if isinstance(node, Concat) else (node,))
        return items[0] if len(items) == 1 else Concat(tuple(items)), _deepest(pieces)

    def atom(self, children: list[Lexeme]) -> _Piece:
        return children[0].meaning, 0

    def character_class(self, children: list[_Set]) -> _Piece:
        ranges, depth = children[0]
        return chars(ranges), depth

    def group(self, children: list[Any]) -> _Piece:
        opening, (node, depth) = children
        return node, _deeper(depth, opening)

    def repeat(self, children: list[Any]) -> _Piece:
        (node, depth), sign = children
        return Repeat(node, *sign.meaning), _deeper(depth, sign)

    def bracket(self, children: list[Any]) -> _Set:
        opening, (ranges, depth) = children
        negated = opening.meaning
        return negate(ranges) if negated else ranges, _deeper(depth, opening)

    def operation(self, children: list[Any]) -> _Set:
        left, operator, right = children
        return operator.meaning(left[0], right[0]), _deepest([left, right])

    def members(self, members: list[_Set]) -> _Set:
        return union(*dict.fromkeys(ranges for ranges, _ in members)), _deepest(members)

    def member(self, children: list[Lexeme]) -> _Set:
        return children[0].meaning, 0
