"""`otari guardrails plan`."""

import click
import msgspec

from ...compiler.plan import add_witnesses, plan_of
from ...vm.model import MOMENTS, STAGES
from ..loading import format_option, load_composed, paths_argument
from ..render.plan import print_plan
from ..render.terminal import console, print_json

# Such as `stop`, for all the moments whose names start with it.
_EVENTS = dict.fromkeys(moment.partition(".")[0] for moment in MOMENTS)


@click.command("plan")
@paths_argument
@click.option(
    "--stage",
    type=click.Choice([*STAGES, *_EVENTS, *MOMENTS], case_sensitive=False),
    metavar="STAGE",
    help=f"Show only this: {', '.join([*STAGES, *_EVENTS])}, or one of a gate's moments.",
)
@format_option
def command(paths: tuple[str, ...], stage: str | None, form: str) -> None:
    """Show what a policy does, what it sends out, and the most it can cost."""
    program, disabled = load_composed(paths)
    add_witnesses(plan := plan_of(program, stage), program)
    plan.disabled = [check for check in disabled if stage in (None, check.stage)] or msgspec.UNSET
    if form == "json":
        print_json(msgspec.to_builtins(plan))
    else:
        print_plan(console(), plan, stage)
