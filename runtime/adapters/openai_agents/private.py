"""The parts of the OpenAI Agents SDK that are not public.

The SDK has no hook round a model or round a tool's exception, and does not say which agent a tool or a handoff leads
to. Each of these is needed for a guarantee.
"""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Callable
from typing import Any

from agents import Agent, FunctionTool, Handoff, Model
from agents.run_internal import run_loop
from agents.run_internal.agent_tool_configuration import _current_run
from agents.tool import _FailureHandlingFunctionToolInvoker

from ..common import require_private

require_private(_FailureHandlingFunctionToolInvoker, "__agents_bind_function_tool__", "prepare_arguments")

# The SDK's marker of the run under way, or None.
current_run = _current_run.get
# The SDK would wait for a report from our wrapper, which the real model never gives.
NOT_FORWARDED = ("_reports_dispatch",)


def intercept_models(wrap: Callable[[Agent[Any], Model], Model]) -> None:
    """A wrapper in `agent.model` would not do: `RunConfig.model` replaces it, and it cannot see the run's provider."""
    callers = (getattr(run_loop, name, None) for name in ("run_single_turn_streamed", "get_new_response"))
    if not all(caller and "get_model" in inspect.unwrap(caller).__code__.co_names for caller in callers):
        raise RuntimeError("this `openai-agents` picks its model where the adapter cannot guard it: install 0.30")
    pick = run_loop.get_model
    if not hasattr(pick, "guards_models"):
        run_loop.get_model = lambda agent, run_config: wrap(agent, pick(agent, run_config))
        vars(run_loop.get_model)["guards_models"] = True


def agent_in(tool: FunctionTool) -> Any:
    return tool._agent_instance


def may_stream(tool: FunctionTool) -> bool:
    """Only a closure records `on_stream`. Where that cannot be found, the answer is yes."""
    body: Any = tool.on_invoke_tool
    while hasattr(body, "_invoke_tool_impl"):
        body = body._invoke_tool_impl
    return not inspect.isfunction(body) or inspect.getclosurevars(body).nonlocals.get("on_stream", True) is not None


def target_of(route: Handoff[Any, Any]) -> object:
    return route._agent_ref() if route._agent_ref else None


def set_target(route: Handoff[Any, Any], agent: Agent[Any] | None) -> None:
    route._agent_ref = None if agent is None else weakref.ref(agent)


class Invoker(_FailureHandlingFunctionToolInvoker):
    """Runs `call` in a tool's place. The SDK validates arguments before approval only for this base."""

    def __init__(self, tool: FunctionTool, call: Callable[[Any, str], Any]) -> None:
        self.__wrapped__ = self._invoke_tool_impl = tool.on_invoke_tool
        self._call = call

    def __agents_bind_function_tool__(self, function_tool: FunctionTool) -> Invoker:
        return self

    def prepare_arguments(self, input: str, tool_name: str) -> Any:
        prepare = getattr(self.__wrapped__, "prepare_arguments", None)
        return prepare(input, tool_name) if prepare else None

    async def __call__(self, ctx: Any, input: str) -> Any:
        return await self._call(ctx, input)
