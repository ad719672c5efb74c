"""Turns a value into what text rules read. Every caller gets its subject from `content_of`.

A string is a string: inside a structure it is read just as it would be alone. So a value is taken apart into its
distinct leaves, and a leaf that is itself JSON or base64 is taken apart in turn:

    value    {"id": 7, "body": '{"to": "ann"}'}
    strings  id   7   body   to   ann
    forms    {"id":7,"body":"{\\"to\\": \\"ann\\"}"}   {"to": "ann"}   {"to":"ann"}

The forms are only for rules about the structure. Clean content needs none of this: one scan of its leaves, joined,
shows that no rule can match.
"""

from __future__ import annotations

from operator import itemgetter

from .. import limits
from ..errors import Unchecked
from ..match.engine import utf8
from ..vocabulary import OUTPUT
from . import documents
from .documents import LITERALS, MAY_OPEN_JSON, Form, json_text, spelt
from .escapes import Reading, coded_lines, decodings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from typing import Any

    from .binary import Base64
    from .documents import Position

# What some rule of a scan can see, as bits: a match across lines, the structure, and that with JSON's usual spaces.
LINES, STRUCTURE, SPACES = 1, 2, 4

# No character takes more than four bytes, so shorter text need not be measured.
_SURELY_SMALL = limits.CONTENT_BYTES // 4
# Past this many values, a list that is shared many times over, or holds itself, is worth looking for.
_MANY_VALUES = 100_000
_FEW_ARGUMENTS, _SHORT_ARGUMENT = 8, 256
_SCALARS = frozenset([int, float, bool, type(None)])
_ONLY_TEXT = frozenset([str])
_FIRST = itemgetter(slice(1))
_BASE64_KEYS = ("blob", "data")


class TooLarge(Exception):
    """The value is more than the caller was ready to spend time on."""


def _over_limit() -> Unchecked:
    return Unchecked(f"the content is over the limit of {limits.CONTENT_BYTES // limits.MIB} MiB")


def too_many_values() -> Unchecked:
    return Unchecked(f"the content has more values than the limit of {limits.JSON_STRINGS:,}")


def content_of(value: object, stage: str, tool_name: str | None = None, most: int | None = None) -> Content:
    """Raises Unchecked if the value cannot be read, and TooLarge, early, if it has more than `most` characters."""
    content = Content(value, tool_name, stage != OUTPUT)
    if type(value) is str:
        content.leaves, content.size, content._gathered = (value,), len(value), True
    elif type(value) is dict and (text := _flat_json(value)):
        content.size, content._text = len(text), text
        return content
    elif not content.gather(most):
        from .objects import plain

        content.value, content.asides = plain(value, most)
        content.original = value
        content.gather(most)
    if most is not None and content.size > most:
        raise TooLarge
    if content.size > _SURELY_SMALL and (
        content.size > limits.CONTENT_BYTES or sum(map(len, map(utf8, content.leaves))) > limits.CONTENT_BYTES
    ):
        raise _over_limit()
    return content


def _flat_json(value: dict[object, object]) -> str | None:
    """The compact JSON of the usual tool call: a few short values, each of which stands in it just as it reads.

    That is all that a scan needs, so the leaves are not listed unless it finds something.
    """
    if len(value) > _FEW_ARGUMENTS or "blob" in value or "data" in value:
        return None
    for key, item in value.items():
        if type(key) is not str or not (len(item) < _SHORT_ARGUMENT if type(item) is str else type(item) in _SCALARS):
            return None
    text = json_text(value)
    return None if "\\" in text or "[" in text or text.rfind("{") else text


def require_bounded(value: object) -> None:
    """Measures a value as if it were written out, but visits a shared list only once."""
    counts: dict[int, int] = {}

    def count(node: Any) -> int:
        items = node.values() if type(node) is dict else node
        total = len(node)
        for item in items:
            if type(item) in (dict, list, tuple):
                total += counts.get(id(item)) or count(item)
        if total > limits.JSON_STRINGS:
            raise too_many_values()
        counts[id(node)] = total
        return total

    try:
        count([value])
    except RecursionError:
        raise Unchecked("the content is nested too deeply, or holds itself") from None


class Literal(Reading):
    """`true`, `false` or `null`. It is part of the structure, so nothing is redacted for matching it."""

    __slots__ = ()
    redactable = False


