"""The trials of `validate --command` and `validate --path`: what each rule makes of one, and the hook's verdict."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

import click
from msgspec import Struct
from rich.console import Console
from rich.text import Text

from ..compiler.sources.discovery import is_within
from ..runtime.coding.harnesses import DEFAULT, harness_named
from ..runtime.coding.scope import Scope
from ..runtime.coding.step import Ruling, message_for
from ..runtime.coding.trial import try_subject, try_turn
from ..vm import limits
from ..vm.model import ALLOW, COMMAND, EDIT_TARGET, JUDGE_GATE, READ_TARGET, STOP_MOMENTS, TOOL_USE, Moment
from ..vm.outcome import GateResult
from ..vm.program import Program
from .render.terminal import printable

_STYLES = {"fires": "bold red", "quiet": "green", "would run": "yellow", "skipped": "dim"}


class RuleRow(Struct):
    id: str
    label: str
    remark: str
    file: str = ""  # a built-in gate has none


class DryRun(Struct):
    moment: str
    heading: str
    subject: str
    rows: list[RuleRow]
    not_applying: int
    ruling: Ruling

    def as_json(self) -> dict[str, object]:
        results = [{"id": row.id, "label": row.label} for row in self.rows]
        return {"moment": self.moment, "subject": self.subject, "results": results}


def dry_runs(
    program: Program, root: str, commands: Sequence[str], paths: Sequence[str], max_judges: int
) -> Iterator[DryRun]:
    """Each command, then each path, then the Stop event of a turn that changed those paths and ran those commands."""
    harness, from_root = harness_named(DEFAULT), Scope(program, root)
    from_here = Scope(program, root, cwd=os.getcwd()) if is_within(os.getcwd(), root) else from_root
    call_event = next(event for event, (stage, _) in harness.tool_events.items() if stage.is_call)

    def call(scope: Scope, moment: Moment, subject: str) -> DryRun:
        ruling = try_subject(scope, moment, subject)
        gates, idle = _gate_rows(program, ruling, max_judges)
        heading = f"{call_event}, {'/'.join(harness.trials[moment])}"
        return DryRun(moment.name, heading, subject, [*gates, *_check_rows(program, ruling)], idle, ruling)

    for command in commands:
        if len(os.fsencode(command)) > limits.COMMAND_BYTES:
            raise click.ClickException(f"a command is over the limit of {limits.COMMAND_BYTES // limits.MIB} MiB")
        yield call(from_here, COMMAND, command)
    for path in paths:
        if not from_root.forms(root, path, from_root.ignores_case(root)):
            raise click.ClickException(f"`{printable(path)}` is not a path inside the repository")
        yield call(from_root, EDIT_TARGET, path)
        if READ_TARGET.name in program.entries or TOOL_USE.name in program.entries:
            yield call(from_root, READ_TARGET, path)
    ruling = try_turn(from_root, STOP_MOMENTS, paths, commands, max_judges)
    subject = f"{len(paths)} changed path(s), {len(commands)} command(s)"
    yield DryRun("stop", "Stop, the finished turn", subject, *_gate_rows(program, ruling, max_judges), ruling)


def _gate_rows(program: Program, ruling: Ruling, max_judges: int) -> tuple[list[RuleRow], int]:
    """A row for each gate that applies, and the number of those that do not."""
    rows, built_in = {}, []
    # A gate may have a result for each reading of the subject, and one that did not pass stands.
    for result in sorted(ruling.gates, key=lambda result: (result.index, not result.passed)):
        if ruling.origins[result][0] is not program:
            built_in.append(RuleRow(result.gate.id, "fires", message_for(result)))
        elif result.outcome != "not_applicable" or result.gate.kind.backend:
            file = program.places[result.gate.place].file
            rows[result.index] = RuleRow(result.gate.id, *_label(result, max_judges), file)
    return [*built_in, *rows.values()], len(program.gates) - len(rows)


def _label(result: GateResult, max_judges: int) -> tuple[str, str]:
    gate, is_judge = result.gate, result.gate.kind is JUDGE_GATE
    enforcement = "required" if gate.required else "advisory"
    if not gate.kind.backend:
        return "quiet" if result.passed else "fires", enforcement
    if result.waits:
        return "would run", f"{gate.type}, {enforcement}{', one model call' if is_judge else ''}"
    if result.outcome == "not_run":
        cap = max_judges if is_judge else limits.VERIFIER_GATES
        return "skipped", f"{gate.type}, past the {cap}-gate cap for one Stop event"
    return "skipped", f"{gate.type}, when_changed does not match"


def _check_rows(program: Program, ruling: Ruling) -> Iterator[RuleRow]:
    fired = {hit.check_index for hit in ruling.hits}
    for index, check in enumerate(program.checks):
        if check.stage == TOOL_USE.name:
            label = "fires" if index in fired else "skipped" if check.kind.backend else "quiet"
            if index in ruling.skipped and ruling.verdict.passes:
                label = "would run"
            remark = f"{check.type} check, {check.action(None).name}"
            yield RuleRow(check.id, label, remark, program.places[check.place].file)


def print_dry_runs(out: Console, runs: Sequence[DryRun], several_files: bool) -> None:
    for run in runs:
        out.print(Text.assemble((f"\n{run.heading}: ", "bold"), printable(run.subject)))
        for row in run.rows:
            where = f" in {row.file}" if several_files and row.file else ""
            label = (f"  {row.label:<9}  ", _STYLES[row.label])
            out.print(Text.assemble(label, printable(f"{row.id} ({row.remark}){where}")))
        if run.not_applying:
            out.print(f"  {run.not_applying} gate(s) do not apply here.")
        verdict = run.ruling.verdict
        words = verdict.past if verdict.enforces or verdict is ALLOW else f"{ALLOW.past} and {verdict.past}"
        if verdict.passes and any(row.label == "would run" for row in run.rows):
            words += ", before the rules that would run"
        out.print(Text.assemble("  Verdict: ", (words, "bold green" if verdict.passes else "bold red")))
