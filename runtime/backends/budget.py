"""The time and the calls that one decision may spend, and the retrying that they allow."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

import anyio

from ...vm import limits
from .protocol import CallFailed, Judge, Prompt, Reply
from .usage import Usage
from .worker import run_apart

T = TypeVar("T")


class Budget:
    def __init__(self, seconds: float) -> None:
        self.usage = Usage()
        self._seconds = seconds
        self._deadline = anyio.current_time() + seconds
        self._calls_left = limits.CALLS

    def reserve(self) -> bool:
        """Sets one call aside, if one is left."""
        self._calls_left -= 1
        return self._calls_left >= 0

    async def spend(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Makes a reserved call, and retries while there is time and a spare one. Every failure is a `CallFailed`."""
        with anyio.CancelScope(deadline=self._deadline):
            while True:
                self.usage += Usage(calls=1)
                try:
                    return await attempt()
                except CallFailed as failure:
                    self.usage += failure.usage
                    wait = failure.retry_after
                    if wait is None or anyio.current_time() + wait >= self._deadline or not self.reserve():
                        raise
                except Exception as error:
                    # Its own message could hold the content or a key.
                    raise CallFailed("backend", f"the back end raised {type(error).__name__}") from error
                await anyio.sleep(wait)
        raise CallFailed("timeout", f"no answer within {self._seconds:g} s")

    async def text_from(self, judge: Judge, prompt: Prompt) -> str:
        """One attempt at a judge, with its tokens counted."""
        reply = await judge.complete(prompt)
        if not isinstance(reply, Reply):
            raise CallFailed("backend", f"the judge returned {type(reply).__name__}, not a `Reply`")
        self.usage += Usage(0, reply.input_tokens, reply.output_tokens)
        return reply.text


_TOKENS = 4096


async def ask(
    judge: Judge,
    question: str,
    *,
    seconds: float,
    system: str = "",
    schema: dict[str, Any] | None = None,
    max_tokens: int = _TOKENS,
) -> Reply:
    """Retries as a check does, within `seconds`. Raises `CallFailed` if no text comes."""
    budget = Budget(seconds)
    budget.reserve()
    text = await budget.spend(partial(budget.text_from, judge, Prompt(system, question, schema, max_tokens)))
    return Reply(text, budget.usage.input_tokens, budget.usage.output_tokens)


def ask_sync(
    judge: Judge,
    question: str,
    *,
    seconds: float,
    system: str = "",
    schema: dict[str, Any] | None = None,
    max_tokens: int = _TOKENS,
) -> Reply:
    return run_apart(
        partial(ask, judge, question, seconds=seconds, system=system, schema=schema, max_tokens=max_tokens)
    )
