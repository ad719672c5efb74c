"""Runs an example's input on the VM, with no outside call, and says what each rule did."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Sequence

from msgspec import Struct, structs

from ...vm import run
from ...vm.model import MOMENTS, STAGES
from ...vm.program import Program
from ...vm.subjects import Content, Evidence, State
from .. import ir
from ..codegen.lower import lower
from ..diagnostics.findings import quote


class Observation(Struct):
    """Rules are indexes into the program's checks, or into its gates."""

    verdict: str = "allow"  # `block`, `redact` or `allow`, before any outside call
    fired: dict[int, str] = {}  # with what matched, in words
    asked: list[int] = []  # a model, a server or a script would decide these
    undecided: dict[int, str] = {}  # with the cause
    touches: dict[int, list[tuple[str, str]]] = {}  # a gate's globs or phrases, each with what it matched


def alone(rule: ir.Check | ir.Gate) -> Program:
    """A program of this one rule. A check only logs, so that its action cannot matter."""
    files = (rule.span.file,)
    if isinstance(rule, ir.Check):
        return lower(ir.Policy(files=files, checks=(structs.replace(rule, index=0, advisory=True),)))
    return lower(ir.Policy(files=files, gates=(rule,)))


def value_of(example: ir.Example) -> object:
    return example.text or "" if example.args is None else json.loads(example.args)


def paths_of(example: ir.Example) -> list[str]:
    return [posixpath.normpath(path) for path in example.changed]


def stray_path(example: ir.Example) -> str | None:
    """A path that no gate would ever be shown, since it does not lead from the root to something inside."""
    return next((path for path in paths_of(example) if path.split("/")[0] in ("", "..", "~")), None)


def observe(program: Program, places: Sequence[str], example: ir.Example) -> Observation:
    """`places` is one stage, or some moments."""
    seen = Observation()
    for place in places:
        if place in program.entries:
            (_run_checks if place in STAGES else _run_gates)(program, place, example, seen)
    return seen


def _run_checks(program: Program, stage: str, example: ir.Example, seen: Observation) -> None:
    outcome = run(program, Content(STAGES[stage], value_of(example), example.tool), State(example.fired), answers={})
    seen.asked += outcome.skipped
    seen.undecided = {error.check_index: error.message for error in outcome.errors if error.kind == "unchecked"}
    for hit in outcome.hits:
        if hit.entry is not None:
            seen.fired[hit.check_index] = f"{quote(hit.entry)} matches {quote(hit.matched or '')} in {hit.where}"
    seen.verdict = outcome.verdict.name if outcome.verdict.enforces else "allow"


def _run_gates(program: Program, moment: str, example: ir.Example, seen: Observation) -> None:
    history = [("command", command) for command in example.commands]
    if MOMENTS[moment].has_command:
        evidence = [Evidence(MOMENTS[moment], command=command) for command in example.commands]
    else:
        evidence = [Evidence(MOMENTS[moment], paths=paths_of(example), history=lambda: history)]
    for each in evidence:
        outcome = run(program, each, answers={})
        seen.asked += outcome.skipped
        for result in outcome.gates:
            seen.touches.setdefault(result.index, []).extend(result.touches)
            if result.outcome == "unknown":
                seen.undecided[result.index] = result.detail
            elif result.outcome == "fail":
                seen.fired.setdefault(result.index, " matches ".join(map(quote, result.touches[0])))
            if result.outcome in ("fail", "unknown") and result.gate.required:
                seen.verdict = "block"
