"""The playground: one page, and the function behind it that compiles a policy's text and tries it on a sample."""

from __future__ import annotations

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files
from itertools import islice
from typing import Any

import msgspec

from ...compiler.codegen.lower import lower
from ...compiler.diagnostics.findings import Diagnostic
from ...compiler.loading import load_bytes
from ...compiler.pipeline import validate_loaded
from ...compiler.plan import add_witnesses, plan_of
from ...compiler.presets import gallery
from ...vm import model
from ...vm import run as run_program
from ...vm.errors import Unchecked
from ...vm.match.checks import matches_of
from ...vm.program import Program
from ...vm.subjects import Content, Evidence
from ...vm.text.documents import Form
from ...vm.text.escapes import Reading
from ...vm.vocabulary import MOMENTS, STAGES
from ..coding.trial import dry_run
from ..coding.wording import message_for

_FILE_NAMES = {"yaml": "policy.yml", "json": "policy.json", "otari": "policy.otari"}
_MOST_MARKS = 500
_MOST_VIEWS = 20
_CONTEXT = 60


@cache
def page() -> tuple[bytes, dict[str, str]]:
    """The page, with headers under which a browser runs its one script and can load nothing from elsewhere."""
    html = files(__package__).joinpath("playground.html").read_text("utf-8")
    allowed = {
        tag: base64.b64encode(hashlib.sha256(body.encode()).digest()).decode()
        for tag, body in re.findall(r"(?s)<(script|style)>(.*?)</\1>", html)
    }
    policy = (
        f"default-src 'none'; script-src 'sha256-{allowed['script']}'; style-src 'sha256-{allowed['style']}'; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    headers = {"content-security-policy": policy, "x-content-type-options": "nosniff", "referrer-policy": "no-referrer"}
    return html.encode(), headers


def presets() -> dict[str, Any]:
    return {
        "presets": [{"name": each.name, "title": each.display_name, "source": each.text} for each in gallery.presets()]
    }


def run(source: str, syntax: str, stage: str, text: str, tool_name: str | None) -> dict[str, Any]:
    """Touches no file and makes no call. At a gate's moment, `text` is a command, or one path a line."""
    loaded = load_bytes(source.encode(errors="surrogatepass"), _FILE_NAMES.get(syntax, _FILE_NAMES["yaml"]))
    analysis = validate_loaded([loaded], None)
    answer: dict[str, Any] = {"findings": list(map(_finding, analysis.diagnostics)), "plan": None, "verdict": None}
    if analysis.loads:
        program = lower(analysis.policy)
        add_witnesses(plan := plan_of(program), program)
        answer["plan"] = msgspec.to_builtins(plan)
        if stage in STAGES:
            answer["verdict"] = _checked(program, stage, text, tool_name)
        elif stage in MOMENTS:
            answer["verdict"] = _gated(program, stage, text)
    return answer


def _finding(finding: Diagnostic) -> dict[str, Any]:
    fields: dict[str, Any] = {name: getattr(finding, name) for name in ("severity", "code", "message", "help")}
    if (span := finding.span) is not None and span.line:
        line, start, end = span.source_line, span.column - 1, span.end_column - 1
        excerpt = [line[max(start - _CONTEXT, 0) : start].lstrip(), line[start:end][:200], line[end : end + _CONTEXT]]
        fields |= {"line": span.line, "column": span.column, "end_column": span.end_column, "excerpt": excerpt}
    return fields


def _checked(program: Program, stage: str, text: str, tool_name: str | None) -> dict[str, Any]:
    result = dry_run(program, stage, text, tool_name)
    decision = result.decision
    rows = [{"effect": hit.action, "id": hit.check_id, "detail": hit.entry or ""} for hit in decision.hits]
    rows += [{"effect": "error", "id": error.check_id, "detail": error.message} for error in decision.errors]
    rows += [{"effect": "skipped", "id": name, "detail": "it needs an outside call"} for name in result.skipped]
    if stage in program.entries and program.entries[stage].remembers:
        rows.append({"effect": "note", "id": "fired", "detail": "each sample is a new session, in which it is false"})
    changed = decision.blocked or decision.redacted
    actions = {hit.check_index: hit.action for hit in decision.hits}
    return {
        "outcome": "blocked" if decision.blocked else "redacted" if changed else "logged" if actions else "allowed",
        "rows": rows,
        "passed_on": decision.text if changed else None,
        "views": _views(program, stage, text, actions) if actions else [],
        "trace": result.trace,
    }


def _views(program: Program, stage: str, sample: str, actions: dict[int, str]) -> list[dict[str, Any]]:
    """The sample with every match marked, then each decoded form in which a check matches but not in the sample."""
    marks: dict[tuple[str, str], list[tuple[int, int, int]]] = {}
    try:
        content = Content(model.STAGES[stage], sample)
        for check in actions:
            for _, _, reading, start, end in islice(matches_of(program, [check], content), _MOST_MARKS):
                # A string that is written in the sample just as it reads is marked there.
                text = reading.text if isinstance(reading, Form) else reading.source
                start, end = reading.in_source(start, end)
                places = (
                    [0]
                    if text == sample
                    else [found.start() + 1 for found in re.finditer(re.escape(f'"{text}"'), sample)]
                )
                if start < end and places and not program.checks[check].fields:
                    marks.setdefault((Reading.label, sample), []).extend((at + start, at + end, check) for at in places)
                elif start < end:
                    marks.setdefault((content.views().label(reading), text), []).append((start, end, check))
    except Unchecked:
        pass  # the verdict already carries this error
    return [
        {"label": label, "parts": _parts(program, text, sorted(own), actions)}
        for (label, text), own in islice(marks.items(), _MOST_VIEWS)
    ]


def _parts(
    program: Program, text: str, marks: list[tuple[int, int, int]], actions: dict[int, str]
) -> list[dict[str, str]]:
    parts, position = [], 0
    for start, end, check in marks:
        if end > position:
            parts.append({"text": text[position:start]})
            parts.append(
                {"text": text[max(start, position) : end], "effect": actions[check], "id": program.checks[check].id}
            )
            position = end
    return [*parts, {"text": text[position:]}]


def _gated(program: Program, moment: str, text: str) -> dict[str, Any]:
    paths = [line.strip() for line in text.splitlines() if line.strip()]
    evidence = Evidence(model.MOMENTS[moment], command=text, paths=paths, history=list)
    ran = run_program(program, evidence, answers={}, trace=True)
    rows = []
    for result in ran.gates:
        if result.waits:
            rows.append({"effect": "skipped", "id": result.gate.id, "detail": "it needs a model or a script"})
        elif not result.passed:
            why = "; ".join(f"`{entry}` matches `{subject}`" for entry, subject in result.touches[:5])
            effect = "block" if result.gate.required else "warn"
            rows.append({"effect": effect, "id": result.gate.id, "detail": f"{why}\n{message_for(result)}".strip()})
    effects = {row["effect"] for row in rows}
    outcome = "blocked" if "block" in effects else "warned" if "warn" in effects else "allowed"
    return {"outcome": outcome, "rows": rows, "passed_on": None, "views": [], "trace": ran.trace}
