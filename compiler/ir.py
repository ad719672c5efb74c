"""The one representation that every syntax is read into. Each value that a finding can point at keeps its place."""

from __future__ import annotations

from msgspec import Struct

SCHEMA_VERSION = "1.0"


class Span(Struct, frozen=True):
    """A stretch of one source line. Lines and columns count from 1, and `end_column` is exclusive.

    A policy given as a mapping has no text: there `line` is 0 and `source_line` is a path such as `checks[0].words`.
    """

    file: str
    line: int
    column: int
    end_column: int
    source_line: str


class Text(Struct, frozen=True):
    value: str
    span: Span


class Example(Struct, frozen=True, kw_only=True):
    """An input for one rule. One given as bare text is stored under the field that it stands for."""

    span: Span
    text: str | None = None
    args: str | None = None  # compact JSON
    tool: str | None = None
    fired: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()


class Examples(Struct, frozen=True):
    fires: tuple[Example, ...] = ()
    quiet: tuple[Example, ...] = ()


class Check(Struct, frozen=True, kw_only=True):
    id: str  # as written, or `<type>#<index>`
    index: int  # position among all the composed checks
    span: Span
    stage: str
    on_fail: str = "block"
    advisory: bool = False  # its file's mode
    replacement: str | None = None
    when: Text | None = None  # `conditions.parse_condition` gives its tree
    accept_warnings: tuple[Text, ...] = ()
    examples: Examples = Examples()
    user: bool = False  # from the user's own `~/.otari/`

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class TextCheck(Check, frozen=True, kw_only=True):
    fields: tuple[Text, ...] = ()  # `conditions.parse_field` gives each one's path


class RegexCheck(TextCheck, frozen=True, kw_only=True, tag="regex"):
    patterns: tuple[Text, ...]


class BlocklistCheck(TextCheck, frozen=True, kw_only=True, tag="blocklist"):
    words: tuple[Text, ...]
    case_sensitive: bool = False
    whole_words: bool = False


class ToolPatternCheck(Check, frozen=True, kw_only=True, tag="tool_pattern"):
    tools: tuple[Text, ...]


class AsyncCheck(Check, frozen=True, kw_only=True):
    on_error: str = "allow"


class JudgeCheck(AsyncCheck, frozen=True, kw_only=True, tag="llm_judge"):
    prompt: str


class McpCheck(AsyncCheck, frozen=True, kw_only=True, tag="mcp"):
    server: str
    tool: str


class ModerationCheck(AsyncCheck, frozen=True, kw_only=True, tag="moderation"):
    categories: tuple[str, ...]  # never empty: the built-in six are filled in
    threshold: int = 50


class Gate(Struct, frozen=True, kw_only=True):
    id: str  # with `user:` in front for the user's own
    span: Span
    runs: tuple[str, ...]
    enforcement: str
    message: str | None = None  # trimmed; None when absent or blank
    accept_warnings: tuple[Text, ...] = ()
    examples: Examples = Examples()
    user: bool = False

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class PathGate(Gate, frozen=True, kw_only=True, tag="path"):
    forbidden: tuple[Text, ...]


class CommandGate(Gate, frozen=True, kw_only=True, tag="command"):
    forbidden: tuple[Text, ...]


class ChangeGate(Gate, frozen=True, kw_only=True):
    """A gate that runs at Stop when a changed path matches, or always if it has no globs."""

    when_changed: tuple[Text, ...] = ()


class CommandIfChangedGate(ChangeGate, frozen=True, kw_only=True, tag="command_if_changed"):
    require: tuple[Text, ...]


class JudgeGate(ChangeGate, frozen=True, kw_only=True, tag="judge"):
    rubric: str
    judge_cli: tuple[str, ...] = ()
    priority: int = 0


class VerifierGate(ChangeGate, frozen=True, kw_only=True, tag="verifier"):
    verifier: Text
    priority: int = 0


class Disabled(Struct, frozen=True):
    """A check that a later file removed: where it was written, and where `disable` names it."""

    id: str
    stage: str
    file: str
    line: int
    by_file: str
    by_line: int

    def __str__(self) -> str:
        given, by = (
            f"{file}:{line}" if line else file for file, line in ((self.file, self.line), (self.by_file, self.by_line))
        )
        return f"{self.id} ({given}) is disabled by {by}"


class Policy(Struct, frozen=True, kw_only=True):
    """All the files of a policy, composed. `checks` has only those that remain after `disable`."""

    files: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    gates: tuple[Gate, ...] = ()
    disabled: tuple[Disabled, ...] = ()


class FileRules(Struct, frozen=True, kw_only=True):
    """One file, before composition. A check without an id has the label that it would have in this file alone."""

    name: str
    user: bool = False
    policy_id: str | None = None
    checks: tuple[Check, ...] = ()
    gates: tuple[Gate, ...] = ()
    disable: tuple[Text, ...] = ()
    unnamed: frozenset[Span] = frozenset()  # the checks whose id is generated
    faulty: frozenset[Span] = frozenset()  # the rules in which a blank stands for a field that could not be read
    complete: bool = True  # false if some rule, or the whole file, could not be read at all
