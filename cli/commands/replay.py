"""`otari guardrails replay`."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import click
import msgspec
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

from ...compiler.sources.discovery import repository_root
from ...runtime.replay.tally import Replay, ReplayReport, VerdictChanges, files_in
from ...vm.disassembler import counted
from ...vm.model import VERDICTS
from ..loading import context_option, format_option, load
from ..render.terminal import console, print_json, printable


@click.command("replay")
@click.argument("traffic", nargs=-1, required=True, metavar="TRAFFIC...")
@click.option("--policy", multiple=True, metavar="PATH", help="The policy to run. By default, the one in force here.")
@click.option("--against", multiple=True, metavar="OLD", help="Also run this policy, and list the changed verdicts.")
@click.option("--samples", type=click.IntRange(0), default=3, show_default=True, help="Samples for each rule.")
@click.option("--max-changes", type=click.IntRange(0), default=1000, show_default=True, help="Changes to list.")
@context_option
@format_option
def command(
    traffic: Sequence[str],
    policy: Sequence[str],
    against: Sequence[str],
    samples: int,
    max_changes: int,
    context: dict[str, str],
    form: str,
) -> None:
    """Run a policy over recorded traffic, and show what each rule would have done.

    TRAFFIC is JSON Lines (evaluate requests, hook payloads, or a coding agent's transcript), a folder of .jsonl
    files, or - for standard input. No model, server, script or command is ever run.
    """
    replay = Replay(load(policy), load(against) if against else None, repository_root, samples, max_changes, context)
    files: dict[str, str] = {}
    for path in traffic:
        if not (found := files_in(path)):
            replay.fail(f"`{path}` holds no .jsonl or .ndjson file")
        files |= {os.path.realpath(file): file for file in found}
    with _progress(list(files.values())) as advance:
        for path in files.values():
            try:
                with click.open_file(path, "rb") as file:
                    replay.read(file, path, advance)  # type: ignore[arg-type]
            except OSError as error:
                replay.fail(f"cannot read `{path}`: {(error.strerror or 'unknown error').lower()}")
    report = replay.finish()
    if form == "json":
        print_json(msgspec.to_builtins(report))
    else:
        for line in _lines(report) if report.steps else _unread(report):
            click.echo(printable(line))
    for message in report.errors:
        click.echo(printable(f"Error: {message}"), err=True)
    sys.exit(int(bool(report.errors)))


@contextmanager
def _progress(files: Sequence[str]) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        yield lambda size: None
        return
    total = sum(map(os.path.getsize, files)) if all(map(os.path.isfile, files)) else None
    columns = (BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=total)
        yield lambda size: bar.advance(task, size)


def _lines(report: ReplayReport) -> Iterator[str]:
    for rule in report.rules:
        yield f"{rule.id} ({rule.type} {rule.kind}): {counted(rule.hits, 'hit')}"
        yield from (f"  {each.file}:{each.line} {each.stage}: {each.excerpt}" for each in rule.samples)
    notes = {
        "Never fired": report.never_fired,
        "Skipped, since they call out": [f"{name} ({counted(n, 'time')})" for name, n in report.skipped.items()],
        "Not replayed, since they run at Stop": report.not_replayed,
        "Could not decide": [f"{name} ({counted(n, 'time')})" for name, n in report.undecided.items()],
    }
    yield from (f"{title}: {', '.join(names)}" for title, names in notes.items() if names)
    if report.changes is not None:
        yield from _changes(report.changes)
    yield from _unread(report)
    tallies = [(count, VERDICTS[name]) for name, count in reversed(report.verdicts.items())]
    verdicts = ", ".join(f"{count:,} {action.past}" for count, action in tallies if count or not action.needs_a_person)
    yield (
        f"{counted(report.steps, 'step')} in {counted(report.files, 'file')}: {verdicts}; "
        f"{counted(report.unreadable, 'unreadable line')}."
    )


def _changes(changes: VerdictChanges) -> Iterator[str]:
    counts = ", ".join(f"{count:,} {direction}" for direction, count in changes.counts.items())
    yield f"{counted(changes.total, 'verdict')} changed{f': {counts}' if counts else '.'}"
    for change in changes.listed:
        old, new = (f" ({', '.join(ids)})" if ids else "" for ids in (change.old_rules, change.new_rules))
        yield f"  {change.file}:{change.line} {change.stage}: {change.old}{old} -> {change.new}{new}"
    if changes.total > len(changes.listed):
        yield f"  and {changes.total - len(changes.listed):,} more; raise --max-changes to list them"


def _unread(report: ReplayReport) -> Iterator[str]:
    if report.unreadable:
        yield f"{counted(report.unreadable, 'line')} could not be read:"
    yield from (f"  {each.file}:{each.line}: {each.reason}" for each in report.unreadable_lines)
    if report.unreadable > len(report.unreadable_lines):
        yield f"  and {report.unreadable - len(report.unreadable_lines):,} more"
