"""Where each value of a valid YAML or JSON text begins and ends, for editing the text in place."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, Literal

import yaml
from msgspec import Struct

from ..syntax.yaml import LOADER

_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}]|[^\s"\[\]{},:]+')


class Part(Struct):
    """A mapping's `children` are its keys and values in turn. A block collection ends where its last value does."""

    kind: Literal["mapping", "list", "scalar", "alias"]
    start: int
    end: int
    flow: bool = False
    value: str = ""
    children: list[Part] = []

    def child(self, step: str | int) -> Part | None:
        if isinstance(step, int):
            return self.children[step] if self.kind == "list" and step < len(self.children) else None
        pairs = zip(self.children[::2], self.children[1::2], strict=True) if self.kind == "mapping" else ()
        return next((value for key, value in pairs if key.kind == "scalar" and key.value == step), None)


def is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def outline(text: str) -> Part | None:
    """None for a text that holds no value."""
    if is_json(text):
        tokens = _JSON_TOKEN.finditer(text)
        return _json_part(next(tokens), tokens)
    events = yaml.parse(text, LOADER)
    roots = (_yaml_part(next(events), events) for event in events if isinstance(event, yaml.DocumentStartEvent))
    return next((root for root in roots if root.start < root.end), None)


def _json_part(token: re.Match[str], tokens: Iterator[re.Match[str]]) -> Part:
    if token[0] not in ("{", "["):
        return Part("scalar", *token.span(), value=json.loads(token[0]) if token[0][0] == '"' else token[0])
    part = Part("mapping" if token[0] == "{" else "list", *token.span(), flow=True)
    while (token := next(tokens))[0] not in ("}", "]"):
        part.children.append(_json_part(token, tokens))
    part.end = token.end()
    return part


def _yaml_part(event: Any, events: Iterator[Any]) -> Part:
    start, end = event.start_mark.index, event.end_mark.index
    if isinstance(event, yaml.AliasEvent):
        return Part("alias", start, end)
    if isinstance(event, yaml.ScalarEvent):
        return Part("scalar", start, end, value=event.value)
    part = Part("mapping" if isinstance(event, yaml.MappingStartEvent) else "list", start, end, bool(event.flow_style))
    while not isinstance(event := next(events), yaml.CollectionEndEvent):
        part.children.append(_yaml_part(event, events))
    closing: Any = event
    part.end = closing.end_mark.index if part.flow else part.children[-1].end
    return part
