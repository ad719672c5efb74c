"""Reads one check or gate. A faulty rule is still built, with blanks, so that later passes can look at the rest."""

from __future__ import annotations

from typing import Any

from msgspec import Struct, structs

from ...vm import limits, vocabulary
from ..diagnostics import catalogue
from ..diagnostics.findings import Diagnostic, closest, listed, quote
from ..ir import Check, Gate, Text
from ..syntax.nodes import Node, Problems, Scalar, Table
from .examples import read_examples
from .fields import CHECK_TYPES, GATE_TYPES, Field, RuleType, check_fields, gate_fields
from .values import ValueReader, describe, value_of

USER_PREFIX = "user:"

_TYPES = {"check": CHECK_TYPES, "gate": GATE_TYPES}
_UNTYPED_FIELDS = {"check": check_fields(None), "gate": gate_fields(None)}


class ReadRule(Struct, frozen=True):
    rule: Check | Gate | None  # None if not even its type is known
    named: bool = True
    faulty: bool = True


def read_rule(node: Node, kind: str, index: int, problems: Problems, *, user: bool, advisory: bool) -> ReadRule:
    """Read the `index`th `check` or `gate` of a file."""
    reader = ValueReader(problems)
    if not isinstance(node, Table):
        message = f"a {kind} must be a mapping, not {describe(node)}"
        reader.report(catalogue.WRONG_TYPE, node.span, message, "write its fields, such as `id` and `type`")
        return ReadRule(None)
    if misplaced := _misplaced(node, kind):
        problems.add(misplaced)
        return ReadRule(None)
    first_problem = len(problems.found)
    rule_type = _rule_type(node, kind)
    if rule_type:
        owner = f"{'an' if rule_type.name in ('mcp', 'llm_judge') else 'a'} `{rule_type.name}` {kind}"
        values = reader.table(node, rule_type.fields, owner, _ELSEWHERE[kind])
    else:
        names = dict.fromkeys(field.name for other in _TYPES[kind].values() for field in other.fields)
        misspelt = reader.unknown_keys(node, list(names), f"a {kind}", {})
        values = reader.known_keys(node, _UNTYPED_FIELDS[kind], f"a {kind}", misspelt)

    named = "id" in values
    span = node.entries["id"].value.span if named else node.span
    values.setdefault("id", f"{rule_type.name if rule_type else kind}#{index}")
    values |= {"span": span, "user": user}
    if rule_type and "examples" in values:
        values["examples"] = read_examples(values["examples"], kind, rule_type.name, values.get("stage"), reader)
    if kind == "check":
        values |= {"index": index, "advisory": advisory}
        _finish_check(values, node, reader)
    else:
        _finish_gate(values, node, reader)

    problems.found[first_problem:] = [
        structs.replace(found, rule_id=values["id"], rule_kind=kind, rule_span=span)
        for found in problems.found[first_problem:]
    ]
    return ReadRule(_build(rule_type, values) if rule_type else None, named, len(problems.found) > first_problem)


def _misplaced(table: Table, kind: str) -> Diagnostic | None:
    """A whole gate among the checks, or the reverse, is one mistake and not one for each field."""
    other, mark = ("gate", "runs") if kind == "check" else ("check", "stage")
    if mark in table.entries and not _rule_type(table, kind) and (rule_type := _rule_type(table, other)):
        message = f"`{rule_type.name}` is a type of {other}, but this rule stands under `{kind}s`"
        return catalogue.INVALID_VALUE.at(table.entries["type"].value.span, message, f"move it to `{other}s`")
    return None


def _rule_type(table: Table, kind: str) -> RuleType | None:
    """The type as written, or the one that a misspelling stands for, if the rule has that type's fields."""
    node = value_of(table, "type")
    written = node.value.lower() if isinstance(node, Scalar) and isinstance(node.value, str) else ""
    types = _TYPES[kind]
    if written in types:
        return types[written]
    guess = closest(written, types)
    if guess and all(field.name in table.entries for field in types[guess].own if field.required):
        return types[guess]
    return None


def _finish_check(values: dict[str, Any], table: Table, reader: ValueReader) -> None:
    if values.get("on_fail") == "redact" and values.get("stage") == vocabulary.TOOL_USE:
        message = "`redact` is not a value for `on_fail` on `tool_use`: a call with altered arguments is another call"
        reader.report(catalogue.INVALID_VALUE, table.entries["on_fail"].value.span, message, "use `block` or `log`")


def _finish_gate(values: dict[str, Any], table: Table, reader: ValueReader) -> None:
    values["message"] = values.get("message", "").strip() or None
    if values["user"]:
        values["id"] = USER_PREFIX + values["id"]
        if len(values["id"]) > limits.ID_CHARACTERS:
            message = f"with `{USER_PREFIX}` in front, `id` is over the limit of {limits.ID_CHARACTERS} characters"
            reader.report(catalogue.LIMIT_EXCEEDED, values["span"], message, "shorten it")
    script = values.get("verifier")
    if script and (script.value.startswith("/") or "\0" in script.value):
        base = "the home folder" if values["user"] else "the repository's root"
        message = f"{quote(script.value)} is not a relative path"
        reader.report(catalogue.INVALID_VALUE, script.span, message, f"name the script from {base}")
        del values["verifier"]


def _build(rule_type: RuleType, values: dict[str, Any]) -> Check | Gate:
    for field in rule_type.fields:
        if not field.stored:
            values.pop(field.name, None)
        elif field.name not in values and (field.required or field.default is not None):
            values[field.name] = _blank(field, values) if field.required else field.default
    return rule_type.node(**values)


def _blank(field: Field, values: dict[str, Any]) -> object:
    if field.many:
        return ()
    return Text("", values["span"]) if field.placed else ""


def _owners(kind: str) -> dict[str, str]:
    owners: dict[str, list[str]] = {}
    for rule_type in _TYPES[kind].values():
        for field in rule_type.own:
            owners.setdefault(field.name, []).append(rule_type.name)
    advice = {name: f"remove it; it belongs to {listed(types, 'and')} {kind}s" for name, types in owners.items()}
    if kind == "check":
        advice["case_sensitive"] += ", and a pattern ignores case with `(?i)`"
        advice["mode"] = "`mode` belongs at the top of the file; for one check, use `on_fail: log`"
    return advice


_ELSEWHERE = {kind: _owners(kind) for kind in _TYPES}
