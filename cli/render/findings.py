"""Findings for people: a line that editors parse, then the place, the source with a caret, and advice."""

from collections.abc import Iterable

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from ...compiler.diagnostics.findings import Diagnostic
from ...compiler.ir import Span
from .terminal import printable

_STYLES = {"error": "bold red", "warning": "bold yellow", "accepted": "cyan"}
_INDENT = "    "
_CONTEXT = 60  # characters of a long line that are kept on either side of the underline
_UNDERLINE = 100


def print_findings(console: Console, diagnostics: Iterable[Diagnostic], several_files: bool = True) -> None:
    """As in Otari, a finding's first line names the file only when the policy has several."""
    for finding in diagnostics:
        console.print(_render(finding, several_files))


def underlined(span: Span) -> tuple[str, str]:
    """The source line, clipped around the span, and the carets that go beneath it."""
    line, start = span.source_line, span.column - 1
    end = min(span.end_column - 1, start + _UNDERLINE)
    first, last = max(0, start - _CONTEXT), end + _CONTEXT
    opening, closing = "..." if first else "", "..." if last < len(line) else ""
    shown = _visible(opening + line[first:last] + closing)
    before, through = (cell_len(_visible(opening + line[first:offset])) for offset in (start, end))
    return shown.rstrip(), " " * before + "^" * max(1, through - before)


def _visible(text: str) -> str:
    return printable(text.replace("\t", "    "))


def _render(finding: Diagnostic, several_files: bool) -> Text:
    style, span = _STYLES[finding.severity], finding.span
    label = "error" if finding.severity == "error" else f"{finding.severity}[{finding.code}]"
    subject = ""
    if finding.rule_id:
        subject = f"{finding.rule_id} ({span.file}): " if span and several_files else f"{finding.rule_id}: "
    text = Text.assemble("  ", (label, style), ": ", printable(subject + finding.message))
    code = f" [{finding.code}]" if finding.severity == "error" else ""
    if span or code:
        text.append(f"\n{_INDENT}-->{printable(f' {finding.place}'.rstrip())}{code}", "blue")
    if span and span.line and span.source_line:
        line, carets = underlined(span)
        number = str(span.line)
        text.append(f"\n{_INDENT}{number} | ", "blue").append(line)
        text.append(f"\n{_INDENT}{' ' * len(number)} | ", "blue").append(carets, style)
    if finding.severity != "accepted":
        text.append(f"\n{_INDENT}help: ", "bold").append(printable(finding.help))
    return text
