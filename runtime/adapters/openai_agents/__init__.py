"""Guards an agent of the OpenAI Agents SDK: `agent = guarded(agent, guard)`."""

from __future__ import annotations

import copy
import inspect
import weakref
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from ....vm.vocabulary import OUTPUT, TOOL_OUTPUT, TOOL_USE
from ...guard.guard import Guard, Session
from ..common import Gap, refuse_gaps, session_for, stages_of

try:
    from agents import Agent, CustomTool, FunctionTool, Handoff, Model, RunConfig, RunContextWrapper, Tool, handoff
    from agents.run_internal import run_loop
    from agents.run_internal.agent_tool_configuration import _current_run

    from .model import GuardedModel
    from .tools import calling_session, checked_call, guarded_tool
except ImportError as missing:
    raise ImportError(
        'this adapter needs the `openai-agents` extra, at a version that it supports: `pip install ".[openai-agents]"`'
    ) from missing

__all__ = ["guarded"]

AgentT = TypeVar("AgentT", bound=Agent[Any])
Copies = dict[int, tuple[Agent[Any], Agent[Any]]]

_TOOL_STAGES = (TOOL_USE, TOOL_OUTPUT)
_SESSIONS = "_otari_sessions"


def guarded(agent: AgentT, guard: Guard, *, accept_gaps: Collection[str] = (), canary: bool = False) -> AgentT:
    """A guarded copy of the agent, and of each agent that it can hand off to. With no checks, the agent itself.

    `canary` also blocks a reply that repeats the agent's instructions.
    """
    if not isinstance(agent, Agent) or not isinstance(guard, Guard):
        given = f"`{type(agent).__name__}` and `{type(guard).__name__}`"
        raise TypeError(f"`guarded` takes an `Agent` and a `Guard`, not {given}")
    if not stages_of(guard) and not canary:
        return agent
    _intercept_models()
    attachment = _Attachment(guard, accept_gaps, canary)
    return attachment.agent(agent, attachment.copies)  # type: ignore[return-value]


def _attachments(agent: object) -> tuple[_Attachment, ...]:
    return getattr(agent, "_otari_attachments", ())


def _intercept_models() -> None:
    """Wraps the model that the runner picks for a guarded agent, and leaves other agents alone.

    A wrapper in `agent.model` would not do: `RunConfig.model` replaces it, and it cannot see the run's provider.
    """
    callers = (getattr(run_loop, name, None) for name in ("run_single_turn_streamed", "get_new_response"))
    if not all(caller and "get_model" in inspect.unwrap(caller).__code__.co_names for caller in callers):
        raise RuntimeError("this `openai-agents` picks its model where the adapter cannot guard it: install 0.30")
    pick = run_loop.get_model
    if hasattr(pick, "guards_models"):
        return

    def get_model(agent: Agent[Any], run_config: RunConfig) -> Model:
        model = pick(agent, run_config)
        for attachment in _attachments(agent):
            if attachment.canary or OUTPUT in stages_of(attachment.guard):
                model = GuardedModel(model, attachment.current_session, attachment.accepted, attachment.canary)
        return model

    vars(get_model)["guards_models"] = True
    run_loop.get_model = get_model


def _gaps(tools: Iterable[Tool]) -> Iterator[Gap]:
    for tool in tools:
        if not isinstance(tool, FunctionTool | CustomTool):
            yield Gap(tool.name, _TOOL_STAGES, "the provider or the SDK runs this tool, with no place for a check")
        elif isinstance(tool, FunctionTool) and (inner := tool._agent_instance) and not _attachments(inner):
            advice = "so make the tool with `guarded(inner, guard).as_tool(...)`"
            if inner.tools or inner.mcp_servers or inner.handoffs:
                yield Gap("agent_as_tool", _TOOL_STAGES, f"the agent in `{tool.name}` makes its own calls, {advice}")
            if _may_stream(tool):
                yield Gap("agent_as_tool", (OUTPUT,), f"the agent in `{tool.name}` may stream its own text, {advice}")


def _may_stream(tool: FunctionTool) -> bool:
    """Only a closure records `on_stream`. Where that cannot be found, the answer is yes."""
    body: Any = tool.on_invoke_tool
    while hasattr(body, "_invoke_tool_impl"):
        body = body._invoke_tool_impl
    return not inspect.isfunction(body) or inspect.getclosurevars(body).nonlocals.get("on_stream", True) is not None


class _Refused(Exception):
    """A handoff that a check blocked."""


