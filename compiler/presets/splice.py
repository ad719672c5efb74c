"""Adds a value to YAML or JSON text by insertion, so that everything around it stays as it was typed."""

import json
import re
import textwrap
from collections.abc import Sequence

import yaml

from .outline import Part, is_json, outline

PathStep = str | int

_BREAK = re.compile(r"\r\n?|\n")
_REST_OF_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)?")
_DASH = re.compile(r"-(?=\s)")
_BLOCK_HEADER = re.compile(r"([|>])[+]?([1-9]?)[+]?(?=\s)")
_COMMENT = re.compile(r"#[^\r\n]*")


class CannotSplice(Exception):
    """The place is given by an alias, so it has no text of its own."""


def splice(text: str, path: Sequence[PathStep], value: object, block: str | None = None, *, as_json: bool) -> str:
    """Put `value` at `path`, or add its items to the list that is there. `block` is how to write it in block YAML."""
    editor = _Editor(text, as_json)
    part, parent, depth = outline(text), None, 0
    while part is not None and depth < len(path) and (child := part.child(path[depth])) is not None:
        part, parent, depth = child, part, depth + 1
    for key in reversed(path[depth:]):
        value, block = {key: value}, block and f"{key}:\n{textwrap.indent(block, '  ')}"
    block = block or yaml.safe_dump(value, sort_keys=False, allow_unicode=True, width=120)
    if part is None:
        return editor.insert_lines(len(text), editor.json(value, "") + "\n" if as_json else block, 0)
    if part.kind == "alias":
        raise CannotSplice
    if not part.children:
        return editor.fill(part, parent, value, block)
    if part.flow:
        return editor.extend_flow(part, value)
    column = editor.column_of_entries(part)
    spliced = editor.insert_lines(editor.after(part, column), block, column)
    while part.children and not part.flow:
        part = part.children[-1]
    if part.end == len(text) and not part.value.endswith("\n") and (header := _BLOCK_HEADER.match(text, part.start)):
        # A block scalar that ended the file has gained a line break, which `-` keeps out of its value.
        return f"{spliced[: part.start]}{header[1]}{header[2]}-{spliced[header.end() :]}"
    return spliced


class _Editor:
    def __init__(self, text: str, as_json: bool) -> None:
        self._text = text
        self._as_json = as_json
        self._newline = found[0] if (found := _BREAK.search(text)) else "\n"
        self._step = found[1] if (found := re.search(r"[\r\n]([ \t]+)\S", text)) and is_json(text) else "  "

    def json(self, value: object, margin: str | None) -> str:
        """On one line if there is no margin."""
        if margin is None:
            return json.dumps(value, ensure_ascii=False)
        return json.dumps(value, ensure_ascii=False, indent=self._step).replace("\n", "\n" + margin)

    def fill(self, part: Part, parent: Part | None, value: object, block: str) -> str:
        """Give content to a null, `{}` or `[]`."""
        typed = self._text[part.start : part.end]
        bare = part.kind == "scalar" or not typed[1:-1].strip()
        if not bare:
            return self._replace(part.end - 1, part.end - 1, self.json(value, None)[1:-1])
        if self._as_json or isinstance(value, str) or (parent is not None and parent.flow):
            written = self.json(value, self._margin(part.start) if self._as_json else None)
            return self._replace(part.start, part.end, written if typed else f" {written}")
        start = len(self._text[: part.start].rstrip(" "))
        rest = _Editor(self._text[:start] + self._text[part.end :], as_json=False)
        rest._newline = self._newline
        if parent is None and start == self._line_start(start):
            blank = re.compile(r" *(?:\r\n?|\n)?").match(rest._text, start)
            return rest._replace(start, blank.end() if blank else start, block)
        column = self.column_of_entries(parent) + 2 if parent else 0
        return rest.insert_lines(rest._next_line(start), block, column)

    def extend_flow(self, part: Part, value: object) -> str:
        last = part.children[-2 if part.kind == "mapping" else -1]
        end = part.children[-1].end
        if last.start - self._line_start(last.start) > len(margin := self._margin(last.start)):
            return self._replace(end, end, f", {self.json(value, None)[1:-1]}")
        lines = self.json(value, "").split("\n")[1:-1]
        return self._replace(end, end, "," + "".join(f"\n{margin}{line.removeprefix(self._step)}" for line in lines))

    def column_of_entries(self, part: Part) -> int:
        """Where a block collection's keys or dashes stand."""
        first = part.children[0].start
        if part.kind == "list":
            lead = _COMMENT.sub(lambda comment: " " * len(comment[0]), self._text[part.start : first + 1])
            first = part.start + max((dash.start() for dash in _DASH.finditer(lead)), default=0)
        return first - self._line_start(first)

    def after(self, part: Part, column: int) -> int:
        """The start of the line that follows a block collection, and the comments indented under its last entry."""
        at = part.end if part.end == self._line_start(part.end) else self._next_line(part.end)
        while len(margin := self._margin(at)) > column and self._text.startswith("#", at + len(margin)):
            at = self._next_line(at)
        return at

    def insert_lines(self, at: int, block: str, column: int) -> str:
        lead = "" if at == self._line_start(at) else "\n"
        return self._replace(at, at, lead + textwrap.indent(block, " " * column))

    def _replace(self, start: int, end: int, new: str) -> str:
        return self._text[:start] + new.replace("\n", self._newline) + self._text[end:]

    def _line_start(self, at: int) -> int:
        return max(self._text.rfind("\n", 0, at), self._text.rfind("\r", 0, at)) + 1

    def _next_line(self, at: int) -> int:
        return rest.end() if (rest := _REST_OF_LINE.match(self._text, at)) else at

    def _margin(self, at: int) -> str:
        line = self._text[self._line_start(at) : self._next_line(at)]
        return line[: len(line) - len(line.lstrip(" \t"))]
