"""Conditions to jumps."""

from __future__ import annotations

from ...vm import opcodes as op
from ...vm.program import Term
from .. import ir
from ..conditions import And, ArgumentIs, ArgumentMatches, Condition, Fired, Not, Or, ToolIs, parse_condition, spell
from .assembler import Assembler, Label


def lower_condition(out: Assembler, index: int, check: ir.Check, otherwise: Label) -> None:
    """Code that goes on if the check's condition holds, and jumps if it does not."""
    if check.when is not None:
        _jump(out, out.place_of(index), parse_condition(check.when.value).tree, False, otherwise)


def _jump(out: Assembler, place: int, condition: Condition, when: bool, target: Label) -> None:
    """Jumps if the condition's value is `when`, testing no more terms than it must."""
    if isinstance(condition, Not):
        _jump(out, place, condition.item, not when, target)
    elif isinstance(condition, And | Or):
        decisive, past = isinstance(condition, Or), Label()
        for item in condition.items[:-1]:
            _jump(out, place, item, decisive, target if decisive == when else past)
        _jump(out, place, condition.items[-1], when, target)
        out.put(past)
    else:
        opcode, fields = _test(out, condition)
        term = out.add("terms", Term(source=spell(condition), place=place, **fields))
        out.emit(opcode, term, (past := Label()) if when else target)
        if when:
            out.emit(op.JUMP, b=target)
            out.put(past)


def _test(out: Assembler, term: ToolIs | ArgumentIs | ArgumentMatches | Fired) -> tuple[int, dict[str, object]]:
    match term:
        case ToolIs(glob):
            return op.IF_TOOL, {"text": glob}
        case ArgumentIs(path, glob):
            return op.IF_ARG, {"path": list(path), "text": glob}
        case ArgumentMatches(path, pattern):
            return op.IF_ARG, {"path": list(path), "pattern": out.pattern(pattern)}
        case Fired(check_id):
            return op.IF_FIRED, {"text": check_id}
