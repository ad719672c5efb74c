"""The dry runs of `validate --command` and `validate --path`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import click
from msgspec import Struct
from rich.console import Console
from rich.text import Text

from ..vm import limits
from ..vm import run as run_gates
from ..vm.match.spellings import forms_within, ignores_case
from ..vm.model import MOMENTS
from ..vm.outcome import GateResult
from ..vm.program import Program
from ..vm.subjects import Evidence
from ..vm.vocabulary import COMMAND, EDIT_TARGET, READ_TARGET, STOP_MOMENTS
from .render.terminal import printable

_STYLES = {"fires": "bold red", "quiet": "green", "would run": "yellow", "skipped": "dim"}


class Row(Struct):
    id: str
    label: str
    remark: str
    file: str


class DryRun(Struct):
    moment: str
    heading: str
    subject: str
    rows: list[Row]
    not_applying: int

    def as_json(self) -> dict[str, object]:
        results = [{"id": row.id, "label": row.label} for row in self.rows]
        return {"moment": self.moment, "subject": self.subject, "results": results}


def gate_dry_runs(
    program: Program, root: str | os.PathLike[str], commands: Sequence[str], paths: Sequence[str], max_judges: int
) -> list[DryRun]:
    """Each command, then each path, then the Stop event of a turn that changed those paths and ran those commands."""
    root = os.fspath(root)
    ignore_case = ignores_case(root)
    runs, changed = [], []

    def run(moment: str, heading: str, subject: str, **evidence: Any) -> None:
        moments = STOP_MOMENTS if moment == "stop" else (moment,)
        rows = {}
        for name in moments:
            for result in run_gates(program, Evidence(MOMENTS[name], **evidence), answers={}).gates:
                if row := _row(program, result, result.waits, max_judges):
                    rows[result.index] = row
        runs.append(DryRun(moment, heading, subject, [rows[i] for i in sorted(rows)], len(program.gates) - len(rows)))

    for command in commands:
        if len(os.fsencode(command)) > limits.COMMAND_BYTES:
            raise click.ClickException(f"a command is over the limit of {limits.COMMAND_BYTES // limits.MIB} MiB")
        run(COMMAND, "PreToolUse, Bash", command, command=command)
    for path in paths:
        if not (forms := forms_within(root, path, ignore_case)):
            raise click.ClickException(f"`{printable(path)}` is not a path inside the repository")
        changed += forms
        run(EDIT_TARGET, "PreToolUse, Edit/Write", path, paths=forms, ignore_case=ignore_case)
        if READ_TARGET in program.entries:
            run(READ_TARGET, "PreToolUse, Read", path, paths=forms, ignore_case=ignore_case)
    if commands or paths:
        history = [("command", command) for command in commands]
        evidence = {"paths": changed, "history": lambda: history, "ignore_case": ignore_case, "max_judges": max_judges}
        run("stop", "Stop, the finished turn", f"{len(paths)} changed path(s), {len(commands)} command(s)", **evidence)
    return runs


def _row(program: Program, result: GateResult, would_run: bool, max_judges: int) -> Row | None:
    gate = result.gate
    enforcement = "required" if gate.required else "advisory"
    if would_run:
        label, remark = (
            "would run",
            f"{gate.type}, {enforcement}" + (", one model call" if gate.type == "judge" else ""),
        )
    elif result.outcome == "not_run":
        cap = max_judges if gate.type == "judge" else limits.VERIFIER_GATES
        label, remark = "skipped", f"{gate.type}, past the {cap}-gate cap for one Stop event"
    elif gate.type in ("judge", "verifier"):
        label, remark = "skipped", f"{gate.type}, when_changed does not match"
    elif result.outcome == "not_applicable":
        return None
    else:
        label, remark = "quiet" if result.passed else "fires", enforcement
    return Row(gate.id, label, remark, program.places[gate.place].file)


def print_dry_runs(out: Console, runs: Sequence[DryRun], several_files: bool) -> None:
    for run in runs:
        out.print(Text.assemble((f"\n{run.heading}: ", "bold"), printable(run.subject)))
        for row in run.rows:
            where = f" in {row.file}" if several_files else ""
            label = (f"  {row.label:<9}  ", _STYLES[row.label])
            out.print(Text.assemble(label, printable(f"{row.id} ({row.remark}){where}")))
        if run.not_applying:
            out.print(f"  {run.not_applying} gate(s) do not apply here.")
