"""The `tool_use` and `tool_output` stages on the tools of the OpenAI Agents SDK."""

from __future__ import annotations

import asyncio
import copy
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import agents
from agents import CustomTool, FunctionTool, Tool, ToolInputGuardrail, ToolOutputGuardrail
from agents import ToolGuardrailFunctionOutput as Verdict
from agents.tool import _FailureHandlingFunctionToolInvoker

from ....vm.vocabulary import TOOL_OUTPUT, TOOL_USE
from ...guard.decision import Decision
from ...guard.guard import Guard, Session
from ..common import enforces, require_private, stages_of

require_private(
    "openai-agents", _FailureHandlingFunctionToolInvoker, "__agents_bind_function_tool__", "prepare_arguments"
)

_NAME = "otari_guardrails"
_CONTROL_FLOW = (
    asyncio.CancelledError,
    agents.InputGuardrailTripwireTriggered,
    agents.OutputGuardrailTripwireTriggered,
    agents.ToolInputGuardrailTripwireTriggered,
    agents.ToolOutputGuardrailTripwireTriggered,
)
_callers: ContextVar[tuple[tuple[Guard, Session], ...]] = ContextVar("otari_callers", default=())


def calling_session(guard: Guard) -> Session | None:
    """A run that a tool starts is part of the run that called the tool."""
    return next((session for owner, session in _callers.get() if owner is guard), None)


async def checked_call(session: Session, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function, and puts what it raises through `tool_output`."""
    try:
        result = function(*arguments)
        return await result if inspect.isawaitable(result) else result
    except _CONTROL_FLOW:
        raise
    except Exception as error:
        decision = await session.tool_output(name, error)
        if not decision.blocked and not decision.redacted:
            raise
    # Raised out here, so that the original is not its context.
    raise decision.text if isinstance(decision.text, Exception) else RuntimeError(decision.text)


def guarded_tool(tool: Tool, guard: Guard, session: Session) -> Tool:
    if isinstance(tool, CustomTool):
        return _custom_tool(tool, session)
    if not isinstance(tool, FunctionTool):
        return tool

    async def check_call(data: agents.ToolInputGuardrailData) -> Verdict:
        decision = await session.tool_use(tool.name, data.context.tool_arguments)
        return Verdict.reject_content(decision.text) if decision.blocked else Verdict.allow()

    twin, stages = copy.copy(tool), stages_of(session)
    twin.on_invoke_tool = _Invoker(tool, guard, session)
    if TOOL_USE in stages:
        twin.tool_input_guardrails = [ToolInputGuardrail(check_call, _NAME), *(tool.tool_input_guardrails or ())]
    if TOOL_OUTPUT in stages:
        twin.tool_output_guardrails = _output_guardrails(tool, session)
    return twin


def _output_guardrails(tool: FunctionTool, session: Session) -> list[ToolOutputGuardrail[Any]]:
    """The first guardrail to reject skips the rest. So the tool's own go first, and see the checked result."""
    key = f"_otari_decision_{id(tool)}"

    async def decide(data: agents.ToolOutputGuardrailData) -> Decision:
        call = vars(data.context)
        if key not in call:
            call[key] = await session.tool_output(tool.name, data.output)
        decision: Decision = call[key]
        return decision

    def on_checked_result(own: ToolOutputGuardrail[Any]) -> ToolOutputGuardrail[Any]:
        async def run(data: agents.ToolOutputGuardrailData) -> Verdict:
            return await own.run(replace(data, output=(await decide(data)).text))

        return ToolOutputGuardrail(run, own.get_name())

    async def check_result(data: agents.ToolOutputGuardrailData) -> Verdict:
        decision = await decide(data)
        return Verdict.reject_content(decision.text) if decision.blocked or decision.redacted else Verdict.allow()

    return [*map(on_checked_result, tool.tool_output_guardrails or ()), ToolOutputGuardrail(check_result, _NAME)]


class _Invoker(_FailureHandlingFunctionToolInvoker):
    """Checks the exceptions that escape a tool. The SDK validates arguments before approval only for this base."""

    def __init__(self, tool: FunctionTool, guard: Guard, session: Session) -> None:
        self.__wrapped__ = self._invoke_tool_impl = tool.on_invoke_tool
        self._name, self._guard, self._session = tool.name, guard, session

    def __agents_bind_function_tool__(self, function_tool: FunctionTool) -> _Invoker:
        return self

    def prepare_arguments(self, input: str, tool_name: str) -> Any:
        prepare = getattr(self.__wrapped__, "prepare_arguments", None)
        return prepare(input, tool_name) if prepare else None

    async def __call__(self, ctx: Any, input: str) -> Any:
        token = _callers.set(((self._guard, self._session), *_callers.get()))
        try:
            return await checked_call(self._session, self._name, self.__wrapped__, ctx, input)
        finally:
            _callers.reset(token)
            if enforces(self._session, TOOL_OUTPUT):
                _clear_span()


def _clear_span() -> None:
    """The SDK has put a handled error or an MCP result into the trace unchecked. It adds the checked result later."""
    span = agents.get_current_span()
    if span is not None and isinstance(span.span_data, agents.FunctionSpanData):
        span.span_data.output = None
        if span.error is not None:
            span.set_error(agents.SpanError(message=span.error["message"], data={"tool_name": span.span_data.name}))


def _custom_tool(tool: CustomTool, session: Session) -> CustomTool:
    async def invoke(context: Any, text: str) -> Any:
        decision = await session.tool_use(tool.name, text)
        if decision.blocked:
            return decision.text
        result = await checked_call(session, tool.name, tool.on_invoke_tool, context, text)
        return (await session.tool_output(tool.name, result)).text

    twin = copy.copy(tool)
    twin.on_invoke_tool = invoke
    return twin
