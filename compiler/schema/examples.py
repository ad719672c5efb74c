"""Reads a rule's `examples`, and gives them back as plain values."""

import json
import math
import re
from typing import Any

from ...vm.model import Stage
from ..diagnostics import catalogue
from ..diagnostics.findings import quote
from ..ir import Check, Example, Examples, Rule
from ..syntax.nodes import Items, Node, Scalar, Table
from .fields import EXAMPLE_FIELDS, EXAMPLES_FIELDS, RULE_TYPES, RuleType
from .values import ValueReader, is_absent

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,29})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?")
_ELSEWHERE = {
    **dict.fromkeys(("args", "tool", "fired", "context"), "remove it; it belongs to a check's examples"),
    **dict.fromkeys(("changed", "commands"), "remove it; it belongs to a gate's examples"),
    **dict.fromkeys(("steps", "approved"), "an example is one step of a new session; write a case in `.otari/tests/`"),
}


def read_examples(node: Node, rule_type: RuleType, stage: Stage | None, reader: ValueReader) -> Examples:
    if not isinstance(node, Table):
        reader.wrong_type(node, "`examples`", "a mapping", "put them under `fires` and `quiet`")
        return Examples()
    lists = {}
    for name, value in reader.table(node, EXAMPLES_FIELDS, "`examples`", {}).items():
        items = value.items if isinstance(value, Items) else [value]
        lists[name] = tuple(filter(None, (read_example(item, rule_type, stage, reader) for item in items)))
    return Examples(**lists)


def read_example(node: Node, rule_type: RuleType, stage: Stage | None, reader: ValueReader) -> Example | None:
    family, bare = rule_type.node.family, rule_type.bare_example
    values: dict[str, Any]
    if isinstance(node, Scalar) and isinstance(node.value, str) and not node.is_null:
        values = {bare: node.value if family == "check" else (node.value,)}
        return Example(span=node.span, **values)
    if not isinstance(node, Table):
        reader.wrong_type(node, "an example", "text or a mapping", "put it in quotes, or under `args`")
        return None
    values = reader.table(node, EXAMPLE_FIELDS[family], f"a {family}'s example", _ELSEWHERE)
    # What was only partly read would be run as another example than the one that was meant.
    given = [key for key, entry in node.entries.items() if not is_absent(entry.value) and not _is_empty(entry.value)]
    if any(key not in values for key in given):
        return None
    if misfit := _misfit(values, rule_type.node, stage):
        key, message = misfit
        reader.report(catalogue.INVALID_VALUE, node.entries[key].key, message, f"remove `{key}`")
        return None
    if "args" in values:
        values["args"] = compact_json(values["args"], reader)
    if "context" in values:
        values["context"] = read_context(values["context"], reader)
    if family == "gate" and "text" in values:
        values[bare] = (values.pop("text"), *values.get(bare, ()))
    return Example(span=node.span, **values)


def read_context(node: Node, reader: ValueReader) -> tuple[tuple[str, str], ...]:
    """A session keeps a number as its text, so `1.50` stays as it was written."""
    if not isinstance(node, Table):
        reader.wrong_type(node, "`context`", "a mapping", "write it as `{name: value}`")
        return ()
    context = []
    for name, entry in node.entries.items():
        value = entry.value
        if isinstance(value, Scalar) and not value.is_null and type(value.value) in (str, int, float):
            context.append((name, str(value.value)))
        else:
            reader.wrong_type(value, f"{quote(name)} in `context`", "text or a number", "give it one such value")
    return tuple(context)


def compact_json(node: Node, reader: ValueReader) -> str:
    return json.dumps(json_value(node, reader), ensure_ascii=False, separators=(",", ":"))


def _is_empty(node: Node) -> bool:
    return isinstance(node, Items) and not node.items


def _misfit(values: dict[str, Any], rule: type[Rule], stage: Stage | None) -> tuple[str, str] | None:
    """A key that the rule could never look at, and why."""
    if "text" in values and "args" in values:
        return "text", "an example has `text` or `args`, not both"
    for key in ("args", "tool"):
        if key in values and stage and not stage.has_tool:
            return key, f"there is no `{key}` on `{stage.name}`"
    for key, sort, things in (("changed", "glob", "paths"), ("commands", "phrase", "commands")):
        if key in values and sort not in rule.lists:
            return key, f"a `{rule.kind.name}` gate sees no {things}"
    return None


def json_value(node: Node, reader: ValueReader) -> object:
    """Unquoted YAML is a boolean or a number only where JSON would spell one that way."""
    if isinstance(node, Table):
        return {key: json_value(entry.value, reader) for key, entry in node.entries.items()}
    if isinstance(node, Items):
        return [json_value(item, reader) for item in node.items]
    value = None if node.is_null else node.value
    if node.untyped and isinstance(value, str) and (value in ("true", "false") or _NUMBER.fullmatch(value)):
        return json.loads(value)
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    reader.report(catalogue.WRONG_TYPE, node.span, f"JSON cannot hold {quote(str(value))}", "write it as text")
    return None


def written_examples(rule: Rule) -> dict[str, list[Any]]:
    """The shortest value of `examples` that reads as the rule's own. Empty if it has none."""
    key = RULE_TYPES[rule.kind].bare_example

    def written(example: Example) -> object:
        values: dict[str, Any] = {
            "tool": example.tool,
            "text": example.text,
            "args": None if example.args is None else json.loads(example.args),
            "context": dict(example.context) or None,
            **{name: list(getattr(example, name)) or None for name in ("fired", "changed", "commands")},
        }
        values = {name: value for name, value in values.items() if value is not None}
        if list(values) == [key] and (isinstance(rule, Check) or len(values[key]) == 1):
            return values[key] if isinstance(rule, Check) else values[key][0]
        return values

    lists = {"fires": rule.examples.fires, "quiet": rule.examples.quiet}
    return {name: [written(example) for example in examples] for name, examples in lists.items() if examples}
