"""When one forbidden phrase fires on every command that another does."""

from __future__ import annotations

from collections.abc import Sequence

from ...vm.shell.command import program_name
from ...vm.shell.phrase import redirection_at


def phrase_covers(short: Sequence[str], long: Sequence[str]) -> bool:
    """Both ways of matching must carry over: the unbroken run, and the program with its options in any order.

    So two spellings of one command never cover each other: `echo npm i` holds the run of only one.
    """
    if list(long[: len(short)]) != list(short):
        return False
    if len(short) == len(long):
        return True
    if any(word and redirection_at(word, 0) == word for word in long):
        return False
    from ...vm.shell.invocation import phrase_readings
    from ...vm.shell.wrappers import WRAPPERS

    for start, word in enumerate(long):
        if start == len(short):
            return False
        program = program_name(word)
        general = phrase_readings(program, list(short[start:]))
        for reading in phrase_readings(program, list(long[start:])):
            # A command has each step of its subcommand as a fact, where a phrase keeps only the last.
            paths = [fact for fact in reading.facts if fact[0] == "subcommand"]
            reading.facts.update(path[:length] for path in paths for length in range(2, len(path)))
            if not any(map(reading.includes, general)):
                return False
        if program not in WRAPPERS:
            break
    return True