class _Attachment:
    """One guard on one graph of agents."""

    def __init__(self, guard: Guard, accepted: Collection[str], canary: bool) -> None:
        self.guard, self.accepted, self.canary = guard, accepted, canary
        self.copies: Copies = {}

    def session(self, context: RunContextWrapper[Any]) -> Session:
        """It is kept on the run's context, which lasts through handoffs and is copied into a paused run's state."""
        sessions: dict[Guard, Session] = vars(context).setdefault(_SESSIONS, {})
        if self.guard not in sessions:
            sessions[self.guard] = calling_session(self.guard) or session_for(self.guard)
        return sessions[self.guard]

    def current_session(self) -> Session:
        """A model is given no context, so each turn leaves the sessions on the SDK's marker of the current run."""
        session: Session = getattr(_current_run.get(), _SESSIONS)[self.guard]
        return session

    def agent(self, original: Agent[Any], copies: Copies) -> Agent[Any]:
        if any(
            attachment.guard is self.guard and attachment.canary >= self.canary for attachment in _attachments(original)
        ):
            return original
        if id(original) not in copies:
            refuse_gaps(self.guard, _gaps(original.tools), self.accepted)
            twin = copy.copy(original)
            vars(twin).update({name: list(value) for name, value in vars(twin).items() if type(value) is list})
            twin.__class__ = self._subclass(type(original))
            # Noted before its handoffs are followed, so that a cycle ends here.
            copies[id(original)] = original, twin
            twin.handoffs = [self._handoff(route, copies) for route in original.handoffs]
        return copies[id(original)][1]

    def _subclass(self, base: type[Agent[Any]]) -> type[Agent[Any]]:
        """A class, unlike an attribute, survives `clone`."""

        async def get_all_tools(agent: Agent[Any], run_context: RunContextWrapper[Any]) -> list[Tool]:
            # The runner asks at each turn, so this sees MCP tools, late additions and a reloaded policy.
            tools = await base.get_all_tools(agent, run_context)
            refuse_gaps(self.guard, _gaps(tools), self.accepted)
            if not all(map(self._covers, agent.handoffs)):
                copies = dict(self.copies)
                agent.handoffs = [self._handoff(route, copies) for route in agent.handoffs]
            session = self.session(run_context)
            if (run := _current_run.get()) is not None:
                setattr(run, _SESSIONS, getattr(run_context, _SESSIONS))
            if stages_of(self.guard).isdisjoint(_TOOL_STAGES) and not any(map(_runs_an_agent, tools)):
                return tools
            return [guarded_tool(tool, self.guard, session) for tool in tools]

        members = {"get_all_tools": get_all_tools, "_otari_attachments": (*_attachments(base), self)}
        return type(base.__name__, (base,), members)

    def _covers(self, route: object) -> bool:
        return self in _attachments(route)

    def _handoff(self, route: Agent[Any] | Handoff[Any, Any], copies: Copies) -> Agent[Any] | Handoff[Any, Any]:
        if self._covers(route):
            return route
        plain: Handoff[Any, Any] = route if isinstance(route, Handoff) else handoff(route)
        target = plain._agent_ref() if plain._agent_ref else None
        twin = self.agent(target, copies) if isinstance(target, Agent) else None

        async def invoke(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
            session = self.session(context)
            decision = await session.tool_use(plain.tool_name, arguments)
            if decision.blocked:
                raise _Refused(decision.text)
            # A formatter's text is checked in place of the error that it is given.
            if plain.failure_error_function is None:
                chosen = await checked_call(session, plain.tool_name, plain.on_invoke_handoff, context, arguments)
            else:
                chosen = await plain.on_invoke_handoff(context, arguments)
            return twin if twin is not None and chosen is target else self.agent(chosen, dict(self.copies))

        async def report(context: RunContextWrapper[Any], error: Exception) -> Any:
            if isinstance(error, _Refused):
                return str(error)
            if plain.failure_error_function is None:
                raise error
            session = self.session(context)
            try:
                text = await checked_call(session, plain.tool_name, plain.failure_error_function, context, error)
            except Exception as raised:
                # The SDK calls this while it handles `error`, which Python has just chained on.
                raised.__context__ = None
                raise
            return (await session.tool_output(plain.tool_name, text)).text

        wrapped = replace(plain, on_invoke_handoff=invoke, failure_error_function=report)
        wrapped._agent_ref = None if twin is None else weakref.ref(twin)
        vars(wrapped)["_otari_attachments"] = (*_attachments(plain), self)
        return wrapped


def _runs_an_agent(tool: Tool) -> bool:
    return isinstance(tool, FunctionTool) and tool._is_agent_tool
