"""Findings as GitHub Actions workflow commands, which annotate a pull request's lines."""

from __future__ import annotations

from ...compiler.diagnostics.findings import Diagnostic
from .terminal import printable

_COMMANDS = {"error": "error", "warning": "warning", "accepted": "notice"}


def annotation(finding: Diagnostic) -> str:
    properties: dict[str, object] = {}
    if span := finding.span:
        last = max(span.column, span.end_column - 1)
        properties = {"file": span.file, "line": span.line, "endLine": span.line, "col": span.column, "endColumn": last}
    properties["title"] = finding.code
    subject = f"{finding.rule_id}: " if finding.rule_id else ""
    lines = [subject + finding.message, f"help: {finding.help}"]
    return workflow_command(_COMMANDS[finding.severity], properties, lines)


def workflow_command(level: str, properties: dict[str, object], lines: list[str]) -> str:
    listed = ",".join(f"{name}={_property(str(value))}" for name, value in properties.items())
    return f"::{level} {listed}::{'%0A'.join(map(_data, lines))}"


def _data(text: str) -> str:
    return printable(text).replace("%", "%25")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
