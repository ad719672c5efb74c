"""The tree that the parser builds. It keeps what decides which commands run, and no more."""

from __future__ import annotations


class Quoted(str):
    """Text of a word that stood in quotes or behind a backslash. Unquoted text is a plain `str`."""

    __slots__ = ()


class Expansion:
    """A `$name`, a `${...}`, arithmetic or a substitution, with its `text` as written."""

    __slots__ = ("index", "inner", "name", "operator", "quoted", "script", "text")

    def __init__(self, text: str, quoted: bool, name: str = "", script: Node | None = None) -> None:
        self.text = text
        self.quoted = quoted
        self.name = name
        self.script = script
        self.index = ""
        self.operator = ""
        self.inner: Word = []


Word = list[str | Expansion]


def as_written(word: Word) -> str:
    """The word with its quotes removed and nothing expanded."""
    if len(word) == 1 and type(word[0]) is str:
        return word[0]
    return "".join([part if isinstance(part, str) else part.text for part in word])


class Assignment:
    """`name=value`, `name+=value`, `name[subscript]=value` or `name=(values)`."""

    __slots__ = ("appends", "is_array", "name", "subscript", "values")

    def __init__(self, name: str, subscript: Word, appends: bool, is_array: bool, values: list[Word]) -> None:
        self.name = name
        self.subscript = subscript
        self.appends = appends
        self.is_array = is_array
        self.values = values


class Redirection:
    """An operator and its target. `body` is what a heredoc holds."""

    __slots__ = ("body", "operator", "target")

    def __init__(self, operator: str, target: Word) -> None:
        self.operator = operator
        self.target = target
        self.body: Word = []


class Node:
    __slots__ = ()


class Simple(Node):
    """A simple command. `written` is all of its words and redirections in source order, unexpanded."""

    __slots__ = ("assignments", "redirections", "text", "words", "written")

    def __init__(self) -> None:
        self.text = ""
        self.assignments: list[Assignment] = []
        self.words: list[Word] = []
        self.redirections: list[Redirection] = []
        self.written: list[str] = []


class Chain(Node):
    """Commands joined by `;`, by `|`, or by `&&` and `||`. `operators[i]` stands after `items[i]`."""

    __slots__ = ("items", "operators")

    def __init__(self, items: list[Node], operators: list[str]) -> None:
        self.items = items
        self.operators = operators


class Enclosed(Node):
    """A body that runs in a `subshell`, in the `background`, `negated`, or as a `branch` that may be skipped."""

    __slots__ = ("body", "kind")

    def __init__(self, kind: str, body: Node) -> None:
        self.kind = kind
        self.body = body


class Loop(Node):
    """A body that runs with `name` set to each of `words`. With no name, the words are only expanded."""

    __slots__ = ("body", "name", "words")

    def __init__(self, name: str, words: list[Word], body: Node) -> None:
        self.name = name
        self.words = words
        self.body = body


class Function(Node):
    __slots__ = ("body", "name", "size")

    def __init__(self, name: str, body: Node, size: int) -> None:
        self.name = name
        self.body = body
        self.size = size


class Redirected(Node):
    """A compound command, and its redirections as a simple command with no words."""

    __slots__ = ("body", "redirections")

    def __init__(self, body: Node, redirections: Simple) -> None:
        self.body = body
        self.redirections = redirections
