"""A verified program, and its file format: one header line with a magic, a version and a digest, then JSON."""

from __future__ import annotations

import json
from _blake2 import blake2b  # what hashlib itself uses, without the cost of loading OpenSSL

from .errors import ProgramError
from .match.scanners import Scanners
from .pools import Check, Gate, Pattern, Place, Scan, Term, is_list_of
from .verifier import verify

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .opcodes import Instruction

__all__ = ["Program", "ProgramError", "is_compiled"]

MAGIC = b"\x89OTARI"
FORMAT_VERSION = 1
_LISTS = ("checks", "classes", "code", "files", "gates", "patterns", "places", "scans", "source_map", "terms")


def is_compiled(data: bytes) -> bool:
    """Whether these bytes, or the first of them, are meant as a compiled program. No UTF-8 text starts this way."""
    return bool(data) and MAGIC.startswith(data[: len(MAGIC)])


def _digest(body: bytes) -> bytes:
    return blake2b(body, digest_size=32).hexdigest().encode()


class Program:
    """Instructions, their constant pools and a source map. There is no way to build one that skips the verifier."""

    def __init__(self, document: Any) -> None:
        if not isinstance(document, dict) or sorted(document) != sorted((*_LISTS, "entries")):
            raise ProgramError("its sections are not those of a program")
        if not all(isinstance(document[name], list) for name in _LISTS) or not isinstance(document["entries"], dict):
            raise ProgramError("one of its sections has the wrong type")
        if not all(is_list_of(int, instruction) and len(instruction) == 3 for instruction in document["code"]):
            raise ProgramError("an instruction is not three integers")
        self._document = document
        self.files: list[str] = document["files"]
        self.places = [Place.from_fields(fields) for fields in document["places"]]
        # A class is the code points at which membership changes, starting from outside.
        self.classes: list[list[int]] = document["classes"]
        self.patterns = [Pattern.from_fields(fields) for fields in document["patterns"]]
        self.checks = [Check.from_fields(fields) for fields in document["checks"]]
        self.terms = [Term.from_fields(fields) for fields in document["terms"]]
        self.gates = [Gate.from_fields(fields) for fields in document["gates"]]
        self.scans = [Scan.from_fields(fields) for fields in document["scans"]]
        self.code: list[Instruction] = [tuple(instruction) for instruction in document["code"]]
        # For each instruction, the place of the rule that it serves, or None if it serves many.
        self.source_map: list[int | None] = document["source_map"]
        self.entries = verify(self, document["entries"])
        self.scanners = Scanners(self)

    @classmethod
    def from_bytes(cls, data: bytes) -> Program:
        header, newline, body = data.partition(b"\n")
        fields = header.split(b" ")
        if not is_compiled(data):
            raise ProgramError("it is not a compiled policy")
        if not newline or len(fields) != 3 or fields[0] != MAGIC or not fields[1].isdigit():
            raise ProgramError("its header is cut short or damaged")
        if fields[1] != b"%d" % FORMAT_VERSION:
            raise ProgramError(
                f"it has format version {fields[1][:9].decode()}, and this release reads version {FORMAT_VERSION}"
            )
        if fields[2] != _digest(body):
            raise ProgramError("its digest does not match, so it was cut short or altered")
        try:
            document = json.loads(body)
        except (ValueError, RecursionError):
            raise ProgramError("its body is not JSON") from None
        return cls(document)

    def to_bytes(self) -> bytes:
        body = json.dumps(self._document, sort_keys=True, separators=(",", ":")).encode() + b"\n"
        return b"%s %d %s\n%s" % (MAGIC, FORMAT_VERSION, _digest(body), body)

    def __reduce__(self) -> tuple[Callable[[bytes], Program], tuple[bytes]]:
        return Program.from_bytes, (self.to_bytes(),)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and self.to_bytes() == other.to_bytes()

    def __hash__(self) -> int:
        return hash(self.to_bytes())

    def __repr__(self) -> str:
        return f"<Program: {len(self.checks)} checks, {len(self.gates)} gates, {len(self.code)} instructions>"
