"""A check's `when`, from text to a tree and back to its one canonical spelling.

    tool is "send_*" and not fired("read-mail")        And((ToolIs("send_*"), Not(Fired("read-mail"))))

A term is a line of `condition.lark`, a struct with a field for each operand, and a row of `TERMS`. Parsing, checking,
lowering and printing follow the row. Only `prove/situations.py` has to be taught what a term means.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken
from msgspec import Struct, structs

from .. import grammar
from ..vm import limits
from ..vm import opcodes as op

Path = tuple[str, ...]

_PLAIN_KEY = r"""[^\s."'()\[\]/*]+"""
_KEY = re.compile(rf'({_PLAIN_KEY})|("(?:[^"\\\n]|\\.)*")')
_FIELD = re.compile(rf"(?:{_KEY.pattern})(?:\.(?:{_KEY.pattern}))*")
# Each terminal of the grammar, as a message names it.
_EXPECTED = {
    "_TOOL": "`tool`", "PATH": "`args.NAME`", "_FIRED": "`fired`", "_NOT": "`not`", "LPAR": "`(`", "_IS": "`is`",
    "_MATCHES": "`matches`", "STRING": "text in quotes", "REGEX": "a pattern between slashes", "_AND": "`and`",
    "_OR": "`or`", "RPAR": "`)`",
}  # fmt: skip
KEYWORDS = tuple(re.findall(r"`(\w+)", " ".join(_EXPECTED.values())))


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


class TermKind(Struct, frozen=True):
    """A term may stand on the stages where its opcode may."""

    rule: str  # in the grammar, where its operands come in the order of the struct's fields
    opcode: int
    wording: str
    reads: str  # the key of an example that gives what it looks at
    misplaced: tuple[str, str] = ("this term can never hold on `{stage}`", "remove it")


_NO_TOOL = ("`tool is` can never hold on `{stage}`, where there is no tool", "remove the term, or use a tool stage")
_NO_CALL = (
    "`args` can never hold on `{stage}`, which does not see a call's arguments",
    "put a `log` check on `tool_use`, and test it here with `fired`",
)
TERMS: dict[type[Term], TermKind] = {
    ToolIs: TermKind("tool_is", op.IF_TOOL, "tool is {glob}", "tool", _NO_TOOL),
    ArgumentIs: TermKind("argument_is", op.IF_ARG, "args.{path} is {glob}", "args", _NO_CALL),
    ArgumentMatches: TermKind("argument_matches", op.IF_ARG, "args.{path} matches /{pattern}/", "args", _NO_CALL),
    Fired: TermKind("fired", op.IF_FIRED, "fired({check_id})", "fired"),
}


class ConditionError(Exception):
    """`start` and `end` are offsets into the condition's text."""

    def __init__(self, message: str, start: int, end: int, help: str) -> None:
        super().__init__(message)
        self.message = message
        self.start = start
        self.end = end
        self.help = help


class Parsed(Struct, frozen=True):
    """`terms` has each term with the offsets of its last operand, less the quotes or slashes."""

    tree: Condition
    terms: tuple[tuple[Term, int, int], ...]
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


def _operand(token: Token) -> object:
    if token.type == "PATH":
        return _keys(token, token)[1:]
    return token[1:-1] if token.type == "REGEX" else _string(token, token)


def _leaf(build: Callable[..., Term], operands: list[Token]) -> Parsed:
    term, start = build(*map(_operand, operands)), operands[-1].start_pos or 0
    return Parsed(term, ((term, start + 1, start + len(operands[-1]) - 1),))


def _joined(tree: Condition, parts: list[Parsed]) -> Parsed:
    parsed = Parsed(tree, tuple(term for part in parts for term in part.terms), max(part.depth for part in parts) + 1)
    if parsed.depth > limits.NESTING:
        raise _too_deep(parsed.terms[0][1])
    return parsed


def _too_deep(offset: int) -> ConditionError:
    return ConditionError(
        f"nesting is deeper than the limit of {limits.NESTING} levels", offset, offset + 1, "simplify it"
    )


class _ConditionBuilder(Transformer[Token, Parsed]):
    def __init__(self) -> None:
        super().__init__()
        for term, kind in TERMS.items():
            setattr(self, kind.rule, partial(_leaf, term))

    def any(self, parts: list[Parsed]) -> Parsed:
        return _joined(Or(tuple(part.tree for part in parts)), parts)

    def all(self, parts: list[Parsed]) -> Parsed:
        return _joined(And(tuple(part.tree for part in parts)), parts)

    def negated(self, parts: list[Parsed]) -> Parsed:
        return _joined(Not(parts[0].tree), parts)


@cache
def condition_parser() -> Lark:
    return grammar.load("condition", transformer=_ConditionBuilder())


@lru_cache(maxsize=limits.CHECKS)
def parse_condition(text: str) -> Parsed:
    """Raises ConditionError."""
    parser, depth, tokens = condition_parser().parse_interactive(text), 0, []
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
        parser = condition_parser().parse_interactive("")
        for token in tokens:
            if (token.start_pos or 0) < start:
                parser.feed_token(token)
        accepted = parser.accepts()  # type: ignore[no-untyped-call]
        expected = series([words for name, words in _EXPECTED.items() if name in accepted], "or")
        message = f"expected {expected}, found {f'`{found}`' if found else 'the end'}"
        samples = {"glob": '"glob"', "path": "a", "pattern": "regex", "check_id": '"check-id"'}
        terms = series([f"`{kind.wording.format_map(samples)}`" for kind in TERMS.values()], "and")
        raise ConditionError(message, start, start + max(len(found), 1), f"the terms are {terms}") from None
    return parsed


def series(names: list[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, (", ".join(names[:-1]), names[-1])))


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


_SPELLINGS: dict[str, Callable[..., str]] = {"path": spell_path, "pattern": str}


def spell(condition: Condition) -> str:
    """On one line. Parsing it gives the same tree."""

    def inner(item: Condition, bare: tuple[type, ...]) -> str:
        return f"({spell(item)})" if isinstance(item, And | Or) and not isinstance(item, bare) else spell(item)

    match condition:
        case Not(item):
            return f"not {inner(item, ())}"
        case And(items):
            return " and ".join(inner(item, ()) for item in items)
        case Or(items):
            return " or ".join(inner(item, (And,)) for item in items)
    operands = {name: _SPELLINGS.get(name, _quoted)(value) for name, value in structs.asdict(condition).items()}
    return TERMS[type(condition)].wording.format_map(operands)
