"""Findings as SARIF 2.1.0, with what GitHub code scanning requires."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from ..compiler.catalogue import CODES
from ..compiler.diagnostics import WARNING, Diagnostic, whole_file
from ..vm.version import VERSION


def sarif_log(diagnostics: Sequence[Diagnostic], default_file: str) -> dict[str, object]:
    """A result with no location raises no alert, so a finding that has none is put on `default_file`."""
    codes = list(dict.fromkeys(finding.code for finding in diagnostics))
    driver = {"name": "otari-guardrails", "version": VERSION, "rules": [_rule(code) for code in codes]}
    results = [_result(finding, codes.index(finding.code), default_file) for finding in diagnostics]
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": results}],
    }


def _rule(name: str) -> dict[str, object]:
    code = CODES[name]
    help = code.summary + (f" To keep it so, add `{name}` to the rule's `accept_warnings`." if code.accepted_by else "")
    return {
        "id": name,
        "shortDescription": {"text": name.replace("-", " ").capitalize()},
        "fullDescription": {"text": code.summary},
        "help": {"text": help},
        "defaultConfiguration": {"level": "warning" if code.level == WARNING else "error"},
    }


def _result(finding: Diagnostic, rule_index: int, default_file: str) -> dict[str, object]:
    span = finding.span or whole_file(default_file)
    region = {
        "startLine": span.line,
        "startColumn": span.column,
        "endLine": span.line,
        "endColumn": max(span.end_column, span.column + 1),
    }
    subject = f"{finding.rule_id}: " if finding.rule_id else ""
    result: dict[str, object] = {
        "ruleId": finding.code,
        "ruleIndex": rule_index,
        "level": "note" if finding.severity == "accepted" else finding.severity,
        "message": {"text": _literal(f"{subject}{finding.message}\nhelp: {finding.help}")},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": _uri(span.file)}, "region": region}}],
    }
    if finding.severity == "accepted":
        result["suppressions"] = [{"kind": "inSource"}]
    return result


def _literal(text: str) -> str:
    """In a SARIF message, `[text](target)` is a link."""
    return text.replace("](", "]\\(")


def _uri(file: str) -> str:
    path = os.path.expanduser(file) if file.startswith("~/") else file
    return Path(path).as_uri() if os.path.isabs(path) else quote(path, errors="backslashreplace")
