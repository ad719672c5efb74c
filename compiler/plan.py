"""A program described for people: each stage's rules in plain words, what leaves the process, the bound, the code."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import UNSET, Struct, UnsetType

from ..vm import limits
from ..vm import vocabulary as names
from ..vm.disassembler import counted, disassemble
from ..vm.match.holdback import most_held
from ..vm.program import Check, Gate, Program
from ..vm.verifier import Entry
from .conditions import spell_path
from .ir import Disabled

if TYPE_CHECKING:
    from .prove.witnesses import Witness

_SUBJECTS = {
    names.OUTPUT: "what the model says",
    names.TOOL_USE: "a tool call, before it runs",
    names.TOOL_OUTPUT: "a tool's result, before the model reads it",
    names.EDIT_TARGET: "a file that the agent is about to edit",
    names.READ_TARGET: "a file that the agent is about to read",
    names.COMMAND: "a command that the agent is about to run",
    names.WORKING_TREE: "the paths that changed, when the turn ends",
    names.SESSION: "what the agent did, when the turn ends",
    names.VERIFIER: "the repository, when the turn ends",
}
_CONTENT = {names.OUTPUT: "the message", names.TOOL_USE: "the arguments", names.TOOL_OUTPUT: "the result"}


class Clause(Struct):
    """Part of a rule's sentence, and the user's own entries that complete it."""

    words: str
    entries: list[str] = []


class PlannedRule(Struct):
    id: str
    type: str
    effect: str
    clauses: list[Clause]
    file: str
    line: int
    # On `output`: the most characters that a stream holds back for this rule, or None if there is no most.
    hold_back: int | UnsetType | None = UNSET
    # An input that fires the rule, or None if a model or a script decides it, or if none was found.
    witness: Witness | UnsetType | None = UNSET


class Bound(Struct):
    steps: int
    scans: int
    calls: int


class PlannedInstruction(Struct):
    address: int
    opcode: str
    operand: str
    jump: str
    file: str | None
    line: int | None
    source: str | None


class PlannedStage(Struct):
    stage: str
    subject: str
    rules: list[PlannedRule]
    egress: list[str]
    bound: Bound
    instructions: list[PlannedInstruction]


class Plan(Struct):
    files: list[str]
    checks: int
    gates: int
    stages: list[PlannedStage]
    # Known only from source, and left out if there are none.
    disabled: list[Disabled] | UnsetType = UNSET


def plan_of(program: Program, stage: str | None = None) -> Plan:
    """`stage` may also be `stop` or `pre_tool_use`, for all of their moments."""
    entries = [
        entry
        for name in (*names.STAGES, *names.MOMENTS)
        if (entry := program.entries.get(name)) and stage in (None, name, name.partition(".")[0])
    ]
    return Plan(program.files, len(program.checks), len(program.gates), [_stage(program, entry) for entry in entries])


def add_witnesses(plan: Plan, program: Program) -> None:
    """Apart from `plan_of`, because this loads the analysis and runs the program."""
    from .prove.witnesses import check_witness, gate_witness

    for stage in plan.stages:
        for rule, index in zip(stage.rules, program.entries[stage.stage].rules, strict=True):
            is_check = stage.stage in names.STAGES
            rule.witness = check_witness(program, index) if is_check else gate_witness(program, index, stage.stage)


def planned_instruction(program: Program, address: int) -> PlannedInstruction:
    line = disassemble(program, address)
    place = (line.place.file, line.place.line, line.place.text) if line.place else (None, None, None)
    return PlannedInstruction(address, line.name, line.operand, line.jump, *place)


def _stage(program: Program, entry: Entry) -> PlannedStage:
    if entry.name in names.STAGES:
        checks = [program.checks[index] for index in entry.rules]
        rules, egress = [_check(program, check) for check in checks], check_egress(checks)
    else:
        gates = [program.gates[index] for index in entry.rules]
        rules, egress = [_gate(program, gate) for gate in gates], _gate_egress(gates)
    bound = Bound(entry.steps, entry.scans, entry.calls)
    instructions = [planned_instruction(program, address) for address in range(entry.start, entry.end)]
    return PlannedStage(entry.name, _SUBJECTS[entry.name], rules, egress, bound, instructions)


def _any_of(entries: list[str], noun: str) -> str:
    return f"this {noun}" if len(entries) == 1 else f"any of {counted(len(entries), noun)}"


def _check(program: Program, check: Check) -> PlannedRule:
    content, entries = _CONTENT[check.stage], list(check.entries)
    if check.type == "regex":
        entries = [program.patterns[index].source for index in check.patterns]
        clause = Clause(f"when text in {content} matches {_any_of(entries, 'pattern')}", entries)
    elif check.type == "blocklist":
        noun = "whole word" if check.whole_words else "word"
        manner = "exactly as written" if check.case_sensitive else "in any case or Unicode form"
        clause = Clause(f"when text in {content} holds {_any_of(entries, noun)}, {manner}", entries)
    elif check.type == "tool_pattern":
        clause = Clause(f"when the tool's name matches {_any_of(entries, 'glob')}", entries)
    elif check.type == "llm_judge":
        clause = Clause(f"when the judge model finds {content} against this policy", check.prompt.strip().split("\n"))
    elif check.type == "moderation":
        clause = Clause(f"when the judge model scores it {check.threshold} or more for", [", ".join(check.categories)])
    else:
        clause = Clause(f"when tool `{check.tool}` of MCP server `{check.server}` objects to {content}")
    clauses = [clause]
    if check.fields:
        clauses.append(Clause("looking only at", [", ".join(spell_path(tuple(path)) for path in check.fields)]))
    if check.when is not None:
        clauses.append(Clause("and only if", [check.when]))
    if check.type in names.ASYNC_CHECKS:
        clauses.append(Clause(f"with no answer, it {'blocks' if check.blocks_on_error(None) else 'allows'}"))
    if check.replacement is not None and check.on_fail != "log":
        words = "each match becomes" if check.on_fail == "redact" else "the notice is"
        clauses.append(Clause(words, [check.replacement or '""']))
    if check.advisory and check.on_fail != "log":
        clauses.append(Clause(f"its file is advisory; once active, it will {check.on_fail}"))
    place = program.places[check.place]
    rule = PlannedRule(check.id, check.type, check.action(None).name, clauses, place.file, place.line)
    if check.stage == names.OUTPUT:
        rule.hold_back, words = _hold_back(program, check)
        clauses.append(Clause(f"stream hold-back: {words}"))
    return rule


def _hold_back(program: Program, check: Check) -> tuple[int | None, str]:
    if not check.enforces(None):
        return 0, "none"
    if check.type in names.ASYNC_CHECKS:
        return None, "the whole message, until it answers"
    most = most_held(program, check)
    if most is None:
        return None, "unbounded, for as long as a match could still be under way"
    folds = check.type == "blocklist" and not check.case_sensitive
    return most, f"at most {counted(most, 'character')}{', not counting invisible ones and accents' if folds else ''}"


def _gate(program: Program, gate: Gate) -> PlannedRule:
    globs, phrases = list(gate.globs), list(gate.phrases)
    changed = [Clause(f"when a changed path matches {_any_of(globs, 'glob')}", globs)] if globs else []
    joint = "and" if changed else "when"
    if gate.type == "path":
        clauses = [Clause(f"when the path matches {_any_of(globs, 'glob')}", globs)]
    elif gate.type == "command":
        clauses = [Clause(f"when it would run {_any_of(phrases, 'phrase')}", phrases)]
    elif gate.type == "command_if_changed":
        clauses = [*changed, Clause(f"unless {_any_of(phrases, 'phrase')} has run since", phrases)]
    elif gate.type == "judge":
        rubric = gate.rubric.strip().split("\n")
        clauses = [*changed, Clause(f"{joint} a model finds that the change misses this rubric", rubric)]
    else:
        clauses = [*changed, Clause(f"{joint} this script does not pass", [gate.verifier])]
    place = program.places[gate.place]
    return PlannedRule(gate.id, gate.type, "block" if gate.required else "warn", clauses, place.file, place.line)


def check_egress(checks: list[Check]) -> list[str]:
    """Sentences that say what these checks send out of the process, and to whom."""
    receivers: dict[tuple[str, str], list[str]] = {}
    for check in checks:
        if check.type in names.ASYNC_CHECKS:
            receiver = f"MCP server `{check.server}`" if check.type == "mcp" else "the judge model"
            receivers.setdefault((check.stage, receiver), []).append(check.id)
    most = f"{limits.CALLS * limits.EXCERPT_BYTES // limits.KIB} KiB"
    return [
        f"up to {most} of {_CONTENT[stage]}{'' if stage == names.OUTPUT else ' and the name of the tool'}, "
        f"to {receiver} ({', '.join(ids)})"
        for (stage, receiver), ids in receivers.items()
    ]


def _gate_egress(gates: list[Gate]) -> list[str]:
    kinds = {gate.type for gate in gates}
    sentences = {
        "judge": "the diff and the agent's replies, to the judge model",
        "verifier": "nothing is sent, but the scripts run with the user's own rights",
    }
    return [sentence for kind, sentence in sentences.items() if kind in kinds]
