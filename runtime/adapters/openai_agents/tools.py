"""The tool stages in the OpenAI Agents SDK.

A function tool is checked by the SDK's own tool guardrails. Those never see an exception, so its body is wrapped too.
"""

import copy
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import agents
from agents import CustomTool, FunctionTool, Tool, ToolInputGuardrail, ToolOutputGuardrail
from agents import ToolGuardrailFunctionOutput as Verdict

from ....vm.model import TOOL_OUTPUT, TOOL_USE
from ...guard.decision import Decision
from ...guard.guard import Guard, Session
from ..common import changed, enforces, has_checks, with_checked_errors
from .private import Invoker

_NAME = "otari_guardrails"
_CONTROL_FLOW = (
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

    async def work() -> object:
        result = function(*arguments)
        return await result if inspect.isawaitable(result) else result

    async def check(error: Exception) -> Exception:
        checked = (await session.tool_output(name, error)).text
        return checked if isinstance(checked, Exception) else RuntimeError(checked)

    return await with_checked_errors(work(), check, _CONTROL_FLOW)


def guarded_tool(tool: Tool, guard: Guard, session: Session) -> Tool:
    if isinstance(tool, CustomTool):
        return _custom_tool(tool, session)
    if not isinstance(tool, FunctionTool):
        return tool

    async def check_call(data: agents.ToolInputGuardrailData) -> Verdict:
        decision = await session.tool_use(tool.name, data.context.tool_arguments)
        return Verdict.reject_content(decision.text) if decision.blocked else Verdict.allow()

    async def invoke(context: object, arguments: str) -> object:
        token = _callers.set(((guard, session), *_callers.get()))
        try:
            return await checked_call(session, tool.name, tool.on_invoke_tool, context, arguments)
        finally:
            _callers.reset(token)
            if enforces(session, TOOL_OUTPUT):
                _clear_span()

    twin = copy.copy(tool)
    twin.on_invoke_tool = Invoker(tool, invoke)
    if has_checks(session, TOOL_USE):
        twin.tool_input_guardrails = [ToolInputGuardrail(check_call, _NAME), *(tool.tool_input_guardrails or ())]
    if has_checks(session, TOOL_OUTPUT):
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
        return Verdict.reject_content(decision.text) if changed(decision) else Verdict.allow()

    return [*map(on_checked_result, tool.tool_output_guardrails or ()), ToolOutputGuardrail(check_result, _NAME)]


def _clear_span() -> None:
    """The SDK has put a handled error or an MCP result into the trace unchecked. It adds the checked result later."""
    span = agents.get_current_span()
    if span is not None and isinstance(span.span_data, agents.FunctionSpanData):
        span.span_data.output = None
        if span.error is not None:
            span.set_error(agents.SpanError(message=span.error["message"], data={"tool_name": span.span_data.name}))


def _custom_tool(tool: CustomTool, session: Session) -> CustomTool:
    async def invoke(context: object, text: str) -> object:
        decision = await session.tool_use(tool.name, text)
        if decision.blocked:
            return decision.text
        result = await checked_call(session, tool.name, tool.on_invoke_tool, context, text)
        return (await session.tool_output(tool.name, result)).text

    twin = copy.copy(tool)
    twin.on_invoke_tool = invoke
    return twin
