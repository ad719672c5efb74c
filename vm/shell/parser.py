"""The upper half of the parser: Bash's grammar of commands, by recursive descent."""

from .lexer import WORD_ENDS, Lexer
from .phrase import redirection_at
from .syntax import (
    Assignment,
    Chain,
    Enclosed,
    Expansion,
    Function,
    Loop,
    Node,
    Quoted,
    Redirected,
    Redirection,
    Simple,
    Word,
    as_written,
)

DECLARATIONS = frozenset(("declare", "export", "local", "readonly", "typeset"))
_CLOSERS = frozenset(("then", "elif", "else", "fi", "do", "done", "esac", "}"))
_OPENERS = frozenset(("{", "if", "while", "until", "for", "select", "case", "[["))
_LONGEST_KEYWORD = len("function")


def _sequence(items: list[Node]) -> Node:
    return items[0] if len(items) == 1 else Chain(items, [";"] * (len(items) - 1))


class Parser(Lexer):
    __slots__ = ("heredocs", "in_substitution")

    def __init__(self, text: str, depth: int) -> None:
        super().__init__(text, depth)
        self.heredocs: list[Redirection] = []
        self.in_substitution = False

    def script(self) -> Node:
        body = self._list()
        if self.position < self.end or self.heredocs:
            self.fault()
        return body

    def substitution(self, closer: str) -> Node:
        self.descend()
        waiting, was_inside = self.heredocs, self.in_substitution
        self.heredocs, self.in_substitution = [], True
        body = self._list()
        if not self.take(closer):
            self.fault()
        waiting += self.heredocs
        self.heredocs, self.in_substitution = waiting, was_inside
        self.depth -= 1
        return body

    def _blanks(self) -> str:
        """Pass blanks and a comment, and return the next character."""
        text, end, position = self.text, self.end, self.position
        while position < end:
            character = text[position]
            if character in " \t\r":
                position += 1
            elif character == "\\" and text.startswith("\n", position + 1):
                position += 2
            elif character == "#":
                newline = text.find("\n", position)
                position = end if newline < 0 else newline
            else:
                self.position = position
                return character
        self.position = end
        return ""

    def _lines(self) -> str:
        """Pass blanks and line ends, with the heredocs that start at them."""
        while (character := self._blanks()) == "\n":
            self.position += 1
            waiting, self.heredocs = self.heredocs, []
            for heredoc in waiting:
                self._heredoc(heredoc)
        return character

    def _keyword(self) -> str:
        """The next word, if it is short enough to be a reserved one."""
        self._blanks()
        window = self.text[self.position : self.position + _LONGEST_KEYWORD + 1]
        for length, character in enumerate(window):
            if character in WORD_ENDS or (character == "\\" and self._continues_to_blank(length)):
                return window[:length]
        return window

    def _continues_to_blank(self, offset: int) -> bool:
        return self.peek(offset + 1) == "\n" and self.peek(offset + 2) in WORD_ENDS

    def _accept(self, keyword: str) -> bool:
        return self._keyword() == keyword and self.take(keyword)

    def _expect(self, token: str) -> None:
        self._blanks()
        if not (self.take(token) if token in WORD_ENDS else self._accept(token)):
            self.fault()

    def _required_word(self) -> Word:
        self._blanks()
        word = self.word()
        if not word:
            self.fault()
        return word

    def _at_case_end(self) -> bool:
        return self.text.startswith((";;", ";&"), self.position)

    def _at_closer(self) -> bool:
        character = self.peek()
        if character == "}" and self.in_substitution:
            return True
        return character in "tefd}" and self._keyword() in _CLOSERS

    def _list(self) -> Node:
        items: list[Node] = []
        while self._lines() not in ("", ")") and not self._at_case_end() and not self._at_closer():
            item = self._and_or()
            character = self._blanks()
            items.append(Enclosed("background", item) if character == "&" else item)
            if character in (";", "&") and not self._at_case_end():
                self.position += 1
            elif character != "\n":
                break
        return _sequence(items)

    def _and_or(self) -> Node:
        items, operators = [self._pipeline()], []
        while self._blanks() and (operator := self.text[self.position : self.position + 2]) in ("&&", "||"):
            self.position += 2
            self._lines()
            operators.append(operator)
            items.append(self._pipeline())
        return Chain(items, operators) if operators else items[0]

    def _pipeline(self) -> Node:
        negated = False
        while (keyword := self._keyword()) == "!" or (keyword == "time" and self._times_compound()):
            if keyword == "!":
                self.position += 1
                negated = True
        items = [self._command(keyword)]
        while self._blanks() == "|" and self.peek(1) != "|":
            self.position += 2 if self.peek(1) == "&" else 1
            self._lines()
            items.append(self._command(self._keyword()))
        node = items[0] if len(items) == 1 else Chain(items, ["|"] * (len(items) - 1))
        return Enclosed("negated", node) if negated else node

    def _times_compound(self) -> bool:
        """Pass `time` before anything but a program, where it is read as the wrapper of that name."""
        start = self.position
        self.take("time")
        self._accept("-p")
        if self._at_compound() or self._keyword() in ("!", "time", "coproc"):
            return True
        self.position = start
        return False

    def _at_compound(self) -> bool:
        return self._keyword() in _OPENERS or self.peek() == "("

    def _command(self, keyword: str) -> Node:
        if keyword in _CLOSERS:
            self.fault()
        if keyword not in _OPENERS and keyword not in ("function", "coproc") and self.peek() != "(":
            return self._simple()
        self.descend()
        self.take(keyword)
        body = self._compound(keyword)
        self.depth -= 1
        after = Simple()
        self._blanks()
        start = self.position
        while self._blanks() and self._redirection(after):
            pass
        if not after.redirections:
            return body
        after.text = self.text[start : self.position].strip()
        return Redirected(body, after)

    def _compound(self, keyword: str) -> Node:
        if keyword == "{":
            return self._list_until("}")
        if keyword == "if":
            return self._if()
        if keyword in ("while", "until"):
            return Enclosed("branch", _sequence([self._list_until("do"), self._list_until("done")]))
        if keyword in ("for", "select"):
            return self._for()
        if keyword == "case":
            return self._case()
        if keyword == "[[":
            return self._test()
        if keyword == "function":
            return self._function(as_written(self._required_word()))
        if keyword == "coproc":
            self._blanks()
            start = self.position
            if not self._at_compound():
                self.position = self.name_end(start)
            if not self._at_compound():
                self.position = start
            return Enclosed("background", self._command(self._keyword()))
        if (inner := self.arithmetic()) is not None:
            return Loop("", [inner], _sequence([]))
        self.take("(")
        return Enclosed("subshell", self._list_until(")"))

    def _list_until(self, closer: str) -> Node:
        body = self._list()
        self._expect(closer)
        return body

    def _if(self) -> Node:
        branches: list[Node] = []
        while not branches or self._accept("elif"):
            branches += [Enclosed("branch", self._list_until("then")), Enclosed("branch", self._list())]
        if self._accept("else"):
            branches.append(Enclosed("branch", self._list()))
        self._expect("fi")
        return _sequence(branches)

    def _for(self) -> Node:
        self._blanks()
        name = ""
        if (header := self.arithmetic()) is not None:
            words = [header]
        else:
            name = as_written(self._required_word())
            words = [[Expansion("$@", True, "@")]]
            self._lines()
            if self._accept("in"):
                words = []
                while self._blanks() not in ("", ";", "\n"):
                    words.append(self._required_word())
        self._blanks()
        self.take(";")
        self._lines()
        if self._accept("{"):
            return Loop(name, words, self._list_until("}"))
        self._expect("do")
        return Loop(name, words, self._list_until("done"))

    def _case(self) -> Node:
        words = [self._required_word()]
        branches: list[Node] = []
        self._lines()
        self._expect("in")
        while self._lines() and self._keyword() != "esac":
            self.take("(")
            words.append(self._required_word())
            while self._blanks() and self.take("|"):
                words.append(self._required_word())
            self._expect(")")
            branches.append(Enclosed("branch", self._list()))
            if not (self.take(";;&") or self.take(";;") or self.take(";&")):
                break
        self._expect("esac")
        return Loop("", words, _sequence(branches))

    def _test(self) -> Node:
        node = Simple()
        start = self.position - 2
        node.words.append(["[["])
        while self._lines() and self._keyword() != "]]":
            if word := self.word():
                node.words.append(word)
            else:
                # An operator. In a regular expression, a `#` may follow it that starts no comment.
                self.position += 2 if self.peek(1) == "#" else 1
        self._expect("]]")
        node.words.append(["]]"])
        node.written = [as_written(word) for word in node.words]
        node.text = self.text[start : self.position]
        return node

    def _function(self, name: str) -> Node:
        self._blanks()
        start = self.position
        if self.take("(") and not (self._blanks() and self.take(")")):
            self.position = start
        self._lines()
        if not self._at_compound():
            self.fault()
        return Function(name, self._command(self._keyword()), self.position - start)

    def _simple(self) -> Node:
        node = Simple()
        start = end = self.position
        assigns = True
        while (character := self._blanks()) not in ("", "\n", ";", "|", ")"):
            if character == "(":
                if len(node.written) == len(node.words) == 1:
                    return self._function(node.written[0])
                self.fault()
            elif (character in "<>&{0123456789" and self._redirection(node)) or (assigns and self._assignment(node)):
                end = self.position
            elif character == "&":
                break
            else:
                word = self._required_word()
                node.written.append(as_written(word))
                if not node.words:
                    assigns = node.written[-1] in DECLARATIONS
                node.words.append(word)
                end = self.position
        if not node.written:
            self.fault()
        node.text = self.text[start:end]
        return node

    def _assignment(self, node: Simple) -> bool:
        text, start = self.text, self.position
        name_end = self.name_end(start)
        if name_end == start or text[start].isdigit():
            return False
        self.position = name_end
        subscript = self.attempt("[", "]", ("=", "+=")) or []
        if not text.startswith(("=", "+="), self.position):
            self.position = start if self.position == name_end else self.end
            return False
        appends = self.take("+")
        self.take("=")
        written = text[start : self.position]
        if is_array := self.take("("):
            values: list[Word] = []
            while self._lines() not in ("", ")"):
                key: Word = ["[", *self.enclosed("]", quoted=False), "]"] if self.take("[") else []
                values.append(key + self.word() if key else self._required_word())
            self._expect(")")
            written += "(" + " ".join(map(as_written, values)) + ")"
        else:
            values = [self.word()]
            written += as_written(values[0])
        node.assignments.append(Assignment(text[start:name_end], subscript, appends, is_array, values))
        node.written.append(written)
        if node.words:
            node.words.append([Quoted(written)])
        return True

    def _redirection(self, node: Simple) -> bool:
        text, position = self.text, self.position
        if text[position] == "{":
            name_end = self.name_end(position + 1)
            if name_end > position + 1 and text.startswith(("}<", "}>"), name_end):
                position = name_end + 1
        operator = redirection_at(text, position)
        if not operator or text.startswith(("<(", ">("), position + len(operator.rstrip("<>&|-"))):
            return False
        self.position = position + len(operator)
        redirection = Redirection(operator, self._required_word())
        if operator.lstrip("0123456789") in ("<<", "<<-"):
            self.heredocs.append(redirection)
        node.redirections.append(redirection)
        node.written += [operator, as_written(redirection.target)]
        return True

    def _heredoc(self, heredoc: Redirection) -> None:
        text = self.text
        delimiter = as_written(heredoc.target)
        expands = not any(isinstance(part, Quoted) for part in heredoc.target)
        heredoc.target = [Quoted(delimiter)]
        lines = []
        while self.position < self.end:
            start = self.position
            line = self._heredoc_line(joins=expands)
            if heredoc.operator.endswith("-"):
                line = line.lstrip("\t")
            if line.removesuffix("\r") == delimiter:
                break
            if self.in_substitution and line.startswith(delimiter) and line[len(delimiter) :].lstrip()[:1] == ")":
                self.position = text.index(")", start)
                break
            lines.append(line + "\n")
        else:
            self.fault()
        heredoc.body = self.template_of("".join(lines)) if expands else [Quoted("".join(lines))]

    def _heredoc_line(self, *, joins: bool) -> str:
        pieces: list[str] = []
        while True:
            newline = self.text.find("\n", self.position)
            line = self.text[self.position : self.end if newline < 0 else newline]
            self.position = self.end if newline < 0 else newline + 1
            if not joins or newline < 0 or (len(line) - len(line.rstrip("\\"))) % 2 == 0:
                return "".join([*pieces, line])
            pieces.append(line[:-1])
