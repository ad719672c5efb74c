"""Forbidden phrases, matched generously against everything that a command would run."""

from .command import Command, program_name
from .invocation import Fact, Invocation, command_readings, phrase_readings
from .phrase import redirection_at
from .reader import read
from .runs import Runs
from .wrappers import WRAPPERS

# One program's phrases, each under its rarest fact. A phrase that is the bare program is under `()`.
_Index = dict[Fact, list[tuple[int, Invocation]]]


class PhraseIndex:
    """Phrases in a trie for unbroken runs, and by program for all other spellings."""

    __slots__ = ("_by_program", "_indexes", "_loose", "_phrases", "_runs")

    def __init__(self, phrases: list[list[str]]) -> None:
        self._phrases = phrases
        self._runs = Runs(phrases)
        self._loose: list[Runs] = []
        self._indexes: dict[str, _Index] = {}
        self._by_program: dict[str, list[tuple[int, int]]] = {}
        for number, phrase in enumerate(phrases):
            # `sudo rm -rf` is also a phrase about `rm`, behind `sudo`.
            for start, word in enumerate(phrase):
                self._by_program.setdefault(program_name(word), []).append((number, start))
                if program_name(word) not in WRAPPERS:
                    break

    def find(self, command: str) -> dict[int, str]:
        script = read(command)
        found: dict[int, str] = {}
        for simple in script.commands:
            for row, program in simple.rows():
                for number in self._runs.find(row, program):
                    found.setdefault(number, simple.text)
            if simple.words and (name := program_name(simple.words[0])) in self._by_program:
                self._find_invocations(name, simple, found)
        for text in script.unread:
            self._find_loosely(text, found)
        return dict(sorted(found.items()))

    def _find_invocations(self, program: str, command: Command, found: dict[int, str]) -> None:
        index = self._indexes.get(program) or self._index(program)
        for reading in command_readings(program, command.words):
            reading.add_redirections(command.redirections)
            reading.facts.update(("wrapper", name) for name in command.wrappers)
            for fact in ((), *reading.facts):
                for number, phrase in index.get(fact, ()):
                    if number not in found and reading.includes(phrase):
                        found[number] = command.text

    def _index(self, program: str) -> _Index:
        entries = []
        uses: dict[Fact, int] = {}
        for number, start in self._by_program[program]:
            phrase = self._phrases[number]
            words, redirections = _without_redirections(phrase[start:])
            for reading in phrase_readings(program, words):
                reading.add_redirections(redirections)
                reading.facts.update(("wrapper", program_name(word)) for word in phrase[:start])
                entries.append((number, reading))
                for fact in reading.facts:
                    uses[fact] = uses.get(fact, 0) + 1
        index: _Index = {}
        for number, reading in entries:
            index.setdefault(min(reading.facts, key=uses.__getitem__, default=()), []).append((number, reading))
        self._indexes[program] = index
        return index

    def _find_loosely(self, text: str, found: dict[int, str]) -> None:
        """In text that did not parse, a quote may join two words or part them, so both are tried."""
        fillers = ("", " ")
        if not self._loose:
            self._loose = [Runs([_loose_words(" ".join(each), filler) for each in self._phrases]) for filler in fillers]
        for filler, runs in zip(fillers, self._loose, strict=True):
            words = _loose_words(text, filler)
            for number, start in runs.find(words, None).items():
                length = len(_loose_words(" ".join(self._phrases[number]), filler))
                found.setdefault(number, " ".join(words[start : start + length]))


def _without_redirections(phrase: list[str]) -> tuple[list[str], list[tuple[str, str]]]:
    words, redirections = phrase[:1], []
    index = 1
    while index < len(phrase):
        word = phrase[index]
        if word and redirection_at(word, 0) == word and index + 1 < len(phrase):
            redirections.append((word, phrase[index + 1]))
            index += 2
        else:
            words.append(word)
            index += 1
    return words, redirections


def _loose_words(text: str, filler: str) -> list[str]:
    table = {ord(character): f" {character} " for character in ";&|()<>`"}
    table |= dict.fromkeys(map(ord, "'\"\\"), filler) | {ord("\n"): " ; ", ord("\t"): " ", ord("\r"): " "}
    text = text.replace("\\\n", "").replace("$'", "'").replace('$"', '"')
    if filler:
        text = text.replace("\\n", "\n")
        table |= dict.fromkeys(map(ord, "={},"), filler)
    return [word for word in text.translate(table).split(" ") if word]
