"""Inputs that fire a rule. Each is run on the VM before anyone sees it."""

import json
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from msgspec import Struct, structs

from ...vm import run
from ...vm.model import MOMENTS, STAGES
from ...vm.outcome import Outcome
from ...vm.program import Program
from ...vm.shell import PhraseError
from ...vm.state import State
from ...vm.subjects import Content, Evidence
from ..conditions import And, ConditionError, Fired, Not, Path
from ..passes.globs import is_dead
from ..regex.tree import RegexError
from .automata import Fuel, OutOfSteps
from .coverage import ProofGap
from .entries import OPAQUE, PATH, TOOL, Needle, example, variations
from .rules import from_check, from_gate
from .situations import satisfy

WITNESS_STEPS = 200_000
RUN_STEPS = 2_000  # what one run of the VM is charged
# A compiled file's descriptive text is not what runs, so nothing has checked that it parses.
UNDECIDED = (OutOfSteps, ConditionError, RegexError, PhraseError)
_MOST_ENTRIES = 16


class EarlierInput(Struct, frozen=True, omit_defaults=True):
    """An earlier input of the same session."""

    stage: str
    text: str | None
    tool_name: str | None = None


class Witness(Struct, frozen=True, omit_defaults=True):
    """`text` is the content, the command or the path; it is None where only the tool's name matters."""

    text: str | None
    tool_name: str | None = None
    fired: tuple[str, ...] = ()
    ran: tuple[str, ...] = ()  # at `stop.session`: the commands run after the path was changed
    earlier: tuple[EarlierInput, ...] = ()
    passed_on: str | None = None  # where both sides of a `diff` redact: what the other makes of it
    note: str | None = None


def has_marks(text: str) -> bool:
    return any(unicodedata.category(char).startswith("M") for char in text)


def can_be_retyped(text: str) -> bool:
    return text.isprintable() and not has_marks(text) and unicodedata.is_normalized("NFC", text)


def fired_after(program: Program, steps: Iterable[EarlierInput]) -> tuple[str, ...]:
    fired: tuple[str, ...] = ()
    for step in steps:
        outcome = run_checks(program, step.stage, Witness(step.text, step.tool_name, fired))
        fired += tuple(hit.check_id for hit in outcome.hits)
    return fired


def run_checks(program: Program, stage: str, witness: Witness) -> Outcome:
    """No outside call is made."""
    state = State(witness.fired + fired_after(program, witness.earlier))
    return run(program, Content(STAGES[stage], witness.text or "", witness.tool_name), state, answers={})


def failing_gates(program: Program, moment: str, witness: Witness) -> list[int]:
    """No model or script is run."""
    text, place = witness.text or "", MOMENTS[moment]
    history = [("edit", text), *(("command", command) for command in witness.ran)]
    evidence = Evidence(place, command=text, paths=[text], history=lambda: history)
    return [result.index for result in run(program, evidence, answers={}).gates if result.outcome == "fail"]


def _nested(values: list[tuple[Path, str]]) -> object:
    own: list[object] = [value for path, value in values if not path]
    if keys := dict.fromkeys(path[0] for path, _ in values if path):
        own.append({key: _nested([(path[1:], value) for path, value in values if path[:1] == (key,)]) for key in keys})
    return own[0] if len(own) == 1 else own or {}


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False


def _contents(stage: str, entry: Needle, gap: ProofGap, objects_first: bool) -> Iterator[str | None]:
    values, is_text = list(gap.situation.values), not STAGES[stage].has_tool

    def as_json(*pairs: tuple[Path, str]) -> str:
        return json.dumps(_nested(list(dict.fromkeys(pairs))), ensure_ascii=False, separators=(",", ":"))

    if entry.kind == TOOL:
        yield as_json(*values) if values else None
        yield as_json(*values, (("text",), gap.text))
        return
    for text in dict.fromkeys(variations(entry, gap.text)):
        if is_text or not (values or gap.field or objects_first):
            yield text
        elif not (values or gap.field):
            # A pattern may be written against the JSON itself, whole or in part.
            yield from filter(_is_object, (text, *(f"{{{text}{end}}}" for end in ("", '"', '""', "0", ":0"))))
        for path in () if is_text else (gap.field,) if gap.field else (("text",), ("other",)):
            yield as_json(*values, (path, text))
        if not is_text and (gap.field or objects_first) and not values:
            yield text


def confirmed(
    stage: str, entry: Needle, gap: ProofGap, shows: Callable[[Witness], bool], objects_first: bool = True
) -> Witness | None:
    """The first input near the gap that `shows` accepts, with a tool name only if it needs one."""
    name = gap.situation.tool if STAGES[stage].has_tool else None
    for content in _contents(stage, entry, gap, objects_first):
        if shows(witness := Witness(content, name, tuple(sorted(gap.situation.fired)))):
            nameless = structs.replace(witness, tool_name=None, text=content or "")
            return nameless if shows(nameless) else witness
    return None


def _most_readable(witnesses: Iterable[Witness]) -> Witness | None:
    """The first that can be typed, else the first."""
    first = None
    for witness in witnesses:
        if can_be_retyped(witness.text or "") and len(witness.text or "") <= 80:
            return witness
        first = first or witness
    return first


def check_witness(program: Program, index: int) -> Witness | None:
    stage, fuel = program.checks[index].stage, Fuel(WITNESS_STEPS)

    def fires(witness: Witness) -> bool:
        return any(hit.check_index == index and hit.span for hit in run_checks(program, stage, witness).hits)

    def found() -> Iterator[Witness]:
        with suppress(*UNDECIDED):
            rule = from_check(program, index)
            # A hit of the check itself cannot be what first lets it fire.
            first_time = Not(Fired(rule.id)) if sum(c.id == rule.id for c in program.checks) == 1 else And(())
            for entry in rule.entries[:_MOST_ENTRIES]:
                situation = satisfy(And((rule.condition(entry), first_time)), fuel)
                if entry.kind != OPAQUE and situation and (text := example(entry, fuel)) is not None:
                    for field in rule.fields or (None,):
                        if witness := confirmed(stage, entry, ProofGap(situation, field, text), fires):
                            yield witness
                            break

    return _most_readable(found())


def gate_witness(program: Program, index: int, moment: str) -> Witness | None:
    gate = program.gates[index]
    entries = [entry for entry in from_gate(index, gate).entries if entry.kind != PATH or not is_dead(entry.text)]
    witnesses = (Witness(example(entry, Fuel(WITNESS_STEPS))) for entry in entries[:_MOST_ENTRIES])
    return _most_readable(witness for witness in witnesses if index in failing_gates(program, moment, witness))
