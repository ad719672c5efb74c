"""The command tree. Each command lives in a module of its own, imported only when it is named."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from ..vm.model import VERSION
from ..vm.text.printable import printable

_GUARDRAILS = (
    "init",
    "examples",
    "adopt",
    "validate",
    "plan",
    "dry-run",
    "test",
    "replay",
    "compile",
    "diff",
    "check",
    "convert",
    "schema",
    "serve",
)


class _Guardrails(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_GUARDRAILS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _GUARDRAILS:
            return None
        command: click.Command = import_module(f".commands.{cmd_name.replace('-', '_')}", __package__).command
        return command


@contextmanager
def _errors_as_text() -> Iterator[None]:
    """click repeats a bad argument as it was typed, and a shell's `*` can make one of any file's name."""
    try:
        yield
    except click.ClickException as error:
        if not isinstance(error, click.exceptions.NoArgsIsHelpError):
            error.message = printable(error.message)  # type: ignore[misc]
        raise


class _Otari(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _errors_as_text():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _errors_as_text():
            return super().invoke(ctx)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*super().list_commands(ctx), "hook"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name != "hook":
            return super().get_command(ctx, cmd_name)
        from .commands.hook import command

        return command


@click.group(cls=_Otari, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(VERSION, message="otari %(version)s (otari-guardrails)")
def otari() -> None:
    """Compile and enforce guardrails for AI agents."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A locale that lacks a character of the user's text must not end the command.
            stream.reconfigure(errors="backslashreplace")


@otari.group(cls=_Guardrails)
def guardrails() -> None:
    """Validate, inspect, compile and try a policy.

    A PATH is a source file, a folder of them, or a compiled file. With none, the repository's .otari/ and your own
    ~/.otari/ are composed.
    """
