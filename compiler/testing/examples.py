"""Runs each rule's examples on a program of that rule alone."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct, structs

from .. import ir
from ..conditions import TERMS, Fired
from ..diagnostics import catalogue
from ..diagnostics.findings import Diagnostic, closest, listed, quote
from ..ir import Rule
from .observe import Observation, alone, observe, stray_path

Complaint = tuple[str, str]  # a message and its help

# Past one of these, the policy is too large to be worth lowering.
_TOO_LARGE = (catalogue.LIMIT_EXCEEDED.name, catalogue.PATTERN_TOO_LARGE.name)
_DECIDERS = {"judge": "model", "mcp": "server", "script": "script"}


class Trial(Struct, frozen=True):
    rule: Rule
    position: int  # among the policy's checks, or its gates
    example: ir.Example
    seen: Observation  # the rule is number 0 there
    finding: Diagnostic | None

    @property
    def needs_outside_call(self) -> bool:
        return bool(self.rule.kind.backend)


def wrong_examples(
    policy: ir.Policy, files: Sequence[ir.FileRules], findings: Sequence[Diagnostic]
) -> list[Diagnostic]:
    """A rule with a load error among `findings` is passed over."""
    if any(found.code in _TOO_LARGE for found in findings):
        return []
    broken = {found.rule_span for found in findings if found.stops_loading}
    broken |= {span for file in files for span in file.faulty}
    complete = all(file.complete for file in files)
    return [trial.finding for trial in trials(policy, broken, complete) if trial.finding]


def trials(policy: ir.Policy, broken: Collection[ir.Span | None] = (), complete: bool = True) -> Iterator[Trial]:
    ids = {check.id for check in policy.checks} if complete else None
    rules: list[tuple[int, Rule]] = [*enumerate(policy.checks), *enumerate(policy.gates)]
    for position, rule in rules:
        if rule.examples == ir.Examples() or rule.span in broken:
            continue
        program = alone(rule)
        for should_fire, examples in ((True, rule.examples.fires), (False, rule.examples.quiet)):
            for example in examples:
                seen = observe(program, _places(rule), example)
                complaint = _unusable(rule, example, seen, ids) or _surprise(rule, example, seen, should_fire)
                finding = complaint and catalogue.WRONG_EXAMPLE.at(example.span, *complaint, rule)
                yield Trial(rule, position, example, seen, finding)


def _places(rule: Rule) -> Sequence[str]:
    # A gate with several moments matches a path in the same way at each.
    return (rule.stage,) if isinstance(rule, ir.Check) else rule.runs[:1]


def _unusable(rule: Rule, example: ir.Example, seen: Observation, ids: Collection[str] | None) -> Complaint | None:
    """Why the example would be quiet whatever the rule said."""
    for name in example.fired:
        if ids is not None and name not in ids:
            guess = closest(name, ids)
            help = f"did you mean {quote(guess)}?" if guess else "use the `id` of a check"
            return f"this example's `fired` names {quote(name)}, which is no check's id", help
    if path := stray_path(example):
        return f"{quote(path)} is not a path inside the repository", "write it from the repository's root"
    if isinstance(rule, ir.ToolPatternCheck) and example.tool is None:
        return "this example names no tool, and the check looks at nothing else", "add `tool`"
    if isinstance(rule, ir.PathGate | ir.CommandGate) and not (example.changed or example.commands):
        return "this example gives the gate nothing to look at", "add `text`"
    if seen.undecided:
        return f"this example could not be checked: {seen.undecided[0]}", "make it smaller"
    return None


def _surprise(rule: Rule, example: ir.Example, seen: Observation, should_fire: bool) -> Complaint | None:
    if bool(seen.fired or seen.asked) == should_fire:
        return None
    if decider := _DECIDERS.get(rule.kind.backend):
        meaning = f"examples never reach the {decider}, so `fires` means only that it would be asked"
        if should_fire:
            cause, help = _silence(rule, example, seen)
            return f"the {decider} would not be asked about this example: {cause}", f"{help}; {meaning}"
        message = f"this example is under `quiet`, but the {decider} would be asked about it"
        return message, f"{meaning}, and `quiet` that it would not: move the example, or narrow the rule"
    if should_fire:
        cause, help = _silence(rule, example, seen)
        return f"this example should fire, but {cause}", help
    cause = seen.fired[0]
    if isinstance(rule, ir.CommandIfChangedGate):
        cause += ", and no required command is in its `commands`"
    hint = _missing_context(rule, example)
    return f"this example should be quiet, but {cause}", hint or "narrow the rule, or move the example to `fires`"


def _silence(rule: Rule, example: ir.Example, seen: Observation) -> Complaint:
    help = "widen the rule, or move the example to `quiet`"
    if isinstance(rule, ir.Gate):
        if seen.touches.get(0):
            return "its `commands` satisfy the gate", "remove the command, or move the example to `quiet`"
        return f"no {rule.kind.entry} matches it", help
    if rule.when is not None:
        unconditional = observe(alone(structs.replace(rule, when=None)), _places(rule), example)
        if unconditional.fired or unconditional.asked:
            match = f", although {unconditional.fired[0]}" if unconditional.fired else ""
            return f"the condition {quote(rule.when.value)} is false{match}", _missing_context(rule, example) or help
    if rule.kind.backend:
        return "it is empty", "give it `text`"
    fields = [field.value for field in rule.fields]
    noun = rule.kind.entry if rule.kind.reads_text else "tool name"
    return f"no {noun} matches it{f' in {listed(fields)}' if fields else ''}", help


def _missing_context(rule: Rule, example: ir.Example) -> str | None:
    """What the rule's condition looks at and the example does not give."""
    if not isinstance(rule, ir.Check) or rule.when is None:
        return None
    terms = [term for term, _, _ in rule.when.terms]
    reads = {TERMS[type(term)].reads for term in terms}
    needs = []
    if example.tool is None and "tool" in reads:
        needs.append("`tool: NAME`")
    if not example.fired and (ids := dict.fromkeys(term.check_id for term in terms if isinstance(term, Fired))):
        needs.append(quote(f"fired: [{', '.join(ids)}]"))
    if example.args is None and example.text is None and "args" in reads:
        needs.append("`args`")
    return f"the condition needs more: write the example as a mapping with {' and '.join(needs)}" if needs else None
