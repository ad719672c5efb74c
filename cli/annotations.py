"""Findings as GitHub Actions workflow commands, which annotate a pull request's lines."""

from __future__ import annotations

from ..compiler.diagnostics import Diagnostic
from .terminal import printable

_COMMANDS = {"error": "error", "warning": "warning", "accepted": "notice"}


def annotation(finding: Diagnostic) -> str:
    properties: dict[str, object] = {}
    if span := finding.span:
        last = max(span.column, span.end_column - 1)
        properties = {"file": span.file, "line": span.line, "endLine": span.line, "col": span.column, "endColumn": last}
    properties["title"] = finding.code
    subject = f"{finding.rule_id}: " if finding.rule_id else ""
    listed = ",".join(f"{name}={_property(str(value))}" for name, value in properties.items())
    return f"::{_COMMANDS[finding.severity]} {listed}::{_data(subject + finding.message)}%0Ahelp: {_data(finding.help)}"


def _data(text: str) -> str:
    return printable(text).replace("%", "%25")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
