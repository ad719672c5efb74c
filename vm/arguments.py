"""Finds the values at a path of keys in content that holds JSON."""

from __future__ import annotations

import re

from .content import View

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

_TOKEN = r"[][{},:]|[^][{},:]+"
_OFF_PATH = -1


def values_at(view: View, path: Sequence[str]) -> Iterator[tuple[View, str]]:
    """Each string, key and other scalar at or below the path, with its kind: `string`, `key` or `scalar`.

    A list stands for all its elements, unless the next key is a number, which picks one. A repeated key gives each of
    its values, a string that holds JSON is entered, and null counts as missing.
    """
    document = view.document
    if document is None:
        return
    # For each open bracket: how many keys of the path lead to it, and for a list the index of the current element.
    open_brackets: list[list[int]] = []
    matched = 0  # the same count, for the value that comes next

    def step(depth: int, key: str, in_list: bool) -> int:
        if depth == _OFF_PATH or depth == len(path):
            return depth
        if key == path[depth]:
            return depth + 1
        return depth if in_list else _OFF_PATH

    for at, part in enumerate(document.compact_parts):
        if at % 2:
            child = view.children[at // 2]
            if document.is_key(at // 2):
                if open_brackets[-1][0] == len(path):
                    yield child, "key"
                matched = step(open_brackets[-1][0], child.text, False)
            elif matched == len(path):
                yield child, "string"
            elif matched != _OFF_PATH:
                yield from values_at(child, path[matched:])
            continue
        for token in re.findall(_TOKEN, part):
            if token in "[{":
                open_brackets.append([matched, -1 if token == "{" else 0])
            elif token in "]}":
                matched = open_brackets.pop()[0]
            elif token == "," and open_brackets[-1][1] >= 0:
                open_brackets[-1][1] += 1
            elif token not in ",:null" and matched == len(path):
                yield View(token, None), "scalar"
            if token in "[," and open_brackets[-1][1] >= 0:
                matched = step(open_brackets[-1][0], str(open_brackets[-1][1]), True)