class Strings:
    """Some leaves, each once and in order. `plain` has those that are no more than text."""

    documents: Mapping[str, None] = {}
    encoded: Mapping[str, Base64] = {}
    coded: Sequence[str] = ()  # those of `plain` that have an escape or a colour code
    _decodings: list[Reading] | None = None

    def __init__(self, leaves: Iterable[str], literals: Iterable[str]) -> None:
        self.plain = dict.fromkeys(leaves)
        self.literals = dict.fromkeys(literals)

    def decodings(self) -> list[Reading]:
        if self._decodings is None:
            self._decodings = [reading for text in self.coded for reading in decodings(text)]
        return self._decodings

    def take_apart(self, opens_json: bool, encoded: Mapping[str, Base64]) -> None:
        """Puts what each document and each block of base64 holds in its place."""
        self.documents = self._documents = dict[str, None]()
        self.encoded = self._encoded = dict(encoded)
        fresh: Iterable[str] = self.plain
        for _ in range(limits.NESTING):
            fresh = self._opened(
                [leaf for leaf in fresh if leaf[:1] in MAY_OPEN_JSON or leaf in self._encoded], opens_json
            )
            if not fresh:
                break
        else:
            raise Unchecked(f"the content holds JSON inside strings more than {limits.NESTING} deep")
        self.coded = [text for text in self.plain if "\\" in text or "\x1b" in text]

    def _opened(self, leaves: list[str], opens_json: bool) -> list[str]:
        """Puts what these leaves hold in their place, and returns what is new."""
        inner: list[str] = []
        for leaf in leaves:
            if leaf in self.encoded:
                if self.encoded[leaf].is_certain:
                    self.plain.pop(leaf, None)
                inner.append(self.encoded[leaf].readable)
            elif opens_json and leaf not in self.documents and documents.holds_json(leaf):
                # Escaped quotes count too, which takes in the strings of JSON inside strings.
                if leaf.count('"') > 2 * limits.JSON_STRINGS:
                    raise too_many_values()
                del self.plain[leaf]
                self._documents[leaf] = None
                written = documents.distinct_leaves(leaf)
                self.literals |= {word: written.pop(word) for word in LITERALS.values() if word in written}
                inner += map(documents.leaf_of, written)
                if any(f'"{key}"' in written for key in _BASE64_KEYS):
                    from .binary import blocks_in_json

                    self._encoded |= blocks_in_json(leaf)
        fresh = [leaf for leaf in dict.fromkeys(inner) if leaf not in self.documents]
        self.plain |= dict.fromkeys(fresh)
        return fresh


