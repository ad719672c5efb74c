"""Proofs run on sources for `validate`, and on programs for `plan` and `diff`. Both become one shape here."""

from msgspec import Struct

from ...vm.match.globs import name_matches
from ...vm.model import BLOCKLIST, COMMAND_GATE, ON_FAIL, REGEX, TOOL_PATTERN, VALUES
from ...vm.program import Check, Gate, Program
from .. import ir
from ..conditions import Condition, Path, ToolIs, parse_condition, with_any
from .entries import OPAQUE, PATH, PATTERN, PHRASE, TOOL, WORD, Needle
from .formulas import ALWAYS, AllOf, Formula, Some, Test, applies, atoms_of


class ProofRule(Struct, frozen=True):
    """`index` is its place among the checks, or among the gates."""

    index: int
    id: str
    entries: tuple[Needle, ...]
    when: Formula = ALWAYS
    fields: tuple[Path, ...] = ()
    redacts: bool = False
    asks: bool = False  # a person can lift all that it stops

    def condition(self, entry: Needle) -> Formula:
        """A tool glob asks nothing of the content, so it is treated as part of the condition."""
        return AllOf((ToolIs(entry.text), self.when)) if entry.kind == TOOL else self.when

    def looks_at_arguments(self, tool: str) -> bool:
        """Whether it names this tool, and then fires on only some of its calls."""
        operands = (atom.value for atom in atoms_of(self.when) if isinstance(atom, Some | Test))
        return any(operand.path and operand.source in VALUES for operand in operands) and any(
            entry.kind == TOOL and name_matches(entry.text, tool) for entry in self.entries
        )


_SORTS = {REGEX: PATTERN, BLOCKLIST: WORD, TOOL_PATTERN: TOOL, COMMAND_GATE: PHRASE}  # any other gate has paths


def texts_of(rule: ir.Rule) -> tuple[ir.Text, ...]:
    """The entries that make it fire, which leaves out what a gate requires."""
    return rule.entries(rule.kind.entry)


def from_source(index: int, rule: ir.Rule) -> ProofRule:
    """Has an entry for each of `texts_of`."""
    folds, whole = (
        (not rule.case_sensitive, rule.whole_words) if isinstance(rule, ir.BlocklistCheck) else (False, False)
    )
    entries = tuple(Needle(_SORTS.get(rule.kind, PATH), text.value, folds, whole) for text in texts_of(rule))
    if isinstance(rule, ir.Gate):
        return ProofRule(index, rule.id, entries)
    when = applies(rule.when.tree) if rule.when else ALWAYS
    return ProofRule(index, rule.id, entries, when, tuple(field.keys for field in rule.fields), rule.action.rewrites)


def entries_of(program: Program, check: Check) -> list[str]:
    """Its patterns, words or globs, as they were written."""
    return [*(program.patterns[pattern].source for pattern in check.patterns), *check.entries]


def folds_words(check: Check) -> bool:
    return check.kind is BLOCKLIST and not check.case_sensitive


def meaning_of(program: Program, check: Check) -> Condition:
    """A program holds `when` as text, so this alone parses it again. Raises ConditionError if it was tampered with."""
    tree = parse_condition(check.when).tree
    return with_any(tree) if program.format_version == 1 else tree


def from_check(program: Program, index: int) -> ProofRule:
    check = program.checks[index]
    if not check.kind.backend:
        texts = entries_of(program, check)
        entries = [Needle(_SORTS[check.kind], text, folds_words(check), check.whole_words) for text in texts]
    else:
        question = (check.prompt, sorted(check.categories), check.threshold, check.server, check.tool)
        entries = [Needle(OPAQUE, repr((check.type, *question, check.on_fail, check.on_error)))]
    when = applies(meaning_of(program, check)) if check.when else ALWAYS
    action, fields = ON_FAIL[check.on_fail], tuple(map(tuple, check.fields))
    asks = action.needs_a_person and not check.blocks_on_error(None)
    return ProofRule(index, check.id, tuple(entries), when, fields, action.rewrites, asks)


def from_gate(index: int, gate: Gate) -> ProofRule:
    kind = _SORTS.get(gate.kind, PATH)
    texts = gate.phrases if kind == PHRASE else gate.globs
    return ProofRule(index, gate.id, tuple(Needle(kind, text) for text in texts))
