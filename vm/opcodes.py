"""The instruction set. An instruction is `(opcode, a, b)`; the numbers are part of the compiled file's format."""

from __future__ import annotations

from .vocabulary import (
    COMMAND,
    EDIT_TARGET,
    MOMENTS,
    OUTPUT,
    READ_TARGET,
    SESSION,
    STAGES,
    STOP_MOMENTS,
    TOOL_OUTPUT,
    TOOL_USE,
    VERIFIER,
)

Instruction = tuple[int, int, int]

RETURN = 0
JUMP = 1
SCAN_TOOL = 2
SCAN_TEXT = 3
SCAN_WORDS = 4
SCAN_PATHS = 5
SCAN_COMMAND = 6
IF_ANY = 7
IF_MATCH = 8
HIT = 9
REDACT = 10
REWRITE = 11
IF_ALLOWED = 12
ASK = 13
AWAIT = 14
IF_FLAGGED = 15
IF_TOUCHED = 16
IF_RAN = 17
PASS = 18
FAIL = 19
DELEGATE = 20
SETTLE = 21
IF_TOOL = 22
IF_ARG = 23
IF_FIRED = 24


class Opcode:
    """What the verifier and the disassembler know of an opcode.

    `a` names the pool that the first operand indexes. `b` is `target` for a jump, which an `IF_` takes when its test
    is false, or `call` for the number of an outside call. An unused operand is 0.
    """

    __slots__ = ("a", "b", "entries", "meaning", "name", "rule_types")

    def __init__(
        self, name: str, a: str, b: str, entries: tuple[str, ...], rule_types: tuple[str, ...], meaning: str
    ) -> None:
        self.name = name
        self.a = a
        self.b = b
        self.entries = entries
        self.rule_types = rule_types
        self.meaning = meaning


_ANYWHERE = (*STAGES, *MOMENTS)
_REWRITABLE = (OUTPUT, TOOL_OUTPUT)
_WITH_PATHS = (EDIT_TARGET, READ_TARGET, *STOP_MOMENTS)
_SUSPENDING = (SESSION, VERIFIER)
_TEXT = ("regex", "blocklist")
_LOCAL = (*_TEXT, "tool_pattern")
_ASYNC = ("llm_judge", "mcp", "moderation")
_DELEGATED = ("judge", "verifier")
_GLOBBED = ("path", "command_if_changed", *_DELEGATED)
_DECIDED = ("path", "command", "command_if_changed")

# fmt: off
OPCODES = {
    RETURN: Opcode("RETURN", "", "", _ANYWHERE, (),
                   "End with the verdict reached so far."),
    JUMP: Opcode("JUMP", "", "target", _ANYWHERE, (),
                 "Go to the target."),
    SCAN_TOOL: Opcode("SCAN_TOOL", "scan", "", (TOOL_USE,), ("tool_pattern",),
                      "Match the tool's name against all the scan's globs, and note the candidates."),
    SCAN_TEXT: Opcode("SCAN_TEXT", "scan", "", STAGES, ("regex",),
                      "Pass over the content once for all the scan's patterns, and note the candidates."),
    SCAN_WORDS: Opcode("SCAN_WORDS", "scan", "", STAGES, ("blocklist",),
                       "Pass over the content for all the scan's words, and note the candidates."),
    SCAN_PATHS: Opcode("SCAN_PATHS", "scan", "", _WITH_PATHS, _GLOBBED,
                       "Match each path against all the scan's globs, and note the candidates."),
    SCAN_COMMAND: Opcode("SCAN_COMMAND", "scan", "", (COMMAND,), ("command",),
                         "Read the command once for all the scan's phrases, and note the candidates."),
    IF_ANY: Opcode("IF_ANY", "", "target", _ANYWHERE, (),
                   "Test whether the scans noted any candidate."),
    IF_MATCH: Opcode("IF_MATCH", "check", "target", STAGES, _LOCAL,
                     "Test whether the check is a candidate and one of its entries matches exactly."),
    HIT: Opcode("HIT", "check", "", STAGES, (*_LOCAL, *_ASYNC),
                "Record a hit, which blocks or is logged."),
    REDACT: Opcode("REDACT", "check", "", _REWRITABLE, _TEXT,
                   "Record a hit and mark every match of the check. Block if one cannot be replaced in place."),
    REWRITE: Opcode("REWRITE", "", "", _REWRITABLE, (),
                    "Replace what was marked. Later instructions see the new content."),
    IF_ALLOWED: Opcode("IF_ALLOWED", "", "target", STAGES, (),
                       "Test whether nothing has blocked."),
    ASK: Opcode("ASK", "check", "call", STAGES, _ASYNC,
                "Add the check to an outside call."),
    AWAIT: Opcode("AWAIT", "", "", (*STAGES, *_SUSPENDING), (),
                  "Suspend with the queued requests, until the runtime resumes with their answers."),
    IF_FLAGGED: Opcode("IF_FLAGGED", "check", "target", STAGES, _ASYNC,
                       "Test whether the check's answer objects, or is an error under `on_error: block`."),
    IF_TOOL: Opcode("IF_TOOL", "term", "target", (TOOL_USE, TOOL_OUTPUT), (),
                    "Test whether the tool's name matches the term's glob."),
    IF_ARG: Opcode("IF_ARG", "term", "target", (TOOL_USE,), (),
                   "Test whether a value at the term's path matches its glob or its pattern."),
    IF_FIRED: Opcode("IF_FIRED", "term", "target", STAGES, (),
                     "Test whether the check that the term names had a hit earlier in the session."),
    IF_TOUCHED: Opcode("IF_TOUCHED", "gate", "target", MOMENTS, (*_GLOBBED, "command"),
                       "Test whether a scan matched one of the gate's globs or phrases."),
    IF_RAN: Opcode("IF_RAN", "gate", "target", (SESSION,), ("command_if_changed",),
                   "Test whether a required command ran after the last edit to a path that the gate watches."),
    PASS: Opcode("PASS", "gate", "", MOMENTS, _DECIDED,
                 "Give the gate the outcome `pass`."),
    FAIL: Opcode("FAIL", "gate", "", MOMENTS, _DECIDED,
                 "Give the gate the outcome `fail`, or `unknown` if its evidence is missing."),
    DELEGATE: Opcode("DELEGATE", "gate", "", _SUSPENDING, _DELEGATED,
                     "Queue the gate's model or script, or give it `not_run` if the cap is reached."),
    SETTLE: Opcode("SETTLE", "gate", "", _SUSPENDING, _DELEGATED,
                   "Take the answer for the gate, if it was queued, as its outcome."),
}
# fmt: on

REFERENCE = tuple((op.name, ", ".join(filter(None, (op.a, op.b))), op.meaning) for op in OPCODES.values())
