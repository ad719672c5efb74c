"""The judge and the MCP servers that the person configured, for commands that make outside calls."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from ..runtime.backends.settings import SettingsError, judge_from_settings, mcp_from_settings
from ..runtime.guard.enforcer import close_backends
from ..runtime.guard.guard import missing_backends
from ..vm.program import Program
from .render.terminal import printable

if TYPE_CHECKING:
    from ..runtime import Judge, McpServers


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
