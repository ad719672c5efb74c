"""Every field of a policy file. The reader, the JSON Schema and the manual's tables all follow these tables."""

from __future__ import annotations

import enum

from msgspec import Struct

from ...vm import limits, vocabulary
from .. import ir
from ..diagnostics import catalogue

NAME_BYTES = 128
_EXACT_INTEGER = 2**53 - 1


class Kind(enum.Enum):
    TEXT = enum.auto()
    CHOICE = enum.auto()
    BOOLEAN = enum.auto()
    INTEGER = enum.auto()
    NESTED = enum.auto()  # has a table of its own
    ANYTHING = enum.auto()


class Field(Struct, frozen=True):
    name: str
    kind: Kind
    doc: str
    required: bool = False
    many: bool = False  # a list, for which one bare entry may stand; repeats collapse
    default: object = None
    choices: tuple[str, ...] = ()
    refusals: dict[str, str] = {}  # why each value that is legal elsewhere is not a choice here
    empty_list: bool = False
    empty_text: bool = False
    blank_text: bool = True
    most_bytes: int | None = None
    most_characters: int | None = None
    bounds: tuple[int, int] = (-_EXACT_INTEGER, _EXACT_INTEGER)
    placed: bool = False  # the IR keeps the value's span
    stored: bool = True


class RuleType(Struct, frozen=True):
    name: str
    kind: str  # `check` or `gate`
    node: type[ir.Check] | type[ir.Gate]
    doc: str
    own: tuple[Field, ...]
    shared: tuple[Field, ...]

    @property
    def fields(self) -> tuple[Field, ...]:
        return self.shared + self.own


def _entries(name: str, doc: str, *, required: bool = True) -> Field:
    return Field(name, Kind.TEXT, doc, required, many=True, most_bytes=limits.ENTRY_BYTES, placed=True)


def _prose(name: str, doc: str, most_bytes: int, *, placed: bool = False) -> Field:
    return Field(name, Kind.TEXT, doc, True, blank_text=False, most_bytes=most_bytes, placed=placed)


def _accept_warnings(rule_type: str | None) -> Field:
    warnings = {code.name: code for code in catalogue.CODES.values() if code.accepted_by}
    choices = catalogue.acceptable_on(rule_type) if rule_type else tuple(warnings)
    refusals = {name: f"`{rule_type}` rules never draw it" for name in warnings if name not in choices}
    doc = "Warnings about this rule that `--strict` should not count."
    return Field(
        "accept_warnings", Kind.CHOICE, doc, many=True, choices=choices, refusals=refusals, empty_list=True, placed=True
    )


_EXAMPLES = Field(
    "examples", Kind.NESTED, "[Inputs](testing.md) on which the rule `fires`, and on which it is `quiet`."
)
EXAMPLES_FIELDS = (
    Field("fires", Kind.NESTED, "Inputs on which the rule must fire.", many=True, empty_list=True),
    Field("quiet", Kind.NESTED, "Inputs on which it must not.", many=True, empty_list=True),
)
EXAMPLE_FIELDS = {
    "check": (
        Field("text", Kind.TEXT, "The text, or the arguments as JSON.", empty_text=True),
        Field("args", Kind.ANYTHING, "A call's arguments or a tool's result, as any JSON value."),
        Field("tool", Kind.TEXT, "The tool's name."),
        Field("fired", Kind.TEXT, "Ids of the checks that fired earlier in the session.", many=True, empty_list=True),
    ),
    "gate": (
        Field("text", Kind.TEXT, "The command for a `command` gate, and a path for the others."),
        Field("changed", Kind.TEXT, "Paths, from the repository's root.", many=True, empty_list=True),
        Field("commands", Kind.TEXT, "Commands. At Stop, those that ran after the change.", many=True, empty_list=True),
    ),
}


