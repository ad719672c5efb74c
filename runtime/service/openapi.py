"""The service's OpenAPI document."""

from __future__ import annotations

from typing import Any

from ...vm import limits
from ...vm.model import VERSION
from ...vm.vocabulary import STAGES
from .bodies import MEDIA_TYPE
from .keys import EVALUATE, VIEW

EVALUATE_PATH = "/v1/guardrails/evaluate"
DRY_RUN_PATH = "/v1/capabilities/guardrails/dry-run"
EXAMPLES_PATH = "/v1/capabilities/guardrails/examples"
HEALTH_PATH = "/health"

Schema = dict[str, Any]

_STRING = {"type": "string"}
_OPTIONAL_STRING = {"type": ["string", "null"]}
_INTEGER = {"type": "integer"}
_BOOLEAN = {"type": "boolean"}
_STAGE: Schema = {"type": "string", "enum": list(STAGES)}
_STATE: Schema = {
    "description": "Which checks have fired in this session. Send it back with the next request; `{}` is a new one.",
    "type": ["object", "null"],
    "properties": {"version": {"const": 1}, "fired": {"type": "array", "items": _STRING}},
    "additionalProperties": False,
}

_KEY_REFUSALS = {401: "The key is missing or unknown.", 403: "The key lacks the permission."}
_BODY_REFUSALS = {
    400: "The body is not JSON or repeats a key, or a dry run's config or text is refused.",
    408: "The request arrived too slowly.",
    413: f"The body is over {limits.HTTP_BODY_BYTES // limits.MIB} MiB.",
    415: "The body is not sent as JSON.",
    422: "A field is missing or wrong, or the work passed its limit of time or memory.",
    429: "Too many costly requests are waiting.",
}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _object(optional: Schema | None = None, /, **required: Schema) -> Schema:
    return {"type": "object", "required": list(required), "properties": required | (optional or {})}


def _schemas() -> Schema:
    about: Schema = {"check_id": _STRING, "stage": _STAGE, "rule_type": _STRING}
    content = {"description": "Text, or on the tool stages any JSON value."}
    return {
        "EvaluateRequest": {
            **_object(
                {"content": content, "text": {"description": "Another name for `content`."}}
                | {"tool_name": _OPTIONAL_STRING, "state": _STATE},
                stage=_STAGE,
            ),
            "oneOf": [{"required": ["content"]}, {"required": ["text"]}],
            "additionalProperties": False,
        },
        "Decision": _object(
            blocked=_BOOLEAN,
            redacted=_BOOLEAN,
            state=_STATE,
            text={"description": "What to pass on: the content, the redacted content, or the notice."},
            hits=_array(_ref("Hit")),
            errors=_array(_ref("CheckError")),
            usage=_object(calls=_INTEGER, input_tokens=_INTEGER, output_tokens=_INTEGER),
        ),
        "Hit": _object(
            **about,
            action={"type": "string", "enum": ["block", "redact", "log"]},
            reason_code=_STRING,
            span={"type": ["array", "null"], "items": _INTEGER, "description": "Start and end, in code points."},
        ),
        "CheckError": _object(**about, kind=_STRING, message=_STRING),
        "DryRunRequest": _object(
            {"tool_name": _OPTIONAL_STRING, "fired": _array(_STRING)},
            config={"type": ["object", "null"], "description": "As `otari guardrails schema` prints, with no gates."},
            stage=_STAGE,
            text={**_STRING, "description": f"Up to {limits.HTTP_TEXT_BYTES // limits.MIB} MiB of UTF-8."},
        ),
        "DryRun": _object({"errors": _array(_ref("CheckError"))}, hits=_array(_ref("DryRunHit")), blocked=_BOOLEAN),
        "DryRunHit": _object(
            {"matched": _STRING, "replacement": _STRING, "redacted": _BOOLEAN},
            check_index=_INTEGER,
            **about,
            action={"type": "string", "enum": ["block", "log"]},
            reason_code=_STRING,
        ),
        "Examples": _object(examples=_array(_ref("Example"))),
        "Example": _object(
            name=_STRING,
            display_name=_STRING,
            description=_STRING,
            tags=_array(_STRING),
            check_types=_array(_STRING),
            stages=_array(_STAGE),
            data_egress=_STRING,
            config={"type": "object"},
        ),
        "Health": _object(status=_STRING),
        "Problem": _object(
            title=_STRING,
            status=_INTEGER,
            detail=_STRING,
            code=_STRING,
            error=_object(code=_STRING, message=_STRING),
            diagnostics=_array(_ref("Diagnostic")),
        ),
        "Diagnostic": _object(
            severity=_STRING, code=_STRING, id=_OPTIONAL_STRING, message=_STRING, path=_OPTIONAL_STRING, help=_STRING
        ),
    }


def _content(schema: str, media_type: str = "application/json") -> Schema:
    return {"content": {media_type: {"schema": _ref(schema)}}}


def _operation(
    name: str, summary: str, response: str, permission: str = "", request: str = "", more: dict[int, str] | None = None
) -> Schema:
    refusals = (_KEY_REFUSALS if permission else {}) | (_BODY_REFUSALS if request else {}) | (more or {})
    responses = {"200": {"description": "The answer.", **_content(response)}}
    for status, cause in sorted(refusals.items()):
        responses[str(status)] = {"description": cause, **_content("Problem", MEDIA_TYPE)}
    operation: Schema = {"operationId": name, "summary": summary, "responses": responses, "security": []}
    if permission:
        operation |= {"security": [{"key": []}], "description": f"Needs `{permission}`. Also served under `/api`."}
    if request:
        operation["requestBody"] = {"required": True, **_content(request)}
    return operation


def document(base_url: str) -> Schema:
    no_policy = {409: "The server has no policy, so nothing was checked."}
    evaluate = _operation("evaluate", "Run the server's policy", "Decision", EVALUATE, "EvaluateRequest", no_policy)
    return {
        "openapi": "3.1.0",
        "info": {"title": "otari-guardrails", "version": VERSION},
        "servers": [{"url": base_url}],
        "paths": {
            EVALUATE_PATH: {"post": evaluate},
            DRY_RUN_PATH: {"post": _operation("dryRun", "Try a config on a sample", "DryRun", VIEW, "DryRunRequest")},
            EXAMPLES_PATH: {"get": _operation("listExamples", "List the gallery's checks", "Examples", VIEW)},
            HEALTH_PATH: {"get": _operation("health", "Say that the server answers", "Health")},
        },
        "components": {"schemas": _schemas(), "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    }
