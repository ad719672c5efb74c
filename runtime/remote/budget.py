"""The time and the calls that one decision may spend, and the retrying that they allow.

A call is reserved before it is made, so one check's retry cannot take the only call of another.
"""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from ...vm import limits
from .errors import CallFailed
from .protocol import Judge, Prompt, Reply
from .usage import Usage

T = TypeVar("T")


class CallBudget:
    def __init__(self, seconds: float) -> None:
        self.usage = Usage()
        self._seconds = seconds
        self._deadline = anyio.current_time() + seconds
        self.spare_calls = limits.CALLS

    def reserve(self) -> bool:
        """Sets one call aside, if one is left."""
        if not self.spare_calls:
            return False
        self.spare_calls -= 1
        return True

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
