"""`otari guardrails plan`."""

from __future__ import annotations

import textwrap

import click
import msgspec
from rich.console import Console
from rich.text import Text

from ...compiler.plan import Plan, PlannedRule, PlannedStage, add_witnesses, plan_of
from ...vm import limits
from ...vm.disassembler import counted
from ...vm.vocabulary import MOMENTS, STAGES
from ..loading import load_composed, paths_argument
from ..render.listing import EFFECT_STYLES, place, print_instructions
from ..render.terminal import console, print_json, printable
from ..render.witnesses import describe_witness

# Fixed, so that a plan kept in a repository does not change with the terminal.
_WIDTH = 100
_MOST_ENTRIES = 40
_INDENT = " " * 10


@click.command("plan")
@paths_argument
@click.option(
    "--stage",
    type=click.Choice([*STAGES, "pre_tool_use", "stop", *MOMENTS], case_sensitive=False),
    metavar="STAGE",
    help=f"Show only this: {', '.join(STAGES)}, pre_tool_use, stop, or one of a gate's moments.",
)
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True)
def command(paths: tuple[str, ...], stage: str | None, form: str) -> None:
    """Show what a policy does, what it sends out, and the most it can cost."""
    program, disabled = load_composed(paths)
    add_witnesses(plan := plan_of(program, stage), program)
    plan.disabled = [check for check in disabled if stage in (None, check.stage)] or msgspec.UNSET
    if form == "json":
        print_json(msgspec.to_builtins(plan))
    else:
        print_plan(console(), plan, stage)


def print_plan(out: Console, plan: Plan, stage: str | None = None) -> None:
    source = printable(plan.files[0]) if len(plan.files) == 1 else counted(len(plan.files), "file")
    out.print(
        Text.assemble(
            (f"Plan for {source}", "bold"), f": {counted(plan.checks, 'check')}, ", counted(plan.gates, "gate")
        )
    )
    for check in plan.disabled or ():
        out.print(Text(f"  {printable(str(check))}", "yellow"))
    for planned in plan.stages:
        _print_stage(out, planned)
    if not plan.stages:
        out.print(f"\nNo rule runs at {stage or 'any stage'}, so nothing is checked and nothing is spent.")


def _print_stage(out: Console, stage: PlannedStage) -> None:
    bar = "─" if out.encoding.startswith("utf") else "-"
    title = Text.assemble((f"\n{bar * 2} ", "dim"), (stage.stage, "bold cyan"), f": {stage.subject} ")
    out.print(title.append(bar * (_WIDTH + 1 - len(title)), "dim"))
    for rule in stage.rules:
        _print_rule(out, rule)
    out.print()
    for index, sentence in enumerate(stage.egress or ["nothing"]):
        _print_fact(out, "" if index else "Leaves the process", sentence, "yellow" if stage.egress else "green")
    bound = stage.bound
    calls = counted(bound.calls, "outside call") if bound.calls else "no outside call"
    if 0 < bound.calls < limits.CALLS:
        calls += f" ({limits.CALLS} with retries or long content)"
    _print_fact(out, "Worst case", f"{counted(bound.steps, 'step')}, {counted(bound.scans, 'scan')}, {calls}")
    out.print()
    print_instructions(out, stage.instructions)


def _print_fact(out: Console, label: str, sentence: str, style: str = "") -> None:
    for line in textwrap.wrap(printable(sentence), _WIDTH - 22, break_on_hyphens=False):
        out.print(Text.assemble((f"  {label:<20}", "bold"), (printable(line), style)))
        label = ""


def _print_rule(out: Console, rule: PlannedRule) -> None:
    effect = (f"\n  {rule.effect:<8}", EFFECT_STYLES[rule.effect])
    out.print(Text.assemble(effect, (printable(rule.id), "bold"), (f"  {place(rule.file, rule.line)}", "dim")))
    for clause in rule.clauses:
        out.print(_INDENT + printable(clause.words) + (":" if clause.entries else ""))
        for line in _entry_lines(rule, clause.entries):
            out.print(Text(f"{_INDENT}  {printable(line)}".rstrip(), "green"))
        if len(clause.entries) > _MOST_ENTRIES:
            rest = len(clause.entries) - _MOST_ENTRIES
            out.print(Text(f"{_INDENT}  and {rest:,} more, which `--format json` lists", "dim"))
    if rule.witness:
        out.print(Text.assemble(f"{_INDENT}fires on: ", (describe_witness(rule.witness), "magenta")))


def _entry_lines(rule: PlannedRule, entries: list[str]) -> list[str]:
    """Prose is wrapped. A pattern, glob or phrase keeps to one line, so that it can be copied."""
    entries = entries[:_MOST_ENTRIES]
    if rule.type in ("llm_judge", "judge"):
        width = _WIDTH - len(_INDENT) - 2
        return [line for entry in entries for line in textwrap.wrap(entry, width, break_on_hyphens=False) or [""]]
    return [entry if entry == entry.strip() else f'"{entry}"' for entry in entries]
