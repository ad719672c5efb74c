"""The cost of outside calls. It stands apart because every decision holds one, and must not import a back end."""

from __future__ import annotations

from ...vm.outcome import Value


class Usage(Value):
    """What a decision's outside calls cost, counted apart from the agent's own tokens."""

    __slots__ = SHOWN = ("calls", "input_tokens", "output_tokens")

    def __init__(self, calls: int = 0, input_tokens: int = 0, output_tokens: int = 0) -> None:
        self.calls = calls
        self.input_tokens = input_tokens
        self.output_tokens = output_tokens

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.calls + other.calls, self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens
        )


NO_USAGE = Usage()