def check_fields(name: str | None) -> tuple[Field, ...]:
    """The fields that all checks share, narrowed to what the type allows if it is known."""
    stages = vocabulary.CHECK_STAGES[name] if name else vocabulary.STAGES
    actions = vocabulary.ACTIONS if name in (None, *vocabulary.TEXT_CHECKS) else ("block", "log")
    return (
        Field(
            "id",
            Kind.TEXT,
            "The name in hits and events. Without one it is `<type>#<index>`.",
            most_characters=limits.ID_CHARACTERS,
        ),
        Field("type", Kind.CHOICE, "The type of check.", True, choices=tuple(vocabulary.CHECK_STAGES), stored=False),
        Field(
            "stage",
            Kind.CHOICE,
            "What the check inspects.",
            True,
            choices=stages,
            refusals={stage: f"`{name}` checks do not run there" for stage in vocabulary.STAGES if stage not in stages},
        ),
        Field(
            "on_fail",
            Kind.CHOICE,
            "What a hit does. `redact` is for `regex` and `blocklist` on `output` and `tool_output`.",
            default="block",
            choices=actions,
            refusals={} if "redact" in actions else {"redact": f"`{name}` checks find no text to replace"},
        ),
        Field(
            "replacement",
            Kind.TEXT,
            "The notice for a block, or what stands in place of each redacted match.",
            empty_text=True,
            most_bytes=limits.REPLACEMENT_BYTES,
        ),
        Field(
            "when",
            Kind.TEXT,
            "A [condition](conditions.md). The check runs only if it holds.",
            blank_text=False,
            most_bytes=limits.ENTRY_BYTES,
            placed=True,
        ),
        _accept_warnings(name),
        _EXAMPLES,
    )


def gate_fields(name: str | None) -> tuple[Field, ...]:
    """The fields that all gates share, narrowed to what the type allows if it is known."""
    moments = vocabulary.GATE_MOMENTS[name] if name else vocabulary.MOMENTS
    judge = name == "judge"
    return (
        Field("id", Kind.TEXT, "Unique among all the composed gates.", True, most_characters=limits.ID_CHARACTERS),
        Field("type", Kind.CHOICE, "The type of gate.", True, choices=tuple(vocabulary.GATE_MOMENTS), stored=False),
        Field(
            "runs",
            Kind.CHOICE,
            "The moments at which the gate is judged.",
            True,
            many=True,
            choices=moments,
            refusals={when: f"`{name}` gates do not run there" for when in vocabulary.MOMENTS if when not in moments},
        ),
        Field(
            "enforcement",
            Kind.CHOICE,
            "`required` blocks and `advisory` warns. A judge can only be advisory.",
            True,
            choices=("advisory",) if judge else ("required", "advisory"),
            refusals={"required": "a judge's opinion may warn but not block"} if judge else {},
        ),
        Field("message", Kind.TEXT, "What the agent is told when the gate fails.", empty_text=True),
        _accept_warnings(name),
        _EXAMPLES,
    )


def _check(name: str, node: type[ir.Check], doc: str, *own: Field) -> tuple[str, RuleType]:
    return name, RuleType(name, "check", node, doc, own, check_fields(name))


def _gate(name: str, node: type[ir.Gate], doc: str, *own: Field) -> tuple[str, RuleType]:
    return name, RuleType(name, "gate", node, doc, own, gate_fields(name))


_ON_ERROR = Field(
    "on_error",
    Kind.CHOICE,
    "What a time-out or an unreadable verdict does.",
    default="allow",
    choices=("allow", "block"),
)
_ENGINE = Field(
    "engine",
    Kind.CHOICE,
    "Accepted for Everruns configs. The host's judge always answers.",
    choices=("utility_llm",),
    refusals={"jev": "that engine exists only inside Everruns"},
    stored=False,
)
_WHEN_CHANGED = _entries("when_changed", "Globs. Without them the gate runs at every Stop.", required=False)
_FIELDS = _entries("fields", "On a tool stage, the only [paths](conditions.md#fields) to look at.", required=False)
_PRIORITY = Field("priority", Kind.INTEGER, "Past the cap, the highest run first.", default=0)

