"""`otari guardrails dry-run`."""

from __future__ import annotations

import sys
from contextlib import nullcontext
from typing import BinaryIO

import click
from rich.console import Console
from rich.text import Text

from ...compiler.plan import planned_instruction
from ...runtime.coding.trial import DryRun, dry_run
from ...vm import limits
from ...vm.disassembler import counted, disassemble, remarks
from ...vm.outcome import Hit
from ...vm.program import Program
from ...vm.vocabulary import STAGES
from ..loading import backends, load, paths_argument
from ..render.plan import EFFECT_STYLES, print_instructions
from ..render.terminal import console, print_json, printable

_MOST_SHOWN = 2000


@click.command("dry-run")
@paths_argument
@click.option("--stage", required=True, type=click.Choice(STAGES, case_sensitive=False), help="The stage to run.")
@click.option("--text", help="The sample. For a tool call, its arguments as JSON.")
@click.option("--file", type=click.Path(allow_dash=True), help="Read the sample from a file; - is standard input.")
@click.option("--tool-name", help="The tool's name, for tool_pattern checks and `tool is`.")
@click.option("--fired", multiple=True, metavar="ID", help="A check that had a hit earlier in the session. Repeatable.")
@click.option("--trace", is_flag=True, help="Show the instructions taken.")
@click.option("--live", is_flag=True, help="Also run the judge, moderation and MCP checks, with your own settings.")
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True)
def command(
    paths: tuple[str, ...],
    stage: str,
    text: str | None,
    file: str | None,
    tool_name: str | None,
    fired: tuple[str, ...],
    trace: bool,
    live: bool,
    form: str,
) -> None:
    """Try a policy's checks on a sample, with no outside call unless --live is given.

    It exits 0 even when the sample is blocked. To try gates, use `validate --command` and `validate --path`.
    """
    if text is not None and file is not None:
        raise click.UsageError("give --text or --file, not both")
    if text is None and file is None and sys.stdin.isatty():
        if tool_name is None:
            raise click.UsageError("give a sample with --text or --file, or on standard input")
        text = ""
    program = load(paths)
    if unknown := set(fired) - {check.id for check in program.checks}:
        raise click.UsageError(printable(f"--fired names `{min(unknown)}`, which is no check's id"))
    entry = program.entries.get(stage)
    if entry is not None and entry.remembers and not fired:
        click.echo("Note: this is a new session, in which `fired` is false. Name earlier hits with --fired.", err=True)
    sample = _read_sample(file or "-") if text is None else text
    with backends(program, stage) if live else nullcontext() as supplied:
        result = dry_run(program, stage, sample, tool_name, supplied, fired)
    if form == "json":
        response = result.response() | {"skipped": result.skipped}
        if live:
            response["usage"] = result.decision.usage.as_dict()
        if trace:
            response["trace"] = [str(disassemble(program, address)) for address in result.trace]
        print_json(response)
        return
    out = console()
    _print_verdict(out, program, stage, result)
    if tool_name is None and entry is not None and entry.reads_tool_name:
        out.print(Text("\nWith no --tool-name, no rule on the tool's name could match.", "yellow"))
    if trace and result.trace:
        bound = program.entries[stage].steps
        out.print(Text(f"\nTrace: {counted(len(result.trace), 'step')}, of at most {bound:,}", "bold"))
        instructions = [planned_instruction(program, address) for address in result.trace]
        print_instructions(out, instructions, remarks(program, result.outcome))


def _read_sample(path: str) -> str:
    name = "standard input" if path == "-" else f"`{printable(path)}`"
    try:
        file: BinaryIO
        with click.open_file(path, "rb") as file:  # type: ignore[assignment]
            data = file.read(limits.CONTENT_BYTES + 1)
        if len(data) > limits.CONTENT_BYTES:
            raise click.ClickException(f"{name} is over the limit of {limits.CONTENT_BYTES // limits.MIB} MiB")
        return data.decode("utf-8-sig")
    except OSError as problem:
        raise click.ClickException(f"cannot read {name}: {problem.strerror}") from None
    except UnicodeDecodeError as problem:
        raise click.ClickException(f"{name} is not UTF-8 text (byte {problem.start:,}); save it as UTF-8") from None


def _print_verdict(out: Console, program: Program, stage: str, result: DryRun) -> None:
    decision = result.decision
    verdict = ("allowed", "bold green")
    if decision.blocked or decision.redacted:
        verdict = ("blocked", "bold red") if decision.blocked else ("redacted", "bold magenta")
    entry = program.entries.get(stage)
    checks = f"{counted(len(decision.hits), 'hit')} from {counted(len(entry.rules), 'check')}" if entry else ""
    out.print(Text.assemble(f"{stage}: ", verdict, f" ({checks or 'no check runs at this stage'})"))
    for hit in decision.hits:
        action = (f"  {hit.action:<9}", EFFECT_STYLES[hit.action])
        out.print(Text.assemble(action, (printable(hit.check_id), "bold"), (f"  {hit.reason_code}", "dim")))
        if why := _why(hit):
            out.print(" " * 11 + printable(why))
    for error in decision.errors:
        out.print(Text.assemble(("  error    ", "bold red"), printable(str(error))))
    why = "the sample is already blocked" if decision.blocked else "it needs an outside call, which --live makes"
    for check_id in result.skipped:
        out.print(Text.assemble(("  skipped  ", "dim"), printable(check_id), (f"  {why}", "dim")))
    if usage := decision.usage if decision.usage.calls else None:
        tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
        out.print(Text(f"  {counted(usage.calls, 'outside call')}: {tokens}", "dim"))
    if decision.blocked or decision.redacted:
        out.print(Text("\nPassed on:", "bold"))
        for line in decision.text[:_MOST_SHOWN].split("\n"):
            out.print("  " + printable(line))
        if len(decision.text) > _MOST_SHOWN:
            out.print(Text(f"  and {counted(len(decision.text) - _MOST_SHOWN, 'more character')}", "dim"))


def _why(hit: Hit) -> str:
    if hit.span is None:
        return hit.reason or ""
    if hit.rule_type == "tool_pattern":
        return f"`{hit.entry}` matches the tool's name, `{hit.matched}`"
    what = f"`{hit.entry}` occurs" if hit.rule_type == "blocklist" else f"`{hit.entry}` matches `{hit.matched}`"
    return f"{what} at characters {hit.span[0]:,} to {hit.span[1]:,} of {hit.where}"
