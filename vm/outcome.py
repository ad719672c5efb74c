"""The plain values that pass between the machine and the runtime."""

from __future__ import annotations

from .limits import MATCHED_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .match.checks import Match
    from .pools import Check, Gate


class Value:
    """Compares and prints by the fields in `SHOWN`, which never hold inspected text."""

    __slots__ = ()
    SHOWN: tuple[str, ...] = ()

    def as_dict(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.SHOWN}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.as_dict() == other.as_dict()

    def __hash__(self) -> int:
        return hash(tuple(self.as_dict().values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.as_dict().items())})"


class Hit(Value):
    """A check that fired. `span` is in characters of the text that `where` names.

    `matched` and `reason` (a judge's or a server's) may hold the very thing that was blocked, so nothing prints them.
    """

    SHOWN = ("check_id", "stage", "rule_type", "action", "reason_code", "span")
    __slots__ = (*SHOWN, "check_index", "entry", "matched", "reason", "replacement", "where")

    def __init__(self, index: int, check: Check, action: str, match: Match | None, reason: str | None = None) -> None:
        self.check_index = index
        self.check_id = check.id
        self.stage = check.stage
        self.rule_type = check.type
        self.action = action
        self.reason_code = f"guardrail.{check.type}"
        # A redacting check's replacement stands in for a match, and would mislead as the notice of a block.
        self.replacement = None if check.on_fail == "redact" and action == "block" else check.replacement
        self.reason = reason
        self.span = match.span if match else None
        self.where = match.where if match else None
        self.entry = match.entry if match else None
        self.matched = _clipped(match.matched) if match else None


def _clipped(text: str) -> str:
    if text.isascii():
        return text[:MATCHED_BYTES]
    return text[:MATCHED_BYTES].encode(errors="replace")[:MATCHED_BYTES].decode(errors="ignore")


class CheckError(Value):
    """A check that could not decide, or decided on part of the content. `kind` is stable; `message` is for people."""

    SHOWN = ("check_id", "stage", "rule_type", "kind", "message")
    __slots__ = (*SHOWN, "check_index")

    def __init__(self, index: int, check: Check, kind: str, message: str) -> None:
        self.check_index = index
        self.check_id = check.id
        self.stage = check.stage
        self.rule_type = check.type
        self.kind = kind
        self.message = message

    def __str__(self) -> str:
        return f"{self.check_id}: {self.kind}: {self.message}"


class GateResult:
    """`touches` pairs a glob or phrase with what it matched. `detail` is a model's or script's words, or a cause."""

    __slots__ = ("detail", "gate", "index", "outcome", "touches")

    def __init__(self, index: int, gate: Gate, outcome: str, touches: list[tuple[str, str]], detail: str = "") -> None:
        self.index = index
        self.gate = gate
        self.outcome = outcome
        self.touches = touches
        self.detail = detail

    @property
    def passed(self) -> bool:
        return self.outcome in ("pass", "not_applicable")


class Request:
    """One outside call that a suspended machine needs: `kind` is a rule type, and `rules` index the program's pool."""

    __slots__ = ("kind", "rules")

    def __init__(self, kind: str, rules: list[int]) -> None:
        self.kind = kind
        self.rules = rules


class Answer:
    """What an outside call said of one rule: `pass`, `fail` or `error`, a reason, and for an error its kind."""

    __slots__ = ("detail", "error_kind", "outcome")

    def __init__(self, outcome: str, detail: str = "", error_kind: str = "error") -> None:
        self.outcome = outcome
        self.detail = detail
        self.error_kind = error_kind
