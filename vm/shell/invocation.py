"""A command as a set of facts, so that neither order nor spelling matters when a phrase is compared with it."""

from __future__ import annotations

from .command import plain_operator, plain_word, program_name
from .options import Option, is_option, options_of, table_name, takes_subcommand, with_subcommand
from .wrappers import split_at_command

Fact = tuple[str, ...]

# How many words before a subcommand may be taken for the values of options that no table lists.
_MOST_GUESSES = 8


class Invocation:
    """One reading of a command's arguments. `operands` keeps their order, which `facts` does not."""

    __slots__ = ("facts", "guessed", "operands")

    def __init__(self) -> None:
        self.facts: set[Fact] = set()
        self.operands: list[str] = []
        self.guessed = False

    def includes(self, phrase: Invocation) -> bool:
        remaining = iter(self.operands)
        return phrase.facts <= self.facts and all(operand in remaining for operand in phrase.operands)

    def add_operand(self, word: str) -> None:
        self.operands.append(plain_word(word))
        self.facts.add(("operand", self.operands[-1]))

    def add_redirections(self, redirections: list[tuple[str, str]]) -> None:
        for operator, target in redirections:
            if plain_operator(operator) == "<":
                self.add_operand(target)
            self.facts.add(("redirection", plain_operator(operator), plain_word(target)))


def command_readings(program: str, words: list[str]) -> list[Invocation]:
    """A command's readings: more than one where an unlisted option may or may not take the word after it."""
    own, inner = split_at_command(program, words)
    readings = [_read(program, own, 0, is_phrase=False)]
    while readings[-1].guessed and len(readings) <= _MOST_GUESSES:
        readings.append(_read(program, own, len(readings), is_phrase=False))
    return _with_inner(readings, inner, is_phrase=False)


def phrase_readings(program: str, words: list[str]) -> list[Invocation]:
    """A phrase's readings: a word after an unlisted option is an operand in one, and its value in the other."""
    own, inner = split_at_command(program, words)
    plain, greedy = _read(program, own, 0, is_phrase=True), _read(program, own, len(own), is_phrase=True)
    return _with_inner([plain] if plain.facts == greedy.facts else [plain, greedy], inner, is_phrase=True)


def _with_inner(readings: list[Invocation], words: list[str], *, is_phrase: bool) -> list[Invocation]:
    """Add the command that a wrapper runs, keeping its options apart: `sudo sed -i` is not `sudo -i`."""
    if words:
        inner = _read(program_name(words[0]), words, 0, is_phrase=is_phrase)
        for reading in readings:
            reading.operands += inner.operands
            reading.facts.update(fact if fact[0] == "operand" else ("inner", *fact) for fact in inner.facts)
    return readings


def _read(program: str, words: list[str], values: int, *, is_phrase: bool) -> Invocation:
    """Read the arguments, taking the first `values` doubtful words for values."""
    result = Invocation()
    facts = result.facts
    path = table_name(program)
    options = options_of(path)
    wants_subcommand = takes_subcommand(path) or not options.known
    unlisted = None
    only_operands = False
    index = 1
    while index < len(words):
        word = words[index]
        if is_option(word) and not only_operands:
            found: list[Option] = []
            only_operands = word == "--"
            index = index + 1 if only_operands else options.read(words, index, found)
            if only_operands:
                facts.add(("option", "--"))
            unlisted = None
            for name, typed, value in found:
                facts.update(("option", each) for each in name.split("+"))
                if not is_phrase:
                    facts.add(("option", typed))
                if value is not None:
                    facts.add(("value", name, plain_word(value)))
                unlisted = name if value is None and name not in options.names else None
            continue
        index += 1
        owner, unlisted = unlisted, None
        doubtful = owner is not None or (not is_phrase and word.startswith(("$", "`", "+")))
        skipped = doubtful and values > 0 and (is_phrase or wants_subcommand)
        if owner is not None and (skipped or not is_phrase):
            facts.add(("value", owner, plain_word(word)))
        if skipped:
            values -= 1
            if is_phrase or options.known:
                continue
        elif wants_subcommand:
            result.guessed |= doubtful
            if options.known:
                path = with_subcommand(path, word)
                steps = path.split(" ")
                if is_phrase:
                    facts -= {fact for fact in facts if fact[0] == "subcommand"}
                facts.update(("subcommand", *steps[1:length]) for length in range(2, len(steps) + 1))
                options, wants_subcommand = options_of(path), takes_subcommand(path)
                continue
            wants_subcommand = False
            if word.replace("-", "").replace("_", "").replace(":", "").isalnum():
                facts.add(("subcommand", word))
        result.add_operand(word)
    return result
