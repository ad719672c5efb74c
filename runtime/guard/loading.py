"""Loads a policy from source or from a compiled file. Only source brings in the compiler."""

from __future__ import annotations

import os

from ...vm.errors import ProgramError
from ...vm.program import MAGIC, Program, is_compiled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    Source = str | os.PathLike[str] | Mapping[str, Any]


def compiled_program(sources: Sequence[Source]) -> Program | None:
    """The program, if the sources are one compiled file. Raises ProgramError if that cannot be used."""
    if len(sources) != 1 or not isinstance(path := sources[0], str | os.PathLike):
        return None
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return None
    with open(path, "rb") as file:
        start = file.read(len(MAGIC))
        if not is_compiled(start):
            return None
        try:
            return Program.from_bytes(start + file.read())
        except ProgramError as problem:
            raise ProgramError(f"cannot load `{os.fspath(path)}`: {problem}; compile it again from source") from None


def load_program(sources: Sequence[Source], in_force: Program | None = None) -> Program:
    """`in_force` is the program that this one would replace."""
    if (program := compiled_program(sources)) is not None:
        return program
    from ...compiler.pipeline import compile_policy, recompile

    return compile_policy(*sources) if in_force is None else recompile(sources, in_force)


def anchored(sources: Sequence[Source]) -> list[Source]:
    """The same sources, in a form that a later change of the working folder does not affect."""
    if not sources:
        from ...compiler.sources.discovery import repository_root

        return [repository_root(os.getcwd())]
    flat = [each for source in sources for each in (source if isinstance(source, list | tuple) else [source])]
    return [os.path.abspath(source) if isinstance(source, str | os.PathLike) else source for source in flat]
