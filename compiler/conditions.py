"""A check's `when`: its tree, its parser, and its one canonical spelling."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args
from msgspec import Struct

from .. import grammar
from ..vm import limits

Path = tuple[str, ...]

_PLAIN_KEY = r"""[^\s."'()\[\]/*]+"""
_KEY = re.compile(rf'({_PLAIN_KEY})|("(?:[^"\\\n]|\\.)*")')
_FIELD = re.compile(rf"(?:{_KEY.pattern})(?:\.(?:{_KEY.pattern}))*")
_EXPECTED = {
    "TOOL": "`tool`", "PATH": "`args.NAME`", "_FIRED": "`fired`", "_NOT": "`not`", "LPAR": "`(`", "_IS": "`is`",
    "_MATCHES": "`matches`", "STRING": "text in quotes", "REGEX": "a pattern between slashes", "_AND": "`and`",
    "_OR": "`or`", "RPAR": "`)`",
}  # fmt: skip
_TERMS = 'the terms are `tool is "glob"`, `args.a is "glob"`, `args.a matches /regex/` and `fired("check-id")`'


class ConditionError(Exception):
    """`start` and `end` are offsets into the condition's text."""

    def __init__(self, message: str, start: int, end: int, help: str = _TERMS) -> None:
        super().__init__(message)
        self.message = message
        self.start = start
        self.end = end
        self.help = help


class ToolIs(Struct, frozen=True):
    glob: str


class ArgumentIs(Struct, frozen=True):
    path: Path
    glob: str


class ArgumentMatches(Struct, frozen=True):
    path: Path
    pattern: str


class Fired(Struct, frozen=True):
    check_id: str


class Not(Struct, frozen=True):
    item: Condition


class And(Struct, frozen=True):
    items: tuple[Condition, ...]


class Or(Struct, frozen=True):
    items: tuple[Condition, ...]


Term = ToolIs | ArgumentIs | ArgumentMatches | Fired
Condition = Term | Not | And | Or


class Parsed(Struct, frozen=True):
    """`terms` has each term with the offsets of its glob, pattern or id, less the quotes or slashes."""

    tree: Condition
    terms: tuple[tuple[Term, int, int], ...]


class _Built(Struct):
    tree: Condition
    terms: list[tuple[Term, int, int]]
    depth: int = 0


def _string(spelt: str, token: Token) -> str:
    try:
        value: str = spelt[1:-1] if spelt[0] == "'" else json.loads(spelt, strict=False)
        value.encode()
    except ValueError:
        start = token.start_pos or 0
        help = "double the backslash, or use single quotes"
        raise ConditionError("this text has an escape that means nothing", start, start + len(token), help) from None
    return value


def _keys(text: str, token: Token) -> Path:
    return tuple(plain or _string(quoted, token) for plain, quoted in _KEY.findall(text))


def _leaf(term: Term, token: Token) -> _Built:
    start = token.start_pos or 0
    return _Built(term, [(term, start + 1, start + len(token) - 1)])


def _joined(tree: Condition, parts: tuple[_Built, ...]) -> _Built:
    built = _Built(tree, [term for part in parts for term in part.terms], max(part.depth for part in parts) + 1)
    if built.depth > limits.NESTING:
        raise _too_deep(built.terms[0][1])
    return built


def _too_deep(offset: int) -> ConditionError:
    return ConditionError(
        f"nesting is deeper than the limit of {limits.NESTING} levels", offset, offset + 1, "simplify it"
    )


@v_args(inline=True)
class _Builder(Transformer[Token, Any]):
    def start(self, built: _Built) -> Parsed:
        return Parsed(built.tree, tuple(built.terms))

    def any(self, *parts: _Built) -> _Built:
        return _joined(Or(tuple(part.tree for part in parts)), parts)

    def all(self, *parts: _Built) -> _Built:
        return _joined(And(tuple(part.tree for part in parts)), parts)

    def negated(self, part: _Built) -> _Built:
        return _joined(Not(part.tree), (part,))

    def tool_is(self, _: Token, glob: Token) -> _Built:
        return _leaf(ToolIs(_string(glob, glob)), glob)

    def argument_is(self, path: Token, glob: Token) -> _Built:
        return _leaf(ArgumentIs(_keys(path, path)[1:], _string(glob, glob)), glob)

    def argument_matches(self, path: Token, pattern: Token) -> _Built:
        return _leaf(ArgumentMatches(_keys(path, path)[1:], pattern[1:-1]), pattern)

    def fired(self, check_id: Token) -> _Built:
        return _leaf(Fired(_string(check_id, check_id)), check_id)


@cache
def _parser() -> Lark:
    return grammar.load("condition", transformer=_Builder())


@lru_cache(maxsize=limits.CHECKS)
def parse_condition(text: str) -> Parsed:
    """Raises ConditionError."""
    parser, depth, tokens = _parser().parse_interactive(text), 0, []
    try:
        for token in parser.iter_parse():
            tokens.append(token)
            depth += {"LPAR": 1, "RPAR": -1}.get(token.type, 0)
            if depth > limits.NESTING:
                raise _too_deep(token.start_pos or 0)
        parsed: Parsed = parser.feed_eof()  # type: ignore[no-untyped-call]
    except UnexpectedInput as error:
        at_end = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        start = len(text.rstrip()) if at_end else error.pos_in_stream or 0
        found = text[start:].split(maxsplit=1)[0][:30] if not at_end else ""
        # The parser may have reduced before it failed, and would then offer too few ways to go on.
        parser = _parser().parse_interactive("")
        for token in tokens:
            if (token.start_pos or 0) < start:
                parser.feed_token(token)
        accepted = parser.accepts()  # type: ignore[no-untyped-call]
        names = [words for name, words in _EXPECTED.items() if name in accepted]
        expected = " or ".join(filter(None, (", ".join(names[:-1]), names[-1])))
        message = f"expected {expected}, found {f'`{found}`' if found else 'the end'}"
        raise ConditionError(message, start, start + max(len(found), 1)) from None
    return parsed


def parse_field(text: str) -> Path | None:
    """An entry of `fields`, with or without `args.` in front. None if it is not a path."""
    text = text.strip().removeprefix("args.")
    try:
        return _keys(text, Token("PATH", text)) if _FIELD.fullmatch(text) else None
    except ConditionError:
        return None


def terms_of(condition: Condition) -> Iterator[Term]:
    if isinstance(condition, Not):
        yield from terms_of(condition.item)
    elif isinstance(condition, And | Or):
        for item in condition.items:
            yield from terms_of(item)
    else:
        yield condition


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def spell_path(path: Path) -> str:
    return ".".join(key if re.fullmatch(_PLAIN_KEY, key) else _quoted(key) for key in path)


def spell(condition: Condition) -> str:
    """On one line. Parsing it gives the same tree."""

    def inner(item: Condition, bare: tuple[type, ...]) -> str:
        return f"({spell(item)})" if isinstance(item, And | Or) and not isinstance(item, bare) else spell(item)

    match condition:
        case ToolIs(glob):
            return f"tool is {_quoted(glob)}"
        case ArgumentIs(path, glob):
            return f"args.{spell_path(path)} is {_quoted(glob)}"
        case ArgumentMatches(path, pattern):
            return f"args.{spell_path(path)} matches /{pattern}/"
        case Fired(check_id):
            return f"fired({_quoted(check_id)})"
        case Not(item):
            return f"not {inner(item, ())}"
        case And(items):
            return " and ".join(inner(item, ()) for item in items)
        case Or(items):
            return " or ".join(inner(item, (And,)) for item in items)
