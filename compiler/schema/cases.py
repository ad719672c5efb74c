"""Reads case files: inputs for a whole policy, each with what should come of it."""

import codecs
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, structs

from ...vm import limits, model
from ..diagnostics import catalogue
from ..diagnostics.findings import Diagnostic, whole_file
from ..ir import Example, Span, Text
from ..syntax.json import read_json
from ..syntax.nodes import Items, Node, Problems, SourceText, Table, UnreadableSource
from ..syntax.readers import read_nodes
from .examples import read_example
from .fields import EXAMPLE_FIELDS, RULE_TYPES, Field, Shape
from .values import ValueReader, is_absent, value_of

LINES_SUFFIXES = (".jsonl", ".ndjson")
SUFFIXES = (".yml", ".yaml", ".json", *LINES_SUFFIXES)

_STOP = "stop"
_VERDICTS = (*(name for name, action in model.ON_FAIL.items() if action.enforces), model.ALLOW.name)
_FIELDS = (
    Field("name", Shape.TEXT, "What reports call the case."),
    Field("stage", Shape.CHOICE, "Where the checks run.", choices=tuple(model.STAGES)),
    Field("moment", Shape.CHOICE, "When the gates run.", choices=(*model.MOMENTS, _STOP)),
    Field("verdict", Shape.CHOICE, "What becomes of the input.", choices=_VERDICTS),
    Field("fires", Shape.TEXT, "The ids of all the rules that fire.", many=True, empty_list=True, placed=True),
    Field("asks", Shape.TEXT, "The ids of all those that would call out.", many=True, empty_list=True, placed=True),
)
_INPUTS = tuple(dict.fromkeys(field.name for fields in EXAMPLE_FIELDS.values() for field in fields))
_ELSEWHERE = {
    "tool_name": "write `tool`",
    "content": "write `text` or `args`",
    "command": "write `text` or `commands`",
    "path": "write `text` or `changed`",
    **dict.fromkeys(("expect", "blocked"), "write `verdict`, `fires` or both"),
}


class Case(Struct, frozen=True):
    """An expectation that is None is not compared."""

    name: str | None
    places: tuple[str, ...]  # one stage, or some moments
    example: Example
    verdict: str | None
    fires: tuple[Text, ...] | None
    asks: tuple[Text, ...] | None

    @property
    def kind(self) -> str:
        return "check" if self.places[0] in model.STAGES else "gate"


def read_cases(data: bytes, name: str) -> tuple[list[Case], list[Diagnostic]]:
    problems, cases = Problems(), []
    reader = ValueReader(problems)
    try:
        for node in _nodes(data, name, problems):
            before = len(problems.found)
            if (case := _case(node, reader)) and len(problems.found) == before:
                cases.append(case)
    except UnreadableSource as refusal:
        if refusal.diagnostic.code != catalogue.EMPTY_FILE.name:
            return cases, [*problems.found, refusal.diagnostic]
    if not cases and not problems.found:
        reader.report(catalogue.EMPTY_FILE, whole_file(name), "the file holds no case", "add one, or remove the file")
    return cases, problems.found


class _Line(SourceText):
    """One line of JSON Lines, whose spans keep its number."""

    def __init__(self, name: str, text: str, number: int) -> None:
        super().__init__(name, text)
        self._number = number

    def span(self, start: int, end: int) -> Span:
        return structs.replace(super().span(start, end), line=self._number)


def _nodes(data: bytes, name: str, problems: Problems) -> Iterator[Node]:
    if not name.lower().endswith(LINES_SUFFIXES) or len(data) > limits.SOURCE_BYTES:
        root = read_nodes(data, name, problems)
        if isinstance(root, Table) and "cases" in root.entries:
            ValueReader(problems).unknown_keys(root, ["cases"], "a case file", {})
            root = root.entries["cases"].value
        yield from root.items if isinstance(root, Items) else [root]
        return
    for number, line in enumerate(data.removeprefix(codecs.BOM_UTF8).splitlines(), 1):
        try:
            if (text := line.decode()).strip():
                yield read_json(_Line(name, text, number), problems)
        except UnicodeDecodeError:
            span = Span(name, number, 1, 1, "")
            problems.add(catalogue.NOT_UTF8.at(span, "this line is not UTF-8", "save the file as UTF-8"))
        except UnreadableSource as refusal:
            problems.add(refusal.diagnostic)


def _case(node: Node, reader: ValueReader) -> Case | None:
    if not isinstance(node, Table):
        reader.wrong_type(node, "a case", "a mapping", "write its fields, such as `stage` and `text`")
        return None
    known = [*(field.name for field in _FIELDS), *_INPUTS]
    reader.unknown_keys(node, known, "a case", _ELSEWHERE)
    values: dict[str, Any] = reader.known_keys(node, _FIELDS, "a case", set())
    given = {key for key in node.entries if not is_absent(value_of(node, key))}
    if not given.issubset(known):
        return None
    for keys in (("stage", "moment"), ("text", "args", "tool", "changed", "commands"), ("verdict", "fires", "asks")):
        if given.isdisjoint(keys):
            message = f"a case needs one of {', '.join(f'`{key}`' for key in keys)}"
            reader.report(catalogue.MISSING_FIELD, node.span, message, "add it")
    if {"stage", "moment"} <= given:
        message = "a case has `stage` or `moment`, not both"
        reader.report(catalogue.INVALID_VALUE, node.entries["moment"].key, message, "make it two cases")
    if not (place := values.get("stage") or values.get("moment")):
        return None
    stage, moment = model.STAGES.get(place), model.MOMENTS.get(place)
    # The input is read as an example of the kind of rule that sees the most at that place.
    if stage:
        kind = model.REGEX
    elif moment is None or moment.at_stop:
        kind = model.COMMAND_IF_CHANGED_GATE
    else:
        kind = model.COMMAND_GATE if moment.has_command else model.PATH_GATE
    inputs = Table({key: entry for key, entry in node.entries.items() if key in _INPUTS}, node.span)
    if (example := read_example(inputs, RULE_TYPES[kind], stage, reader)) is None:
        return None
    fires, asks = (values.get(key, ()) if key in given else None for key in ("fires", "asks"))
    places = tuple(each.name for each in model.STOP_MOMENTS) if place == _STOP else (place,)
    return Case(values.get("name"), places, example, values.get("verdict"), fires, asks)
