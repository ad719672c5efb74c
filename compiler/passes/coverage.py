"""What the gates would leave unseen: the shell's own reads and writes, and gates past a cap."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import structs

from ...vm import limits
from ...vm.match.globs import PathSet
from ...vm.vocabulary import EDIT_TARGET, READ_TARGET, WORKING_TREE
from ..diagnostics import catalogue
from ..diagnostics.findings import Code, Diagnostic, escape
from ..ir import CommandGate, JudgeGate, PathGate, Policy, VerifierGate
from .phrases import words_of


def unseen_writes(policy: Policy) -> Iterator[Diagnostic]:
    for gate in policy.gates:
        if isinstance(gate, PathGate) and EDIT_TARGET in gate.runs and WORKING_TREE not in gate.runs:
            message = "this gate sees edit tools only, so a shell command can still write these paths"
            yield catalogue.SHELL_WRITE_UNSEEN.at(gate.span, message, f"add `{WORKING_TREE}` to `runs`", gate)


def unseen_reads(policy: Policy) -> Iterator[Diagnostic]:
    readers = [gate for gate in policy.gates if isinstance(gate, PathGate) and READ_TARGET in gate.runs]
    phrases = [
        phrase for gate in policy.gates if readers and isinstance(gate, CommandGate) for phrase in gate.forbidden
    ]
    words = {word.removeprefix("./") for phrase in phrases for word in words_of(phrase)}
    for gate in readers:
        guarded = PathSet([glob.value for glob in gate.forbidden])
        if not any(guarded.match(word) for word in words if word):
            message = (
                "this gate sees read tools only, and no `command` gate names these paths, so a shell can read them"
            )
            help = "add a `command` gate that forbids `cat` and the like on these paths"
            yield catalogue.SHELL_READ_UNSEEN.at(gate.span, message, help, gate)


def caps(policy: Policy, max_judges: int) -> Iterator[Diagnostic]:
    judges = [gate for gate in policy.gates if isinstance(gate, JudgeGate)]
    verifiers = [gate for gate in policy.gates if isinstance(gate, VerifierGate)]
    advice = "narrow them with `when_changed`, or choose which run with `priority`"
    yield from _cap(catalogue.JUDGE_GATE_CAP, judges, max_judges, f"{advice}; `--max-judges` raises the cap")
    yield from _cap(catalogue.VERIFIER_GATE_CAP, verifiers, limits.VERIFIER_GATES, advice)


def _cap(code: Code, gates: Sequence[JudgeGate | VerifierGate], cap: int, help: str) -> Iterator[Diagnostic]:
    if left_out := sorted(gates, key=lambda gate: -gate.priority)[cap:]:
        names = ", ".join(escape(gate.id) for gate in left_out)
        message = (
            f"there are {len(gates)} {gates[0].type} gates and one Stop event runs at most {cap}, "
            f"so if all apply these are left out: {names}"
        )
        objector = next((gate for gate in left_out if not code.is_accepted_by(gate)), None)
        finding = code.at((objector or left_out[0]).span, message, help)
        yield finding if objector else structs.replace(finding, severity="accepted")
