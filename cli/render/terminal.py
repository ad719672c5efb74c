"""Writing to a terminal or a CI log."""

from __future__ import annotations

import json

import click
from rich.console import Console

from ...vm.text.printable import inert_json, printable

__all__ = ["console", "print_json", "printable"]


def console(stderr: bool = False) -> Console:
    """A console that reads nothing in what it prints as markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_json(document: object) -> None:
    click.echo(inert_json(json.dumps(document, indent=2)))
