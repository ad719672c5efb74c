"""A source that loads, as plain values in the manual's shape: what each printer starts from."""

from __future__ import annotations

from typing import Any

from ..ir import Text
from ..schema.document import configs_of
from ..schema.examples import json_value, written_examples
from ..schema.fields import CHECK_TYPES, FILE_FIELDS, GATE_TYPES, POLICY_FIELDS
from ..schema.rules import read_rule
from ..schema.values import ValueReader
from ..syntax.nodes import Node, Problems, Table

Config = dict[str, Any]

# A rule reads as what it is, when it runs, what it looks for, and then what happens.
_FIRST = ("id", "type", "stage", "runs", "enforcement", "when")
_LAST = ("on_fail", "replacement", "message", "accept_warnings", "examples")
_FILE_ORDER = ("$schema", "schema_version", "policy", "mode", "disable", "checks", "gates")


def plain_configs(root: Node) -> list[Config]:
    """One config, or each of those inside an agent's."""
    return [_config(node) if isinstance(node, Table) else {} for node in configs_of(root)]


def _config(table: Table) -> Config:
    reader = ValueReader(Problems())
    values = reader.known_keys(table, FILE_FIELDS, "", set())
    if "policy" in values:
        values["policy"] = reader.known_keys(values["policy"], POLICY_FIELDS, "", set())
    for kind in ("check", "gate"):
        if f"{kind}s" in values:
            values[f"{kind}s"] = [_rule(node, kind, reader) for node in values[f"{kind}s"].items]
    return {name: _plain(values[name], reader) for name in _FILE_ORDER if name in values}


def _rule(table: Table, kind: str, reader: ValueReader) -> Config:
    rule = read_rule(table, kind, 0, Problems(), user=False, advisory=False).rule
    assert rule is not None
    rule_type = (CHECK_TYPES if kind == "check" else GATE_TYPES)[rule.type]
    values = reader.known_keys(table, rule_type.fields, "", set())
    if "message" in values:
        values["message"] = values["message"].strip() or None
    values["examples"] = written_examples(rule) or None
    order = dict.fromkeys((*_FIRST, *(name for name in values if name not in _LAST), *_LAST))
    return {name: values[name] for name in order if values.get(name) is not None}


def _plain(value: Any, reader: ValueReader) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item, reader) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, reader) for item in value]
    if isinstance(value, Node):
        return json_value(value, reader)
    return value.value if isinstance(value, Text) else value
