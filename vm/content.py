"""What text rules see of a stage's content: the text, its compact JSON, and each decoded string by itself."""

from __future__ import annotations

import json
import re

from . import limits
from .engine import utf8
from .errors import Unchecked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Literal

# Ours, and applied to valid JSON only, where it cannot backtrack.
_STRING = r'("[^"\\]*+(?:\\.[^"\\]*+)*+")'
_OPENERS: tuple[str, ...] = ("{", "[", '"')
_MAY_OPEN_JSON = r'"(?:[ \ufeff]|\\[nrt])*+(?:[{[]|\\")'
_PADDING = " \t\r\n\ufeff"

quoted = json.encoder.encode_basestring
# Only validity matters, so numbers are not converted: Python refuses very long ones.
_decode = json.JSONDecoder(strict=False, parse_int=len, parse_float=len).raw_decode


def _not_json(value: object) -> object:
    raise TypeError(f"`{type(value).__name__}` is not a JSON value")


# `json.dumps` builds this encoder anew at each call, which costs more than encoding a tool call does.
_encode = json.encoder.c_make_encoder(None, _not_json, quoted, None, ":", ",", False, False, True)  # type: ignore[attr-defined]


def compact_json(value: object) -> str:
    """Raises TypeError for a value that JSON cannot hold."""
    return "".join(_encode(value, 0))


def _holds_json(text: str) -> bool:
    """One object, array or string; or several objects or arrays in a row, as in JSON Lines."""
    text = text.lstrip(_PADDING)
    at, openers = 0, _OPENERS
    try:
        while text.startswith(openers, at):
            at = _decode(text, at)[1]
            openers = () if text.startswith('"') else _OPENERS[:2]
            while at < len(text) and text[at] in _PADDING:
                at += 1
    except ValueError:
        return False
    except RecursionError:
        raise Unchecked("the content's JSON is nested too deeply to decode") from None
    return 0 < at == len(text)


class Document:
    """A text that holds JSON, cut at its strings. Working on the text keeps its layout and any repeated key."""

    __slots__ = ("compact_parts", "parts", "strings")

    def __init__(self, text: str, *, compact: bool = False) -> None:
        # Even parts lie between strings. Odd parts are the strings, with their quotes and escapes.
        self.parts = self.compact_parts = re.split(_STRING, text, flags=re.DOTALL)
        self.strings = [json.loads(part, strict=False) if "\\" in part else part[1:-1] for part in self.parts[1::2]]
        if not compact:
            self.compact_parts = self.parts.copy()
            self.compact_parts[::2] = "".join('"'.join(self.parts[::2]).replace("\ufeff", "").split()).split('"')
            self.compact_parts[1::2] = map(quoted, self.strings)

    def is_key(self, index: int) -> bool:
        return self.compact_parts[2 * index + 2].startswith(":")


class View:
    """One text, and the strings inside it if it holds JSON."""

    __slots__ = ("children", "document", "text")

    def __init__(self, text: str, document: Document | None, depth: int = 0) -> None:
        self.text = text
        self.document = document
        self.children: Sequence[View] = ()
        if document is not None:
            if depth >= limits.NESTING:
                raise Unchecked(f"the content holds JSON inside strings more than {limits.NESTING} deep")
            self.children = [
                View(text, Document(text) if '"' in text and _holds_json(text) else None, depth + 1)
                for text in document.strings
            ]

    def texts(self, label: str) -> Iterator[tuple[str, str]]:
        yield label, self.text
        if self.document is not None and self.document.compact_parts != self.document.parts:
            yield "the compact JSON", "".join(self.document.compact_parts)
        for child in self.children:
            if child.document is None:
                yield "a decoded string", child.text
            else:
                yield from child.texts("a decoded string")


class Content:
    """The subject of one run of a stage. `structured` says that `text` is the compact JSON of a value."""

    __slots__ = ("_cut", "_texts", "_view", "decodes", "structured", "text", "tool_name")

    def __init__(
        self, text: str, tool_name: str | None = None, decodes: bool = False, structured: bool = False
    ) -> None:
        self.text = text
        self.tool_name = tool_name
        self.decodes = decodes
        self.structured = structured
        self._cut: Document | Literal[False] | None = None
        self._view: View | None = None
        self._texts: list[tuple[str, str]] | None = None

    def require_within_limit(self) -> None:
        if len(self.text) > limits.CONTENT_BYTES or len(utf8(self.text)) > limits.CONTENT_BYTES:
            raise Unchecked(f"the content is over the limit of {limits.CONTENT_BYTES // limits.MIB} MiB")

    def _document(self) -> Document | None:
        if self._cut is None:
            is_json = self.structured or (self.decodes and _holds_json(self.text))
            # Escaped quotes count too, which takes in the strings of JSON inside strings.
            if is_json and self.text.count('"') > 2 * limits.JSON_STRINGS:
                raise Unchecked(f"the content's JSON has more strings than the limit of {limits.JSON_STRINGS:,}")
            self._cut = is_json and Document(self.text, compact=self.structured)
        return self._cut or None

    def view(self) -> View:
        if self._view is None:
            self._view = View(self.text, self._document())
        return self._view

    def texts(self) -> list[tuple[str, str]]:
        """Each distinct text that a rule sees, in order, with a label that says what it is."""
        if self._texts is None:
            labels: dict[str, str] = {}
            for label, text in self.view().texts("the compact JSON" if self.structured else "the text"):
                labels.setdefault(text, label)
            self._texts = [(label, text) for text, label in labels.items()]
        return self._texts

    def values(self, path: Sequence[str]) -> list[tuple[View, str]]:
        from .arguments import values_at

        return list(values_at(self.view(), path))

    def has_fields(self) -> bool:
        return self.view().document is not None and not self.text.lstrip(_PADDING).startswith('"')

    def texts_in(self, fields: Sequence[Sequence[str]]) -> list[tuple[str, str]]:
        """What a check with these `fields` sees. Content with no fields is seen whole, so that nothing slips past."""
        if not fields or not self.has_fields():
            return self.texts()
        return [text for path in fields for view, _ in self.values(path) for text in view.texts(f"`{'.'.join(path)}`")]

    def scannable(self) -> str:
        """One text in which each of `texts` stands between quotes or ends. A scan's anchors accept a quote."""
        text = self.text
        if self.structured:
            # Without an escape, each string already stands in the JSON as it is.
            if "\\" not in text:
                return text
            if '\\"' not in text or not re.search(_MAY_OPEN_JSON, text):
                # Read as one string, the whole JSON gives each of its strings decoded, where it stands.
                spelt = text.replace("\\\\", "\\u005c").replace('\\"', "\\u0022").replace('"', '\\"')
                return text + '"' + str(_decode(f'"{spelt}"')[0])
        elif not self.decodes or not text.lstrip(_PADDING).startswith(_OPENERS):
            return text
        document = self._document()
        if document is None or '"' in "".join(document.strings):
            return '"'.join([text for _, text in self.texts()])
        # No string holds JSON of its own, so clean content needs no view of each.
        compact = text if document.compact_parts == document.parts else "".join(document.compact_parts)
        return '"'.join(dict.fromkeys([text, compact, *document.strings]))
