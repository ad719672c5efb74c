"""Checks and gates in the one shape that the analysis works on, from the IR or from a program's pools."""

from __future__ import annotations

from msgspec import Struct

from ...vm import program as pools
from ...vm.program import Program
from .. import ir
from ..conditions import And, Condition, Path, ToolIs, parse_condition, parse_field
from ..passes.globs import globs_of
from .entries import OPAQUE, PATH, PATTERN, PHRASE, TOOL, WORD, Entry
from .situations import ALWAYS


class Rule(Struct, frozen=True):
    """`index` is its place among the checks, or among the gates."""

    index: int
    id: str
    entries: tuple[Entry, ...]
    when: Condition = ALWAYS
    fields: tuple[Path, ...] = ()
    redacts: bool = False

    def condition(self, entry: Entry) -> Condition:
        """A tool glob asks nothing of the content, so it is treated as part of the condition."""
        return And((ToolIs(entry.text), self.when)) if entry.kind == TOOL else self.when


def texts_of(rule: ir.Check | ir.Gate) -> tuple[ir.Text, ...]:
    if isinstance(rule, ir.Gate):
        return rule.forbidden if isinstance(rule, ir.CommandGate) else globs_of(rule)
    if isinstance(rule, ir.RegexCheck):
        return rule.patterns
    if isinstance(rule, ir.BlocklistCheck):
        return rule.words
    return rule.tools if isinstance(rule, ir.ToolPatternCheck) else ()


def from_source(index: int, rule: ir.Check | ir.Gate) -> Rule:
    """Has an entry for each of `texts_of`. Raises ConditionError."""
    folds, whole = (
        (not rule.case_sensitive, rule.whole_words) if isinstance(rule, ir.BlocklistCheck) else (False, False)
    )
    kind = {"regex": PATTERN, "blocklist": WORD, "tool_pattern": TOOL, "command": PHRASE}.get(rule.type, PATH)
    entries = tuple(Entry(kind, text.value, folds, whole) for text in texts_of(rule))
    if isinstance(rule, ir.Gate):
        return Rule(index, rule.id, entries)
    when = parse_condition(rule.when.value).tree if rule.when else ALWAYS
    fields = [parse_field(field.value) for field in rule.fields] if isinstance(rule, ir.TextCheck) else []
    return Rule(index, rule.id, entries, when, tuple(filter(None, fields)), rule.on_fail == "redact")


def from_check(program: Program, index: int) -> Rule:
    """Raises ConditionError for a compiled file whose `when` text was tampered with."""
    check = program.checks[index]
    if check.type == "regex":
        entries = [Entry(PATTERN, program.patterns[pattern].source) for pattern in check.patterns]
    elif check.type == "blocklist":
        entries = [Entry(WORD, word, not check.case_sensitive, check.whole_words) for word in check.entries]
    elif check.type == "tool_pattern":
        entries = [Entry(TOOL, glob) for glob in check.entries]
    else:
        question = (check.prompt, sorted(check.categories), check.threshold, check.server, check.tool)
        entries = [Entry(OPAQUE, repr((check.type, *question, check.on_fail, check.on_error)))]
    when = parse_condition(check.when).tree if check.when else ALWAYS
    return Rule(index, check.id, tuple(entries), when, tuple(map(tuple, check.fields)), check.on_fail == "redact")


def from_gate(index: int, gate: pools.Gate) -> Rule:
    kind, texts = (PHRASE, gate.phrases) if gate.type == "command" else (PATH, gate.globs)
    return Rule(index, gate.id, tuple(Entry(kind, text) for text in texts))
