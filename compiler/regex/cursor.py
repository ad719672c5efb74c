"""A place in a pattern, with the flags in force there."""

import re

from . import properties
from .charsets import negate
from .tree import Ranges, RegexError

WHITE_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))

_IGNORED = re.compile(f"(?:[{WHITE_SPACE}]|#[^\n]*)*")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_QUOTED_CHARACTERS = 60


class Cursor:
    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.at = 0
        self.flags = frozenset("u")

    def peek(self) -> str:
        """The next character, or nothing at the end."""
        return self.pattern[self.at : self.at + 1]

    def next(self) -> str:
        char = self.peek()
        self.at += len(char)
        return char

    def take(self, *choices: str) -> str:
        """Step over the first of the choices that comes next, and return it."""
        for choice in choices:
            if self.pattern.startswith(choice, self.at):
                self.at += len(choice)
                return choice
        return ""

    def take_run(self, allowed: str) -> str:
        """Step over allowed characters, and anything that `(?x)` ignores among them."""
        run = []
        while (char := self.skip_ignored()) and char in allowed:
            run.append(self.next())
        return "".join(run)

    def skip_ignored(self) -> str:
        """Under `(?x)`, step over white space and comments. Return the character that comes next."""
        if "x" in self.flags and (ignored := _IGNORED.match(self.pattern, self.at)):
            self.at = ignored.end()
        return self.peek()

    def resolve(self, ranges: Ranges, start: int, *, negated: bool = False) -> Ranges:
        """Apply the case flag, and then negation, to the class that was read from `start`."""
        if "i" in self.flags:
            ranges = properties.ignoring_case(ranges, ascii="u" not in self.flags)
        if negated:
            self.require_unicode(start)
            return negate(ranges)
        return ranges

    def require_unicode(self, start: int) -> None:
        if "u" not in self.flags:
            raise self.error(
                "{} could match part of a character under `(?-u)`", start, "move it out of the `(?-u)` group"
            )

    def error(self, message: str, start: int, help: str, end: int | None = None) -> RegexError:
        """An error for the text from `start` to `end`, or to here. That text replaces `{}` in the message."""
        end = self.at if end is None else end
        text = self.pattern[start:end]
        if len(text) > _QUOTED_CHARACTERS:
            text = text[:_QUOTED_CHARACTERS] + "..."
        shown = _UNPRINTABLE.sub(lambda match: f"\\x{{{ord(match[0]):X}}}", text)
        return RegexError(message.replace("{}", f"`{shown}`"), start, end, help)
