"""A refused request, as RFC 9457 problem JSON."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from json import dumps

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
        return dumps(document).encode()
