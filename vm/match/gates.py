"""Scanners for gates. Each gives, for a gate that is touched, pairs of its own entry and what that matched."""

from __future__ import annotations

from .. import limits
from ..errors import Unchecked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..program import Gate, Program
    from ..subjects import Evidence, History
    from .globs import PathSet

Touches = dict[int, list[tuple[str, str]]]


class PathScanner:
    def __init__(self, program: Program, gates: Sequence[int]) -> None:
        self._owners: dict[str, list[int]] = {}
        for index in gates:
            for glob in program.gates[index].globs:
                self._owners.setdefault(glob, []).append(index)
        self._globs = list(self._owners)
        self._sets: dict[bool, PathSet] = {}

    def scan(self, evidence: Evidence) -> Touches:
        if evidence.paths is None:
            raise Unchecked(evidence.unreadable or "the changed paths could not be collected")
        if evidence.ignore_case not in self._sets:
            from .globs import PathSet

            self._sets[evidence.ignore_case] = PathSet(self._globs, evidence.ignore_case)
        match = self._sets[evidence.ignore_case].match
        touches: Touches = {}
        for path in evidence.paths:
            for index in sorted(match(path)):
                touch = (self._globs[index], path)
                for gate in self._owners[touch[0]]:
                    earlier = touches.setdefault(gate, [])
                    if not earlier or earlier[-1][1] != path:
                        earlier.append(touch)
        return touches


class CommandScanner:
    def __init__(self, program: Program, gates: Sequence[int]) -> None:
        from ..shell import PhraseSet

        self._owners = [(index, phrase) for index in gates for phrase in program.gates[index].phrases]
        self._set = PhraseSet([list(words) for index in gates for words in program.gates[index].phrase_words])

    def scan(self, evidence: Evidence) -> Touches:
        if evidence.command is None:
            raise Unchecked(evidence.unreadable or "the command could not be collected")
        if len(evidence.command.encode(errors="replace")) > limits.COMMAND_BYTES:
            raise Unchecked(f"the command is over the limit of {limits.COMMAND_BYTES // limits.MIB} MiB")
        touches: Touches = {}
        for index, part in sorted(self._set.find(evidence.command).items()):
            gate, phrase = self._owners[index]
            touches.setdefault(gate, []).append((phrase, part))
        return touches


def ran_since_last_edit(gate: Gate, history: History, ignore_case: bool) -> bool:
    from ..shell import satisfies
    from .globs import PathSet

    watched = PathSet(gate.globs, ignore_case)
    phrases = [list(words) for words in gate.phrase_words]
    for kind, text in reversed(history):
        if kind == "edit" and watched.match(text):
            return False
        if kind == "command" and len(text) <= limits.COMMAND_BYTES and satisfies(phrases, text):
            return True
    return False
