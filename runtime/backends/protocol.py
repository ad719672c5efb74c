"""What a judge is given, what it gives back, and how any outside call fails. A host's own judge needs only these."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from .usage import NO_USAGE, Usage

JsonObject = dict[str, Any]


@dataclass(frozen=True)
class Prompt:
    """`schema` is the JSON Schema of the reply, or None for free text. `system` describes it too."""

    system: str
    user: str = field(repr=False)
    schema: JsonObject | None
    max_tokens: int


@dataclass(frozen=True)
class Reply:
    text: str = field(repr=False)
    input_tokens: int = 0
    output_tokens: int = 0


@runtime_checkable
class Judge(Protocol):
    """A model that answers prompts. It may also have a `close()`."""

    async def complete(self, prompt: Prompt) -> Reply:
        """Makes one call, or raises `CallFailed`. The caller sets the deadline and does the retrying."""
        ...


class CallFailed(Exception):
    """A call gave no verdict. `kind` is a short stable word, and `retry_after` is set if another try is worthwhile.

    The message goes into events and logs, so it never holds inspected content, a model's or server's words, or a key.
    """

    # The tokens that were spent all the same.
    usage: Usage = NO_USAGE
    # What the model had written when it was stopped. A block in it stands.
    unfinished = ""

    def __init__(self, kind: str, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(kind, message)
        self.kind = kind
        self.message = message
        self.retry_after = retry_after

    def __str__(self) -> str:
        return self.message
