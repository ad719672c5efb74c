"""The records in a program's constant pools. Their annotations are the compiled file's schema."""

from __future__ import annotations

from .errors import ProgramError
from .model import CHECK_KINDS, GATE_KINDS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any, Self

    from .model import Kind


def is_list_of(kind: type, value: object) -> bool:
    return isinstance(value, list | tuple) and set(map(type, value)) <= {kind}


_SHAPES: dict[str, Callable[[Any], bool]] = {
    "bool": lambda value: type(value) is bool,
    "int": lambda value: type(value) is int,
    "str": lambda value: type(value) is str,
    "int | None": lambda value: value is None or type(value) is int,
    "str | None": lambda value: value is None or type(value) is str,
    "Sequence[int]": lambda value: is_list_of(int, value),
    "Sequence[str]": lambda value: is_list_of(str, value),
    "Sequence[Sequence[str]]": lambda value: is_list_of(list, value) and all(is_list_of(str, item) for item in value),
}

# A tool's value as it is, and as MCP wraps it.
_IN_RESULT = [(), ("text",), ("content", "text"), ("structuredContent",), ("structured_content",)]


class Record:
    """A set of named constants. A field at its default is not stored, so a new optional field keeps old files valid."""

    def __init__(self, **fields: object) -> None:
        defaults = vars(type(self))
        for name, value in fields.items():
            if name not in defaults or (value != defaults[name] and (value or defaults[name] != ())):
                setattr(self, name, value)

    @classmethod
    def from_fields(cls, fields: object) -> Self:
        noun, shapes = cls.__name__.lower(), cls.__annotations__
        if not isinstance(fields, dict):
            raise ProgramError(f"a {noun} is not an object")
        for name, value in fields.items():
            if name not in shapes or not _SHAPES[shapes[name]](value):
                raise ProgramError(f"a {noun} has an unknown or malformed field {name!a:.40}")
        record = cls.__new__(cls)
        vars(record).update(fields)
        for name in shapes:
            if not hasattr(record, name):
                raise ProgramError(f"a {noun} lacks `{name}`")
        return record


class Place(Record):
    """Where a rule was written. `line` is 0 for a policy that was given as a mapping."""

    file: str
    line: int
    text: str


class Pattern(Record):
    """A regex in the forms that run. See docs/regex.md."""

    source: str
    size: int
    # RE2 over UTF-8. `scan` matches wherever the pattern does, `head` wherever the first few characters of a match do,
    # and `prefix` wherever text ends among those.
    scan: str
    head: str
    prefix: str
    # RE2 with `<0>` for the first of `classes`, and each assertion between `<` and `>`.
    exact: str
    classes: Sequence[int] = ()
    # What RE2's own assertions must be made to see: see `cells.Alphabet`.
    breaks: str = "lines"
    word_class: int | None = None
    nullable: bool = False
    looks_ahead: bool = False
    # False where RE2 may end a match elsewhere in the open-ended form, so only the whole text shows where it ends.
    settles: bool = True
    longest: int | None = None


class Check(Record):
    id: str
    type: str
    stage: str
    place: int
    on_fail: str = "block"
    advisory: bool = False
    replacement: str | None = None
    # As people read it. What runs is the instructions before the check's own.
    when: str | None = None
    fields: Sequence[Sequence[str]] = ()
    patterns: Sequence[int] = ()
    # Blocklist words as written, or tool globs.
    entries: Sequence[str] = ()
    case_sensitive: bool = False
    whole_words: bool = False
    on_error: str = "allow"
    prompt: str = ""
    categories: Sequence[str] = ()
    threshold: int = 50
    server: str = ""
    tool: str = ""

    @property
    def kind(self) -> Kind:
        return CHECK_KINDS[self.type]

    def action(self, mode: str | None) -> str:
        """What a hit does. `mode` overrides that of the check's own file."""
        advisory = self.advisory if mode is None else mode == "advisory"
        return "log" if advisory else self.on_fail

    def blocks_on_error(self, mode: str | None) -> bool:
        return self.on_error == "block" and not (self.advisory if mode is None else mode == "advisory")

    def paths(self) -> list[list[str]]:
        """Its `fields`, from each place where the content's own value may stand."""
        if not self.fields:
            return []
        return [
            [*start, *path] for path in self.fields for start in (_IN_RESULT if self.stage == "tool_output" else [()])
        ]

    def enforces(self, mode: str | None) -> bool:
        """Whether it can ever block or redact."""
        return self.action(mode) != "log" or self.blocks_on_error(mode)


class Term(Record):
    """One test of a condition. `text` is a glob or a check's id, unless there is a `pattern`."""

    source: str
    place: int
    text: str = ""
    path: Sequence[str] = ()
    pattern: int | None = None


class Gate(Record):
    id: str
    type: str
    runs: Sequence[str]
    required: bool
    place: int
    message: str | None = None
    user: bool = False
    # `forbidden` for a path gate, and `when_changed` for the others.
    globs: Sequence[str] = ()
    # `forbidden` for a command gate, and `require` for command_if_changed; as written, and split into words.
    phrases: Sequence[str] = ()
    phrase_words: Sequence[Sequence[str]] = ()
    rubric: str = ""
    judge_cli: Sequence[str] = ()
    verifier: str = ""
    priority: int = 0

    @property
    def kind(self) -> Kind:
        return GATE_KINDS[self.type]


class Scan(Record):
    """The rules whose patterns, words, globs or phrases are matched together by one `SCAN_` opcode."""

    opcode: int
    rules: Sequence[int]
