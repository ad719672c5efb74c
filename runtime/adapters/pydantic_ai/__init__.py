"""Guards a Pydantic AI agent: `Agent(..., capabilities=[Guardrails(guard)])`.

The framework steers a run with exceptions, so one that a check changes must still steer it in the same way.
"""

from __future__ import annotations

import copy
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ....vm.model import OUTPUT, TOOL_OUTPUT, TOOL_USE
from ...guard.guard import Guard, Session
from ..common import Gap, Setup, changed, enforces, needs_extra, remembers, with_checked_errors

with needs_extra("pydantic-ai"):
    from pydantic import ValidationError
    from pydantic_ai import CallToolsNode, RunContext, UserPromptNode, exceptions
    from pydantic_ai.agent import AbstractAgent, AgentRunResult
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, NativeTool
    from pydantic_ai.messages import ModelResponse, ToolCallPart, ToolReturn
    from pydantic_ai.models import Model
    from pydantic_ai.tools import DeferredToolRequests, ToolApproved, ToolDenied

    from .model import GuardedModel, native_gaps
    from .private import DeferralAware, ValidationDeferral, takes_deferred_calls

__all__ = ["Guardrails"]

Handler = Callable[[Any], Awaitable[object]]
_STATE_KEY = "otari_guardrails"
_CONTROL_FLOW = (
    exceptions.ApprovalRequired,
    exceptions.CallDeferred,
    exceptions.RunCancelled,
    exceptions.SkipToolValidation,
    ValidationDeferral,
)
_REALTIME = Gap("realtime", (OUTPUT,), "a realtime session's speech passes through no model request")
_DEFERRED_HANDLER = Gap(
    "deferred_handler", (TOOL_OUTPUT,), "results that a capability supplies for deferred calls pass through no hook"
)


class _Unguarded(AbstractCapability[Any]):
    """Stands in for an empty policy, and has no hooks."""


class Guardrails(DeferralAware):
    """Runs a guard's checks on each tool call, tool result and model response.

    Each run gets a session of its own, unless `guard` is one. `accept_gaps` names the paths that may go unguarded, and
    `canary` also blocks a message that repeats the system prompt.
    """

    # The base is a dataclass, under which any two of these would be equal.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, guard: Guard, *, accept_gaps: Collection[str] = (), canary: bool = False) -> None:
        self.guard, self._setup = guard, Setup(guard, accept_gaps, canary)

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        # So that what other capabilities make of a result or an error is checked too.
        return CapabilityOrdering(position="outermost")

    def for_agent(self, agent: AbstractAgent[Any, Any]) -> Guardrails:
        siblings: list[AbstractCapability[Any]] = []
        agent.root_capability.apply(siblings.append)
        self._setup.refuse(native_gaps(sibling.tool for sibling in siblings if isinstance(sibling, NativeTool)))
        return self

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        if self._setup.is_empty():
            return _Unguarded()
        paused = next((message for message in reversed(ctx.messages) if isinstance(message, ModelResponse)), None)
        state = (paused.metadata or {}).get(_STATE_KEY) if paused else None
        run = copy.copy(self)
        run.guard = self.guard if isinstance(self.guard, Session) else self.guard.session(state)
        run._setup = replace(self._setup, guard=run.guard)
        return run

    async def before_run(self, ctx: RunContext[Any]) -> None:
        gaps = [] if isinstance(ctx.model, Model) else [_REALTIME]
        others = [other for other in ctx.capabilities.values() if not isinstance(other, Guardrails)]
        self._setup.refuse(gaps + [_DEFERRED_HANDLER for other in others if takes_deferred_calls(other, ctx)])

    async def before_model_request(self, ctx: RunContext[Any], request_context: Any) -> Any:
        # A reload or a capability loaded on demand can open a gap in the middle of a run.
        await self.before_run(ctx)
        return request_context

    def claims_deferred_calls(self) -> bool:
        return enforces(self.guard, TOOL_USE)

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        """A paused run resumes from its messages alone, so they carry what its session remembers."""
        session = self._setup.session()
        if session.fired and remembers(session) and isinstance(result.output, DeferredToolRequests):
            paused = result.response
            paused.metadata = {**(paused.metadata or {}), _STATE_KEY: session.state}
        return result

    def get_wrapper_model(self, model: Model) -> Model:
        return GuardedModel(model, self._setup)

    async def wrap_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: object, args: Any, handler: Handler
    ) -> Any:
        # Calls that wait for approval or run elsewhere are validated too, but never reach the execution hooks.
        decision = await self.guard.tool_use(call.tool_name, args or {})
        if decision.blocked:
            raise exceptions.ToolFailed(decision.text)
        return await with_checked_errors(handler(args), partial(self._error, call.tool_name), _CONTROL_FLOW)

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: object, args: object, handler: Handler
    ) -> object:
        result = await with_checked_errors(handler(args), partial(self._error, call.tool_name), _CONTROL_FLOW)
        return await self._result(call.tool_name, result)

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        """Checks the results that the caller brought back for deferred calls."""
        if isinstance(node, UserPromptNode) and isinstance(result, CallToolsNode) and result.tool_call_results:
            answers: dict[str, Any] = result.tool_call_results
            for call in result.model_response.tool_calls:
                answer = answers.get(call.tool_call_id, "skip")
                if isinstance(answer, Exception):
                    answers[call.tool_call_id] = await self._error(call.tool_name, answer)
                elif isinstance(answer, ToolReturn):
                    answers[call.tool_call_id] = await self._result(call.tool_name, answer)
                elif not isinstance(answer, str | ToolApproved | ToolDenied):
                    answers[call.tool_call_id] = await self._part(call.tool_name, answer)
        return result

    async def _result(self, tool: str, result: object) -> object:
        if not isinstance(result, ToolReturn):
            return (await self.guard.tool_output(tool, result)).text
        changes = {}
        for field in ("return_value", "content", "metadata"):
            if (value := getattr(result, field)) is not None:
                decision = await self.guard.tool_output(tool, value)
                if decision.blocked:
                    return ToolReturn(decision.text)
                if decision.redacted:
                    changes[field] = decision.text
        return replace(result, **changes) if changes else result

    async def _part(self, tool: str, part: Any) -> Any:
        decision = await self.guard.tool_output(tool, part.content)
        return replace(part, content=decision.text) if changed(decision) else part

    async def _error(self, tool: str, error: Exception) -> Exception:
        """The error itself, or what takes its place and steers the run in the same way."""
        for signal, field in ((exceptions.ToolRetryError, "tool_retry"), (exceptions.ToolFailedError, "tool_failed")):
            if isinstance(error, signal):
                part = await self._part(tool, getattr(error, field))
                return error if part is getattr(error, field) else signal(part)
        if isinstance(error, exceptions.SkipToolExecution):
            result = await self._result(tool, error.result)
            return error if result is error.result else exceptions.SkipToolExecution(result)
        if isinstance(error, ValidationError):
            # The model is sent these details, whereas the error's own message shortens each input.
            decision = await self.guard.tool_output(tool, error.json(include_url=False))
            return exceptions.ModelRetry(decision.text) if changed(decision) else error
        decision = await self.guard.tool_output(tool, error)
        checked: Exception = _withheld(error, decision.text) if decision.blocked else decision.text
        return checked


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
