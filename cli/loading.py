"""Turns a command's PATH arguments into a program."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from ..runtime.backends.settings import SettingsError, judge_from_settings, mcp_from_settings
from ..runtime.guard.enforcer import close_backends
from ..runtime.guard.guard import missing_backends
from ..runtime.guard.loading import compiled_program
from ..vm.errors import ProgramError
from ..vm.program import Program
from .render.terminal import console, printable

if TYPE_CHECKING:
    from ..compiler.ir import Disabled
    from ..runtime import Judge, McpServers

paths_argument = click.argument("paths", nargs=-1, metavar="[PATH]...")


def load(paths: Sequence[str], *, shipping: bool = False, tolerant: bool = False) -> Program:
    """A lint error is reported and passed over, unless the program is for `shipping`, which omits the user's rules.

    If `tolerant`, shipping passes over the errors that a guard does.
    """
    return load_composed(paths, shipping=shipping, tolerant=tolerant)[0]


def load_composed(
    paths: Sequence[str], *, shipping: bool = False, tolerant: bool = False
) -> tuple[Program, Sequence[Disabled]]:
    """The program, and the checks that `disable` kept out of it."""
    try:
        if (program := compiled_program(paths)) is not None:
            return program, ()
    except ProgramError as problem:
        raise click.ClickException(printable(str(problem))) from None
    from ..compiler.codegen.lower import lower
    from ..compiler.pipeline import validate_sources
    from .render.findings import print_findings

    analysis = validate_sources(paths, include_user=not shipping, warnings=shipping, notices=True)
    print_findings(console(stderr=True), [found for found in analysis.diagnostics if found.severity != "accepted"])
    if not analysis.loads or (shipping and (analysis.refusals if tolerant else analysis.errors)):
        raise click.ClickException("the policy has errors")
    return lower(analysis.policy), analysis.policy.disabled


@contextmanager
def backends(program: Program, stage: str | None = None) -> Iterator[tuple[Judge | None, McpServers | None]]:
    """Those that the program's checks need, at one stage or at all. One that is missing ends the command."""
    checks = [check for check in program.checks if stage in (None, check.stage)]
    types = {check.type for check in checks}
    try:
        judge = judge_from_settings() if types & {"llm_judge", "moderation"} else None
        mcp = mcp_from_settings() if "mcp" in types else None
    except SettingsError as problem:
        raise click.ClickException(printable(str(problem))) from None
    if missing := missing_backends(checks, judge, mcp):
        advice = (
            "set OTARI_JUDGE_BASE_URL and OTARI_JUDGE_MODEL, or `judge` and `mcp_servers` in ~/.otari/settings.json"
        )
        raise click.ClickException(printable(f"{'; '.join(missing)}: {advice}"))
    try:
        yield judge, mcp
    finally:
        close_backends(judge, mcp)
