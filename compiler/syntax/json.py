"""JSON to nodes. The standard decoder reads each scalar; this adds positions, repeated keys and the limits."""

import json
import re

from ..diagnostics import catalogue
from ..diagnostics.findings import quote, whole_file
from .nodes import Items, Member, Node, Problems, Scalar, SourceText, Table, UnreadableSource, add_entry, check_size

_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()
_ADVICE = {
    "/": "JSON has no comments: remove it, or write the policy in YAML",
    "#": "JSON has no comments: remove it, or write the policy in YAML",
    "'": "JSON strings take double quotes",
    "]": "remove the comma before it, or close what is still open",
    "}": "remove the comma before it, or close what is still open",
    "": "the file is cut short: close what is still open",
}


def read_json(source: SourceText, problems: Problems) -> Node:
    if not source.text.strip():
        help = "add `gates` or `checks`, or write `{}` for a policy with no rules"
        raise UnreadableSource(catalogue.EMPTY_FILE.at(whole_file(source.name), "the file is empty", help))
    return _JsonReader(source, problems).document()


def read_json_value(source: SourceText, problems: Problems, at: int, depth: int, nodes: int) -> tuple[Node, int, int]:
    """One value inside another syntax. Returns it, its end, and the count of `nodes` with its own added."""
    reader = _JsonReader(source, problems)
    reader._at, reader._nodes = at, nodes
    return reader._value(depth), reader._at, reader._nodes


class _JsonReader:
    def __init__(self, source: SourceText, problems: Problems) -> None:
        self._source = source
        self._problems = problems
        self._at = 0
        self._nodes = 0

    def document(self) -> Node:
        root = self._value(0)
        if self._peek():
            raise self._expected("the end of the file")
        return root

    def _value(self, depth: int) -> Node:
        opening = self._peek()
        start = self._at
        self._nodes += 1
        if opening not in ("[", "{"):
            scalar = self._scalar()
            check_size(depth, self._nodes, scalar.span)
            return scalar
        span = self._source.span(start, start + 1)
        check_size(depth + 1, self._nodes, span)
        self._at += 1
        node, closing = (Items([], span), "]") if opening == "[" else (Table({}, span), "}")
        more = not self._take(closing)
        while more:
            if isinstance(node, Items):
                node.items.append(self._value(depth + 1))
            else:
                self._entry(node, depth + 1)
            more = self._take(",")
            if not more and not self._take(closing):
                raise self._expected(f"`,` or `{closing}`")
        node.span = self._source.span(start, self._at)
        return node

    def _entry(self, table: Table, depth: int) -> None:
        if self._peek() != '"':
            raise self._expected("a key in double quotes")
        key = self._scalar()
        if not self._take(":"):
            raise self._expected("`:`")
        add_entry(table, str(key.value), Member(key.span, self._value(depth)), self._problems)

    def _scalar(self) -> Scalar:
        start = self._at
        try:
            value, self._at = _DECODER.raw_decode(self._source.text, start)
        except json.JSONDecodeError as error:
            if self._peek() != '"':
                raise self._expected("a value") from None
            complaint = error.msg.lower().removesuffix(" at").removesuffix(" starting")
            escape = "escape" in complaint
            help = (
                "write each backslash twice" if escape else "close the string; write a tab as `\\t`, a break as `\\n`"
            )
            raise self._error(error.pos, complaint, help) from None
        except ValueError:
            raise self._error(start, "the number has too many digits", "put it in double quotes") from None
        return Scalar(value, self._source.span(start, self._at))

    def _peek(self) -> str:
        if space := _SPACE.match(self._source.text, self._at):
            self._at = space.end()
        return self._source.text[self._at : self._at + 1]

    def _take(self, character: str) -> bool:
        found = self._peek() == character
        self._at += found
        return found

    def _expected(self, what: str) -> UnreadableSource:
        found = self._peek()
        offset = self._at if found else len(self._source.text.rstrip())
        message = f"expected {what}, found {quote(found) if found else 'the end of the file'}"
        return self._error(offset, message, _ADVICE.get(found, "check the commas and the quotes around this place"))

    def _error(self, offset: int, message: str, help: str) -> UnreadableSource:
        span = self._source.span(offset, offset + 1)
        return UnreadableSource(catalogue.SYNTAX_ERROR.at(span, f"invalid JSON: {message}", help))