CHECK_TYPES = dict(
    [
        _check(
            "regex",
            ir.RegexCheck,
            "Fires when a pattern matches the text.",
            _entries("patterns", "Regular expressions, searched anywhere in the text."),
            _FIELDS,
        ),
        _check(
            "blocklist",
            ir.BlocklistCheck,
            "Fires when the text holds a word.",
            _entries("words", "Literal words or phrases."),
            Field("case_sensitive", Kind.BOOLEAN, "Compare exactly, with no folding.", default=False),
            Field("whole_words", Kind.BOOLEAN, "Match only where no letter or digit is adjacent.", default=False),
            _FIELDS,
        ),
        _check(
            "tool_pattern",
            ir.ToolPatternCheck,
            "Fires when the tool's name matches.",
            _entries("tools", "Whole tool names, in which `*` is any run of characters."),
        ),
        _check(
            "llm_judge",
            ir.JudgeCheck,
            "Asks a model whether the content breaks a policy.",
            _prose("prompt", "The policy, in plain words.", limits.PROMPT_BYTES),
            _ON_ERROR,
            _ENGINE,
            Field(
                "threshold", Kind.INTEGER, "Accepted for Everruns configs, and unused.", bounds=(0, 100), stored=False
            ),
        ),
        _check(
            "mcp",
            ir.McpCheck,
            "Asks a tool on an MCP server for a verdict.",
            _prose("server", "The name of a server that the host supplies.", NAME_BYTES),
            _prose("tool", "The tool to call.", NAME_BYTES),
            _ON_ERROR,
        ),
        _check(
            "moderation",
            ir.ModerationCheck,
            "Asks a model to score the output in each category.",
            Field(
                "categories",
                Kind.TEXT,
                "Category names, in free text. An empty list means the default.",
                many=True,
                default=vocabulary.MODERATION_CATEGORIES,
                empty_list=True,
                blank_text=False,
                most_bytes=limits.ENTRY_BYTES,
            ),
            Field("threshold", Kind.INTEGER, "The score from which it fires.", default=50, bounds=(0, 100)),
            _ON_ERROR,
            _ENGINE,
        ),
    ]
)

GATE_TYPES = dict(
    [
        _gate(
            "path",
            ir.PathGate,
            "Fails when a path that is edited, read or changed matches.",
            _entries("forbidden", "Globs, from the repository's root."),
        ),
        _gate(
            "command",
            ir.CommandGate,
            "Fails when the command about to run matches.",
            _entries("forbidden", "Phrases, such as `git push --force`."),
        ),
        _gate(
            "command_if_changed",
            ir.CommandIfChangedGate,
            "Fails when a matching path changed and none of the commands ran afterwards.",
            _entries("when_changed", "Globs, from the repository's root."),
            _entries("require", "Phrases. Any one of them satisfies the gate."),
        ),
        _gate(
            "judge",
            ir.JudgeGate,
            "Fails when a model says that the change misses the rubric.",
            _prose("rubric", "What the change should satisfy, in plain words.", limits.RUBRIC_BYTES),
            _WHEN_CHANGED,
            Field("judge_cli", Kind.CHOICE, "Programs to try, in order.", many=True, choices=("claude", "codex")),
            _PRIORITY,
        ),
        _gate(
            "verifier",
            ir.VerifierGate,
            "Fails when a script exits 1.",
            _prose("verifier", "The script's path from the root, with no arguments.", limits.ENTRY_BYTES, placed=True),
            _WHEN_CHANGED,
            _PRIORITY,
        ),
    ]
)

POLICY_FIELDS = (
    Field("id", Kind.TEXT, "The name in the header of a report.", True),
    Field("description", Kind.ANYTHING, "For readers only."),
)

FILE_FIELDS = (
    Field("$schema", Kind.ANYTHING, "For editors only."),
    Field("schema_version", Kind.CHOICE, "Required beside `gates`.", choices=(ir.SCHEMA_VERSION,)),
    Field("policy", Kind.NESTED, "The file's `id` and `description`. Required beside `gates`."),
    Field("gates", Kind.NESTED, "Rules for a coding agent in a repository. At least one, if present."),
    Field(
        "mode",
        Kind.CHOICE,
        "`advisory` makes this file's checks log and do nothing else.",
        default="active",
        choices=vocabulary.MODES,
    ),
    Field("checks", Kind.NESTED, "Rules for an agent's output, tool calls and tool results."),
    Field("disable", Kind.TEXT, "Ids of checks in earlier files to remove.", many=True, empty_list=True, placed=True),
)
