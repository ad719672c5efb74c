"""Instructions as people read them."""

from __future__ import annotations

from .opcodes import JUMP, OPCODES, SCAN_COMMAND, SCAN_PATHS, SCAN_TEXT, SCAN_WORDS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .pools import Place, Scan
    from .program import Program


class Line:
    """`place` is where the rule that the instruction serves was written."""

    __slots__ = ("address", "jump", "name", "operand", "place")

    def __init__(self, address: int, name: str, operand: str, jump: str, place: Place | None) -> None:
        self.address = address
        self.name = name
        self.operand = operand
        self.jump = jump
        self.place = place

    def __str__(self) -> str:
        return " ".join(filter(None, (f"{self.address:04} {self.name:<12}", self.operand, self.jump))).rstrip()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def disassemble(program: Program, address: int) -> Line:
    code, a, b = program.code[address]
    opcode = OPCODES[code]
    operand = ""
    if opcode.a == "scan":
        operand = _describe(program, program.scans[a])
    elif opcode.a == "term":
        operand = program.terms[a].source
    elif opcode.a:
        operand = (program.checks if opcode.a == "check" else program.gates)[a].id
    if opcode.b == "call":
        operand += f" in call {b + 1}"
    jump = "" if opcode.b != "target" else f"{'to' if code == JUMP else 'else'} {b:04}"
    place = program.source_map[address]
    return Line(address, opcode.name, operand, jump, None if place is None else program.places[place])


def _describe(program: Program, scan: Scan) -> str:
    if scan.opcode == SCAN_PATHS:
        return counted(len({glob for index in scan.rules for glob in program.gates[index].globs}), "glob")
    if scan.opcode == SCAN_COMMAND:
        return counted(sum(len(program.gates[index].phrases) for index in scan.rules), "phrase")
    if scan.opcode == SCAN_TEXT:
        return counted(len({pattern for index in scan.rules for pattern in program.checks[index].patterns}), "pattern")
    entries = sum(len(program.checks[index].entries) for index in scan.rules)
    return counted(entries, "word" if scan.opcode == SCAN_WORDS else "glob")
