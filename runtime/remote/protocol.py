"""What a judge is given, and what it gives back."""

from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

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
