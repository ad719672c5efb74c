"""Prints instructions, for `plan` and for `dry-run --trace`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from ...compiler.plan import PlannedInstruction
from .terminal import printable

EFFECT_STYLES = {"block": "bold red", "redact": "bold magenta", "log": "bold yellow", "warn": "bold yellow"}
_OPCODE_STYLES = {"SCAN": "cyan", "IF": "blue", "JUMP": "blue", "RETURN": "green", "PASS": "green"}
_OPCODE_STYLES |= dict.fromkeys(("HIT", "FAIL", "REDACT", "REWRITE"), "red")
_WIDEST_OPERAND = 44


def place(file: str, line: int) -> str:
    return printable(f"{file}:{line}" if line else file)


def print_instructions(
    out: Console, instructions: Sequence[PlannedInstruction], remarks: Mapping[int, str] | None = None
) -> None:
    """Each rule's source line stands above its instructions. `remarks`, by address, stand beside them."""
    width = min(max(cell_len(printable(instruction.operand)) for instruction in instructions), _WIDEST_OPERAND)
    shown = None
    for instruction in instructions:
        source = (instruction.file, instruction.line, instruction.source)
        if instruction.file is not None and source != shown:
            where = place(instruction.file, instruction.line or 0)
            out.print(Text(f"          ; {where}  {printable(instruction.source or '')}", "dim"))
        shown = source
        operand = printable(instruction.operand)
        line = Text.assemble(
            (f"    {instruction.address:04}  ", "dim"),
            (f"{instruction.opcode:<14}", _OPCODE_STYLES.get(instruction.opcode.partition("_")[0], "magenta")),
            operand + " " * (width - cell_len(operand)),
            (f"  {instruction.jump:<9}", "blue"),
            (f"  {printable((remarks or {}).get(instruction.address, ''))}", "bold"),
        )
        line.rstrip()
        out.print(line)
