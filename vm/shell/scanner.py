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


class Scanner:
    """A position in shell text.

    A fault raises nothing. It moves to the end of the text, so that every caller returns what it has read so far.
    """

    __slots__ = ("depth", "end", "faulty", "lookahead", "position", "text")

    def __init__(self, text: str, depth: int) -> None:
        self.text = text
        self.end = len(text)
        self.position = 0
        self.depth = depth
        self.faulty = False
        self.lookahead = 4 * len(text) + 4096

    def script(self) -> Node:
        """The whole text as commands."""
        raise NotImplementedError

    def substitution(self) -> Node:
        """Commands up to and including a closing parenthesis."""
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

    def matching(self, position: int, closer: str) -> int:
        """Look ahead for the bracket that closes the one just before `position`, or return -1.

        All looks share an allowance, so that hostile text cannot make them quadratic.
        """
        text, opener, start, level = self.text, _OPENERS[closer], position, 1
        while position < self.end:
            character = text[position]
            level += (character == opener) - (character == closer)
            if not level:
                break
            if character in "'\"":
                close = text.find("'", position + 1) if character == "'" else closing_quote(text, position + 1, '"')
                position = self.end if close < 0 else close
            position += 2 if character == "\\" else 1
        self.lookahead -= position - start
        if self.lookahead < 0:
            self.fault()
            return -1
        return -1 if level else position

    def arithmetic(self) -> Word | None:
        """Read `((...))`, unless what starts here is two subshells."""
        if not self.text.startswith("((", self.position):
            return None
        close = self.matching(self.position + 2, ")")
        if close < 0 or not self.text.startswith("))", close):
            return None
        self.position += 2
        inner = self.enclosed(")", quoted=True)
        if not self.take(")"):
            self.fault()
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
        scanner = type(self)(text, self.depth)
        scanner.descend()
        parts = scanner.template()
        self.faulty |= scanner.faulty
        return parts

    def enclosed(self, closer: str, *, quoted: bool) -> Word:
        """Text up to a closing bracket, in which blanks and operators are plain characters."""
        self.descend()
        text, end, opener, level = self.text, self.end, _OPENERS.get(closer), 1
        parts: Word = []
        while level and self.position < end:
            start = position = self.position
            while position < end and text[position] not in _ACTIVE_IN_BRACKETS:
                position += 1
            if position > start:
                parts.append(text[start:position])
                self.position = position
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
            inside = self._until(self.text.find("'", self.position + 1))
            # In arithmetic and in "${x:-'...'}", single quotes pair up but protect nothing.
            parts += ["'", *self.template_of(inside), "'"] if quoted else [Quoted(inside)]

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
        script = self.substitution()
        parts.append(Expansion(self.text[start : self.position], True, script=script))

    def _backticks(self, parts: Word, *, quoted: bool, escapable: str) -> None:
        start = self.position
        pieces = self._until(closing_quote(self.text, start + 1, "`")).split("\\\\")
        for character in escapable.replace("\\", ""):
            pieces = [piece.replace("\\" + character, character) for piece in pieces]
        scanner = type(self)("\\".join(pieces), self.depth)
        scanner.descend()
        parts.append(Expansion(self.text[start : self.position], quoted, script=scanner.script()))
        self.faulty |= scanner.faulty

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
                expansion.script = self.substitution()
        elif self.take("["):
            expansion.inner = self.enclosed("]", quoted=True)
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
