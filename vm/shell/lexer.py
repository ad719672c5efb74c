"""The lower half of the parser: words, with their quotes and expansions."""

from __future__ import annotations

from .. import limits
from .escapes import closing_quote, unescape
from .syntax import Expansion, Node, Quoted, Word, as_written

WORD_ENDS = frozenset(" \t\r\n;&|()<>")
NAME_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")
_ACTIVE_IN_QUOTES = frozenset('\\"$`')
_ACTIVE = WORD_ENDS | _ACTIVE_IN_QUOTES | {"'"}
_ACTIVE_IN_BRACKETS = _ACTIVE_IN_QUOTES | frozenset("'(){}[]<>")
_SPECIAL_PARAMETERS = frozenset("@*#?-$!0123456789")
_OPENERS = {")": "(", "]": "["}


class Lexer:
    """A position in shell text.

    A fault raises nothing. It moves to the end of the text, so that every caller returns what it has read so far.
    """

    __slots__ = ("allowance", "depth", "end", "faulty", "position", "text")

    def __init__(self, text: str, depth: int) -> None:
        self.text = text
        self.end = len(text)
        self.position = 0
        self.depth = depth
        self.faulty = False
        self.allowance = 4 * len(text) + 64 * limits.KIB

    def script(self) -> Node:
        """The whole text as commands."""
        raise NotImplementedError

    def substitution(self, closer: str) -> Node:
        """Commands up to and including a closing bracket."""
        raise NotImplementedError

    def fault(self) -> None:
        self.faulty = True
        self.position = self.end

    def descend(self) -> None:
        self.depth += 1
        if self.depth > limits.NESTING:
            self.fault()

    def peek(self, offset: int = 0) -> str:
        position = self.position + offset
        return self.text[position] if position < self.end else ""

    def take(self, token: str) -> bool:
        if self.text.startswith(token, self.position):
            self.position += len(token)
            return True
        return False

    def name_end(self, position: int) -> int:
        text, end = self.text, self.end
        while position < end and text[position] in NAME_CHARACTERS:
            position += 1
        return position

    def attempt(self, opener: str, closer: str, followers: tuple[str, ...]) -> Word | None:
        """Read bracketed arithmetic if one of `followers` comes after it, and otherwise go back.

        All that is read twice shares one allowance, so that hostile text cannot make the work grow faster than it does.
        """
        start, was_faulty = self.position, self.faulty
        if not self.take(opener):
            return None
        inner = self.enclosed(closer, quoted=True)
        if self.text.startswith(followers, self.position):
            return inner
        self.allowance -= self.position - start
        if self.allowance < 0:
            self.fault()
        else:
            self.position, self.faulty = start, was_faulty
        return None

    def arithmetic(self) -> Word | None:
        """Read `((...))`, unless what starts here is two subshells."""
        inner = self.attempt("((", ")", (")",))
        if inner is not None:
            self.position += 1
        return inner

    def word(self) -> Word:
        """The word that starts here, which is empty at a blank or an operator."""
        text, end = self.text, self.end
        parts: Word = []
        while self.position < end:
            start = position = self.position
            while position < end and text[position] not in _ACTIVE:
                position += 1
            if position > start:
                parts.append(text[start:position])
                self.position = position
            character = text[position : position + 1]
            if character == "(" and position > start and text[position - 1] in "?*+@!":
                self.position += 1
                parts += ["(", *self.enclosed(")", quoted=False), ")"]
            elif character in ("<", ">") and self.peek(1) == "(":
                self._process_substitution(parts)
            elif not character or character in WORD_ENDS:
                break
            else:
                self._active(parts, quoted=False)
        return parts

    def template(self, closer: str = "") -> Word:
        """The inside of double quotes or, with no `closer`, the body of a heredoc that expands."""
        text, end = self.text, self.end
        parts: Word = []
        while self.position < end:
            start = position = self.position
            while position < end and text[position] not in _ACTIVE_IN_QUOTES:
                position += 1
            if position > start:
                parts.append(Quoted(text[start:position]))
                self.position = position
            character = self.peek()
            if character == "$":
                self._dollar(parts, quoted=True)
            elif character == "`":
                self._backticks(parts, quoted=True, escapable="$`\\" + closer)
            elif character == "\\" and self.peek(1) in ("$", "`", "\\", "\n", closer or "$"):
                self._backslash(parts)
            elif character:
                self.position += 1
                if character == closer:
                    return parts or [Quoted()]
                parts.append(Quoted(character))
        if closer:
            self.fault()
        return parts

    def template_of(self, text: str) -> Word:
        scanner = self._inner(text)
        parts = scanner.template()
        self._rejoin(scanner)
        return parts

    def _inner(self, text: str) -> Lexer:
        """A scanner for a piece of this text that must be read a second time, out of the same allowance."""
        scanner = type(self)(text, self.depth)
        scanner.allowance = self.allowance - len(text)
        scanner.descend()
        if scanner.allowance < 0:
            scanner.fault()
        return scanner

    def _rejoin(self, inner: Lexer) -> None:
        self.allowance = inner.allowance
        self.faulty |= inner.faulty

    def enclosed(self, closer: str, *, quoted: bool) -> Word:
        """Text up to a closing bracket, in which blanks and operators are plain characters."""
        self.descend()
        text, end, opener, level = self.text, self.end, _OPENERS.get(closer), 1
        parts: Word = []
        # In arithmetic and in "${x:-'...'}", single quotes hide brackets but do not stop expansion.
        hidden = False
        while level and self.position < end:
            start = position = self.position
            while position < end and text[position] not in _ACTIVE_IN_BRACKETS:
                position += 1
            if position > start:
                parts.append(text[start:position])
                self.position = position
            elif (quoted and text[position] == "'") or (hidden and text[position] not in "$`"):
                hidden ^= text[position] == "'"
                parts.append(text[position])
                self.position += 1
            elif text[position] in "\\\"$`'":
                self._active(parts, quoted=quoted)
            elif not quoted and text.startswith(("<(", ">("), position):
                self._process_substitution(parts)
            else:
                self.position += 1
                level += (text[position] == opener) - (text[position] == closer)
                if level:
                    parts.append(text[position])
        if level:
            self.fault()
        self.depth -= 1
        return parts

    def _active(self, parts: Word, *, quoted: bool) -> None:
        character = self.peek()
        if character == "\\":
            self._backslash(parts)
        elif character == "$":
            self._dollar(parts, quoted=quoted)
        elif character == "`":
            self._backticks(parts, quoted=quoted, escapable="$`\\")
        elif character == '"':
            self.position += 1
            parts += self.template('"')
        else:
            parts.append(Quoted(self._until(self.text.find("'", self.position + 1))))

    def _until(self, close: int) -> str:
        """What lies between the quote here and the one at `close`, which is -1 if there is none."""
        start = self.position + 1
        if close < 0:
            self.fault()
            return self.text[start:]
        self.position = close + 1
        return self.text[start:close]

    def _backslash(self, parts: Word) -> None:
        escaped = self.peek(1)
        self.position += 1 + len(escaped)
        if escaped != "\n":
            parts.append(Quoted(escaped or "\\"))

    def _process_substitution(self, parts: Word) -> None:
        start = self.position
        self.position += 2
        script = self.substitution(")")
        parts.append(Expansion(self.text[start : self.position], True, script=script))

    def _backticks(self, parts: Word, *, quoted: bool, escapable: str) -> None:
        start = self.position
        pieces = self._until(closing_quote(self.text, start + 1, "`")).split("\\\\")
        for character in escapable.replace("\\", ""):
            pieces = [piece.replace("\\" + character, character) for piece in pieces]
        scanner = self._inner("\\".join(pieces))
        parts.append(Expansion(self.text[start : self.position], quoted, script=scanner.script()))
        self._rejoin(scanner)

    def _dollar(self, parts: Word, *, quoted: bool) -> None:
        start = self.position
        self.position += 1
        while self.take("\\\n"):
            pass
        character = self.peek()
        if character == "'" and not quoted:
            inside = self._until(closing_quote(self.text, self.position + 1, "'"))
            parts.append(Quoted(unescape(inside).partition("\0")[0]))
            return
        if character == '"' and not quoted:
            return
        expansion = Expansion("", quoted)
        if character == "(":
            inner = self.arithmetic()
            if inner is not None:
                expansion.inner = inner
            elif self.take("("):
                expansion.script = self.substitution(")")
        elif self.take("["):
            expansion.inner = self.enclosed("]", quoted=True)
        elif character == "{" and self.peek(1) in (" ", "\t", "\n", "|"):
            self.position += 2
            expansion.script = self.substitution("}")
        elif self.take("{"):
            self._parameter(expansion)
        elif character in _SPECIAL_PARAMETERS or character in NAME_CHARACTERS:
            end = self.position + 1 if character in _SPECIAL_PARAMETERS else self.name_end(self.position)
            expansion.name = self.text[self.position : end]
            self.position = end
        else:
            parts.append(Quoted("$"))
            return
        expansion.text = self.text[start : self.position]
        parts.append(expansion)

    def _parameter(self, expansion: Expansion) -> None:
        start = self.position
        self.position = start + 1 if self.peek() in ("@", "*") else self.name_end(start)
        name = self.text[start : self.position]
        subscript = self.enclosed("]", quoted=True) if name and self.take("[") else []
        operator = next((each for each in (":-", ":=", ":+", "-", "=", "+") if self.take(each)), "")
        inner = self.enclosed("}", quoted=expansion.quoted)
        expansion.inner = inner
        if any(isinstance(part, Expansion) for part in subscript):
            expansion.inner = subscript + inner
        elif operator or not inner:
            expansion.name, expansion.index, expansion.operator = name, as_written(subscript), operator
