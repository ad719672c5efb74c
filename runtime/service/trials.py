"""Tries a posted policy on a sample. Each function is a job: a request's body in, the response's body out."""

from __future__ import annotations

from ...compiler.codegen.lower import lower
from ...compiler.diagnostics.findings import Diagnostic
from ...compiler.loading import load_mapping
from ...compiler.pipeline import validate_loaded
from ...vm.program import Program
from ...vm.vocabulary import MOMENTS, STAGES
from ..coding.trial import dry_run
from . import bodies, playground
from .bodies import Problem

_DIAGNOSTICS = 100


def dry_run_job(body: bytes) -> bytes:
    fields = bodies.decode(body)
    config = bodies.required(fields, "config")
    sample = bodies.sample_of(fields)
    program, fired = _compiled(config), fields.get("fired") or []
    if not isinstance(fired, list) or not all(any(name == check.id for check in program.checks) for name in fired):
        raise bodies.invalid("`fired` is a list of the ids of checks in `config`")
    response = dry_run(program, *sample, fired=fired).response()
    if any(entry.remembers for entry in program.entries.values()):
        response["fired"] = fired
    return bodies.encode(response)


def playground_job(body: bytes) -> bytes:
    fields = bodies.decode(body)
    source, syntax = bodies.string(fields, "source"), bodies.string(fields, "syntax")
    return bodies.encode(playground.run(source, syntax, *bodies.sample_of(fields, (*STAGES, *MOMENTS))))


def _compiled(config: object) -> Program:
    if not isinstance(config, dict | None):
        raise Problem(400, "invalid_config", f"`config` must be an object or null, not {bodies.kind_of(config)}")
    loaded = load_mapping(config, "config")
    if loaded.rules.gates or (config and config.get("gates")):
        detail = "a dry run takes checks only: remove `gates`, and try them with `otari guardrails validate`"
        raise Problem(400, "gates_not_supported", detail)
    analysis = validate_loaded([loaded], None, warnings=False)
    if errors := analysis.errors:
        more = f" (and {len(errors) - 1} more)" if len(errors) > 1 else ""
        raise Problem(400, "invalid_config", f"{errors[0]}{more}", [_as_json(found) for found in errors[:_DIAGNOSTICS]])
    return lower(analysis.policy)


def _as_json(finding: Diagnostic) -> dict[str, object]:
    return {
        "severity": finding.severity,
        "code": finding.code,
        "id": finding.rule_id,
        "message": finding.message,
        "path": finding.span and finding.span.source_line,
        "help": finding.help,
    }
