"""IR to instructions.

Every entry point has one shape: the fused scans, cheapest first; one jump over the rules when they found nothing; the
rules that are decided here, in the order written; and last those that need an outside call. What can never run (a
stage with no rules, a scan with no entries, a repeated entry, a phrase that can match nothing) is not written.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from ...vm import opcodes as op
from ...vm.program import Check, Gate, Program
from ...vm.shell import PhraseError, split_phrase
from ...vm.vocabulary import COMMAND, MOMENTS, STAGES
from .. import ir
from ..conditions import parse_condition, parse_field, spell
from .assembler import Assembler, Label
from .conditions import lower_condition
from .packing import assign_calls

_SCANS = ((op.SCAN_TOOL, ir.ToolPatternCheck), (op.SCAN_TEXT, ir.RegexCheck), (op.SCAN_WORDS, ir.BlocklistCheck))


def lower(policy: ir.Policy) -> Program:
    """The policy may have lint errors, but no load error."""
    out = Assembler(policy.files)
    checks = {out.add("checks", _check(out, check)): check for check in policy.checks}
    gates = {out.add("gates", _gate(out, gate)): gate for gate in policy.gates}
    for stage in STAGES:
        if own_checks := {index: check for index, check in checks.items() if check.stage == stage}:
            out.begin(stage)
            _local_checks(out, {i: check for i, check in own_checks.items() if not isinstance(check, ir.AsyncCheck)})
            _async_checks(out, own_checks)
            out.emit(op.RETURN)
    for moment in MOMENTS:
        if own_gates := {index: gate for index, gate in gates.items() if moment in gate.runs}:
            out.begin(moment)
            _local_gates(out, own_gates, op.SCAN_COMMAND if moment == COMMAND else op.SCAN_PATHS)
            _delegated_gates(out, own_gates)
            out.emit(op.RETURN)
    return out.finish()


def _distinct(texts: Iterable[ir.Text]) -> list[str]:
    return list(dict.fromkeys(text.value for text in texts))


def _check(out: Assembler, check: ir.Check) -> Check:
    own: dict[str, object] = {}
    match check:
        case ir.RegexCheck():
            own = {"patterns": [out.pattern(source) for source in _distinct(check.patterns)]}
        case ir.BlocklistCheck():
            own = {
                "entries": _distinct(check.words),
                "case_sensitive": check.case_sensitive,
                "whole_words": check.whole_words,
            }
        case ir.ToolPatternCheck():
            own = {"entries": _distinct(check.tools)}
        case ir.JudgeCheck():
            own = {"prompt": check.prompt}
        case ir.McpCheck():
            own = {"server": check.server, "tool": check.tool}
        case ir.ModerationCheck():
            own = {"categories": list(check.categories), "threshold": check.threshold}
    if isinstance(check, ir.TextCheck):
        own["fields"] = [
            list(path) for path in dict.fromkeys(parse_field(field.value) for field in check.fields) if path
        ]
    return Check(
        id=check.id,
        type=check.type,
        stage=check.stage,
        place=out.place(check.span),
        on_fail=check.on_fail,
        advisory=check.advisory,
        replacement=check.replacement,
        when=check.when and spell(parse_condition(check.when.value).tree),
        on_error=check.on_error if isinstance(check, ir.AsyncCheck) else "allow",
        **own,
    )


def _phrases(texts: Iterable[ir.Text]) -> dict[str, object]:
    words = {}
    for phrase in _distinct(texts):
        with suppress(PhraseError):  # a lint error, which validation has reported
            words[phrase] = split_phrase(phrase)
    return {"phrases": list(words), "phrase_words": list(words.values())}


def _gate(out: Assembler, gate: ir.Gate) -> Gate:
    own: dict[str, object] = {}
    match gate:
        case ir.PathGate():
            own = {"globs": _distinct(gate.forbidden)}
        case ir.CommandGate():
            own = _phrases(gate.forbidden)
        case ir.CommandIfChangedGate():
            own = _phrases(gate.require)
        case ir.JudgeGate():
            own = {"rubric": gate.rubric, "judge_cli": list(gate.judge_cli), "priority": gate.priority}
        case ir.VerifierGate():
            own = {"verifier": gate.verifier.value, "priority": gate.priority}
    if isinstance(gate, ir.ChangeGate):
        own["globs"] = _distinct(gate.when_changed)
    return Gate(
        id=gate.id,
        type=gate.type,
        runs=[moment for moment in MOMENTS if moment in gate.runs],
        required=gate.enforcement == "required",
        place=out.place(gate.span),
        message=gate.message,
        user=gate.user,
        **own,
    )


def _local_checks(out: Assembler, checks: dict[int, ir.Check]) -> None:
    if not checks:
        return
    for opcode, kind in _SCANS:
        out.scan(opcode, [index for index, check in checks.items() if isinstance(check, kind)])
    out.emit(op.IF_ANY, b=(clean := Label()))
    for index, check in checks.items():
        out.emit(op.IF_MATCH, index, following := Label())
        lower_condition(out, index, check, following)
        out.emit(op.REDACT if check.on_fail == "redact" else op.HIT, index)
        out.put(following)
    if any(check.on_fail == "redact" for check in checks.values()):
        out.emit(op.REWRITE)
    out.put(clean)


def _async_checks(out: Assembler, checks: dict[int, ir.Check]) -> None:
    remote = {index: check for index, check in checks.items() if isinstance(check, ir.AsyncCheck)}
    if not remote:
        return
    end = Label()
    if any(check.on_fail != "log" for index, check in checks.items() if index not in remote):
        out.emit(op.IF_ALLOWED, b=end)
    for index, call in zip(remote, assign_calls(list(remote.values())), strict=True):
        lower_condition(out, index, remote[index], following := Label())
        out.emit(op.QUEUE, index, call)
        out.put(following)
    out.emit(op.AWAIT)
    for index in remote:
        out.emit(op.IF_FLAGGED, index, following := Label())
        out.emit(op.HIT, index)
        out.put(following)
    out.put(end)


def _local_gates(out: Assembler, gates: dict[int, ir.Gate], scan: int) -> None:
    out.scan(scan, [index for index, gate in gates.items() if not isinstance(gate, ir.ChangeGate) or gate.when_changed])
    local = {index: gate for index, gate in gates.items() if not isinstance(gate, ir.JudgeGate | ir.VerifierGate)}
    if not local:
        return
    out.emit(op.IF_ANY, b=(clean := Label()))
    for index, gate in local.items():
        out.emit(op.IF_TOUCHED, index, following := Label())
        if isinstance(gate, ir.CommandIfChangedGate):
            out.emit(op.IF_RAN, index, missing := Label())
            out.emit(op.PASS, index)
            out.emit(op.JUMP, b=following)
            out.put(missing)
        out.emit(op.FAIL, index)
        out.put(following)
    out.put(clean)


def _delegated_gates(out: Assembler, gates: dict[int, ir.Gate]) -> None:
    delegated = {index: gate for index, gate in gates.items() if isinstance(gate, ir.JudgeGate | ir.VerifierGate)}
    if not delegated:
        return
    # The cap falls on whichever come last.
    for index in sorted(delegated, key=lambda index: -delegated[index].priority):
        following = Label()
        if delegated[index].when_changed:
            out.emit(op.IF_TOUCHED, index, following)
        out.emit(op.DELEGATE, index)
        out.put(following)
    out.emit(op.AWAIT)
    for index in delegated:
        out.emit(op.SETTLE, index)
