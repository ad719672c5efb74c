"""Turns a command's PATH arguments into a program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from ..runtime.guard.loading import compiled_program
from ..vm.program import Program, ProgramError
from .render.terminal import console, printable

if TYPE_CHECKING:
    from ..compiler.ir import Disabled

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
