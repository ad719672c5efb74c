"""Python values to nodes. There is no text, so a node's place is its path, such as `checks[0].words`."""

from __future__ import annotations

from collections.abc import Mapping

from ..ir import Span
from .nodes import Entry, Items, Node, Problems, Scalar, Table, add_entry, check_size

_KEY_CHARACTERS = 40


def read_mapping(config: object, name: str, problems: Problems) -> Node:
    nodes = 0

    def convert(value: object, path: str, depth: int) -> Node:
        nonlocal nodes
        nodes += 1
        span = Span(name, 0, 0, 0, path)
        check_size(depth + isinstance(value, Mapping | list | tuple), nodes, span)
        if isinstance(value, list | tuple):
            return Items([convert(item, f"{path}[{index}]", depth + 1) for index, item in enumerate(value)], span)
        if not isinstance(value, Mapping):
            return Scalar(_plain(value), span)
        table = Table({}, span)
        for key, item in value.items():
            text = str(_plain(key))
            step = text[:_KEY_CHARACTERS]
            node = convert(item, f"{path}.{step}" if path else step, depth + 1)
            add_entry(table, text, Entry(node.span, node), problems)
        return table

    return convert(config, "", 0)


def _plain(value: object) -> object:
    """A string enum's member counts as its value, whatever it prints as."""
    return str.__str__(value) if isinstance(value, str) else value
