"""Says what each rule did with the input of an example or a case. No outside call is ever made."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence

from msgspec import Struct, structs

from ...vm import run
from ...vm.match.spellings import SAMPLE_ROOT, forms_within, readings_of
from ...vm.model import MOMENTS, STAGES
from ...vm.outcome import Outcome
from ...vm.program import Program
from ...vm.subjects import Content, Evidence, State
from .. import ir
from ..codegen.lower import lower
from ..diagnostics.findings import quote


class Observation(Struct):
    """Rules are indexes into the program's checks, or into its gates."""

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
    return [form for path in example.changed for form in forms_within(SAMPLE_ROOT, path)]


def stray_path(example: ir.Example) -> str | None:
    """A path that no gate would ever be shown, since it does not lead from the root to something inside."""
    for path in example.changed:
        if path.split("/")[0] in ("", "~") or not forms_within(SAMPLE_ROOT, path):
            return path
    return None


def observe(program: Program, places: Sequence[str], example: ir.Example) -> Observation:
    """For a program of one rule, which runs at the first of `places`."""
    if stage := STAGES.get(places[0]):
        content = Content(stage, value_of(example), example.tool)
        return checks_in([run(program, content, State(example.fired), answers={})])
    moment, history = MOMENTS[places[0]], [("command", command) for command in example.commands]
    if moment.has_command:
        readings = [reading for command in example.commands for reading in readings_of(command, SAMPLE_ROOT)]
        evidence = [Evidence(moment, command=reading) for reading in readings]
    else:
        evidence = [Evidence(moment, paths=paths_of(example), history=history.copy)]
    return gates_in(program, [run(program, each, answers={}) for each in evidence])


def checks_in(outcomes: Iterable[Outcome]) -> Observation:
    seen = Observation()
    for outcome in outcomes:
        seen.asked += outcome.skipped
        seen.undecided |= {error.check_index: error.message for error in outcome.errors if error.kind == "unchecked"}
        for hit in outcome.hits:
            if hit.entry is not None:
                seen.fired[hit.check_index] = f"{quote(hit.entry)} matches {quote(hit.matched or '')} in {hit.where}"
    return seen


def gates_in(program: Program, outcomes: Iterable[Outcome]) -> Observation:
    """Of the program's own gates, and not a built-in one."""
    seen, own = Observation(), set(program.gates)
    for result in (result for outcome in outcomes for result in outcome.gates if result.gate in own):
        seen.touches.setdefault(result.index, []).extend(result.touches)
        if result.waits:
            seen.asked.append(result.index)
        elif result.outcome == "unknown":
            seen.undecided[result.index] = result.detail
        elif result.outcome == "fail":
            seen.fired.setdefault(result.index, " matches ".join(map(quote, result.touches[0])))
    return seen
