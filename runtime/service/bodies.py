"""JSON in and out. What two parsers could read differently is refused, so nothing passes unseen."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from http import HTTPStatus
from typing import Any

import msgspec

from ...vm import limits
from ...vm.text.values import utf8
from ...vm.vocabulary import STAGES

# Set in a request's scope by our own server, once there is nothing left to wait for.
BODY_ARRIVED = "otari.body_arrived"

_SHOWN_CHARACTERS = 80
_TOO_DEEP = "the body's JSON is nested too deeply"


MEDIA_TYPE = "application/problem+json"


class Problem(Exception):
    """`code` is stable; `detail` is for people."""

    def __init__(
        self,
        status: int,
        code: str,
        detail: str,
        diagnostics: Sequence[Mapping[str, object]] = (),
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(status, code, detail, diagnostics, headers)
        self.status = status
        self.code = code
        self.detail = detail
        self.diagnostics = diagnostics
        self.headers = headers

    def body(self) -> bytes:
        document = {
            "title": HTTPStatus(self.status).phrase,
            "status": self.status,
            "detail": self.detail,
            "code": self.code,
            # The only part that Everruns' SDK reads.
            "error": {"code": self.code, "message": self.detail},
            "diagnostics": self.diagnostics,
        }
        return json.dumps(document).encode()


class _RepeatedKey(Exception):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise _RepeatedKey(key)
            seen.add(key)
    return fields


def _exact(text: str) -> float | Decimal:
    """A float, unless that would round what is checked and sent back."""
    if not math.isfinite(number := float(text)):
        raise _malformed("the body holds a number that is not finite")
    return number if repr(number) == text or Decimal(repr(number)) == Decimal(text) else Decimal(text)


_decode = json.JSONDecoder(object_pairs_hook=_object, parse_float=_exact, parse_constant=_exact).decode
# UTF-8 cannot hold a lone surrogate. This writes ASCII, so one goes back as the escape that it came as.
_encode_exactly = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=str).encode
_encode_quickly = msgspec.json.Encoder(decimal_format="number").encode


def encode(document: object) -> bytes:
    try:
        try:
            return _encode_quickly(document)
        except UnicodeEncodeError:
            return _encode_exactly(document).encode()
    except RecursionError:
        raise _malformed(_TOO_DEEP) from None


def decode(body: bytes, nameable: Collection[str] | None = None) -> dict[str, Any]:
    """Where a key may be guarded content, `nameable` lists those that a refusal may repeat."""
    try:
        fields = _decode(body.decode())
    except UnicodeDecodeError as error:
        raise _malformed(f"the body is not UTF-8, from byte {error.start}") from None
    except json.JSONDecodeError as error:
        cause = error.msg.lower().removesuffix(" at")
        raise _malformed(f"the body is not JSON: {cause} at line {error.lineno}, column {error.colno}") from None
    except ValueError:
        raise _malformed("the body holds a number with too many digits") from None
    except RecursionError:
        raise _malformed(_TOO_DEEP) from None
    except _RepeatedKey as repeated:
        key = repeated.args[0]
        which = f"the key {shown(key)}" if nameable is None or key in nameable else "a key"
        raise Problem(400, "repeated_key", f"an object in the body repeats {which}") from None
    if not isinstance(fields, dict):
        raise invalid(f"the body must be an object, not {kind_of(fields)}")
    return fields


def required(fields: dict[str, Any], name: str) -> Any:
    if name not in fields:
        raise invalid(f"`{name}` is missing")
    return fields[name]


def string(fields: dict[str, Any], name: str) -> str:
    if not isinstance(value := required(fields, name), str):
        raise invalid(f"`{name}` must be a string, not {kind_of(value)}")
    return value


def optional_string(fields: dict[str, Any], name: str) -> str | None:
    return None if fields.get(name) is None else string(fields, name)


def stage_of(fields: dict[str, Any], stages: Collection[str] = STAGES) -> str:
    if (stage := string(fields, "stage")) not in stages:
        *others, last = map(shown, stages)
        raise invalid(f"`stage` must be {', '.join(others)} or {last}, not {shown(stage)}")
    return stage


def sample_of(fields: dict[str, Any], stages: Collection[str] = STAGES) -> tuple[str, str, str | None]:
    """The stage, the text and the tool's name that a policy is tried on."""
    stage, text, tool_name = stage_of(fields, stages), string(fields, "text"), optional_string(fields, "tool_name")
    if len(utf8(text)) > limits.HTTP_TEXT_BYTES:
        raise Problem(400, "text_too_large", f"`text` is over the limit of {limits.HTTP_TEXT_BYTES // limits.MIB} MiB")
    return stage, text, tool_name


def invalid(detail: str) -> Problem:
    return Problem(422, "invalid_request", detail)


def _malformed(detail: str) -> Problem:
    return Problem(400, "invalid_json", detail)


def kind_of(value: object) -> str:
    kinds = {dict: "an object", list: "an array", str: "a string", bool: "a boolean", type(None): "null"}
    return kinds.get(type(value), "a number")


def shown(text: str) -> str:
    return f"`{ascii(text[:_SHOWN_CHARACTERS])[1:-1]}{'...' if len(text) > _SHOWN_CHARACTERS else ''}`"
