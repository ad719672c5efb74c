"""Writing to a terminal or a CI log."""

from __future__ import annotations

from rich.console import Console

from ..runtime.printable import printable

__all__ = ["console", "printable"]


def console(stderr: bool = False) -> Console:
    """A console that reads nothing in what it prints as markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
