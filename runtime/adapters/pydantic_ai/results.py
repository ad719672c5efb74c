"""The `tool_output` stage in Pydantic AI, where a result can be a value, a `ToolReturn`, a part or an exception.

The framework steers a run with exceptions, so one that a check changes must still steer it in the same way.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai import exceptions
from pydantic_ai.messages import ToolReturn

from ...guard.decision import Decision
from ...guard.drivers import drive
from ...guard.guard import Session
from ..common import changed
from ..history import AgentCall, Conversation


@dataclass(frozen=True)
class ResultChecks:
    """Checks what comes back for one call. If it never `ran`, the session learns nothing from that."""

    session: Session
    call: AgentCall
    ran: bool = True

    async def value(self, result: object) -> object:
        if not isinstance(result, ToolReturn):
            return (await self._decide(result)).text
        changes = {}
        # The value goes last, since it must not vouch for anything if the whole is withheld.
        for field in ("content", "metadata", "return_value"):
            is_value = field == "return_value"
            if (value := getattr(result, field)) is not None or is_value:
                decision = await self._decide(value, aside=not is_value)
                if decision.blocked:
                    Conversation(self.session).finish(self.call)
                    return ToolReturn(decision.text)
                if decision.redacted:
                    changes[field] = decision.text
        return replace(result, **changes) if changes else result

    async def failure(self, part: Any) -> Any:
        decision = await self._decide(part.content, failed=True)
        return replace(part, content=decision.text) if changed(decision) else part

    async def error(self, error: Exception) -> Exception:
        """The error itself, or what takes its place and steers the run in the same way."""
        for signal, field in ((exceptions.ToolRetryError, "tool_retry"), (exceptions.ToolFailedError, "tool_failed")):
            if isinstance(error, signal):
                part = await self.failure(getattr(error, field))
                return error if part is getattr(error, field) else signal(part)
        if isinstance(error, exceptions.SkipToolExecution):
            result = await self.value(error.result)
            return error if result is error.result else exceptions.SkipToolExecution(result)
        if isinstance(error, ValidationError):
            # The model is sent these details, whereas the error's own message shortens each input.
            decision = await self._decide(error.json(include_url=False), failed=True)
            return exceptions.ModelRetry(decision.text) if changed(decision) else error
        decision = await self._decide(error, failed=True)
        checked: Exception = _withheld(error, decision.text) if decision.blocked else decision.text
        return checked

    async def _decide(self, value: object, failed: bool = False, aside: bool = False) -> Decision:
        return await drive(Conversation(self.session).tool_output(self.call, value, failed, aside or not self.ran))


def _withheld(error: Exception, notice: str) -> Exception:
    """An error that says only `notice`, and has the type of `error` where that can be built from a message."""
    if isinstance(error, exceptions.ToolRetriesExceeded):
        return exceptions.ToolRetriesExceeded(notice, error.tool_name, error.max_retries, error.last_cause)
    for signal in (exceptions.ModelRetry, exceptions.ToolFailed):
        if isinstance(error, signal):
            return signal(notice)
    with suppress(Exception):
        if notice in str(twin := type(error)(notice)):
            return twin
    return RuntimeError(notice)