class Content:
    """The subject of one run of a stage.

    `value` is text or plain JSON. If it was made from a host's objects, `original` has those, and `asides` what they
    could show beside their items. `opens_json` is false for a message, which is text even if it looks like JSON.
    """

    # Most content is clean, so what only other content needs has its default on the class.
    original: object = None
    asides: Sequence[object] = ()
    leaves: Sequence[str] = ()
    _gathered = False
    size = 0
    cancelled: Sequence[bool] = ()  # another thread adds to it when nobody waits for the verdict any more
    _literals: Sequence[str] = ()
    _blocks: Sequence[dict[Any, Any]] = ()
    _is_plain = False  # a scan has shown that no leaf holds a code, or JSON with brackets
    _text: str | None = None
    _strings: Strings | None = None
    _forms: dict[int, list[Form]] | None = None
    _selections: dict[tuple[tuple[str, ...], ...], tuple[Content, list[Position]]] | None = None

    def __init__(self, value: Any, tool_name: str | None, opens_json: bool) -> None:
        self.value = value
        self.tool_name = tool_name
        self.opens_json = opens_json

    def gather(self, most: int | None = None) -> bool:
        """Lists the leaves. False if the value holds anything but JSON's own types and tuples."""
        leaves: list[str] = []
        blocks: list[dict[Any, Any]] = []
        literals: list[str] = []
        # Breadth first: the list grows as it is read.
        nodes: list[Any] = [self.value] if type(self.value) is dict else [[self.value]]
        if self.asides:
            nodes.append(self.asides)
        count, checkpoint = 0, _MANY_VALUES if most is None else most // 8
        keys: list[Any] = []
        for node in nodes:
            if (count := count + len(node)) > checkpoint:
                if most is not None:
                    raise TooLarge
                require_bounded([self.value, *self.asides])
                checkpoint = limits.CONTENT_BYTES
            if type(node) is dict:
                keys += node
                if "blob" in node or "data" in node:
                    blocks.append(node)
                node = node.values()
            for item in node:
                kind = type(item)
                if kind is str:
                    leaves.append(item)
                elif kind is dict or kind is list or kind is tuple:
                    nodes.append(item)
                elif kind is int or kind is float:
                    leaves.append(spelt(item))
                elif item is None or kind is bool:
                    literals.append(LITERALS[item])
                else:
                    return False
        if keys and not _ONLY_TEXT.issuperset(map(type, keys)):
            if not _SCALARS.issuperset(type(key) for key in keys if type(key) is not str):
                return False
            keys = [key if type(key) is str else json_text(key) for key in keys]
        self.size = sum(map(len, leaves)) + sum(map(len, keys))
        leaves += keys if len(keys) < _FEW_ARGUMENTS else dict.fromkeys(keys)
        self.leaves, self._literals, self._blocks = leaves, literals, blocks
        self._gathered = True
        return True

    @property
    def text(self) -> str:
        """The text, or a value's compact JSON."""
        if self._text is None:
            self._text = self.value if type(self.value) is str else json_text(self.value)
        return self._text

    def scannable(self, sight: int) -> str:
        """One text in which all that a rule with this sight can match stands between quotes, or at an end.

        A scan's anchors accept a quote, so it finds whatever matches in any one reading.
        """
        if not self._gathered:
            if self._text and not sight & SPACES:
                return self._text
            self.gather()
        if sight & STRUCTURE and type(self.value) is not str:
            # With no escape in the JSON, each leaf stands in it as it is.
            joined = self._text = self._text or json_text(self.value)
            is_all = not (self.asides or sight & SPACES)
            has_brackets = "[" in joined or joined.rfind("{") > 0
        else:
            joined = '"'.join([*self.leaves, *self._literals] if self._literals else self.leaves)
            is_all = "\x1b" not in joined
            has_brackets = "{" in joined or "[" in joined or sight & STRUCTURE != 0
        if is_all and "\\" not in joined and not self._blocks and not (has_brackets and self._may_hold_json()):
            self._is_plain = True
            return joined
        strings = self.strings()
        # Decoding changes only the lines that hold a code, and most rules cannot match across lines.
        others = strings.decodings() if sight & LINES else [r for t in strings.coded for r in decodings(coded_lines(t))]
        return '"'.join([*strings.plain, *strings.literals, *(other.text for other in [*others, *self.forms(sight)])])

    def _may_hold_json(self) -> bool:
        return self.opens_json and not MAY_OPEN_JSON.isdisjoint(map(_FIRST, self.leaves))

    def strings(self) -> Strings:
        if self._strings is None:
            if not self._gathered:
                self.gather()
            strings = Strings(self.leaves, self._literals)
            if self._blocks:
                from .binary import blocks_in

                strings.take_apart(self.opens_json, blocks_in(self._blocks))
            elif not self._is_plain or ('"' in "".join(strings.plain) and self._may_hold_json()):
                strings.take_apart(self.opens_json, {})
            self._strings = strings
        return self._strings

    def forms(self, sight: int) -> list[Form]:
        """Each document as it is written, as compact JSON, and with JSON's usual spaces if a rule has those."""
        if not sight & STRUCTURE:
            return []
        self._forms = self._forms or {}
        if sight & SPACES not in self._forms:
            sources = [
                *([] if type(self.value) is str or self.value is None else [self.text]),
                *self.strings().documents,
            ]
            self._forms[sight & SPACES] = [form for source in sources for form in self._forms_of(source, sight)]
        return self._forms[sight & SPACES]

    def _forms_of(self, source: str, sight: int) -> list[Form]:
        own = source is self._text and type(self.value) is not str
        labels = {source if own else documents.respaced(source, spaced=False): documents.COMPACT}
        labels.setdefault(source, Reading.label)
        if sight & SPACES:
            spaced = json_text(self.value, spaced=True) if own else documents.respaced(source, spaced=True)
            labels.setdefault(spaced, documents.SPACED)
        return [Form(text, source, label) for text, label in labels.items()]

    def other_readings(self, sight: int) -> list[Reading]:
        """All that a rule reads beside the plain strings."""
        strings = self.strings()
        if not (strings.coded or strings.literals or sight & STRUCTURE):
            return []
        return [*strings.decodings(), *map(Literal, strings.literals), *self.forms(sight)]

    def in_own_type(self, redacted: Content) -> object:
        """The redacted content in the types that this came in, or Unchecked."""
        if self.original is None:
            return redacted.value
        from .objects import restored

        return restored(self.original, self.value, redacted.value, redacted.asides)

    def label(self, reading: Reading) -> str:
        if reading.source == self.value or isinstance(reading, Form):
            return reading.label
        return "a decoded string"

    def has_fields(self) -> bool:
        if type(self.value) is not str:
            return isinstance(self.value, dict | list | tuple)
        return self.value in self.strings().documents and documents.has_fields(self.value)

    def at(self, paths: Sequence[Sequence[str]]) -> tuple[Content, list[Position]]:
        """What a check with these `fields` sees, and where that stands; the empty position is the whole.

        Content with no fields is seen whole, so that nothing slips past.
        """
        if not paths or not self.has_fields():
            return self, [()]
        self._selections = self._selections or {}
        key = tuple(map(tuple, paths))
        if key not in self._selections:
            found = [each for path in paths for each in documents.leaves_at(self.text, path)]
            part = Content(None, self.tool_name, self.opens_json)
            part.leaves, part.size, part._gathered = [leaf for _, leaf, _ in found], self.size, True
            part._strings = Strings(part.leaves, ())
            part._strings.take_apart(True, self.strings().encoded)
            self._selections[key] = part, [position for position, _, _ in found]
        return self._selections[key]

    def values(self, path: Sequence[str]) -> list[str]:
        """The values at or below a path, for a condition."""
        found = documents.leaves_at(self.text, path) if self.has_fields() else ()
        return [leaf for _, leaf, kind in found if kind != documents.KEY]
